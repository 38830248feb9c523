"""Every operator, and every result recorded from PaddlePaddle, on the GPU."""

import json

import numpy as np
import pytest

import dist_engine as de
from operators.sampling import values
from operators.test_registry import TOLERANCES, calls, converted, differentiable_outputs, is_float
from parity.recording import as_json, assert_same, cases_of, recording_path, topics

pytestmark = pytest.mark.slow


def results_on(place, op, call, dtype):
    """The outputs, the gradients, and the gradients of those."""
    constant = op.signature.positions(op.constants, len(call.inputs))
    inputs = [
        de.to_tensor(value, place=place, stop_gradient=index in constant or not is_float(value))
        if isinstance(value, np.ndarray)
        else value
        for index, value in enumerate(converted(call.inputs, dtype))
    ]
    results = list(op.all_outputs(*inputs, **call.attributes))
    if op.differentiable:
        varied = [value for value in inputs if isinstance(value, de.Tensor) and not value.stop_gradient]
        outputs = [output * (output + 1) for output in differentiable_outputs(op, inputs, call.attributes)]
        seeds = [de.to_tensor(values(*output.shape, low=-0.9), output.dtype, place) for output in outputs]
        results += de.grad(outputs, varied, seeds)
        if call.derivatives > 1:
            slopes = de.grad(outputs, varied, seeds, create_graph=True)
            results += de.grad(sum((slope * slope).sum() for slope in slopes), varied, allow_unused=True)
    return [result for result in results if result is not None]


@pytest.mark.cluster
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("op", "call"), calls(lambda op: op.signature.inputs))
def test_an_operator_gives_what_it_gives_on_the_cpu(device, op, call, dtype):
    for got, wanted in zip(results_on(device, op, call, dtype), results_on("cpu", op, call, dtype), strict=True):
        assert got.place == device
        scale = np.abs(np.nan_to_num(wanted.numpy(), posinf=0, neginf=0).astype(complex)).max(initial=1)
        tolerance = TOLERANCES[dtype]
        np.testing.assert_allclose(
            got.numpy(), wanted.numpy(), tolerance["rtol"], tolerance["atol"] * scale, strict=True
        )


@pytest.mark.parametrize(("topic", "name"), [(topic, name) for topic in topics() for name in cases_of(topic)])
def test_result_equals_paddles(device, topic, name):
    de.set_device("gpu")
    expected = json.loads(recording_path(topic).read_text())[name]
    assert_same(as_json(cases_of(topic)[name](de)), expected, name)


EDGES = {
    "float32": [-np.inf, -1e30, -7.5, -2.5, -1, -0.1, 0, 0.1, 0.5, 1, 1.5, 3, 100, 1e30, np.inf, np.nan, 1, np.nan],
    "int64": [-(2**40), -7, -2, -1, 1, 3, 3, 2**40 + 1],
    "uint8": [1, 2, 3, 3, 128, 255],
}
F = de.nn.functional
OF_ONE = "abs ceil cos erf exp expm1 floor log log1p reciprocal round rsqrt sign sqrt square tanh isfinite neg"
OVER_AXES = "max min sum prod mean argmax argmin argsort sort cumsum logsumexp all any"
OF_TWO = "add subtract multiply divide floor_divide remainder maximum minimum less_than equal isclose"
ON_EDGES = {
    **{name: getattr(de, name) for name in OF_ONE.split()},
    **{name: getattr(F, name) for name in ("relu", "gelu", "silu", "sigmoid", "softplus", "leaky_relu")},
    **{name: lambda x, name=name: getattr(de, name)(pairs_of(x), axis=1) for name in OVER_AXES.split()},
    **{name: lambda x, name=name: getattr(de, name)(x[:, None], x) for name in OF_TWO.split()},
    "pow": lambda x: x[:, None] ** x.clip(1, 3),
    "clip": lambda x: x.clip(1, 3),
    "descending": lambda x: x.argsort(descending=True),
    "scalars": lambda x: de.stack([x % 3, x // 3, 7 % x, 7 // x, de.where(x > 1, x, 2)]),
    "softmax": lambda x: F.softmax(pairs_of(x)),
}


def pairs_of(x):
    return de.stack([x.repeat_interleave(len(x)), x.tile([len(x)])], 1)


@pytest.mark.parametrize("dtype", EDGES)
@pytest.mark.parametrize("name", ON_EDGES)
def test_extreme_values_give_what_they_give_on_the_cpu(device, name, dtype):
    got, wanted = (ON_EDGES[name](de.to_tensor(EDGES[dtype], dtype, place)) for place in (device, "cpu"))
    np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=1e-5, atol=1e-6, strict=True)
