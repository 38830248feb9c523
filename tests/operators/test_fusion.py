"""Elementwise functions as one loop and one operator, against the same functions in NumPy."""

import math

import numpy as np
import pytest
import threadpoolctl

import dist_engine as de
from dist_engine.nn import functional as F
from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.registry import REGISTRY
from dist_engine_ops.tensor import fusion
from dist_engine_ops.tensor.elementwise import where
from operators.sampling import values
from operators.test_registry import TOLERANCES, calls, converted, differentiable_outputs, tensors

EDGES = [0, -0.0, 1, -1, 3, -3, 6, 1e-30, 1e-42, -1e-42, 20, 25, 80, -80, 100, -100, 1e30, -1e30]
EDGES += [math.inf, -math.inf, math.nan]
ACTIVATIONS = "relu relu6 leaky_relu hardswish sigmoid silu gelu softplus log_sigmoid elu selu mish softsign hardshrink"


@pytest.fixture
def fuse_from(monkeypatch):
    return lambda size: monkeypatch.setattr(fusion, "FUSE_FROM", size)


def derivatives(function, inputs, order):
    """The outputs and their derivatives. The last are computed on arrays, and the others on tensors."""
    varied = [each for each in inputs if isinstance(each, de.Tensor) and not each.stop_gradient]
    found = outputs = function(*inputs)
    for left in reversed(range(order)):
        if outputs := [each for each in outputs if each is not None and not each.stop_gradient]:
            seeds = [de.to_tensor(values(*each.shape, low=-0.9), each.dtype) for each in outputs]
            outputs = de.grad(outputs, varied, seeds, create_graph=left > 0, allow_unused=True)
            found = found + outputs
    return [None if each is None else each.numpy() for each in found]


def assert_fusing_changes_nothing(fuse_from, compute, **tolerances):
    fuse_from(math.inf)
    expected = compute()
    fuse_from(1)
    for got, wanted in zip(compute(), expected, strict=True):
        assert (got is None) == (wanted is None)
        if wanted is not None:
            np.testing.assert_allclose(got, wanted, strict=True, **tolerances)


def is_fused(op):
    return isinstance(op, fusion.ElementwiseOperator) or any(
        isinstance(rule.function, fusion.FusedFunction) for rule in op.rules
    )


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("op", "call"), calls(lambda op: op.differentiable and is_fused(op)))
def test_a_fused_operator_and_its_derivatives_match_the_plain_ones(op, call, dtype, fuse_from):
    def compute():
        inputs = tensors(op, converted(call.inputs, dtype))
        return derivatives(lambda *inputs: differentiable_outputs(op, inputs, call.attributes), inputs, 2)

    assert_fusing_changes_nothing(fuse_from, compute, **TOLERANCES[dtype])


@pytest.mark.parametrize("name", ACTIVATIONS.split())
def test_an_activation_keeps_its_kinks_and_extremes(name, fuse_from):
    def compute():
        return derivatives(lambda x: [getattr(F, name)(x)], [de.to_tensor(EDGES, stop_gradient=False)], 1)

    assert_fusing_changes_nothing(fuse_from, compute, rtol=2e-6, atol=3e-7)


@pytest.mark.parametrize("function", [de.tanh, F.mish, lambda x: F.prelu(x, x[0]) * x], ids=["tanh", "mish", "prelu"])
def test_third_derivatives(function, fuse_from):
    def compute():
        x = de.to_tensor(values(3, 19, low=-2), "float32", stop_gradient=False)
        return derivatives(lambda x: [function(x)], [x], 3)

    assert_fusing_changes_nothing(fuse_from, compute, **TOLERANCES["float32"])


