"""Every operator is right on complex input, or refuses it by name."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine_ops.core.complex_support import TAKES_COMPLEX
from operators.sampling import values
from operators.test_registry import BUILT_IN, SAMPLES, calls, converted, differentiable_outputs, is_float, tensors

REFUSING = [name for name in BUILT_IN if name not in TAKES_COMPLEX]


def complex_inputs(op, call):
    """Every float that can get a gradient gains an imaginary part."""
    constant = op.signature.positions(op.constants, len(call.inputs))
    return [
        np.asarray(value + 0.7j * values(*value.shape, low=-0.6))
        if is_float(value) and index not in constant
        else value
        for index, value in enumerate(call.inputs)
    ]


def test_the_table_names_only_operators():
    assert set(BUILT_IN) >= TAKES_COMPLEX


@pytest.mark.parametrize("name", REFUSING)
def test_the_others_refuse_a_complex_tensor_in_any_place(name):
    call = SAMPLES[name][0]
    for index in range(len(call.inputs)):
        inputs = [*call.inputs[:index], de.to_tensor([1j]), *call.inputs[index + 1 :]]
        with pytest.raises(TypeError, match=rf"(?s)^{name}\(.*takes no complex tensor"):
            BUILT_IN[name](*inputs, **call.attributes)


@pytest.mark.parametrize(("op", "call"), calls(lambda op: op.name in TAKES_COMPLEX and op.differentiable))
def test_gradient_matches_finite_differences_along_both_parts(op, call):
    inputs = tensors(op, complex_inputs(op, call))
    varied = [index for index, value in enumerate(inputs) if isinstance(value, de.Tensor) and value.edge()]

    def moved(*distances):
        # One complex number for each input moves it along a random direction, which keeps the test short.
        shifted = list(inputs)
        for index, distance in zip(varied, distances, strict=True):
            shifted[index] = inputs[index] + distance * de.to_tensor(values(*inputs[index].shape, high=0.9))
        return [output * (output + 1) for output in differentiable_outputs(op, shifted, call.attributes)]

    starts = [de.to_tensor(0j, stop_gradient=False) for _ in varied]
    assert de.autograd.gradcheck(moved, starts, order=call.derivatives, atol=1e-5)


@pytest.mark.parametrize(("op", "call"), calls(lambda op: op.name in TAKES_COMPLEX))
def test_single_precision_stays_single(op, call):
    inputs = tensors(op, converted(complex_inputs(op, call), "float32"))
    output = op(*inputs, **call.attributes)
    assert output.dtype.name not in ("float64", "complex128") or "dtype" in call.attributes
