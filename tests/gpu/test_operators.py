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


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("op", "call"), calls(lambda op: op.signature.inputs))
def test_an_operator_gives_what_it_gives_on_the_cpu(device, op, call, dtype):
    for got, wanted in zip(results_on(device, op, call, dtype), results_on("cpu", op, call, dtype), strict=True):
        assert got.place == device
        scale = np.abs(np.nan_to_num(wanted.numpy(), posinf=0, neginf=0).astype(float)).max(initial=1)
        tolerance = TOLERANCES[dtype]
        np.testing.assert_allclose(
            got.numpy(), wanted.numpy(), tolerance["rtol"], tolerance["atol"] * scale, strict=True
        )


@pytest.mark.parametrize(("topic", "name"), [(topic, name) for topic in topics() for name in cases_of(topic)])
def test_result_equals_paddles(device, topic, name):
    de.set_device("gpu")
    expected = json.loads(recording_path(topic).read_text())[name]
    assert_same(as_json(cases_of(topic)[name](de)), expected, name)