@pytest.mark.parametrize("name", ["exp", "expm1", "tanh", "log", "log1p", "sin", "cos", "tan", "erf", "erfinv"])
def test_an_approximation_is_right_to_the_last_places(name):
    op = REGISTRY[name]
    sizes = np.geomspace(1e-44, {"exp": 88.7, "expm1": 87}.get(name, 3e38), 10_000)
    near_one = 1 - np.geomspace(1e-8, 1, 1000)
    x = np.concatenate([sizes, -sizes, near_one, np.linspace(-5, 5, 10_001), EDGES]).astype("float32")
    with np.errstate(all="ignore"):
        got, exact = fusion.fused(op.all_outputs)(x)[0], op.kernel(x.astype("float64")).astype("float32")
    np.testing.assert_allclose(got, exact, rtol=4 * 2**-23, atol=3e-45)
    assert (got != exact).any()  # It is the loop's own result.


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", ["remainder", "floor_divide"])
def test_division_with_a_remainder_is_exactly_numpys(name, dtype):
    numbers = np.array([*np.arange(-40, 40) * 0.1, *np.geomspace(1e-3, 1e18, 40), *EDGES], dtype)
    with np.errstate(all="ignore"):
        got, exact = REGISTRY[name](numbers, numbers[:, None]), getattr(np, name)(numbers, numbers[:, None])
    np.testing.assert_array_equal(got, exact, strict=True)
    assert (np.signbit(got) == np.signbit(exact))[exact == 0].all()


@pytest.mark.parametrize("exponent", [-3, -1, -0.5, 0.5, 1.5, 2, 3.0, 12])
def test_a_power_by_products_is_numpys(exponent):
    x = de.to_tensor([*values(1100, low=-3, high=3), 0, math.inf, math.nan], "float32", stop_gradient=False)
    (power := x**exponent).sum().backward()
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(power.numpy(), x.numpy() ** exponent, rtol=1e-6)
        np.testing.assert_allclose(x.grad.numpy(), exponent * x.numpy() ** (exponent - 1), rtol=1e-6)


def layouts(dtype):
    images = values(3, 9, 5, 38).astype(dtype)
    unaligned = np.frombuffer(b"\0" + images.tobytes(), dtype, offset=1).reshape(images.shape)
    last = images.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
    strided = images.repeat(2, 3)[..., ::2], images[::-1, :, :, ::-1], np.tile(images, 2)[..., :38]
    repeated = images[:, :1], images[0, :, :1, :1], images[0, 0, 0], np.broadcast_to(images[0, 0, 0, :1], images.shape)
    return [images, unaligned, last, *strided, *repeated]


@pytest.mark.parametrize(("dtype", "count"), [("float32", 1), ("float64", 3)])
def test_any_layouts_broadcast_together_on_any_number_of_threads(dtype, count, fuse_from, monkeypatch):
    fuse_from(1)
    monkeypatch.setattr(threads, "LEAST_WORK", 1)
    formula = fusion.FusedFunction(lambda mask, x, y, number: (where(mask, x, y) * number, x - y))
    arrays = layouts(dtype)
    with threadpoolctl.threadpool_limits(count):
        for x in arrays:
            for y in arrays[:3]:
                first, second = formula(x > 0.5, x, y, 3)
                np.testing.assert_array_equal(first, np.where(x > 0.5, x, y) * 3, strict=True)
                np.testing.assert_array_equal(second, x - y, strict=True)
                assert first.strides == second.strides == (x if x is arrays[2] else y).strides


def test_images_stay_channels_last_through_activations_and_broadcasts():
    x = de.to_tensor(layouts("float32")[2])
    gate = de.rand([3, 9, 1, 1])
    for output in (F.silu(x), F.mish(x), x * gate, gate + x, de.where(x > 0, 0.0, x), F.prelu(x, de.rand([9]))):
        assert output.array.strides == x.array.strides


def test_a_traced_operator_and_its_rule_run_compiled_loops(monkeypatch):
    bound = []
    bind = loops.elementwise.bound_loop
    monkeypatch.setattr(loops.elementwise, "bound_loop", lambda *given: bound.append(bind(*given)) or bound[-1])
    F.leaky_relu(de.to_tensor(values(7, 211), stop_gradient=False)).sum().backward()
    assert len(bound) == 2 and all(bound)


def test_a_large_composed_activation_is_one_operator_except_in_a_program():
    x = de.to_tensor(values(4, 500), "float32", stop_gradient=False)
    assert (F.mish(x).node.name, F.mish(x[0]).node.name) == ("mish", "multiply")
    assert F.mish(x.astype("float64")).node.name == "multiply"  # NumPy computes its exponentials.
    program = de.program.record(F.mish, x)
    assert [op.type for op in program.global_block().ops] == ["softplus", "tanh", "multiply"]


def test_shapes_that_do_not_broadcast_are_named():
    with pytest.raises(ValueError, match=r"add\(.*40, 50.*41, 50"):
        de.ones([40, 50]) + de.ones([41, 50])
