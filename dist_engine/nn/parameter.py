"""Trainable leaves, and the settings that layers accept for them."""

import itertools
import re
from collections import defaultdict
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

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_name": unique_name(f"{self.name}_deepcopy")}


@dataclass
class ParamAttr:
    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: Any = None
    trainable: bool = True
    do_model_average: bool = True  # For PaddlePaddle's ModelAverage. It has the same effect there without that: none.
    need_clip: bool = True
