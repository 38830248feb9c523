"""The derivative of an elementwise function, as another such function, from its operators' own gradient rules."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from dist_engine_ops.core.registry import UFUNC_OPERATORS, Operator
from dist_engine_ops.core.rules import GRAD

MIRRORED = {np.greater: np.less, np.greater_equal: np.less_equal}


class Term(NDArrayOperatorsMixin):
    """A value of any kind that operators take. The calls that depend on a `varied` one are listed on the `tape`."""

    def __init__(self, value: Any, tape: list["Call"], varied: bool) -> None:
        self.value, self.tape, self.varied = value, tape, varied
        self.dtype = value.dtype
        self.grad: Any = None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> Any:
        return UFUNC_OPERATORS[MIRRORED[ufunc]](*inputs[::-1]) if ufunc in MIRRORED else UFUNC_OPERATORS[ufunc](*inputs)

    def __trace__(self, op: Operator, inputs: tuple[Any, ...], attributes: Mapping[str, Any]) -> tuple["Term"]:
        needs = tuple(isinstance(each, Term) and each.varied for each in inputs)
        attributes = {name: value_of(each) for name, each in attributes.items()}
        output = Term(op(*map(value_of, inputs), **attributes), self.tape, op.differentiable and any(needs))
        if output.varied:
            self.tape.append((op, inputs, needs, attributes, output))
        return (output,)

    def receive(self, grad: Any) -> None:
        self.grad = grad if self.grad is None else self.grad + grad


Call = tuple[Operator, tuple[Any, ...], tuple[bool, ...], Mapping[str, Any], Term]


def value_of(term: Any) -> Any:
    return term.value if isinstance(term, Term) else term


def pass_back(call: Call) -> None:
    op, inputs, needs, attributes, output = call
    saved = {**attributes, **dict(zip(op.signature.inputs, map(value_of, inputs), strict=True))}
    saved |= {"output": output.value, GRAD: output.grad}
    for rule, positions in op.plan(needs).traced:
        result = rule.function(*rule.arguments(saved))
        for position, grad in zip(positions, [result] if rule.returns_one else result, strict=True):
            if needs[position]:
                inputs[position].receive(grad)


def derivative(function: Callable[..., Any], varied: Sequence[bool]) -> Callable[..., tuple[Any, ...]]:
    """It takes the function's arguments and then each result's gradient, and returns the varied arguments' gradients.

    One that no result depends on gets None.
    """

    def gradients(*values: Any) -> tuple[Any, ...]:
        tape: list[Call] = []
        given = zip(values, varied, strict=False)
        arguments = [Term(value, tape, flag) if hasattr(value, "dtype") else value for value, flag in given]
        results = function(*arguments)
        for result, grad in zip(results if type(results) is tuple else [results], values[len(varied) :], strict=True):
            result.receive(grad)
        for call in reversed(tape):
            if call[-1].grad is not None:
                pass_back(call)
        return tuple(argument.grad for argument, flag in zip(arguments, varied, strict=True) if flag)

    gradients.__name__ = f"{function.__name__}_gradient"
    return gradients
