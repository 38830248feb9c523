"""The decorators that make a function public. `tensor` exports what they collect, and `varbase` binds the methods."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from dist_engine.imperative.core.inplace import overwrite
from dist_engine.imperative.core.variable import VarBase
from dist_engine_ops.core.registry import Function

FUNCTIONS: dict[str, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}


def public(
    *,
    method: bool = True,
    aliases: Sequence[str] = (),
    operators: Sequence[str] = (),
    reflected: str | None = None,
    in_place: bool = False,
) -> Callable[[Function], Function]:
    """Make a function `de.NAME` and, unless `method` is false, `Tensor.NAME`. It is not wrapped.

    aliases: further names, in both places.
    operators: special methods that are this function, such as `__sub__`.
    reflected: the special method that calls it with its two operands swapped, such as `__rsub__`.
    in_place: adds `Tensor.NAME_`, which writes the result into the tensor.
    """

    def register(function: Function) -> Function:
        for name in (function.__name__, *aliases):
            add_once(FUNCTIONS, name, function)
            if method:
                add_once(METHODS, name, function)
        for name in operators:
            add_once(METHODS, name, function)
        if reflected is not None:
            add_once(METHODS, reflected, lambda self, other: function(other, self))
        if in_place:
            method_only(in_place_form(function))
        return function

    return register


def public_as(name: str, function: Callable[..., VarBase], **options: Any) -> Callable[..., VarBase]:
    """`public` for one of several functions that a factory makes."""
    function.__name__ = function.__qualname__ = name
    return public(**options)(function)


def method_only(function: Function) -> Function:
    """Make a function `Tensor.NAME`, and nothing else."""
    add_once(METHODS, function.__name__, function)
    return function


def in_place_form(function: Callable[..., VarBase]) -> Callable[..., VarBase]:
    name = f"{function.__name__}_"

    @functools.wraps(function)
    def form(*args: Any, **kwargs: Any) -> VarBase:
        if not kwargs:
            return overwrite(args[0], name, function, *args[1:])
        # `overwrite` looks for tensors among positional arguments only.
        call = inspect.signature(function).bind(*args, **kwargs)
        call.apply_defaults()
        return overwrite(call.args[0], name, functools.partial(function, **call.kwargs), *call.args[1:])

    form.__name__ = form.__qualname__ = name
    return form


def add_once(table: dict[str, Callable[..., Any]], name: str, function: Callable[..., Any]) -> None:
    """A module may define its own function again, as on a reload, but not another module's."""
    if name in table and table[name].__module__ != function.__module__:
        raise ValueError(f"a tensor function named {name!r} is already in {table[name].__module__}")
    table[name] = function
