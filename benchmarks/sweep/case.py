"""A case is an expression for each side, with its inputs. Each module in cases/ is a family of them.

A module has a list `CASES`. It may have a dict `UNTIMED`, from operators that cannot be timed to the reasons.
"""

import functools
import importlib
import re
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from benchmarks.sweep.inputs import Built, Input


class Case:
    """`operators` names those that `ours` runs, forward or backward, and stands for. `theirs` defaults to `ours`.

    An expression sees its inputs, the framework as `fw`, and its `nn` and `F`. It gives a tensor or several.
    The results of a `random` case are compared by shape alone.
    """

    def __init__(
        self, operators: str, ours: str, theirs: str = "", *, random: bool = False, **inputs: Input | Built
    ) -> None:
        self.operators, self.random, self.inputs = operators.split(), random, inputs
        self.ours, self.theirs = ours, theirs or ours
        self.arrays = {name: each for name, each in inputs.items() if isinstance(each, Input)}


class Trial(NamedTuple):
    """A case in one layout."""

    family: str
    case: Case
    channels_last: bool

    def names(self) -> set[str]:
        return {self.family, *self.case.operators, *re.findall(r"\w+", self.expression())}

    def expression(self) -> str:
        built = [f"{name} = {each.ours}" for name, each in self.case.inputs.items() if isinstance(each, Built)]
        return "; ".join([*built, self.case.ours])

    def shapes(self) -> str:
        shapes = dict.fromkeys("x".join(map(str, each.shape)) for each in self.case.arrays.values())
        return ", ".join([*shapes, *["channels-last"] * self.channels_last])


def families() -> dict[str, ModuleType]:
    names = sorted(path.stem for path in Path(__file__).with_name("cases").glob("*.py"))
    return {name: importlib.import_module(f"benchmarks.sweep.cases.{name}") for name in names}


@functools.cache
def all_trials() -> list[Trial]:
    return [
        Trial(family, case, channels_last)
        for family, module in families().items()
        for case in module.CASES
        for channels_last in sorted({False, *(each.is_image for each in case.arrays.values())})
    ]


def untimed() -> dict[str, str]:
    return {name: why for module in families().values() for name, why in getattr(module, "UNTIMED", {}).items()}
