"""Numbers that follow the size of a program's input, and how to find them from a few runs."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

BATCH = "batch"
POWERS = (1, -1, 0.5, -0.5, 2, -2)

Sizes: TypeAlias = Mapping[str, int]  # The batch size and, for each ragged input, its number of rows.


@dataclass(frozen=True)
class Formula:
    """`constant` plus, for each term, `factor * size ** power`."""

    terms: tuple[tuple[int | float, str, int | float], ...]
    constant: int = 0

    def evaluate(self, sizes: Sizes) -> Any:
        return self.constant + sum(factor * raised(sizes[size], power) for factor, size, power in self.terms)

    def __repr__(self) -> str:
        parts = [
            ("" if factor == 1 else f"{factor}*") + size + ("" if power == 1 else f"**{power}")
            for factor, size, power in self.terms
        ]
        return "+".join(parts + [str(self.constant)] * bool(self.constant)).replace("+-", "-")


def raised(size: int, power: float) -> Any:
    return math.inf if size == 0 and power < 0 else size**power


def tuple_like(model: tuple[Any, ...], items: Any) -> Any:
    return getattr(model, "_make", tuple)(items)  # A named tuple has _make.


def evaluated(value: Any, sizes: Sizes) -> Any:
    """`value` with a number in place of each formula."""
    if isinstance(value, tuple):
        return tuple_like(value, [evaluated(item, sizes) for item in value])
    return value.evaluate(sizes) if isinstance(value, Formula) else value


class NoFormulaError(ValueError):
    def __init__(self, values: Sequence[Any], runs: Sequence[Sizes]) -> None:
        super().__init__(f"{list(values)} at batch sizes {[sizes[BATCH] for sizes in runs]}")


def generalized(values: Sequence[Any], runs: Sequence[Sizes]) -> Any:
    """One value, with formulas inside where needed, that evaluates to `values[i]` at the sizes `runs[i]`."""
    first = values[0]
    if all(repr(value) == repr(first) for value in values):  # Unlike ==, this equates NaNs and tells 1 from True.
        return first
    kinds = set(map(type, values))
    if isinstance(first, tuple) and len(kinds) == 1 and len(set(map(len, values))) == 1:
        return tuple_like(first, [generalized(items, runs) for items in zip(*values, strict=True)])
    formula = polynomial(values, runs) if kinds == {int} else power_law(values, runs) if kinds == {float} else None
    if formula is None:
        raise NoFormulaError(values, runs)
    return formula


def polynomial(values: Sequence[int], runs: Sequence[Sizes]) -> Formula | None:
    """The exact fit with the fewest terms. It leaves at least one run over, which is the evidence for it."""
    candidates = [*((size, 1) for size in runs[0]), (BATCH, 2)]
    for count in range(1, min(len(candidates), len(runs) - 2) + 1):
        for chosen in itertools.combinations(candidates, count):
            matrix = np.array([[1, *(sizes[size] ** power for size, power in chosen)] for sizes in runs], float)
            constant, *factors = map(round, np.linalg.lstsq(matrix, np.array(values, float))[0].tolist())
            formula = Formula(tuple((factor, *term) for factor, term in zip(factors, chosen, strict=True)), constant)
            if [formula.evaluate(sizes) for sizes in runs] == list(values):
                return formula
    return None


def power_law(values: Sequence[float], runs: Sequence[Sizes]) -> Formula | None:
    for size, power in itertools.product(runs[0], POWERS):
        formula = Formula(((values[0] / runs[0][size] ** power, size, power),))
        if np.allclose([formula.evaluate(sizes) for sizes in runs], values, rtol=1e-6, atol=0):
            return formula
    return None
