"""Gradients against finite differences."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dist_engine.imperative.core.backward import as_list, grad
from dist_engine.imperative.core.modes import enable_grad
from dist_engine.imperative.functions.conversion import to_tensor
from dist_engine.imperative.nesting import tensors_in
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array

Function = Callable[..., Any]


def gradcheck(
    func: Function, inputs: Sequence[Any], *, eps: float = 1e-6, atol: float = 1e-6, rtol: float = 1e-4, order: int = 1
) -> bool:
    """Check the derivatives of `func(*inputs)`, up to `order`, for each input tensor with stop_gradient=False.

    Float and complex tensors are copied to double precision. Returns True, or raises RuntimeError with the first
    element that is wrong.
    """
    inputs = as_list(inputs)
    varied = [index for index, value in enumerate(inputs) if isinstance(value, VarBase) and value.edge()]
    if not varied:
        raise ValueError("gradcheck needs a floating-point input tensor with stop_gradient=False")
    if order < 1:
        raise ValueError(f"gradcheck's order must be 1 or more, not {order}")
    inputs = [
        value.detach().astype(np.promote_types(value.dtype, "float64")) if is_float(value) else value
        for value in inputs
    ]

    def of_varied(*values: VarBase) -> Any:
        replaced = {index: value.to(inputs[index].place) for index, value in zip(varied, values, strict=True)}
        return func(*(replaced.get(index, value) for index, value in enumerate(inputs)))

    points = [inputs[index].numpy() for index in varied]
    function: Function = of_varied
    with enable_grad():
        for level in range(1, order + 1):
            scalar = projection(function)
            variables = leaves(points)
            for index, (position, claimed) in enumerate(zip(varied, slopes(scalar, variables), strict=True)):
                measured = finite_differences(scalar, points, index, eps)
                compare(claimed.numpy(), measured, f"derivative {level} for input {position}", atol, rtol)
            function = traced_slopes(scalar)
    return True


def is_float(value: Any) -> bool:
    return isinstance(value, VarBase) and value.dtype.kind in "fc"


def leaves(points: Sequence[Array]) -> list[VarBase]:
    return [to_tensor(point, stop_gradient=False) for point in points]


def projection(function: Function) -> Function:
    """A scalar that weighs every output element differently, so that errors cannot cancel."""

    def scalar(*values: VarBase) -> VarBase:
        generator = np.random.default_rng(0)
        total = to_tensor(0, "float64")
        outputs = [output for output in tensors_in(function(*values)) if is_float(output)]
        if not outputs:
            raise ValueError("gradcheck needs a function that returns a floating-point tensor")
        for output in [each.as_real() if each.is_complex() else each for each in outputs]:
            # Signs alternate from minus, which exposes a rule that is right for positive gradients only.
            weights = generator.uniform(0.5, 1.5, output.size) * np.resize([-1, 1], output.size)
            total = total + (output * to_tensor(weights.reshape(output.shape), place=output.place)).sum().to(
                total.place
            )
        return total

    return scalar


def slopes(scalar: Function, values: Sequence[VarBase], create_graph: bool = False) -> list[VarBase]:
    found = grad(scalar(*values), list(values), create_graph=create_graph, allow_unused=True)
    return [VarBase(np.zeros_like(x.array)) if slope is None else slope for slope, x in zip(found, values, strict=True)]


def traced_slopes(scalar: Function) -> Function:
    return lambda *values: slopes(scalar, values, create_graph=True)


def finite_differences(scalar: Function, points: Sequence[Array], index: int, step: float) -> Array:
    point = points[index]
    result = np.zeros_like(points[index])
    directions = (1, 1j) if point.dtype.kind == "c" else (1,)
    for element, direction in itertools.product(np.ndindex(point.shape), directions):
        centre = point[element]
        sides = []
        for moved in (centre + step * direction, centre - step * direction):
            point[element] = moved
            sides.append(scalar(*leaves(points)).item())
        point[element] = centre
        result[element] += direction * (sides[0] - sides[1]) / (2 * step)
    return result


def compare(claimed: Array, measured: Array, subject: str, atol: float, rtol: float) -> None:
    wrong = ~np.isclose(claimed, measured, rtol, atol)
    if wrong.any():
        element = tuple(int(place) for place in np.argwhere(wrong)[0])
        raise RuntimeError(
            f"{subject} is wrong at element {list(element)}: backward gives {claimed[element]:.8g}, "
            f"finite differences give {measured[element]:.8g}"
        )
