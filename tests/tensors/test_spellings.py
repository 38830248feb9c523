"""Other frameworks' spellings work, or raise or warn with what to write."""

import json
import pickle
import re

import numpy as np
import pytest

import dist_engine as de
from dist_engine import nn
from dist_engine.imperative.core import foreign_names, spellings

pytestmark = pytest.mark.filterwarnings("error")


def names():
    layer = nn.Linear(3, 2)
    optimizer = de.optimizer.SGD(0.1, layer.parameters())
    x = de.to_tensor([[1.0, 5, 3], [4, 2, 6]])
    return {"de": de, "nn": nn, "F": nn.functional, "x": x, "layer": layer, "p": layer.weight, "optimizer": optimizer}


@pytest.mark.parametrize(
    ("code", "error", "advice"),
    [
        ("de.tensor([1.0])", TypeError, "to_tensor"),
        ("de.Tensor([1.0])", TypeError, "to_tensor"),
        ("de.ones([2], requires_grad=True)", TypeError, "requires_grad_()"),
        ("x.max(dim=1)", TypeError, "argmax"),
        ("values, indices = x.max(0)", ValueError, "argmax"),
        ("x.split(2, 1)", ValueError, "number of parts"),
        ("x.gather(dim=1, index=de.to_tensor([[0], [1]]))", TypeError, "take_along_axis"),
        ("x.median(dim=1)", TypeError, "mode='min'"),
        ("x.tile(2, 1)", TypeError, "as a list"),
        ("x.sum(axis=0, dim=1)", TypeError, "axis twice"),
        ("x.sum(0, dim=1)", TypeError, "multiple values"),
        ("nn.BatchNorm1D(3, eps=1e-3, momentum=0.1)", TypeError, "epsilon="),
        ("nn.Softmax(1, 'name')", TypeError, "takes axis"),
        ("de.io.DataLoader([1], batch_size=None)", ValueError, "batch_size=None"),
        ("de.save({'vocabulary': {0: 'a'}}, 'unwritten')", TypeError, "text keys only"),
        ("de.jit.save", AttributeError, "program.record"),
        ("x.where(x > 2, x)", TypeError, "de.where(condition, x, y)"),
        ("x.std(False)", TypeError, "by name"),
        ("x.to('float64', 'float16')", TypeError, "two dtypes"),
        ("F.dropout(x, 0.5, False)", TypeError, "training="),
        ("x.astype('int64').requires_grad = True", TypeError, "floats"),
        ("nn.Module", AttributeError, "nn.Layer"),
        ("nn.Conv2d", AttributeError, "Conv2D"),
        ("nn.Linear(1, 1, bias=False)", TypeError, "bias_attr=False"),
        ("layer.modules()", AttributeError, "sublayers"),
        ("layer.requires_grad = False", AttributeError, "layer.parameters()"),
        ("de.optimizer.Adam(layer.parameters(), 1e-3)", TypeError, "parameters=model.parameters()"),
        ("de.optimizer.Adam(parameters=[p], lr=1e-3, betas=(0.9, 0.99))", TypeError, "beta1="),
        ("de.optimizer.lr.StepDecay(optimizer, 10)", TypeError, "SGD(StepDecay"),
        ("optimizer.zero_grad()", AttributeError, "clear_grad()"),
        ("optimizer.lr = 0.5", AttributeError, "set_lr"),
        ("optimizer.param_groups[0]['lr'] = 0.5", AttributeError, "set_lr"),
        ("optimizer._grad_clip = None", AttributeError, "a new optimizer"),
        ("import dist_engine.optim", ModuleNotFoundError, "dist_engine.optimizer"),
        ("from dist_engine.utils.data import DataLoader", ModuleNotFoundError, "dist_engine.io"),
        ("from dist_engine.nn import ModuleList", ImportError, "LayerList"),
    ],
)
def test_an_error_says_what_to_write(code, error, advice):
    with pytest.raises(error, match=re.escape(advice)):
        exec(code, names())


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("values, indices = x.max(1)", "argmax"),
        ("values, indices = de.sort(x)", "argsort"),
        ("x.min(1, keepdim=True)[1]", "argmin"),
        ("F.cross_entropy(x.T, F.softmax(p), soft_label=True)", "detach"),
        ("F.binary_cross_entropy_with_logits(x.T, F.sigmoid(p))", "detach"),
        ("(p * 2).grad", "retain_grads"),
        ("de.to_tensor([p.sum(), p.mean()])", "stack"),
        ("with de.no_grad(): p -= 1", "subtract_"),
        ("p.trainable = False; p *= 0.9", "multiply_"),
    ],
)
def test_a_likely_mistake_gets_a_warning(code, advice):
    with pytest.warns(UserWarning, match=advice) as caught:
        exec(code, names())
    assert [warning.filename for warning in caught] == ["<string>"]


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("de.scatter(x, [7], x[:1])", "scatter: "),
        ("de.index_add(x, [7], 0, x[:1])", "index_add: "),
        ("x.put_along_axis(de.to_tensor([[7]]), 1.0, 1)", "put_along_axis("),
        ("x.topk(7)", "topk: "),
        ("de.geometric.send_u_recv(x, [-1], [0])", "send_u_recv at "),
        ("F.conv1d(x[None], x[None], stride=0)", "conv1d: stride"),
        ("F.max_pool1d(x[None], 0)", "max_pool1d: kernel_size"),
        ("F.conv1d_transpose(x[None], x[:, None], padding=9)", "conv1d_transpose at "),
        ("de.distribution.Categorical(x * de.nan).sample([1])", "Categorical at "),
        ("de.matmul(x, x)", "matmul("),
    ],
)
def test_an_error_begins_with_the_function_that_was_called(code, start):
    with pytest.raises((IndexError, ValueError), match=f"^{re.escape(start)}"):
        exec(code, names())


