"""Regularizers, a parameter's own settings, and the options that PaddlePaddle's scripts pass."""

import copy
import pickle

import numpy as np
import pytest

import dist_engine as de
from dist_engine.optimizer import lr
from dist_engine.regularizer import L1Decay, L2Decay
from parity.cases.optimizers import FIRST_ORDER, groups, linear, trained
from runs import write_config

pytestmark = pytest.mark.filterwarnings("error")


def weights(layer):
    return [parameter.tolist() for parameter in layer.parameters()]


def step_with_zero_gradients(layer, optimizer):
    (layer(de.ones([1, 2])) * 0).sum().backward()
    optimizer.step()


def test_a_parameters_regularizer_beats_its_groups_and_leaves_the_gradient_alone():
    layer = linear(de, regularizer=L1Decay(0.25))
    weight, bias = (parameter.numpy().copy() for parameter in layer.parameters())
    step_with_zero_gradients(layer, de.optimizer.SGD(1.0, groups(weight_decay=0.125)(layer), L2Decay(0.5)))
    np.testing.assert_array_equal(layer.weight.numpy(), weight - 0.25 * np.sign(weight))
    np.testing.assert_array_equal(layer.bias.numpy(), bias / 2)
    assert not layer.weight.grad.numpy().any()


def test_a_regularizer_may_change_between_steps_and_follows_a_copy():
    layer = linear(de)
    optimizer = de.optimizer.SGD(1.0, layer.parameters(), L1Decay(0.5))
    step_with_zero_gradients(layer, optimizer)
    layer.weight.regularizer = L2Decay(0.0)
    weight, bias = weights(layer)
    for each, its_optimizer in (pickle.loads(pickle.dumps((layer, optimizer))), (layer, optimizer)):
        step_with_zero_gradients(each, its_optimizer)
        assert each.weight.tolist() == weight and each.bias.tolist() != bias


@pytest.mark.parametrize("regularizer", [None, L1Decay(0.1), L2Decay(0.1)])
@pytest.mark.parametrize("name", FIRST_ORDER)
def test_a_sparse_gradient_acts_as_its_dense_equal(name, regularizer):
    def table_after_training(sparse):
        de.seed(0)
        table = de.nn.Embedding(5, 3, sparse=sparse, weight_attr=de.ParamAttr(regularizer=regularizer))
        optimizer = getattr(de.optimizer, name)(0.1, parameters=table.parameters(), **FIRST_ORDER[name][-1])
        for rows in ([0, 2, 2], [1], [2, 0]):
            table(de.to_tensor(rows)).square().sum().backward()
            optimizer.step()
            optimizer.clear_grad()
        return table.weight.numpy()

    np.testing.assert_allclose(table_after_training(True), table_after_training(False), rtol=1e-6)


def test_lazy_mode_penalizes_only_the_rows_in_use():
    table = de.nn.Embedding(3, 2, sparse=True, weight_attr=de.ParamAttr(regularizer=L1Decay(1.0)))
    before = table.weight.numpy().copy()
    (table(de.to_tensor([1])) * 0).sum().backward()
    de.optimizer.Adam(0.1, parameters=table.parameters(), lazy_mode=True).step()
    np.testing.assert_allclose(before - table.weight.numpy(), 0.1 * np.sign(before) * [[0], [1], [0]], atol=1e-6)


def test_in_the_trainer_a_regularizer_replaces_the_configs_weight_decay(tmp_path):
    config = write_config(tmp_path, train={"max_steps": 2})
    (tmp_path / "own.py").write_text(
        "import dist_engine as de\n"
        "class Net(de.nn.Linear):\n"
        "    def __init__(self, coeff=None):\n"
        "        attr = None if coeff is None else de.ParamAttr(regularizer=de.regularizer.L2Decay(coeff))\n"
        "        super().__init__(6, 3, attr, False)\n"
    )

    def fit(coeff, decay):
        model = f"model={{type: '{tmp_path}/own.py:Net', coeff: {coeff}}}"
        output = f"output={tmp_path}/{coeff}-{decay}"
        trainer = de.Trainer(config, [model, output, "optimizer.type=sgd", f"optimizer.weight_decay={decay}"])
        trainer.fit()
        return weights(trainer.model)

    assert fit(0.5, 3.0) == fit("null", 0.5) != fit("null", 3.0)


