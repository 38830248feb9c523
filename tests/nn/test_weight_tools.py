"""nn.utils on one worker. tests/same_answer/test_tools_and_samplers.py has several."""

import copy
import pickle

import numpy as np
import pytest

import dist_engine as de
from dist_engine.nn.unregistered import unregistered_tensors

nn, utils = de.nn, de.nn.utils
each_norm = pytest.mark.parametrize("norm", [utils.weight_norm, utils.spectral_norm])


def trained(layer, x, steps=2):
    optimizer = de.optimizer.SGD(0.1, layer.parameters())
    for _ in range(steps):
        (layer(x) * layer(x + 1)).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    return layer


@each_norm
def test_copies_and_saved_states_go_on_alike(norm, tmp_path):
    x = de.randn([2, 3])
    layer = trained(norm(nn.Linear(3, 2)), x)
    assert type(layer) is nn.Linear and not unregistered_tensors(layer)
    de.save(layer.state_dict(), tmp_path / "state")
    loaded = norm(nn.Linear(3, 2))
    assert loaded.set_state_dict(de.load(tmp_path / "state")) == ([], [])
    pickled = pickle.dumps(layer)
    del nn.Layer.weight  # As in a new process.
    models = [pickle.loads(pickled), copy.deepcopy(layer), loaded, layer]
    weights = [trained(model, x).weight.tolist() for model in models]
    assert weights == weights[:1] * 4
    assert not hasattr(nn.ReLU(), "weight") and not hasattr(nn.Linear, "weight")


@each_norm
def test_gradients_of_the_first_and_second_order(norm):
    layer = norm(nn.Linear(3, 2).astype("float64"))
    layer(x := de.randn([2, 3], "float64"))
    layer.eval()
    parameters = dict(layer.named_parameters())

    def output(*values):
        vars(layer).update(zip(parameters, values, strict=True))
        return layer(x)

    assert de.autograd.gradcheck(output, list(parameters.values()), order=2)


@each_norm
def test_a_program_holds_the_present_weight(norm):
    layer = trained(norm(nn.Conv1D(2, 2, 2)), de.randn([1, 2, 3])).eval()
    x = de.randn([5, 2, 3])
    np.testing.assert_allclose(de.program.record(layer, x[:2])(x), layer(x), atol=1e-6)


@each_norm
def test_recomputation_changes_nothing(norm):
    plain, x = norm(nn.Linear(4, 4)), de.randn([2, 4])
    recomputed = copy.deepcopy(plain)
    plain(x).sum().backward()
    de.autograd.recompute(recomputed, x).sum().backward()
    for ours, theirs in zip(recomputed.parameters(), plain.parameters(), strict=True):
        np.testing.assert_array_equal(ours.grad, theirs.grad)
    np.testing.assert_array_equal(recomputed.weight, plain.weight)


def test_weight_norm_keeps_the_values_and_the_settings():
    layer = nn.LSTM(2, 2, weight_hh_attr=de.ParamAttr(learning_rate=0.5, trainable=False))
    layer.weight_hh_l0.array[0] = 0
    x = de.randn([1, 3, 2])
    expected = layer(x)[0]
    for change in (utils.weight_norm, utils.remove_weight_norm):
        np.testing.assert_allclose(change(layer, "weight_hh_l0")(x)[0], expected, atol=1e-6)
        settings = {(each.learning_rate, each.trainable) for each in layer.parameters()[3:]}
        assert settings == {(0.5, False)}


def test_an_earlier_optimizer_is_told_of_the_new_parameters():
    layer = nn.Linear(2, 2)
    optimizer = de.optimizer.SGD(0.1, layer.parameters())
    utils.weight_norm(layer)(de.ones([1, 2])).sum().backward()
    with pytest.warns(UserWarning, match="was replaced"):
        optimizer.step()


def test_the_spectral_norm_becomes_one_in_training_only():
    layer = utils.spectral_norm(nn.Linear(2, 3, nn.initializer.Assign([[3.0, 0, 1], [0, 1, 0]])), n_power_iterations=20)
    first = layer.weight_u.tolist()
    layer.eval()(de.ones([1, 2]))
    assert layer.weight_u.tolist() == first
    layer.train()(de.ones([0, 2]))
    assert np.linalg.norm(layer.weight.numpy(), 2) == pytest.approx(1)


def test_a_sparse_gradient_is_clipped_as_its_dense_equal():
    def clipped(sparse):
        table = nn.Embedding(4, 2, sparse=sparse)
        table(de.to_tensor([1, 3, 1])).sum().backward()
        utils.clip_grad_value_(table.parameters(), 1.5)
        norm = utils.clip_grad_norm_(iter(table.parameters()), 1)
        return norm.item(), (table.weight.grad.to_dense() if sparse else table.weight.grad).tolist()

    assert clipped(True) == clipped(False)


def test_huge_and_missing_gradients():
    weight = nn.Linear(1, 2).bias
    with pytest.warns(UserWarning, match="no parameter has a gradient"):
        assert utils.clip_grad_norm_(weight, 1).item() == 0
    weight.grad = [3e30, 4e30]
    assert utils.clip_grad_norm_(weight, 1).item() == pytest.approx(5e30)
    np.testing.assert_allclose(weight.grad, [0.6, 0.8], rtol=1e-6)
    weight.grad = [1, np.nan]
    for order in (1, 2, np.inf):
        with pytest.raises(RuntimeError, match="non-finite"):
            utils.clip_grad_norm_(weight, 1, order, error_if_nonfinite=True)


def test_a_vector_shares_no_memory_with_the_parameters():
    layer = nn.Linear(1, 2, bias_attr=False)
    vector = utils.parameters_to_vector(layer.parameters())
    before = vector.tolist()
    utils.vector_to_parameters(ones := de.ones([2]), layer.parameters())
    ones.set_value(de.zeros([2]))
    assert (vector.tolist(), layer.weight.tolist()) == (before, [[1, 1]])


MISUSE = [
    (ValueError, "no parameter named", lambda layer: utils.weight_norm(layer, "kernel")),
    (RuntimeError, "already", lambda layer: utils.spectral_norm(utils.weight_norm(layer))),
    (ValueError, "has no weight_norm", utils.remove_weight_norm),
    (ValueError, "n_power_iterations", lambda layer: utils.spectral_norm(layer, n_power_iterations=0)),
    (ValueError, "norm_type", lambda layer: utils.clip_grad_norm_(layer.parameters(), 1, 3)),
    (ValueError, "of 6 values", lambda layer: utils.vector_to_parameters(de.ones([5]), layer.parameters())),
]


@pytest.mark.parametrize(("error", "message", "misuse"), MISUSE, ids=[entry[1] for entry in MISUSE])
def test_misuse_is_named(error, message, misuse):
    with pytest.raises(error, match=message):
        misuse(nn.Linear(2, 2))
