"""Checking a section's values against a schema or a constructor, and wording what is wrong."""

import inspect
import reprlib
import traceback
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from dist_engine.base.errors import InputError
from dist_engine.base.messages import nearest
from dist_engine.base.tree import tree_map
from dist_engine.base.urls import without_secrets
from dist_engine.imperative.core.errors import ENGINE_FOLDERS
from dist_engine.train.config.document import Document, Key

Schema = TypeVar("Schema", bound=BaseModel)


def section_in(annotation: Any) -> Any:
    """The section that a key holds, alone, in a list or in place of None. None if it holds plain values."""
    kinds = (annotation, *typing.get_args(annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)


def keys_under(schema: type[BaseModel], key: Key) -> list[str]:
    """The keys of the section at `key`, then those of its subsections, for a key that is only wrongly indented."""
    found: Any = schema
    for part in key:
        if isinstance(part, str):
            found = section_in(found.model_fields[part].annotation)
    sections = {name: info.annotation for name, info in found.model_fields.items()}
    nested = [f"{name}.{inner}" for name, kind in sections.items() for inner in getattr(kind, "model_fields", ())]
    return [*sections, *nested]


def unknown_key(word: str, known: list[str]) -> str:
    if misplaced := [name for name in known if name.endswith(f".{word}")]:
        return f"unknown key. Did you mean {misplaced[0]!r}?"
    return f"unknown key. {nearest(word, [name for name in known if '.' not in name])}"


def cause_of(problem: Mapping[str, Any]) -> str:
    if problem["type"] == "missing":
        return "this key is required"
    # Before it is shortened, after which a password would not be recognised.
    given = tree_map(lambda leaf: without_secrets(leaf) if isinstance(leaf, str) else leaf, problem["input"])
    if problem["type"] == "model_type":
        return f"should be a section with keys, not {reprlib.repr(given)}"
    message: str = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").partition(", unable to")[0]
    whole_section = problem["type"] == "value_error" and isinstance(problem["input"], dict | None)
    return message if whole_section else f"{message}, not {reprlib.repr(given)}"


def validated(schema: type[Schema], values: Any, document: Document, section: Key = ()) -> Schema:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
    # A misspelt key often leaves a required one missing as well; it is the cause, so it is told alone.
    unknown = [problem for problem in problems if problem["type"] in ("extra_forbidden", "invalid_key")]
    messages = []
    for problem in unknown or problems:
        key = problem["loc"]
        cause = unknown_key(str(key[-1]), keys_under(schema, key[:-1])) if unknown else cause_of(problem)
        messages.append(str(document.error((*section, *key), cause)))
    raise InputError("\n".join(messages))


def keyword_parameters(function: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    """Those that can be passed by name, and whether any other name is accepted too."""
    target = function.__init__ if isinstance(function, type) else function  # type: ignore[misc]
    parameters = list(inspect.signature(target).parameters.values())[isinstance(function, type) :]
    named = {each.name: each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
    return named, any(each.kind is each.VAR_KEYWORD for each in parameters)


def check_names(function: Callable[..., Any], arguments: Mapping[str, Any], document: Document, section: Key) -> None:
    named, takes_any = keyword_parameters(function)
    for name in arguments:
        if name not in named and not takes_any:
            raise document.error((*section, name), unknown_key(str(name), list(named)))


def typed_arguments(built_in: type, arguments: Mapping[str, Any], document: Document, section: Key) -> dict[str, Any]:
    """A built-in constructor's arguments, checked against its annotations, with its defaults filled in."""
    check_names(built_in, arguments, document, section)
    hints = typing.get_type_hints(built_in.__init__, include_extras=True)  # type: ignore[misc]
    checked = {}
    for name, parameter in keyword_parameters(built_in)[0].items():
        if name in arguments or parameter.default is not parameter.empty:
            try:
                checked[name] = TypeAdapter(hints[name]).validate_python(arguments.get(name, parameter.default))
            except ValidationError as error:
                problem = error.errors()[0]
                cause = cause_of(problem).replace("be an instance of Sequence", "be a list, such as [64, 32]")
                raise document.error((*section, name, *problem["loc"]), cause) from None
    return checked


@contextmanager
def blaming(document: Document, key: Key, lead: str = "") -> Iterator[None]:
    """What the engine refuses is a fault of the config at `key`. What the user's code raises keeps its traceback."""
    try:
        yield
    except (ValueError, TypeError, IndexError) as error:
        if not traceback.extract_tb(error.__traceback__)[-1].filename.startswith(ENGINE_FOLDERS):
            raise
        raise document.error(key, f"{lead}{error}") from None