def test_what_is_no_regularizer_is_refused_by_name():
    layer = linear(de, name="odd", regularizer=0.1)
    optimizer = de.optimizer.SGD(parameters=layer.parameters())
    for _ in range(2):
        with pytest.raises(TypeError, match="the regularizer of odd must be"):
            optimizer.step()
    with pytest.raises(TypeError, match="weight_decay must be a number, a regularizer"):
        de.optimizer.SGD(parameters=layer.parameters(), weight_decay=L2Decay)
    with pytest.raises(TypeError, match="weight_decay shrinks the weights directly"):
        de.optimizer.AdamW(parameters=layer.parameters(), weight_decay=L2Decay(0.1))
    with pytest.raises(ValueError, match="L1Decay's coeff must not be negative"):
        L1Decay(-1)


def test_optimize_attr_is_the_parameters_own_learning_rate():
    weight = linear(de, learning_rate=0.5).weight
    twin = copy.deepcopy(weight)
    twin.optimize_attr["learning_rate"] *= 4
    assert (weight.optimize_attr, twin.learning_rate) == ({"learning_rate": 0.5}, 2)
    with pytest.raises(KeyError, match="'momentum' would have no effect"):
        weight.optimize_attr["momentum"] = 0.9


def test_rescale_grad_scales_the_gradient_and_not_the_decay():
    def after(rate, **settings):
        layer = linear(de)
        trained(de, layer, de.optimizer.Momentum(rate, parameters=layer.parameters(), **settings))
        return weights(layer)

    assert after(0.2, rescale_grad=0.5, weight_decay=0.25) == after(0.1, weight_decay=0.5)


def test_amsgrads_maximum_is_part_of_the_state():
    layer = linear(de)
    optimizer = de.optimizer.AdamW(parameters=layer.parameters(), amsgrad=True)
    trained(de, layer, optimizer)
    with pytest.raises(ValueError, match="AdamW has no 'moment2_max'"):
        de.optimizer.AdamW(parameters=layer.parameters()).set_state_dict(optimizer.state_dict())


def test_options_that_cannot_take_effect_are_refused():
    with pytest.raises(ValueError, match="multi_precision"):
        de.optimizer.Adam(parameters=linear(de).astype("float16").parameters(), multi_precision=True)
    with pytest.raises(ValueError, match="Adam takes no complex parameter"):
        de.optimizer.Adam(parameters=[de.to_tensor([1j], stop_gradient=False)])
    layer = linear(de)
    with pytest.raises(ValueError, match="takes no 'no_grad_set'"):
        de.optimizer.SGD(parameters=layer.parameters()).minimize(layer.bias.sum(), no_grad_set={layer.bias})


def test_verbose_schedules_print_their_rates(capsys):
    lr.StepDecay(0.5, 1).step()
    lr.ExponentialDecay(0.5, 0.5, verbose=True).step()
    plateau = lr.ReduceOnPlateau(1.0, factor=0.125, patience=1, verbose=True)
    for _ in range(3):
        plateau.step(1.0)
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()] == ["0.5", "0.25", "1.0", "0.125"]


def test_one_cycle_ends_at_its_last_rate():
    schedule = lr.OneCycleLR(1.0, 10, end_learning_rate=0.0, phase_pct=0.1, anneal_strategy="linear")
    assert schedule() == 1
    schedule.step(10)
    assert schedule() == 0
    with pytest.raises(ValueError, match="OneCycleLR has 10 total_steps"):
        schedule.step()
