"""The user's own code, named in a config as `file.py:name` or `package.module:name`, or given as a live object."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from dist_engine.base.messages import nearest
from dist_engine.train.config.document import Document, Key
from dist_engine.train.config.importing import import_file
from dist_engine.train.config.live import is_live
from dist_engine.train.config.named import Named
from dist_engine.train.config.validation import check_names

WAS_LIVE = (
    "{name} was a live object, and a run stores no code. To go on training, run the Python program that made the run "
    "again. To predict, call de.load_run, with model=... if the model was live. For the command line, put a class or "
    "function for it in a file, and write file.py:name on this line."
)


def anchored(value: str, built_in: Iterable[str], document: Document, key: Key) -> str:
    """`value` if it is a built-in name; else a reference, with its file's path made absolute. Nothing is imported."""
    if value in built_in or value in document.live:
        return value
    source, _, name = value.rpartition(":")
    if is_live(value):
        raise document.error(key, WAS_LIVE.format(name=name))
    if not source or not name.isidentifier():
        offer = f"{nearest(value, built_in)} " if built_in else ""
        raise document.error(key, f"{value!r} is unknown. {offer}For your own, write file.py:name.")
    if not source.endswith(".py"):
        return value
    if not (path := document.path(key, source)).is_file():
        raise document.error(key, f"there is no file {path}. If it has moved, correct the path on this line.")
    return f"{path}:{name}"


def resolve(reference: str, document: Document, key: Key) -> Any:
    if (live := document.live.get(reference)) is not None:
        return (lambda: live.value) if live.is_made else live.value
    source, _, name = anchored(reference, (), document, key).rpartition(":")
    if source.endswith(".py"):
        module = import_file(Path(source))
    else:
        sys.path.append(str(document.origin(key).folder))
        try:
            module = importlib.import_module(source)
        except ModuleNotFoundError as error:
            if not f"{source}.".startswith(f"{error.name}."):
                raise
            raise document.error(key, f"there is no module {source}. For a file, write {source}.py:{name}.") from None
    if not callable(found := getattr(module, name, None)):
        defined = [each for each, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise document.error(key, f"{source} has no class or function {name!r}. {nearest(name, defined)}")
    return found


def constructed(named: Named, document: Document, key: Key) -> Any:
    """What the class or function gives for the config's arguments."""
    make = resolve(named, document, key)
    require_call(make, (), named, document, key)
    return make(**named.arguments)


def bound(named: Named, document: Document, key: Key, takes: tuple[str, ...]) -> Callable[..., Any]:
    """A function of the values in `takes`. The config's arguments go to a class's constructor, or into each call."""
    function = resolve(named, document, key)
    if isinstance(function, type):
        if not callable(function := constructed(named, document, key)):
            raise document.error(key, f"{named.bare} needs a method __call__(self, {', '.join(takes)})")
        named = Named(named)
    require_call(function, takes, named, document, key)
    return partial(function, **named.arguments) if named.arguments else function


def require_call(function: Any, takes: tuple[str, ...], named: Named, document: Document, key: Key) -> None:
    try:
        signature = inspect.signature(function)
    except ValueError:  # A compiled function may not tell.
        return
    check_names(function, named.arguments, document, key)
    try:
        signature.bind(*takes, **named.arguments)
    except TypeError as error:
        call = ", ".join([*takes, *(f"{name}=..." for name in named.arguments)])
        advice = "Write other arguments beside its name, as in {type: file.py:name, weight: 2}."
        raise document.error(key, f"it is called as {named.bare}({call}): {error}. {advice}") from None
