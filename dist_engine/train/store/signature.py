"""How a step of the user's calls the model, so that `predict` and `export` can call it alike. It is in model.json."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.base.tree import TreePath, tree_map, tree_map_with_path
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.train.data.encoding import InputDescription


class ModelCallSeen(NamedTuple):
    positional: Sequence[Any]
    keywords: Mapping[str, Any]
    batch: Any  # That the step had been given.
    samples: int


@dataclass
class ModelInput:
    tensor: InputDescription | None  # None for text, a number or another object.
    in_batch: list[str | int] | None  # The keys that lead to it. None if the step has computed it.
    has_row_each: bool


@dataclass
class ModelSignature:
    """Each leaf of the arguments has a name, which stands in its place in `positional` and `keywords`."""

    positional: list[Any]
    keywords: dict[str, Any]
    inputs: dict[str, ModelInput]  # What new data must give, in order.
    constants: dict[str, Any]  # Plain values that were the same in every call.
    rowless_outputs: list[list[Any]] = field(default_factory=list)  # Their first axis does not grow with the batch.

    @classmethod
    def of(cls, model: Layer, calls: Sequence[ModelCallSeen], outputs: Sequence[Any]) -> "ModelSignature":
        """From the same call on two batches, of which the second has the first's samples and more."""
        call, other = calls
        (positional, keywords), values = named_leaves(model, call)
        _, others = named_leaves(model, other)
        paths = {id(leaf): list(path) for path, leaf in fields_by_path(call.batch).items()}
        inputs, constants = {}, {}
        for name, value in values.items():
            if isinstance(value, bool | int | float | str | None) and others.get(name) == value:
                constants[name] = value
            elif isinstance(value, VarBase | LoDTensor):
                has_row_each = (rows_in(value), rows_in(others.get(name))) == (call.samples, other.samples)
                inputs[name] = ModelInput(InputDescription.of(value), paths.get(id(value)), has_row_each)
            else:
                inputs[name] = ModelInput(None, paths.get(id(value)), False)
        fewer, more = map(fields_by_path, outputs)
        rowless = [list(path) for path, output in fewer.items() if rows_in(output) == rows_in(more.get(path))]
        return cls(positional, keywords, inputs, constants, rowless)

    def notes(self) -> list[str]:
        """What a user could not guess of how the model is called."""
        computed = [name for name, each in self.inputs.items() if each.in_batch is None]
        return [
            *(f"{name!r} did not come straight from the step's batch. It is taken as it is." for name in computed),
            *(
                f"the model gets {name}={value!r}, as from the step in validation, whatever the data."
                for name, value in self.constants.items()
                if value is not None
            ),
        ]

    @property
    def takes_targets(self) -> bool:
        """Where the batch is a pair."""
        return any(each.in_batch == [1] for each in self.inputs.values())

    def examples(self) -> list[Any]:
        return [each.tensor and each.tensor.example() for each in self.inputs.values()]

    def call(self, model: Layer, inputs: Sequence[Any]) -> Any:
        values = self.constants | dict(zip(self.inputs, inputs, strict=True))
        positional, keywords = tree_map(values.__getitem__, (self.positional, self.keywords))
        return model(*positional, **keywords)

    def inputs_in(self, batch: Any) -> list[Any]:
        """Where a training batch had them; or else by name in a dict, or in order."""
        fields = fields_by_path(batch)
        places = [None if each.in_batch is None else tuple(each.in_batch) for each in self.inputs.values()]
        by_name = {".".join(map(str, path)): leaf for path, leaf in fields.items()}
        if all(place in fields for place in places):
            found = [fields[place] for place in places if place is not None]
        elif isinstance(batch, Mapping) and by_name.keys() >= self.inputs.keys():
            found = [by_name[name] for name in self.inputs]
        elif len(fields) == len(self.inputs) and (len(fields) == 1 or not isinstance(batch, Mapping)):
            found = list(fields.values())
        else:
            given = listed(list(by_name)) if isinstance(batch, Mapping) else f"{len(fields)} array(s)"
            raise InputError(f"the model takes {listed(list(self.inputs))}, and the data has {given}")
        return [
            fitted(name, each.tensor, value) for (name, each), value in zip(self.inputs.items(), found, strict=True)
        ]


def rows_in(value: Any) -> int | None:
    return len(value) if isinstance(value, LoDTensor) or (isinstance(value, VarBase) and value.ndim) else None


def is_text(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


def fields_by_path(batch: Any) -> dict[TreePath, Any]:
    fields: dict[TreePath, Any] = {}
    tree_map_with_path(fields.__setitem__, batch, is_leaf=is_text, as_lists=True)
    return fields


def fitted(name: str, expected: InputDescription | None, value: Any) -> Any:
    """Other lengths are left to the model, as it may take any."""
    if expected is None or expected.ragged:
        return value
    if not isinstance(value, VarBase) or (value.dtype.kind == "f" and expected.dtype == "int64"):
        found = value.dtype if isinstance(value, VarBase) else type(value).__name__
        raise InputError(f"the model takes {expected.dtype} as {name!r}, and the data has {found}")
    shape = value.shape[1:]
    if value.ndim and [size for size in shape if size != 1] == [size for size in expected.shape if size != 1]:
        value = value.reshape([len(value), *expected.shape])
    elif len(shape) != len(expected.shape):
        raise InputError(f"a sample of {name!r} has shape {shape}, and the model was trained on {expected.shape}")
    return value.astype(expected.dtype)


def positional_parameters(model: Layer) -> list[inspect.Parameter]:
    parameters = inspect.signature(model.forward).parameters.values()
    return [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


def named_leaves(model: Layer, call: ModelCallSeen) -> tuple[Any, dict[str, Any]]:
    """The arguments with names for leaves, and the leaves by name. A lone dict's keys are names by themselves."""
    parameters = [each.name for each in positional_parameters(model)]
    parameters += [f"x{at or ''}" for at in range(len(parameters), len(call.positional))]
    is_lone_dict = not call.keywords and len(call.positional) == 1 and isinstance(call.positional[0], dict)
    order = list(inspect.signature(model.forward).parameters)
    keywords = {name: call.keywords[name] for name in [*order, *call.keywords] if name in call.keywords}
    values = {}

    def name_of(path: TreePath, leaf: Any) -> str:
        is_keyword, argument, *inner = path
        parts = inner if is_lone_dict else [argument if is_keyword else parameters[argument], *inner]
        values[name := ".".join(map(str, parts))] = leaf
        return name

    return tree_map_with_path(name_of, [call.positional, keywords], as_lists=True, is_leaf=is_text), values
