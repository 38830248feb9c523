"""The decorators that make a function public. `tensor` exports what they collect, and `varbase` binds the methods."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal, cast

from dist_engine.imperative.core.inplace import overwrite, rebind
from dist_engine.imperative.core.variable import VarBase
from dist_engine_ops.core.registry import Function

FUNCTIONS: dict[str, Callable[..., Any]] = {}
METHODS: dict[str, Any] = {}  # Functions and properties.


def public(
    *,
    method: bool = True,
    aliases: Sequence[str] = (),
    operators: Sequence[str] = (),
    reflected: str | None = None,
    in_place: bool | Literal["rebind"] = False,
) -> Callable[[Function], Function]:
    """Make a function `de.NAME` and, unless `method` is false, `Tensor.NAME`. It is not wrapped.

    aliases: further names, in both places.
    operators: special methods that are this function, such as `__sub__`.
    reflected: the special method that calls it with its two operands swapped, such as `__rsub__`.
    in_place: adds `NAME_`, which writes the result into the tensor. "rebind" is for a result of another shape or dtype.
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
            form = in_place_form(function, rebind if in_place == "rebind" else overwrite)
            public(aliases=[f"{name}_" for name in aliases])(form)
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


def method_as(name: str, function: Callable[..., Any]) -> None:
    """`method_only` for a name that is taken in the module, or for one of several functions that a factory makes."""
    function.__name__ = function.__qualname__ = name
    method_only(function)


def loose_integers(position: int, pack: Callable[..., Any] | None = None) -> Callable[[Function], Function]:
    """Let the list at `position` be given as several arguments: `zeros(2, 3)` for `zeros([2, 3])`.

    pack: makes the list from those arguments and the ones before them, where it is not just the integers.
    """

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if len(args) > position + 1 and all(map(is_integer, args[position:])):
                return function(*args[:position], pack(*args) if pack else args[position:], **kwargs)
            return function(*args, **kwargs)

        return cast(Function, call)

    return decorate


def is_integer(value: Any) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, type)  # A dtype may be a class.


def in_place_form(function: Callable[..., VarBase], store: Callable[..., VarBase]) -> Callable[..., VarBase]:
    name = f"{function.__name__}_"

    @functools.wraps(function)
    def form(*args: Any, **kwargs: Any) -> VarBase:
        if not kwargs:
            return store(args[0], name, function, *args[1:])
        # `overwrite` looks for tensors among positional arguments only.
        call = inspect.signature(function).bind(*args, **kwargs)
        call.apply_defaults()
        return store(call.args[0], name, functools.partial(function, **call.kwargs), *call.args[1:])

    form.__name__ = form.__qualname__ = name
    return form


def add_once(table: dict[str, Callable[..., Any]], name: str, function: Callable[..., Any]) -> None:
    """A module may define its own function again, as on a reload, but not another module's."""
    if name in table and table[name].__module__ != function.__module__:
        raise ValueError(f"a tensor function named {name!r} is already in {table[name].__module__}")
    table[name] = function
