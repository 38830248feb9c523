"""A stand-in for arrays, which notes a function's elementwise operations, and reductions along one axis."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

INPUT, SUM, MAXIMUM, LENGTH = "input", "sum", "maximum", "length"


class LineTerm(NDArrayOperatorsMixin):
    """`function` is NumPy's or one of the names above. `varies` is false for one value an item.

    `stage` counts the passes along the axis that must come before it. `terms` lists all, in the order of their making.
    """

    def __init__(
        self, terms: list["LineTerm"], function: Any, inputs: Sequence[Any], varies: bool, stage: int = 0
    ) -> None:
        self.terms, self.function, self.inputs, self.varies, self.stage = terms, function, inputs, varies, stage
        self.number = len(terms)
        terms.append(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> Any:
        if ufunc is np.divide and self.varies and isinstance(inputs[1], LineTerm) and not inputs[1].varies:
            return inputs[0] * (1 / inputs[1])  # One division for each item.
        return self.__array_function__(ufunc, (), inputs, {})

    def __array_function__(self, function: Callable[..., Any], kinds: Any, inputs: Any, keywords: Any) -> "LineTerm":
        terms = [each for each in inputs if isinstance(each, LineTerm)]
        return LineTerm(
            self.terms, function, inputs, any(each.varies for each in terms), max(each.stage for each in terms)
        )

    def __trace__(self, op: Any, inputs: tuple[Any, ...], attributes: Mapping[str, Any]) -> tuple[Any, ...]:
        reductions = {"reduce_sum": self.sum, "reduce_mean": self.mean}
        return (reductions[op.name]() if op.name in reductions else op.kernel(*inputs, **attributes),)

    def __bool__(self) -> bool:
        raise TypeError("a fused function cannot branch on a value; use `where`")

    def sum(self, *_: Any, **options: Any) -> "LineTerm":
        return LineTerm(self.terms, SUM, [self], False, self.stage + 1)

    def max(self, *_: Any, **options: Any) -> "LineTerm":
        """It passes over NaN, which survives in the differences from it."""
        return LineTerm(self.terms, MAXIMUM, [self], False, self.stage + 1)

    def mean(self, *_: Any, **options: Any) -> Any:
        return self.sum() / LineTerm(self.terms, LENGTH, [], False)
