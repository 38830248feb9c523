"""Users' operators. The kernel sees arrays and the gradient rules see tensors, whatever the engine holds."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.gpu import ARRAYS, GpuArray, as_array, on_host, placed_like
from dist_engine_ops.core.registry import Function, Operator, registered

# No operator that a later release adds can take a user's name.
PREFIX = "custom."


class CustomOperator:
    """Call it on tensors, or on arrays alone to get an array."""

    def __init__(self, kernel: Callable[..., Any], constants: Sequence[str]) -> None:
        self._signature = inspect.signature(kernel)
        self._op = Operator(on_host(guarded_kernel(kernel)), constants=constants)
        self._op.name = PREFIX + kernel.__name__
        registered(self._op)
        functools.update_wrapper(self, kernel)

    def __call__(self, *inputs: Any, **attributes: Any) -> Any:
        call = self._signature.bind(*inputs, **attributes)
        call.apply_defaults()
        return self._op(*call.args, **call.kwargs)

    def gradient(self, rule: Function) -> Function:
        """Register the rule for the first input."""
        return self.gradient_of(next(iter(self._op.signature.inputs)))(rule)

    def gradient_of(self, *inputs: str) -> Callable[[Function], Function]:
        """Register the rule for the named inputs; with several, it returns a tuple."""

        def register(rule: Function) -> Function:
            self._op.gradient_of(*inputs)(tensor_rule(rule, inputs))
            return rule

        return register


@overload
def operator(kernel: Callable[..., Any], /) -> CustomOperator: ...
@overload
def operator(*, constants: Sequence[str] = ()) -> Callable[[Callable[..., Any]], CustomOperator]: ...
def operator(kernel: Callable[..., Any] | None = None, /, *, constants: Sequence[str] = ()) -> Any:
    """Turn a NumPy function into an operator. Positional parameters are inputs, keyword-only ones are attributes.

    constants: inputs that get no gradient. Any other input without a rule makes backward refuse.
    """
    register = functools.partial(CustomOperator, constants=constants)
    return register if kernel is None else register(kernel)


def read_only(value: Any) -> Any:
    """The engine shares arrays between variables and between gradients, so user code must not write to them."""
    if not isinstance(value, np.ndarray):
        return value.copy() if isinstance(value, GpuArray) else value  # It has no flag to protect it.
    view = value.view()
    view.flags.writeable = False
    return view


def guarded_kernel(kernel: Callable[..., Any]) -> Callable[..., Array]:
    @functools.wraps(kernel)
    def guarded(*inputs: Any, **attributes: Any) -> Array:
        result = kernel(*map(read_only, inputs), **attributes)
        if not isinstance(result, np.ndarray | np.generic) or result.dtype.kind not in "biuf":
            raise TypeError(f"a kernel must return one NumPy array of real numbers, not {type(result).__name__}")
        return result if result.flags.writeable else np.array(result)  # It returned an input, or a view of one.

    return guarded


def tensor_rule(rule: Callable[..., Any], targets: Sequence[str]) -> Callable[..., Any]:
    """`rule` as the engine calls it. It also asks for the targets' shapes, to check the results against them."""
    names = list(inspect.signature(rule).parameters)
    all_names = list(dict.fromkeys([*names, *(f"{target}_shape" for target in targets)]))

    def adapted(*arguments: Any) -> Any:
        grad = arguments[0]
        returned = rule(*map(as_tensors, arguments[: len(names)]))
        shapes = [arguments[all_names.index(f"{target}_shape")] for target in targets]
        if len(targets) == 1 and not isinstance(shapes[0], list):
            return checked(returned, shapes[0], grad)
        shapes = [shape for entry in shapes for shape in (entry if isinstance(entry, list) else [entry])]
        if not isinstance(returned, list | tuple) or len(returned) != len(shapes):
            raise ValueError(f"{rule.__name__} must return a tuple of {len(shapes)} gradients")
        return [checked(result, shape, grad) for result, shape in zip(returned, shapes, strict=True)]

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in all_names]
    vars(functools.update_wrapper(adapted, rule))["__signature__"] = inspect.Signature(parameters)
    return adapted


def as_tensors(value: Any) -> Any:
    if isinstance(value, list):  # The inputs of a *variadic parameter.
        return [as_tensors(item) for item in value]
    return VarBase(read_only(as_array(value))) if isinstance(value, (*ARRAYS, np.generic)) else value


def checked(result: Any, shape: Shape | None, grad: Any) -> Any:
    traced = isinstance(grad, VarBase)
    if shape is None:  # The input was a number or None.
        return None
    if not isinstance(result, VarBase if traced else VarBase | np.ndarray | np.generic):
        wanted = "a tensor, since create_graph cannot follow NumPy" if traced else "a tensor or an array"
        raise TypeError(f"the rule must return {wanted}; it returned {type(result).__name__}")
    found = tuple(result.shape)
    trailing = zip(reversed(shape), reversed(found), strict=False)
    if len(found) < len(shape) or any(size not in (1, other) for size, other in trailing):
        raise ValueError(f"the rule returned shape {list(found)} for an input of shape {list(shape)}")
    return result.to(grad.place) if traced else placed_like(getattr(result, "array", result), grad)
