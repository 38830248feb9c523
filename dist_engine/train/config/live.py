"""Live objects in a dict. Each is taken out and replaced by a reference, `<live>:name`, which is all that is stored."""

import itertools
import re
import sys
import zlib
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from dist_engine.base.errors import InputError
from dist_engine.base.messages import nearest
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.batch_normalization import BatchNormBase
from dist_engine.optimizer import Optimizer
from dist_engine.optimizer.lr import LRScheduler
from dist_engine.train.config.document import MAX_VALUES, Document, Key, Live, LiveObjects, dotted
from dist_engine.train.config.schedules import RATE_FUNCTION

# Those that decide the result come first, so that a new metric or callback does not renumber their names.
KEYS = ("model", "data", "loss", "step", "optimizer", "schedule", "phases", "reader", "metrics", "callbacks")
LISTS = ("phases", "metrics", "callbacks")
PHASE_KEYS = ("step", "optimizer", "schedule")
SECTIONS = ("model", "data", "optimizer", "schedule")
DATA_KEYS = ("train", "valid", "collate")
WRITTEN = (str, int, float, type(None), PurePath, Mapping, list, tuple)  # What validation judges.
INSTEAD_OF_INSTANCE = {
    "optimizer": 'Write {"type": "adamw", "lr": 1e-3}, or give the class as `type`, with its arguments beside it.',
    "schedule": 'Write {"type": "cosine"}, or give the class as `type`, with its arguments beside it.',
}
FOR_RAY_DATA = (
    "a ray.data.Dataset goes in `train` or `valid` of a dict for de.Trainer, beside a `type` of table, series, "
    'sentences or arrays: {"data": {"type": "arrays", "train": dataset, "x": "image", "y": "label"}}'
)


def is_ray_dataset(value: Any) -> bool:
    """Without importing Ray: a program that has one has imported it."""
    return isinstance(value, getattr(sys.modules.get("ray.data"), "Dataset", ()))


def holds_ray_dataset(value: Any, depth: int = 2) -> bool:
    """As data, as one of its splits, or as the x or y of a split."""
    parts = value.values() if isinstance(value, Mapping) else value[:2] if isinstance(value, tuple | list) else ()
    return is_ray_dataset(value) or (depth > 0 and any(holds_ray_dataset(each, depth - 1) for each in parts))


def is_live(reference: str) -> bool:
    return reference.startswith("<live")


def document_with_live(values: Mapping[str, Any]) -> Document:
    """The limits on a config's size do not apply to the objects, and none of them is copied."""
    table = LiveObjects()
    written = dict(values)
    for name in filter(values.__contains__, KEYS):
        if name not in LISTS:
            written[name] = as_written(values[name], (name,), table)
        elif isinstance(values[name], list | tuple):
            write = phase_as_written if name == "phases" else as_written
            written[name] = [write(item, (name, at), table) for at, item in enumerate(values[name])]
    document = Document.of(written)
    document.live = table
    return document


def phase_as_written(phase: Any, key: Key, table: LiveObjects) -> Any:
    if not isinstance(phase, Mapping):
        return phase
    return {name: as_written(item, (*key, name), table) if name in PHASE_KEYS else item for name, item in phase.items()}


def as_written(given: Any, key: Key, table: LiveObjects) -> Any:
    """`given` is an object, a section whose `type` may be one, or whatever a file could hold."""
    if key == ("data",) and holds_ray_dataset(given):
        raise refusal(key, FOR_RAY_DATA)
    if key == ("data",) and (splits := live_splits(given)) is not None:
        return {"type": add(table, "data", Live(key, splits, is_made=True))}
    section = dict(given) if isinstance(given, Mapping) else {"type": given}
    value = section.pop("type", None)
    if key[-1] == "schedule" and callable(function := section.get(RATE_FUNCTION)):
        section[RATE_FUNCTION] = add(table, name_of(function), Live((*key, RATE_FUNCTION), function, is_made=False))
    if isinstance(value, WRITTEN):
        if not isinstance(given, Mapping) or key[0] in ("model", "data"):
            return given
        return {name: storable(section.get(name, value), (*key, name)) for name in given}
    live = Live(key, value, is_made(value, key))
    if live.is_made and (extra := [name for name in section if (*key, name) != ("model", "freeze")]):
        cause = f"this {name_of(value)} has been made already, and takes no arguments. Give its class as `type`."
        raise refusal((*key, extra[0]), cause)
    reference = add(table, name_of(value), live)
    arguments = {name: storable(item, (*key, name)) for name, item in section.items()}
    return {"type": reference, **arguments} if arguments or key[-1] in SECTIONS else reference


