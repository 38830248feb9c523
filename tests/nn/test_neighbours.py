"""In a Sequential, a norm and the activation after it are one operator, which gives what the two layers give."""

import copy

import numpy as np
import pytest

import dist_engine as de
from dist_engine import nn
from dist_engine_ops import loops

ACTIVATIONS = [nn.ReLU(), nn.ReLU6(), nn.LeakyReLU(0.2), nn.GELU("tanh"), nn.Silu(), nn.Swish(), nn.Hardswish()]


def pair(kind, activation, channels=18):
    norm = nn.BatchNorm2D(channels) if kind == "batch" else nn.GroupNorm(3, channels)
    norm.weight.set_value(de.randn([channels]) * 3)
    norm.bias.set_value(de.randn([channels]))
    return nn.Sequential(nn.Sequential(nn.Identity(), norm), activation)


def images():
    return de.to_tensor(de.randn([5, 18, 7, 9]).numpy() + 2, stop_gradient=False)


def results(model, call, x, seed):
    output = call(x)
    varied = [x, *model.parameters()]
    first = de.grad(output, varied, seed)
    (slope,) = de.grad(output, x, seed, create_graph=True)
    second = de.grad((slope * seed).sum(), varied, allow_unused=True)
    return output.node.name, [output, *model.buffers(), *first, slope, *second[:2]]


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=repr)
@pytest.mark.parametrize("kind", ["batch", "group"])
def test_outputs_statistics_and_two_derivatives_are_those_of_the_layers(kind, activation):
    model, x, seed = pair(kind, activation), images(), de.randn([5, 18, 7, 9])
    apart = copy.deepcopy(model)
    name, found = results(model, model, x, seed)
    own_name, expected = results(apart, lambda x: apart[1](apart[0](x)), x, seed)
    assert name == f"norm+{own_name}"
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=1e-4, atol=1e-5 * wanted.abs().max().item())


@pytest.mark.parametrize("watched", ["0", "0.1", "1"])
def test_a_hook_on_any_of_them_is_called(watched):
    model, seen = pair("batch", nn.ReLU()), []
    dict(model.named_sublayers())[watched].register_forward_post_hook(lambda *call: seen.append(call[2]))
    assert model(images()).node.name == "relu"
    assert len(seen) == 1


def test_a_layer_with_another_forward_runs_by_itself():
    class Doubled(nn.BatchNorm2D):
        def forward(self, x):
            return 2 * super().forward(x)

    x, replaced = images(), nn.ReLU()
    replaced.forward = lambda x: x
    normal = nn.BatchNorm2D(18)(x)
    assert nn.Sequential(Doubled(18), nn.ReLU())(x).allclose(2 * nn.ReLU()(normal), atol=1e-6)
    assert nn.Sequential(nn.BatchNorm2D(18), replaced)(x).allclose(normal)


def test_another_slope_takes_effect_and_compiles_nothing():
    model, x = pair("group", nn.LeakyReLU(0.5)), images()
    model(x).sum().backward()
    compiled = loops.elementwise.compiled.cache_info().misses
    model[1].negative_slope = 0.25
    (output := model(x)).sum().backward()
    assert loops.elementwise.compiled.cache_info().misses == compiled
    assert output.allclose(model[1](model[0](x)), atol=1e-6)


def test_evaluation_programs_and_refusals_are_the_layers_own():
    x = images()
    assert pair("batch", nn.ReLU()).eval()(x).node.name == "relu"
    program = de.program.record(pair("group", nn.ReLU()), x)
    assert [op.type for op in program.global_block().ops] == ["group_norm", "relu"]
    with pytest.raises(ValueError, match=r"^batch_norm.*must have shape"):
        pair("batch", nn.ReLU(), channels=21)(x)
