"""Trainable leaves, and the settings that layers accept for them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dist_engine.imperative.core.dtypes import DTypeLike, as_dtype
from dist_engine.imperative.core.place import moved
from dist_engine.imperative.functions.conversion import integers
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.initializer import Constant, Initializer, XavierUniform
from dist_engine_ops.core.gpu import copy_of

_numbers: defaultdict[str, "itertools.count[int]"] = defaultdict(itertools.count)


def unique_name(stem: str) -> str:
    """Names are PaddlePaddle's, such as "layer_norm_0.w_0", since scripts choose weight decay by them."""
    return f"{stem}_{next(_numbers[stem])}"


def snake_case(class_name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", class_name).lower()


class Parameter(VarBase):
    persistable = True
    block = None  # Its part of a static graph, which PaddlePaddle's programs hand to an initializer.
    sparse = False  # Its gradient is expected as SelectedRows, so it is kept out of the dense allreduce.

    def __init__(self, data: Any, requires_grad: bool = True) -> None:
        """A tensor's values are copied. An array is taken as it is."""
        super().__init__(copy_of(data.array, "C") if isinstance(data, VarBase) else data)
        self.stop_gradient = not requires_grad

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


def initialize(parameter: Parameter, initializer: Any) -> None:
    if isinstance(initializer, type):
        raise TypeError(f"an initializer is an instance, not a class: write {initializer.__name__}()")
    returned = initializer(parameter)
    if returned is not None and not parameter.inplace_version and not parameter.array.any():
        raise TypeError("an initializer must write into the parameter, as with set_value. What it returns is not used.")


def new_parameter(
    owner: str, shape: Any, dtype: DTypeLike, attr: Any, is_bias: bool, default_initializer: Initializer | None
) -> Parameter:
    """`owner` leads its name, unless `attr` gives one."""
    if not (attr is None or attr is True or isinstance(attr, ParamAttr | str) or callable(attr)):
        raise TypeError(f"a parameter's attribute must be a ParamAttr, an initializer or None, not {attr!r}")
    attr = ParamAttr(name=attr) if isinstance(attr, str) else attr
    settings = attr if isinstance(attr, ParamAttr) else ParamAttr(initializer=attr if callable(attr) else None)
    parameter = Parameter(moved(np.zeros(integers(shape), as_dtype(dtype))))
    initialize(parameter, settings.initializer or default_initializer or (Constant() if is_bias else XavierUniform()))
    parameter.name = settings.name or unique_name(f"{owner}.{'b' if is_bias else 'w'}")
    parameter.trainable = settings.trainable
    parameter.learning_rate = settings.learning_rate
    parameter.need_clip = settings.need_clip
    parameter.regularizer = settings.regularizer
    return parameter


def create_parameter(
    shape: Any,
    dtype: DTypeLike,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    """A parameter that belongs to no layer until it is assigned to one."""
    attr = name if attr is None else attr
    return new_parameter(unique_name("create_parameter"), shape, dtype, attr, is_bias, default_initializer)
