import copy
import math
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de
from dist_engine.optimizer import LBFGS
from jobs import ENGINE, run

pytestmark = pytest.mark.filterwarnings("error")
X, Y = np.random.default_rng(0).normal(size=(2, 12, 3))


def network():
    de.seed(0)
    return de.nn.Sequential(de.nn.Linear(3, 3), de.nn.Tanh(), de.nn.Linear(3, 3)).astype("float64")


def searching(parameters, **options):
    return LBFGS(parameters=parameters, line_search_fn="strong_wolfe", **options)


def step(optimizer, loss_of):
    def closure():
        optimizer.clear_grad()
        (loss := loss_of()).backward()
        return loss

    return optimizer.step(closure)


def fit(model, optimizer):
    step(optimizer, lambda: (model(de.to_tensor(X)) - de.to_tensor(Y)).square().mean())
    return [parameter.tolist() for parameter in model.parameters()]


def test_weight_decay_gives_ridge_regression_also_under_no_grad():
    layer = de.nn.Linear(3, 3, bias_attr=False).astype("float64")
    with de.no_grad():
        fit(layer, searching(layer.parameters(), weight_decay=0.5, tolerance_change=1e-14))
    expected = np.linalg.solve(X.T @ X + 0.5 * Y.size / 2 * np.eye(3), X.T @ Y)
    np.testing.assert_allclose(layer.weight.numpy(), expected, atol=1e-6)


def test_groups_dtypes_sparse_and_unused_parameters_are_one_problem():
    table = de.nn.Embedding(3, 2, sparse=True)
    shift = de.to_tensor(0.0, "float64", stop_gradient=False)
    shift.regularizer = de.regularizer.L1Decay(1.0)
    unused = de.to_tensor([1.0], stop_gradient=False)
    optimizer = searching([{"params": [table.weight]}, {"params": [shift, unused], "weight_decay": 0.1}])
    step(optimizer, lambda: (table(de.to_tensor([0, 2, 2])) - 1).square().sum() + (shift - 2).square())
    np.testing.assert_allclose(table.weight.numpy()[[0, 2]], 1, atol=1e-3)
    assert (shift.item(), unused.item(), table.weight.dtype) == (pytest.approx(1.5, abs=1e-3), 1, de.float32)


def test_it_resumes_and_is_copied_bit_for_bit(tmp_path):
    model = network()
    optimizer = searching(model.parameters(), max_iter=4, history_size=3)
    optimizer.set_state_dict(optimizer.state_dict())
    fit(model, optimizer)
    state = optimizer.state_dict()
    twins = copy.deepcopy((model, optimizer))
    resumed = copy.deepcopy(model)
    expected = fit(model, optimizer)
    de.save(state, tmp_path / "state")
    its_optimizer = searching(resumed.parameters(), max_iter=4, history_size=3)
    its_optimizer.set_state_dict(de.load(tmp_path / "state"))
    assert fit(resumed, its_optimizer) == fit(*twins) == expected
    with pytest.raises(ValueError, match="the state is for parameters of shapes"):
        LBFGS(parameters=model[0].parameters()).set_state_dict(state)
    with pytest.raises(ValueError, match="another kind of optimizer's"):
        optimizer.set_state_dict(de.optimizer.SGD(parameters=model.parameters()).state_dict())


def test_the_history_does_not_move_a_parameter_that_was_frozen_since():
    model = network()
    optimizer = searching(model.parameters(), max_iter=3)
    before = fit(model, optimizer)
    model[0].weight.stop_gradient = True
    after = fit(model, optimizer)
    assert after[0] == before[0] and after[1] != before[1]


def test_the_line_search_backs_away_from_nan():
    x = de.to_tensor(3.0, "float64", stop_gradient=False)
    step(searching([x], learning_rate=50.0, max_eval=100), lambda: x - x.log() if x > 0 else x * math.nan)
    assert x.item() == pytest.approx(1, abs=1e-3)


def test_a_loss_that_is_not_finite_stops_it():
    x = de.to_tensor(3.0, stop_gradient=False)
    with pytest.warns(UserWarning, match="LBFGS stops"):
        step(LBFGS(parameters=[x]), lambda: x * math.inf)
    assert x.item() == 3


def test_what_it_cannot_do_is_refused():
    parameters = network().parameters()
    for name, value in {"grad_clip": de.nn.ClipGradByValue(1), "line_search_fn": "armijo", "history_size": 0}.items():
        with pytest.raises(ValueError, match=f"LBFGS.*{name}"):
            LBFGS(parameters=parameters, **{name: value})
    optimizer = LBFGS(parameters=parameters)
    with pytest.raises(TypeError, match="the closure must return the loss"):
        optimizer.step(lambda: None)
    with pytest.raises(NotImplementedError, match=r"step\(closure\)"):
        optimizer.minimize(parameters[0].sum())
    parameters[0].learning_rate = 0.5
    with pytest.raises(ValueError, match="no learning_rate of its own"):
        optimizer.step(lambda: 0.0)


@pytest.mark.cluster
def test_three_workers_agree_with_one(tmp_path):
    output = run(
        ENGINE, "run", "--timeout", 60, "--workers", 3, Path(__file__).with_name("on_workers.py"), cwd=tmp_path
    )
    assert output.count("all agree") == 3
