"""The Operator: a plain kernel with its gradient rules and optional fast versions of both."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from dist_engine_ops.core.rules import Plan, Rule, Signature

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")

REGISTRY: dict[str, "Operator"] = {}
UFUNC_OPERATORS: dict[np.ufunc, "Operator"] = {}
FAST_DTYPES = frozenset({np.dtype("float32"), np.dtype("float64")})


class Traceable(Protocol):
    """An operator that meets one of these among its inputs hands the whole call over to it."""

    def __trace__(self, op: "Operator", inputs: tuple[Any, ...], attributes: Mapping[str, Any]) -> tuple[Any, ...]: ...


class Operator:
    """
    extras: names of further outputs, which carry no gradient.
    constants: inputs whose gradient is zero or meaningless. Any other input without a rule makes backward refuse.
    view: the outputs may share memory with the first input.
    many_outputs: every output carries a gradient, and rules receive `grad` as a tuple.
    intermediates: names of last outputs, which are only kept for the rules. They carry no gradient in any case.
    """

    def __init__(
        self,
        kernel: Callable[..., Any],
        *,
        extras: Sequence[str] = (),
        constants: Sequence[str] = (),
        differentiable: bool = True,
        view: bool = False,
        many_outputs: bool = False,
        intermediates: Sequence[str] = (),
    ) -> None:
        self.name = kernel.__name__
        self.kernel = kernel
        self.__doc__ = kernel.__doc__
        self.signature = Signature(kernel, [*extras, *intermediates])
        if unknown := [name for name in constants if name not in self.signature.inputs]:
            raise ValueError(f"{self.name}: {unknown[0]!r} is none of the inputs {list(self.signature.inputs)}")
        self.constants, self.differentiable = constants, differentiable
        self.view, self.many_outputs = view, many_outputs
        self.with_gradient = slice((-len(intermediates) or None) if many_outputs else 1)  # Of the outputs.
        self.fast_kernel: Callable[..., Any] | None = None
        self._fast_takes_all = False
        self.rules: list[Rule] = []
        self.fast_rules: list[Rule] = []
        self._check: Callable[..., None] | None = None
        self._plans: dict[tuple[bool, ...], Plan] = {}

    def __call__(self, first: Value, /, *others: Any, **attributes: Any) -> Value:
        return self._dispatch((first, *others), attributes)[0]  # type: ignore[no-any-return]

    def all_outputs(self, first: Value, /, *others: Any, **attributes: Any) -> tuple[Value, ...]:
        return self._dispatch((first, *others), attributes)

    def _dispatch(self, inputs: tuple[Any, ...], attributes: Mapping[str, Any]) -> tuple[Any, ...]:
        for value in inputs:
            if hasattr(value, "__trace__"):
                traceable: Traceable = value
                return traceable.__trace__(self, inputs, attributes)
        return self.run(inputs, attributes)

    def run(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> tuple[Any, ...]:
        """Compute on bare arrays, with the fast kernel if there is one and it takes these inputs."""
        if self._check is not None:
            self._check(*inputs, **attributes)
        result = NotImplemented
        if self.fast_kernel is not None and suits_fast_path(inputs[0], self._fast_takes_all):
            result = self.fast_kernel(*inputs, **attributes)
        if result is NotImplemented:
            result = self.kernel(*inputs, **attributes)
        return result if isinstance(result, tuple) else (result,)

    def plan(self, needs: tuple[bool, ...]) -> Plan:
        """What backward runs and keeps when the flagged inputs want gradients."""
        if (plan := self._plans.get(needs)) is None:
            constant = self.signature.positions(self.constants, len(needs))
            wanted = tuple(needed and index not in constant for index, needed in enumerate(needs))
            plan = self._plans[needs] = Plan(self.signature, self.rules, self.fast_rules, wanted)
        return plan

    def check(self, function: Function) -> Function:
        """Register the validation that runs before either kernel. Compiled loops check no bounds and rely on it."""
        self._check = function
        return function

    def fast(self, function: Function) -> Function:
        """Register a kernel for non-empty float32 and float64 input. It may return NotImplemented."""
        self.fast_kernel = function
        return function

    def fast_for_any_dtype(self, function: Function) -> Function:
        self._fast_takes_all = True
        return self.fast(function)

    def gradient(self, function: Function) -> Function:
        """Register the rule for the first input."""
        return self.gradient_of(next(iter(self.signature.inputs)))(function)

    def gradient_of(self, *targets: str, fast: bool = False) -> Callable[[Function], Function]:
        """Register the rule for the named inputs; with several, it returns a tuple.

        A plain rule is written in operators, so that it can be traced. A fast rule replaces it on bare arrays.
        """

        def register(function: Function) -> Function:
            (self.fast_rules if fast else self.rules).append(Rule(function, targets, self.signature))
            self._plans.clear()
            return function

        return register

    def __repr__(self) -> str:
        return f"<operator {self.name}>"


def suits_fast_path(x: Any, any_dtype: bool = False) -> bool:
    """Whether fast kernels and fast rules apply to a call whose leading value is `x`."""
    return isinstance(x, np.ndarray) and (any_dtype or x.dtype in FAST_DTYPES) and x.size > 0


def operator(kind: type[Operator] = Operator, **options: Any) -> Callable[[Callable[..., Any]], Operator]:
    """Turn a NumPy function into a registered operator. The options are `Operator`'s."""
    return lambda kernel: registered(kind(kernel, **options))


def ufunc_operator(name: str, ufunc: np.ufunc, kind: type[Operator] = Operator, **options: Any) -> Operator:
    """An operator whose kernel is one of NumPy's ufuncs. Its inputs are named x and y."""
    kernel: Any = (lambda x: ufunc(x)) if ufunc.nin == 1 else (lambda x, y: ufunc(x, y))
    kernel.__name__ = name
    op = UFUNC_OPERATORS[ufunc] = operator(kind, **options)(kernel)
    return op


def registered(op: Operator) -> Operator:
    """A module may define its own operator again, as a notebook does, but not another module's."""
    existing = REGISTRY.get(op.name)
    if existing is not None and existing.kernel.__module__ != op.kernel.__module__:
        raise ValueError(f"an operator named {op.name!r} is already in {existing.kernel.__module__}")
    REGISTRY[op.name] = op
    return op
