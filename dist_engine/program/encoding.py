"""Attributes, shapes and other values as strict JSON. An array is a tuple, and an object has one key, its kind."""

import math
from typing import Any

from dist_engine.program.formulas import POWERS, Formula
from dist_engine_ops.nn.windows import Window

NAMED_TUPLES: dict[str, Any] = {"Window": Window}


def encoded(value: Any) -> Any:
    if isinstance(value, Formula):
        return {"formula": [value.constant, *map(list, value.terms)]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, complex):
        return {"complex": [encoded(value.real), encoded(value.imag)]}
    if isinstance(value, dict):
        return {"dict": {key: encoded(item) for key, item in value.items()}}
    if not isinstance(value, tuple):
        return value
    items = [encoded(item) for item in value]
    kind = type(value)
    if kind is not tuple and NAMED_TUPLES.get(kind.__name__) is not kind:
        raise TypeError(f"a program file cannot hold a {kind.__name__}; give the operator a plain tuple")
    return items if kind is tuple else {kind.__name__: items}


def decoded(value: Any, sizes: frozenset[str]) -> Any:
    """`sizes` are the names that a formula may use."""
    match value:
        case list():
            return tuple(decoded(item, sizes) for item in value)
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"complex": [_, _] as parts}:
            return complex(*decoded(parts, sizes))
        case {"dict": dict(entries)}:
            return {key: decoded(item, sizes) for key, item in entries.items()}
        case {"formula": [int(constant), *terms]} if all(is_term(term, sizes) for term in terms):
            return Formula(tuple(map(tuple, terms)), constant)
        case dict() if len(value) == 1 and (kind := next(iter(value))) in NAMED_TUPLES:
            return NAMED_TUPLES[kind](*decoded(value[kind], sizes))
        case dict():
            raise ValueError(f"{value} is no known kind of value")
    return value


def is_term(term: Any, sizes: frozenset[str]) -> bool:
    match term:
        case [int() | float(), str(size), power]:
            return size in sizes and power in POWERS
    return False
