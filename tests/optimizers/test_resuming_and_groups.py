import math

import numpy as np
import pytest

import dist_engine as de
from dist_engine.optimizer import lr
from parity.cases.optimizers import FIRST_ORDER, METRICS, groups, linear, rates, schedules, trained


def through_a_file(state, folder):
    de.save(state, folder / "state")
    return de.load(folder / "state")


def assert_equal_weights(first, second):
    for one, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(one.numpy(), other.numpy())


@pytest.mark.parametrize("name", FIRST_ORDER)
def test_a_resumed_optimizer_continues_bit_for_bit(name, tmp_path):
    def built():
        layer, schedule = linear(de), lr.LinearWarmup(lr.StepDecay(0.1, 1, 0.8), 2, 0.01, 0.1)
        parameters = groups(weight_decay=0.1)(layer)
        return layer, getattr(de.optimizer, name)(schedule, parameters=parameters, **FIRST_ORDER[name][-1]), schedule

    original, resumed = built(), built()
    trained(de, *original, range(3))
    for source, target in zip(original[:2], resumed[:2], strict=True):
        target.set_state_dict(through_a_file(source.state_dict(), tmp_path))
    assert_equal_weights(trained(de, *original, range(3, 6)), trained(de, *resumed, range(3, 6)))


def test_schedules_resume(tmp_path):
    for original, resumed in zip(schedules(lr), schedules(lr), strict=True):
        rates(original, [()] * 4)
        resumed.set_state_dict(through_a_file(original.state_dict(), tmp_path))
        assert rates(original, [()] * 4).tolist() == rates(resumed, [()] * 4).tolist()


@pytest.mark.parametrize("stop", range(8))
def test_reduce_on_plateau_resumes_inside_an_optimizers_state(stop, tmp_path):
    original, resumed = (lr.ReduceOnPlateau(1.0, patience=1, cooldown=2) for _ in range(2))
    saving, loading = (de.optimizer.SGD(each, linear(de).parameters()) for each in (original, resumed))
    metrics = [(de.to_tensor([metric]),) for metric in METRICS]
    rates(original, metrics[:stop])
    loading.set_state_dict(through_a_file(saving.state_dict(), tmp_path))
    assert rates(original, metrics[stop:]).tolist() == rates(resumed, metrics[stop:]).tolist()
    assert loading.get_lr() < 1


def test_reduce_on_plateau_with_nan_and_negative_metrics():
    assert rates(lr.ReduceOnPlateau(1.0, patience=1), [(math.nan,), (3,), (2,), (1,)])[-1] == 1
    assert rates(lr.ReduceOnPlateau(1.0, patience=0), [(-1,), (-1,)])[-1] == 0.1


def test_groups_are_clipped_by_one_global_norm():
    def run(parameters):
        layer = linear(de)
        return trained(de, layer, de.optimizer.SGD(0.1, parameters(layer), grad_clip=de.nn.ClipGradByGlobalNorm(0.5)))

    assert_equal_weights(run(groups()), run(lambda layer: layer.parameters()))


def test_group_and_parameter_rates_multiply():
    def run(own, of_group):
        layer = linear(de, learning_rate=own)
        return trained(de, layer, de.optimizer.SGD(0.1, groups(learning_rate=of_group)(layer)))

    assert_equal_weights(run(0.25, 0.5), run(1.0, 0.125))


def test_lr_ratio_acts_like_a_parameters_own_rate():
    one, other = linear(de), linear(de, learning_rate=0.25)
    by_ratio = de.optimizer.AdamW(0.1, parameters=one.parameters(), lr_ratio=lambda p: 0.25 if p.ndim == 2 else 1)
    by_attribute = de.optimizer.AdamW(0.1, parameters=other.parameters())
    assert_equal_weights(trained(de, one, by_ratio), trained(de, other, by_attribute))


def test_centered_rmsprop_survives_a_steady_gradient():
    weights = de.to_tensor(np.zeros(64, "float32"), stop_gradient=False)
    optimizer = de.optimizer.RMSProp(1e-6, rho=0.6, centered=True, parameters=[weights])
    for _ in range(60):
        weights.grad = np.linspace(10, 100, 64)
        optimizer.step()
    assert weights.isfinite().all()


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: lr.MultiStepDecay(0.1, [3, 3]), "must increase"),
        (lambda: lr.PiecewiseDecay([1, 2], [0.1, 0.2]), "need 3 values"),
        (lambda: lr.ReduceOnPlateau(0.1, mode="least"), "min or max"),
        (lambda: lr.LinearWarmup(lr.ReduceOnPlateau(0.1), 2, 0, 0.1), "needs a metric"),
        (lambda: de.optimizer.RMSProp(0.1, rho=2), "rho must be"),
        (lambda: de.optimizer.Adam(parameters=[{"params": [de.ones([1])], "beta1": 2}]), "beta1 is 2"),
    ],
)
def test_bad_settings_are_refused(build, words):
    with pytest.raises((TypeError, ValueError), match=words):
        build()
