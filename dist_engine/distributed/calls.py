"""A call of `spawn` or `fit` as bytes: the function and its arguments on the way to the workers, and what comes back.

The files are in a folder of the caller's, which only its user can read.
"""

import inspect
import io
import linecache
import marshal
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from dist_engine.base.bytecode import global_names

CALL = "call"
TRAINING = "training"  # For the launcher of a `fit`: the checked config and the attempt.
RESULT = "result.{rank}"
EXCEPTION = "exception.{rank}"
TRACEBACK = "traceback.{rank}"
DEEPEST_SEARCH = 8
ADVICE = "Make such an object inside the function, and pass or return plain data."


class NotSentError(Exception):
    """`name` is of the whole that holds the object which cannot be pickled."""

    def __init__(self, named: dict[str, Any], cause: Exception) -> None:
        self.name = next((name for name, value in named.items() if not can_pickle(value)), "")
        self.problem = f"cannot send {culprit(named)} to the workers: {cause}"


class CallPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the classes that it meets, and keeps what tracebacks need: cloudpickle would drop the code's file name."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.classes: list[type] = []
        self.sources: dict[str, Any] = {}  # As linecache holds them. A notebook's cells are in no file.

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            if len(entry := linecache.cache.get(value.co_filename, ())) > 1:  # A shorter one has no lines yet.
                self.sources[value.co_filename] = entry
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, type):
            self.classes.append(value)
        return super().reducer_override(value)


class SentCall:
    """The caller's side. `named` has the user's names for what is sent, if not the function's and `args`."""

    def __init__(
        self, function: Callable[..., Any], args: Sequence[Any], folder: Path, named: dict[str, Any] | None = None
    ) -> None:
        self._folder = folder
        content = io.BytesIO()
        pickle.dump((sys.path, sys.argv), content)  # By itself, as the rest cannot be loaded without the path.
        pickler = CallPickler(content)
        try:
            pickler.dump((function, args))
        except Exception as error:
            named = named or {getattr(function, "__name__", "function"): function, "args": args}
            raise NotSentError(named, error) from None
        self._classes = pickler.classes.copy()
        pickler.dump((self._classes, pickler.sources))
        (folder / CALL).write_bytes(content.getbuffer())

    def has(self, name: str, rank: int) -> bool:
        return (self._folder / name.format(rank=rank)).exists()

    def load(self, name: str, rank: int) -> Any:
        with (self._folder / name.format(rank=rank)).open("rb") as file:
            return AnswerUnpickler(file, self._classes).load()


class ReceivedCall:
    """A worker's side."""

    def __init__(self) -> None:
        self._classes: list[type] = []

    def make(self, content: bytes, *more: Any) -> Any:
        """`more` are arguments that follow the caller's."""
        # The caller's classes are of `__main__`. Its file here is a library's, and checkpoints skip what that defines.
        vars(sys.modules["__main__"]).pop("__file__", None)
        file = io.BytesIO(content)
        path, sys.argv = pickle.load(file)
        sys.path[:] = dict.fromkeys([*path, *sys.path])
        unpickler = pickle.Unpickler(file)
        function, args = unpickler.load()
        self._classes, sources = unpickler.load()
        linecache.cache.update(sources)
        return function(*args, *more)

    def dumps(self, answer: Any) -> bytes:
        content = io.BytesIO()
        try:
            AnswerPickler(content, self._classes).dump(answer)
        except Exception as error:
            raise TypeError(f"spawn cannot send back {culprit({'result': answer})}: {error}. {ADVICE}") from None
        return content.getvalue()


class AnswerPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """The caller's classes go back as numbers. Loading a copy of one would overwrite its methods with the copy's."""

    def __init__(self, file: io.BytesIO, classes: Sequence[type]) -> None:
        super().__init__(file)
        self._numbers = {id(each): number for number, each in enumerate(classes)}

    def persistent_id(self, value: Any) -> int | None:
        return self._numbers.get(id(value))


class AnswerUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BufferedReader, classes: Sequence[type]) -> None:
        super().__init__(file)
        self._classes = classes

    def persistent_load(self, number: int) -> type:
        return self._classes[number]


def culprit(named: dict[str, Any]) -> str:
    """The path to the innermost object that cannot be pickled."""
    path = next(iter(named))
    seen: set[int] = set()
    candidates = iter(named.items())
    for _ in range(DEEPEST_SEARCH):
        failing = ((name, value) for name, value in candidates if id(value) not in seen and not can_pickle(value))
        if (found := next(failing, None)) is None:
            break
        path, value = found
        seen.add(id(value))
        candidates = members(path, value)
    return path


def can_pickle(value: Any) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True


def members(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        yield from ((f"{path}[{key!r}]", item) for key, item in items)
    elif inspect.isfunction(value):
        yield from ((f"{value.__name__}'s variable {name}", item) for name, item in variables_of(value).items())
    else:
        yield from ((f"{path}.{name}", item) for name, item in getattr(value, "__dict__", {}).items())
        methods = inspect.getmembers_static(type(value), inspect.isfunction)
        yield from ((f"{path}.{name}", method) for name, method in methods)


def variables_of(function: Any) -> dict[str, Any]:
    """Those that it uses from outside itself. `inspect.getclosurevars` takes attributes for globals of their name."""
    names = global_names(function.__code__)
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            used[name] = cell.cell_contents
    return used
