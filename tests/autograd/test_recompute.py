import functools
import weakref
from collections import UserDict

import numpy as np
import pytest

import dist_engine as de
from autograd.variables import assert_close, leaf
from dist_engine import nn
from dist_engine.autograd import gradcheck, recompute

WRAPPERS = {
    "layer": lambda block: block,
    "method": lambda block: block.forward,
    "closure": lambda block: lambda x: block(x),
    "partial": lambda block: functools.partial(nn.Sequential.forward, block),
    "nested": lambda block: lambda x: block[1](recompute(block[2], recompute(block[0], x))) + block(x),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_training_step_is_the_same_with_and_without(wrapper):
    def step(call):
        de.seed(0)
        block = nn.Sequential(nn.Linear(3, 4), nn.Dropout(0.5), nn.BatchNorm1D(4))
        function, x = WRAPPERS[wrapper](block), de.randn([6, 3])
        (call(function, x) * call(function, x + 1).tanh()).sum().backward()
        gradients = [parameter.grad for parameter in block.parameters() if not parameter.stop_gradient]
        return [*gradients, *block.buffers(), de.rand([2]), nn.functional.dropout(de.ones([20]))]

    for got, expected in zip(step(recompute), step(lambda function, x: function(x)), strict=True):
        np.testing.assert_allclose(got.numpy(), expected.numpy(), rtol=1e-4, atol=1e-5)


def test_activations_are_dropped():
    arrays = []

    def function(x):
        arrays.append(weakref.ref((inner := x.tanh()).array))
        return inner.tanh()

    output = recompute(function, leaf(3))
    assert arrays[0]() is None and not output.stop_gradient


def test_captured_tensors_nested_arguments_and_mixed_outputs():
    def function(x, w):
        hidden = (x * w).exp()
        return recompute(lambda pair, by: {"y": pair[0] * hidden * w * by, "same": x, "n": [x.argmax(), 3]}, [x], by=2)

    assert gradcheck(function, [leaf(3), leaf(3, seed=1)])
    assert function(leaf(3), leaf(3))["n"][1] == 3


def test_grad_stores_nothing_and_hooks_fire_once():
    x, w, calls = leaf(3), leaf(3, seed=1), []
    w.register_hook(lambda grad: calls.append("value"))
    w.register_void_hook(lambda: calls.append("void"))
    loss = (recompute(lambda x: x * w, x) + w).sum()
    assert_close(de.grad(loss, [w], retain_graph=True)[0], x + 1)
    assert w.grad is None and x.grad is None and calls == ["value"]
    loss.backward()
    assert calls == ["value", "value", "void"]


def test_sparse_gradients_stay_sparse_and_frozen_layers_link_nothing():
    table, ids = nn.Embedding(5, 2, sparse=True), de.to_tensor([1, 3])
    recompute(table, ids).sum().backward()
    assert table.weight.grad.rows.tolist() == [1, 3]
    table.weight.stop_gradient = True
    assert recompute(table, ids).stop_gradient


def test_create_graph_is_refused():
    x = leaf(2)
    with pytest.raises(RuntimeError, match=r"create_graph cannot pass recompute at .*test_recompute.py"):
        de.grad(recompute(de.exp, x), [x], create_graph=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda layers: layers[0].eval(), "did something else"),
        (lambda layers: layers.reverse(), "did something else"),
        (lambda layers: layers[0][0].bias.set_value(np.full(9, 1e-9)), "overwritten by set_value"),
    ],
)
def test_a_second_run_that_would_differ_is_refused(change, message):
    layers = [nn.Sequential(nn.Linear(2, 9), nn.Dropout(0.5)) for _ in range(2)]
    loss = recompute(lambda x: layers[0](x), de.ones([4, 2])).sum()
    change(layers)
    with pytest.raises(RuntimeError, match=message):
        loss.backward()


def test_overwriting_an_argument_is_refused():
    with pytest.raises(RuntimeError, match="overwrote an argument"):
        recompute(lambda x: x.add_(1), leaf(2) * 1)


def test_a_mapping_that_is_no_dict_is_passed_on_whole():
    class Scaled(de.autograd.PyLayer):
        forward = staticmethod(lambda context, x, options: x * options["factor"])
        backward = staticmethod(lambda context, grad: grad * 3)

    x = de.to_tensor([1.0], stop_gradient=False)
    assert type(de.autograd.recompute(lambda x: UserDict(y=x * 2), x)) is UserDict
    Scaled.apply(x, UserDict(factor=de.full([1], 3.0))).backward()
    assert x.grad.tolist() == [3]