def live_splits(data: Any) -> dict[str, Any] | None:
    if isinstance(data, tuple):
        return {"train": data}
    if not isinstance(data, Mapping):
        return None
    if data.get("type") == "table" and (frames := [name for name in data if hasattr(data[name], "columns")]):
        raise refusal(("data", frames[0]), "a table is read from a file. Save the frame with to_parquet.")
    if "type" in data or isinstance(data.get("train"), str | PurePath | None):
        return None
    if "valid_fraction" in data:
        raise refusal(("data", "valid_fraction"), "live data is not divided. Give the rows to hold out as `valid`.")
    for name in data:
        if name not in DATA_KEYS:
            raise refusal(("data", str(name)), f"unknown key beside live data. {nearest(str(name), DATA_KEYS)}")
    return {name: value for name, value in data.items() if value is not None}


def is_made(value: Any, key: Key) -> bool:
    """Whether it is the model, data or callback itself, where a config would name what makes one."""
    if key[-1] in INSTEAD_OF_INSTANCE and (isinstance(value, Optimizer | LRScheduler) or not callable(value)):
        cause = f"each worker makes its own, so this {name_of(value)} cannot be used."
        raise refusal(key, f"{cause} {INSTEAD_OF_INSTANCE[str(key[-1])]}")
    if isinstance(value, type):
        return False
    if key == ("model",) and isinstance(value, Layer):
        return True
    if key[0] in ("data", "callbacks"):
        return not callable(value) or hasattr(value, "after_step")
    if not callable(value):
        expected = "a de.nn.Layer" if key == ("model",) else "an object with a method __call__"
        raise refusal(key, f"should be a function, a class or {expected}, not {type(value).__name__}")
    return False


def without_numpy(value: Any) -> Any:
    if isinstance(value, dict):
        return {without_numpy(key): without_numpy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(without_numpy, value))
    is_small = isinstance(value, np.generic | np.ndarray) and value.ndim <= 1 and value.size <= MAX_VALUES
    return value.tolist() if is_small else value


def storable(argument: Any, key: Key) -> Any:
    argument = without_numpy(argument)
    try:
        to_jsonable_python(argument)
    except ValueError:
        raise refusal(
            key,
            "an argument is stored in config.yaml, so it can hold only numbers, text, lists and dicts. "
            "Give `type` an instance or a functools.partial that has this one already.",
        ) from None
    return argument


def refusal(key: Key, cause: str) -> InputError:
    return InputError(f"config: {dotted(key)}: {cause}")


def name_of(value: Any) -> str:
    if isinstance(value, partial):
        return name_of(value.func)
    name = re.sub(r"\W", "", str(getattr(value, "__name__", type(value).__name__)))
    return name if name.isidentifier() else "function"


def add(table: LiveObjects, name: str, live: Live) -> str:
    """Returns its reference. A model's holds a checksum, so that a run is not resumed with another structure."""
    source = f"<live {structure_of(live.value)}>" if live.key == ("model",) and live.is_made else "<live>"
    references = (f"{source}:{name}{f'_{number}' * (number > 1)}" for number in itertools.count(1))
    reference = next(each for each in references if each not in table)
    table[reference] = live
    return reference


def structure_of(model: Layer) -> str:
    """Of its layers' classes and its parameters' shapes. `train.sync_batch_norm` changes the class of a BatchNorm."""
    layers = [
        (name, "BatchNorm" if isinstance(layer, BatchNormBase) else type(layer).__name__)
        for name, layer in model.named_sublayers()
    ]
    shapes = [(name, list(parameter.shape)) for name, parameter in model.named_parameters()]
    return f"{zlib.crc32(ascii([layers, shapes]).encode()):08x}"
