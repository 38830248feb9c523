"""Tensors inside lists, tuples and dicts."""

from collections.abc import Iterator
from typing import Any

from dist_engine.imperative.varbase import VarBase


def leaves_of(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | dict):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves_of(item)]
    return [value]


def tensors_in(value: Any) -> list[VarBase]:
    return [leaf for leaf in leaves_of(value) if isinstance(leaf, VarBase)]


def with_tensors(value: Any, replacements: Iterator[Any]) -> Any:
    """The same nesting, with each tensor replaced in the order of `tensors_in`."""
    if isinstance(value, dict):
        return {key: with_tensors(item, replacements) for key, item in value.items()}
    if isinstance(value, list | tuple):
        rebuild = getattr(value, "_make", type(value))  # A named tuple has _make.
        return rebuild([with_tensors(item, replacements) for item in value])
    return next(replacements) if isinstance(value, VarBase) else value
