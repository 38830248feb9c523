"""Every operator: its gradient against finite differences, and its fast paths against its plain ones."""

import copy

import numpy as np
import pytest

import dist_engine as de
from dist_engine_ops.core.registry import REGISTRY
from operators.sampling import all_samples, values

SAMPLES = all_samples()
BUILT_IN = {name: op for name, op in REGISTRY.items() if op.kernel.__module__.startswith("dist_engine")}
TOLERANCES = {"float32": {"rtol": 2e-4, "atol": 2e-5}, "float64": {"rtol": 1e-9, "atol": 1e-11}}


def calls(condition):
    return [
        pytest.param(op, call, id=f"{name}-{index}")
        for name, op in BUILT_IN.items()
        for index, call in enumerate(SAMPLES.get(name, []))
        if condition(op)
    ]


def is_float(value):
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc"


def converted(inputs, dtype):
    dtypes = {"f": dtype, "c": np.promote_types(dtype, "complex64")}
    return [value.astype(dtypes[value.dtype.kind]) if is_float(value) else copy.copy(value) for value in inputs]


def tensors(op, inputs):
    constant = op.signature.positions(op.constants, len(inputs))
    return [
        de.to_tensor(value, stop_gradient=index in constant) if is_float(value) else value
        for index, value in enumerate(inputs)
    ]


def differentiable_outputs(op, inputs, attributes):
    outputs = op.all_outputs(*inputs, **attributes)
    return list(outputs[op.with_gradient])


def test_every_operator_has_samples():
    assert {name for name, found in SAMPLES.items() if found} == set(BUILT_IN)


@pytest.mark.parametrize(("op", "call"), calls(lambda op: op.differentiable))
def test_gradient_matches_finite_differences(op, call):
    def function(*inputs):
        # Squared, or the second derivative of a linear operator would never run its rule's own rule.
        return [output * (output + 1) for output in differentiable_outputs(op, inputs, call.attributes)]

    inputs = tensors(op, call.inputs)
    if sum(value.size for value in call.inputs if is_float(value)) <= 150:
        assert de.autograd.gradcheck(function, inputs, order=call.derivatives, atol=1e-5)
        return
    # Large samples are checked along one random direction, which costs two evaluations and not thousands.
    for index in [index for index, value in enumerate(inputs) if isinstance(value, de.Tensor) and value.edge()]:
        direction = de.to_tensor(values(*inputs[index].shape, high=0.9))

        def moved(distance, index=index, direction=direction):
            return function(*inputs[:index], inputs[index] + distance * direction, *inputs[index + 1 :])

        assert de.autograd.gradcheck(moved, [de.to_tensor(0.0, stop_gradient=False)], eps=1e-7, atol=1e-3)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("op", "call"), calls(lambda op: op.fast_kernel))
def test_fast_kernel_matches_plain_kernel(op, call, dtype):
    plain_inputs, fast_inputs = converted(call.inputs, dtype), converted(call.inputs, dtype)
    with np.errstate(all="ignore"):
        plain, fast = op.kernel(*plain_inputs, **call.attributes), op.run(fast_inputs, call.attributes)
    # Inputs are compared too: optimizer updates change theirs, and no other kernel may.
    expected = [*(plain if isinstance(plain, tuple) else [plain]), *filter(is_float, plain_inputs)]
    for got, wanted in zip([*fast, *filter(is_float, fast_inputs)], expected, strict=True):
        np.testing.assert_allclose(got, wanted, strict=True, **TOLERANCES[dtype])


@pytest.mark.parametrize("op", [op for op in BUILT_IN.values() if op.fast_kernel], ids=lambda op: op.name)
def test_some_sample_takes_the_fast_kernel(op):
    results = [op.fast_kernel(*converted(call.inputs, "float32"), **call.attributes) for call in SAMPLES[op.name]]
    assert any(result is not NotImplemented for result in results)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("op", "call"), calls(lambda op: op.fast_rules))
def test_fast_gradient_matches_plain_rule(op, call, dtype):
    inputs = tensors(op, converted(call.inputs, dtype))
    varied = [value for value in inputs if isinstance(value, de.Tensor) and not value.stop_gradient]
    outputs = differentiable_outputs(op, inputs, call.attributes)
    seeds = [de.to_tensor(values(*output.shape, low=-0.9), dtype) for output in outputs]
    plain = de.grad(outputs, varied, seeds, create_graph=True)
    for got, wanted in zip(de.grad(outputs, varied, seeds), plain, strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), strict=True, **TOLERANCES[dtype])