def test_what_only_resembles_a_mistake_gets_none():
    layer, x = nn.Linear(3, 2), names()["x"]
    layer.register_buffer("total", de.zeros([]))
    layer.total += 1
    first, second = x.amax(1)
    largest = x.max(1)
    assert [first, second] == [largest[0], largest[1]] == list(x.max(1)) == [5, 6]
    weight = layer.weight * 2
    weight += 1
    assert layer.total == 1


def test_each_listed_name_is_missing_and_has_advice():
    modules = de, nn, nn.functional, de.optimizer, de.optimizer.lr, de.io, de.autograd, de.distributed, de.jit
    made = names()
    owners = {module.__name__: module for module in modules} | {
        "VarBase": made["p"],
        "Layer": made["layer"],
        "DataParallel": de.DataParallel(made["layer"]),
        "BatchNormBase": nn.BatchNorm1D(1),
        "Embedding": nn.Embedding(1, 1),
        "Optimizer": made["optimizer"],
        "LRScheduler": de.optimizer.lr.StepDecay(0.1, 1),
        "PyLayerContext": de.autograd.PyLayerContext("f"),
    }
    for owner, table in [*foreign_names.MISSING.items(), *foreign_names.WITHOUT_EFFECT.items()]:
        for name in spellings.by_name(table):
            with pytest.raises(AttributeError, match=r"\. Write "):
                getattr(owners[owner], name)


def test_users_may_define_the_same_names():
    class Mixin:
        def zero_grad(self):
            return "mine"

    class Model(nn.Layer, Mixin):
        def __init__(self):
            self.trainable = True
            self.modules = [1]

    model, x = Model(), de.ones([1])
    model.trainable = False
    x.device = "mine"
    assert (model.zero_grad(), model.modules, model.trainable, x.device) == ("mine", [1], False, "mine")


def test_advised_functions_keep_their_identity_through_pickle():
    for function in (de.sum, de.broadcast_to, de.Tensor.to, nn.functional.softmax, de.load):
        assert pickle.loads(pickle.dumps(function)) is function
    assert de.sum is de.Tensor.sum is de.tensor.sum


def test_each_name_for_freezing_takes_effect():
    x = de.ones([2])
    assert not x.requires_grad and not x.requires_grad_().stop_gradient
    x.trainable = False
    assert x.stop_gradient
    x.requires_grad = True
    assert (x * 2).requires_grad


def test_a_layer_takes_a_mode_and_a_dtype_as_pytorchs_does():
    layer = nn.Sequential(nn.Linear(1, 1))
    assert not layer.train(False)[0].training
    assert layer.to(de.float64)[0].weight.dtype == de.float64


def test_shapes_sizes_and_messages_are_as_paddles():
    x = de.ones([2, 3])
    assert x.shape == (2, 3) and x.shape == [2, 3] and x.shape != (3, 2) and x.shape[1:] == (3,)
    assert x.shape[:1] + (4,) == (2,) + de.ones([4]).shape == [2, 4]  # noqa: RUF005 (the operator is under test)
    assert json.dumps([x.shape, x.size]) == str([x.shape, x.size]) == "[[2, 3], 6]"
    assert (x / x.size).dtype == de.where(x > 0, x, x.size).dtype == (x.numpy() * x.size).dtype == np.float32
    assert f"{de.to_tensor(1.5)} {de.to_tensor(2)} {de.to_tensor([0.25]):.1f}" == "1.5 2 0.2"


def test_an_update_through_a_state_dict_or_a_gradients_name_warns():
    layer = de.nn.Linear(2, 1)
    layer(de.ones([1, 2])).backward()
    for value in (layer.state_dict()["weight"], layer.weight.grad):
        with pytest.warns(UserWarning, match="make a new tensor"):
            value *= 0.5


def test_pytorchs_attributes_of_layers_are_refused():
    for layer, name in ((de.nn.BatchNorm1D(2), "running_mean"), (de.nn.Embedding(2, 2), "max_norm")):
        with pytest.raises(AttributeError, match=f"setting '{name}'.*has no effect"):
            setattr(layer, name, de.ones([2]))
