"""Tensors inside lists, tuples and dicts."""

from collections.abc import Iterator
from typing import Any

from dist_engine.base.tree import leaves_of, tree_map
from dist_engine.imperative.varbase import VarBase


def tensors_in(value: Any) -> list[VarBase]:
    return [leaf for leaf in leaves_of(value) if isinstance(leaf, VarBase)]


def with_tensors(value: Any, replacements: Iterator[Any]) -> Any:
    """The same nesting, with each tensor replaced in the order of `tensors_in`."""
    return tree_map(lambda leaf: next(replacements) if isinstance(leaf, VarBase) else leaf, value)
