"""The Layer base class."""

import copy
import pickle
import re

import numpy as np
import pytest

import dist_engine as de

nn = de.nn


class Tied(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.norm = nn.Linear(2, 2), nn.Linear(2, 2), nn.BatchNorm1D(2)
        self.second.weight, self.activation = self.first.weight, nn.GELU()
        self.register_buffer("scratch", de.zeros([1]), persistable=False)

    def forward(self, x):
        return self.norm(self.second(self.activation(self.first(x))))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_keeps_ties_and_shares_nothing(duplicate):
    layer, x = Tied(), de.randn([4, 2])
    optimizer = de.optimizer.SGD(1.0, layer.parameters())
    twin = duplicate(layer)
    assert twin.second.weight is twin.first.weight
    np.testing.assert_array_equal(twin(x), layer(x))
    before = {name: value.numpy() for name, value in twin.state_dict().items()}
    layer(x)[0].sum().backward()
    optimizer.step()
    assert twin.first.weight.grad is None and not np.array_equal(layer.norm.bias, before["norm.bias"])
    np.testing.assert_equal({name: value.numpy() for name, value in twin.state_dict().items()}, before)


def test_an_encoder_of_a_copied_subclass_has_fresh_weights():
    class Narrow(nn.TransformerEncoderLayer):
        def __init__(self, width):
            super().__init__(width, 1, 2)

    first, second = nn.TransformerEncoder(copy.deepcopy(Narrow(4)), 2).layers
    assert type(second) is Narrow and not np.array_equal(first.linear1.weight, second.linear1.weight)


def test_a_tied_weight_sums_its_gradients():
    tied, x = Tied(), de.randn([4, 2])
    untied = copy.deepcopy(tied)
    untied.second.weight = copy.deepcopy(untied.first.weight)
    for layer in (tied, untied):
        layer(x)[0, 0].backward()
    np.testing.assert_allclose(tied.first.weight.grad, untied.first.weight.grad + untied.second.weight.grad, atol=1e-6)


def test_data_parallel_keeps_the_wrapped_layers_keys():
    layer = Tied()
    wrapped = de.DataParallel(layer)
    assert list(wrapped.state_dict()) == list(layer.state_dict())
    assert dict(wrapped.named_parameters()).keys() == dict(layer.named_parameters()).keys()


def test_buffers():
    layer = Tied()
    assert [name for name, _ in layer.named_buffers()] == ["scratch", "norm._mean", "norm._variance"]
    assert "scratch" not in layer.state_dict()
    layer.norm._mean = replacement = de.ones([2])
    assert layer.state_dict()["norm._mean"] is replacement
    assert {tensor.dtype.name for tensor in (*layer.astype("float64").buffers(), *layer.parameters())} == {"float64"}


def test_missing_and_unexpected_keys_are_reported():
    layer = nn.Linear(1, 1)
    with pytest.warns(UserWarning, match="bias"):
        assert layer.set_state_dict({"weight": [[2.0]], "other": 1}) == (["bias"], ["other"])
    assert layer.weight.item() == 2


@pytest.mark.parametrize(("bias", "error"), [(np.ones(2), ValueError), (np.ones(1, complex), TypeError)])
def test_a_state_that_does_not_fit_changes_nothing(bias, error):
    layer = nn.Linear(1, 1, nn.initializer.Constant(3))
    with pytest.raises(error, match="bias"):
        layer.set_state_dict({"weight": np.ones((1, 1)), "bias": bias})
    assert layer.weight.item() == 3


def test_loading_a_layers_own_tensors_under_other_names():
    layer = nn.LayerNorm(1)
    layer.set_state_dict({"weight": layer.bias, "bias": layer.weight})
    assert (layer.weight.item(), layer.bias.item()) == (0, 1)


def test_a_hook_may_remove_itself():
    layer = nn.Identity()
    handle = layer.register_forward_post_hook(lambda *_: handle.remove() and "hooked")
    assert [layer(1), layer(1)] == ["hooked", 1]


def test_train_and_eval_reach_every_sublayer():
    layer = nn.Sequential(Tied())
    assert not any(each.training for each in layer.eval().sublayers(include_self=True))
    assert all(each.training for each in layer.train().sublayers(include_self=True))


def test_a_users_initializer_and_parameter_settings():
    class Counting(nn.initializer.Initializer):
        def values(self, shape):
            return np.arange(np.prod(shape)).reshape(shape)

    weight = nn.Linear(2, 1, de.ParamAttr(initializer=Counting(), trainable=False, name="table")).weight
    assert (weight.tolist(), weight.stop_gradient, weight.name) == ([[0], [1]], True, "table")


def test_state_cannot_be_assigned_away():
    model = de.nn.Sequential(("dense", de.nn.Linear(2, 2)), ("norm", de.nn.BatchNorm1D(2)))
    keys = list(model.state_dict())
    for owner, name, value in [
        (model.dense, "weight", de.ones([2, 2])),
        (model.dense, "bias", np.zeros(2)),
        (model.norm, "_mean", np.zeros(2)),
        (model, "dense", [de.nn.Linear(2, 2)]),
    ]:
        with pytest.raises(TypeError, match=f"{type(owner).__name__}.{name} is a .* out of state_dict"):
            setattr(owner, name, value)
    with pytest.raises(TypeError, match="weight is a parameter"):
        model.dense.register_buffer("weight", de.ones([2, 2]))
    assert list(model.state_dict()) == keys and len(model.buffers()) == 2


def test_an_assignment_that_may_be_meant_only_warns():
    model = de.nn.Sequential(("dense", de.nn.Linear(2, 2)))
    with pytest.warns(UserWarning, match="Linear.weight is a parameter"):
        model.dense.weight = model.dense.weight * 2
    with pytest.warns(UserWarning, match="Sequential.dense is a sublayer"):
        model.dense = de.tanh


@pytest.mark.filterwarnings("error")
def test_state_can_be_replaced_by_its_like_or_removed():
    layer = de.nn.BatchNorm1D(2)
    layer.weight, layer.bias, layer._mean = layer.bias, None, de.ones([2])
    del layer._variance
    layer._variance = 1.0
    assert {name: tensor.tolist() for name, tensor in layer.state_dict().items()} == {"weight": [0, 0], "_mean": [1, 1]}


def test_parameters_are_named_after_their_layer_so_that_decay_can_be_chosen_by_name():
    model = de.nn.Sequential(de.nn.Conv2D(1, 1, 1), de.nn.BatchNorm2D(1), de.nn.LayerNorm(2))
    stems = ["conv2d_N.w_0", "conv2d_N.b_0", "batch_norm2d_N.w_0", "batch_norm2d_N.b_0", "layer_norm_N.w_0"]
    assert [re.sub(r"_\d+\.", "_N.", each.name) for each in model.parameters()[:5]] == stems
    original, twin = model[2].weight, copy.deepcopy(model)[2].weight
    assert twin.name != original.name and twin.name.startswith(original.name)


@pytest.mark.parametrize("initializer", [nn.initializer.Normal, lambda parameter: np.ones(parameter.shape)])
def test_an_initializer_that_would_leave_zeros_is_refused(initializer):
    with pytest.raises(TypeError, match="an initializer"):
        nn.Linear(2, 2, initializer)
