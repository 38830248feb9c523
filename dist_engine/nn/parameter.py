"""Trainable leaves, and the settings that layers accept for them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.initializer import Initializer
from dist_engine_ops.core.arrays import Array

_numbers: defaultdict[str, "itertools.count[int]"] = defaultdict(itertools.count)


def unique_name(stem: str) -> str:
    """Names are PaddlePaddle's, such as "layer_norm_0.w_0", since scripts choose weight decay by them."""
    return f"{stem}_{next(_numbers[stem])}"


def snake_case(class_name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", class_name).lower()


class Parameter(VarBase):
    persistable = True
    sparse = False  # Its gradient is expected as SelectedRows, so it is kept out of the dense allreduce.

    def __init__(self, array: Array) -> None:
        super().__init__(array)
        self.stop_gradient = False

    @property
    def optimize_attr(self) -> "OptimizeAttr":
        return OptimizeAttr(self)

    @optimize_attr.setter
    def optimize_attr(self, settings: Mapping[str, float] | None) -> None:
        self.optimize_attr.update({"learning_rate": 1.0, **(settings or {})})

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_name": unique_name(f"{self.name}_deepcopy")}


class OptimizeAttr(MutableMapping[str, float]):
    """PaddlePaddle's way to a parameter's `learning_rate`: a dict with that one key."""

    def __init__(self, parameter: Parameter) -> None:
        self._parameter = parameter

    def __getitem__(self, key: str) -> float:
        return {"learning_rate": float(self._parameter.learning_rate)}[key]

    def __setitem__(self, key: str, factor: float) -> None:
        if key != "learning_rate":
            raise KeyError(f"optimize_attr holds only 'learning_rate', so {key!r} would have no effect")
        self._parameter.learning_rate = factor

    def __delitem__(self, key: str) -> None:
        raise TypeError("optimize_attr always holds 'learning_rate'. Set it to 1.0 for the optimizer's own rate.")

    def __iter__(self) -> Iterator[str]:
        return iter(["learning_rate"])

    def __len__(self) -> int:
        return 1

    def __repr__(self) -> str:
        return repr(dict(self))


@dataclass
class ParamAttr:
    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: Any = None
    trainable: bool = True
    do_model_average: bool = True  # For PaddlePaddle's ModelAverage. It has the same effect there without that: none.
    need_clip: bool = True
