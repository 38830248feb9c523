"""Stand-ins that notice when a model's Python code looks at a tensor's values or branches on its size."""

import sys
from collections.abc import Callable
from typing import Any

from dist_engine.imperative.core.errors import in_engine, user_line
from dist_engine.imperative.core.graph import Version
from dist_engine.imperative.core.sizes import ElementCount, ShapeList
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.varbase import VarBase
from dist_engine.program.descriptions import RELATIONS, Condition

OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


def refusal(reason: str) -> RuntimeError:
    return RuntimeError(f"cannot record a program: {reason}")


class Watcher:
    """The part of a recorder that the stand-ins report to."""

    def __init__(self) -> None:
        self.dependent: set[Version] = set()  # Memory whose values come from the program's inputs.
        self.conditions: list[tuple[Condition, str]] = []
        self.compared: dict[Version, Condition] = {}  # What the result of comparing entries of `shape(x)` stands for.

    def watch(self, variable: VarBase) -> None:
        raise NotImplementedError

    def note_measured(self, variable: VarBase) -> None:
        raise NotImplementedError


def watcher_of(variable: VarBase) -> Watcher | None:
    watcher = tracer.recorder
    return watcher if isinstance(watcher, Watcher) and variable.version in watcher.dependent else None


def refuse_reading(variable: VarBase, how: str) -> None:
    if watcher_of(variable):
        raise refusal(
            f"{how} at {user_line()} reads values that depend on the input, and a program can hold no branch or "
            "constant that follows from them. Use tensor functions such as where(), or register an operator."
        )


def called_by_user() -> bool:
    """About the caller of the function that asks."""
    return not in_engine(sys._getframe(2))


class Size(ElementCount):
    """A length of a tensor. Comparing it adds a condition to the program, and arithmetic gives another Size."""

    __hash__ = int.__hash__


def true_condition(left: Any, relation: str, right: Any) -> Condition:
    return Condition(left, relation if RELATIONS[relation](left, right) else OPPOSITES[relation], right)


def comparison(relation: str) -> Callable[[Size, Any], Any]:
    def compare(self: Size, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        left = int(self)
        right = int(other) if isinstance(other, int) else float(other)
        outcome = RELATIONS[relation](left, right)
        if isinstance(watcher := tracer.recorder, Watcher) and called_by_user():
            watcher.conditions.append((true_condition(left, relation, right), user_line()))
        return outcome

    return compare


def arithmetic(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: Size(result) if isinstance(result := method(*operands), int) else result


for relation, function in RELATIONS.items():
    setattr(Size, f"__{function.__name__}__", comparison(relation))
for name in ("add", "radd", "sub", "rsub", "mul", "rmul", "floordiv", "rfloordiv", "mod", "rmod"):
    setattr(Size, f"__{name}__", arithmetic(getattr(int, f"__{name}__")))


class Watched(VarBase):
    """A variable has this class while it is being recorded, so that no other variable pays for the checks."""

    def _measured(self, size: int, by_user: bool) -> int:
        if (watcher := watcher_of(self)) is None:
            return size
        watcher.note_measured(self)
        return Size(size) if by_user else size

    @property
    def array(self) -> Any:
        if called_by_user():
            refuse_reading(self, ".array")
        return vars(self)["array"]

    @array.setter
    def array(self, array: Any) -> None:
        vars(self)["array"] = array

    @property
    def shape(self) -> list[int]:
        by_user = called_by_user()
        return ShapeList(self._measured(size, by_user) for size in self.array.shape)

    @property
    def size(self) -> int:
        by_user = called_by_user()
        count = self._measured(self.array.size, by_user)
        shape = [self._measured(size, by_user) for size in self.array.shape]
        return (Size if isinstance(count, Size) else ElementCount).of(count, shape)

    def __len__(self) -> int:
        return self._measured(len(self.array), False)

    def detach(self) -> VarBase:
        alias = super().detach()
        if isinstance(watcher := tracer.recorder, Watcher):
            watcher.watch(alias)
        return alias


def reader(name: str, how: str) -> Callable[..., Any]:
    def read(self: Watched, *args: Any, **kwargs: Any) -> Any:
        refuse_reading(self, how)
        if isinstance(watcher := tracer.recorder, Watcher) and self.version in watcher.compared:
            watcher.conditions.append((watcher.compared[self.version], user_line()))
        return getattr(VarBase, name)(self, *args, **kwargs)

    return read


for name, how in {
    "__bool__": "a truth test",
    "item": "item(), or a conversion to a number,",
    "tolist": "tolist()",
    "numpy": "numpy()",
    "__array__": "a conversion to an array",
    "__dlpack__": "DLPack",
}.items():
    setattr(Watched, name, reader(name, how))
