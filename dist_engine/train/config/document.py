"""A config's raw values, each with the place where it was written."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import ruamel.yaml
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent, NodeEvent
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from dist_engine.base.errors import InputError
from dist_engine.base.reading import retried
from dist_engine.base.tree import tree_map
from dist_engine.base.urls import Location, opened, without_secrets

Key: TypeAlias = tuple[str | int, ...]

# Far above real use. Aliases count each time that they are used, so a small file cannot expand without bound.
MAX_BYTES = 256 * 2**10
MAX_VALUES = 20_000
MAX_DEPTH = 32
STORED_SCALE = 8  # How much larger a dict may be, or a run's own config.yaml, which spells everything out.
SHOWN_CHARACTERS = 200  # Of an override, in a message.


class Origin(NamedTuple):
    place: str
    folder: Path  # What a path written there is relative to.

    def is_from_python(self) -> bool:
        """A dict or an override, and no file."""
        return self.place == "config" or self.place.startswith("override ")


class Live(NamedTuple):
    """An object that a dict has held in place of a name."""

    key: Key
    value: Any
    is_made: bool  # It is the model, data or callback itself, and not what makes one.


class LiveObjects(dict[str, Live]):
    """By their references. They are the user's own, so every copy of a document shares them."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "LiveObjects":
        return self


class Constructor(SafeConstructor):
    """Dates stay text, as in `name: 2030-01-31`."""


Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")


def too_large(name: str, scale: int) -> InputError:
    size = f"{scale * MAX_VALUES} values and {scale * MAX_BYTES // 2**10} KB"
    return InputError(f"{name}: a config may hold {size}, {MAX_DEPTH} levels deep, aliases expanded")


def refuse_early(text: bytes | str, name: str, scale: int) -> None:
    """The parser is slow and recursive, so it must not be left to finish a text that is far past the limits."""
    depth = nodes = 0
    for event in ruamel.yaml.YAML(typ="safe", pure=True).parse(text):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        nodes += isinstance(event, NodeEvent)
        if depth > MAX_DEPTH + 1 or nodes > 2 * scale * MAX_VALUES + 1:  # Each value may have a key.
            raise too_large(name, scale)


def require_limits(values: Any, name: str, scale: int) -> None:
    """For values that are no longer text. They may share parts, or hold themselves."""
    count = 0
    stack = [(0, values)]
    while stack:
        depth, value = stack.pop()
        children = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
        count += len(children)
        if depth > MAX_DEPTH or count > scale * MAX_VALUES:
            raise too_large(name, scale)
        stack += [(depth + 1, child) for child in children]


def lines_of(node: Any, name: str, scale: int) -> dict[Key, int]:
    """The line of every key and list item. Refuses repeated keys, and documents past the limits."""
    lines: dict[Key, int] = {}
    characters = 0
    stack: list[tuple[Key, Any]] = [((), node)]
    while stack:
        key, node = stack.pop()
        children: list[tuple[Any, Any, Any]] = []
        if isinstance(node, ScalarNode):
            characters += len(node.value)
        elif isinstance(node, MappingNode):
            for label, value in node.value:
                if not isinstance(label, ScalarNode):
                    raise InputError(f"{name}:{value.start_mark.line + 1}: a key must be a word, not a list or section")
                characters += len(label.value)
                children.append((label.value, label, value))
        elif isinstance(node, SequenceNode):
            children = [(index, item, item) for index, item in enumerate(node.value)]
        if len(key) > MAX_DEPTH or len(lines) > scale * MAX_VALUES or characters > scale * MAX_BYTES:
            raise too_large(name, scale)
        for part, start, child in children:
            path = (*key, part)
            line = start.start_mark.line + 1
            if path in lines:
                raise InputError(f"{name}:{line}: {dotted(path)} is given twice, first on line {lines[path]}")
            lines[path] = line
            stack.append((path, child))
    return lines


def parse(text: bytes | str, name: str, scale: int = 1) -> tuple[Any, dict[Key, int]]:
    """YAML 1.2, in which `1e-3` is a number and `no` is text."""
    yaml = ruamel.yaml.YAML(typ="safe", pure=True)
    yaml.Constructor = Constructor
    if len(text) > scale * MAX_BYTES:
        raise InputError(f"{name}: a config may be {scale * MAX_BYTES // 2**10} KB at most. Is this the right file?")
    try:
        refuse_early(text, name, scale)
        lines = lines_of(yaml.compose(text), name, scale)
        return yaml.load(text), lines
    except ruamel.yaml.error.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        hint = ". Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        if "\xa0".encode() in (text.encode() if isinstance(text, str) else text):
            hint = ". The text has no-break spaces, as pasting from a page leaves; replace them with ordinary ones."
        begun = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise InputError(f"{name}:{mark.line + 1}: this is not valid YAML: {error.problem}{begun}{hint}") from None
    except ruamel.yaml.reader.ReaderError as error:
        raise InputError(
            f"{name}: byte {error.position} is not UTF-8 text ({error.reason}). Save it as UTF-8."
        ) from None
    except (ValueError, TypeError) as error:
        raise (
            error if isinstance(error, InputError) else InputError(f"{name}: this is not valid YAML: {error}")
        ) from None


@dataclass
class Document:
    values: dict[str, Any]
    origins: dict[Key, Origin] = field(default_factory=dict)
    scale: int = 1  # Of the limits on its size.
    live: LiveObjects = field(default_factory=LiveObjects)

    @classmethod
    def read(cls, path: Location, name: str, scale: int = 1) -> "Document":
        def beginning() -> bytes:
            with opened(path) as file:
                return file.read(scale * MAX_BYTES + 1)

        values, lines = parse(retried(beginning, path, missing_is_final=True), name, scale)
        if not isinstance(values, dict):
            raise InputError(f"{name}:1: a config is `key: value` lines. `dist-engine init digits` prints an example.")
        folder = path.absolute().parent if isinstance(path, Path) else Path.cwd()
        origins = {key: Origin(f"{name}:{line}", folder) for key, line in lines.items()}
        return cls(unshared(values), {(): Origin(f"{name}:1", folder), **origins}, scale)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Document":
        require_limits(values, "config", STORED_SCALE)
        return cls(unshared(values), {(): Origin("config", Path.cwd())}, STORED_SCALE)

    def override(self, assignment: str) -> None:
        """Apply `key.path=value`, where the value is YAML."""
        path, equals, text = assignment.partition("=")
        shown = without_secrets(assignment)
        place = f"override {shown[:SHOWN_CHARACTERS] + '...' * (len(shown) > SHOWN_CHARACTERS)!r}"
        key = tuple(re.sub(r"\[(\d+)\]", r".\1", path.strip()).split("."))
        if not equals or not all(key):
            raise InputError(f"{place}: write it as key.path=value, such as optimizer.lr=0.01")
        if len(key) > MAX_DEPTH:
            raise too_large(place, 1)
        self.set(key, unshared(parse(text, place)[0]), place)
        require_limits(self.values, place, self.scale)

    def command_checksum(self) -> str | None:
        """Of the file's name and the overrides, but not of what the file holds. None for a dict."""
        file = self.origins[()].place
        overrides = sorted({origin.place for origin in self.origins.values() if origin.is_from_python()})
        return None if file == "config" else f"{zlib.crc32(ascii([file, *overrides]).encode()):08x}"

    def set(self, path: tuple[str, ...], value: Any, place: str) -> None:
        """In a list, a part of the path is a position."""
        section: Any = self.values
        origin = Origin(place, Path.cwd())
        key: Key = (path[0],)
        for part in path[1:]:
            if isinstance(section, dict) and section.get(key[-1]) is None:
                section[key[-1]] = {}
                self.origins[key] = origin
            section = section[key[-1]]
            if isinstance(section, list) and not (part.isdecimal() and int(part) < len(section)):
                raise InputError(f"{place}: {dotted(key)} is a list of {len(section)}, whose items are numbered from 0")
            if not isinstance(section, dict | list):
                raise InputError(f"{place}: {dotted(key)} is a value, and has no keys")
            key = (*key, int(part) if isinstance(section, list) else part)
        section[key[-1]] = value
        self.origins = {known: at for known, at in self.origins.items() if known[: len(key)] != key} | {key: origin}

    def origin(self, key: Key) -> Origin:
        """Where the key was written or, failing that, the nearest section that holds it."""
        return next(self.origins[key[:depth]] for depth in range(len(key), -1, -1) if key[:depth] in self.origins)

    def error(self, key: Key, cause: str) -> InputError:
        return InputError(f"{self.origin(key).place}: {dotted(key)}{': ' * bool(key)}{without_secrets(cause)}")

    def path(self, key: Key, written: str | Path) -> Path:
        return self.origin(key).folder / Path(written).expanduser()


def unshared(value: Any) -> Any:
    """A copy in which sections that YAML aliases made one object are separate, so that an override changes only one."""
    return tree_map(lambda leaf: leaf, value, any_mapping=True)
