"""A run's weights, and the extras beside them: the model's other attributes, and an output to check it by."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.limits import within_memory
from dist_engine.base.messages import warn
from dist_engine.base.reading import exists, retried
from dist_engine.base.urls import Location
from dist_engine.comm.job.world import joined_rank
from dist_engine.distributed.probe import Probe
from dist_engine.imperative import randomness
from dist_engine.imperative.core.place import moved
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.serialization import load
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.train.data.encoding import InputDescription
from dist_engine.train.store.attributes import ModelAttributes
from dist_engine.train.store.checkpoint_files import DamageError
from dist_engine.train.store.checkpointer import decode
from dist_engine.train.store.run_directory import BEST, FINAL, RunDirectory, extras_beside
from dist_engine_ops.core.arrays import Array

AVERAGED = "average."  # In a checkpoint, it leads the names of the averaged weights.
CHECKED_VALUES = 256
TOLERANCE = 1e-2  # Of the output's size. Other processors round differently.
REBUILT_UNLIKE = (
    "{model}, rebuilt from {run}, does not give the outputs that it gave in training. Look for edited code or weights, "
    "and for values that it keeps outside its attributes or draws from another generator than dist_engine's."
)


def read_state(file: Location) -> Any:
    def read() -> Any:
        if isinstance(file, Path):
            file.open("rb").close()  # safetensors reports any failure to open as a missing file.
        try:
            return load(file)
        except ValueError as error:
            raise InputError(str(error)) from None

    with within_memory(file):
        return retried(read, file)


def read_extras(weights: Location) -> Any:
    file = extras_beside(weights)
    return read_state(file) if exists(file) else {}


class StoredModel(NamedTuple):
    weights: Mapping[str, Any]
    extras: Mapping[str, Any]

    @classmethod
    def read(cls, file: Location) -> "StoredModel":
        return cls(read_state(file), read_extras(file))

    def load_into(self, model: Layer, attributes: ModelAttributes) -> None:
        attributes.restore(self.extras.get("attributes", {}), undo_others=True)
        if odd := self.weights.keys() ^ model.state_dict().keys():
            raise ValueError(f"only one of them has {min(odd)}")
        model.set_state_dict(self.weights)

    def check_rebuilt(
        self, model: Layer, expected: InputDescription, state: randomness.RandomState, run: Location
    ) -> None:
        check = self.extras.get("check")
        if check is not None and not same_output(check_output(model, expected, state), check) and joined_rank() == 0:
            warn(REBUILT_UNLIKE.format(model=type(model).__name__, run=run))


def model_of_run(run: Location, best: bool = False) -> StoredModel:
    """The final weights; the best if `best`; the newest whole checkpoint's if the run has not finished."""
    file = run / (BEST if best else FINAL)
    if best and not exists(file):
        raise InputError(f"{run} has no best weights: they need validation data and checkpoint.best")
    # A run that was given more steps still holds the weights with which it first finished.
    finished = RunDirectory(run).read_json("summary.json").get("status") == "finished"
    if not best and not (finished and exists(file)) and (newest := newest_checkpoint(run)):
        return newest
    if not exists(file):
        raise InputError(f"{run} holds no weights yet: it has neither finished nor saved a checkpoint")
    return StoredModel.read(file)


def newest_checkpoint(run: Location) -> StoredModel | None:
    files = RunDirectory(run).checkpoints()
    for step in reversed(files.steps()):
        try:
            states = decode(files.read(step))
        except DamageError as error:
            warn(f"checkpoint {files.path(step)} is damaged ({error})")
        else:
            warn(f"{run} has no final weights; using its checkpoint of step {step}")
            return StoredModel(
                states["model"] | averaged_weights(states),
                {"attributes": states.get("attributes", {}).get("model", {})},
            )
    return None


def averaged_weights(states: Mapping[str, Any]) -> dict[str, Any]:
    average = states.get("average", {})
    return {key.removeprefix(AVERAGED): value for key, value in average.items() if key.startswith(AVERAGED)}


def check_output(model: Layer, expected: InputDescription, random_state: randomness.RandomState) -> Array | None:
    """Some of the model's output for a made-up input, which holds nothing of the user's data. None if it takes none."""
    example = expected.example()
    values = example.values if isinstance(example, LoDTensor) else example
    waves = np.sin(np.arange(values.size, dtype=np.float64)).reshape(values.shape)
    values.set_value(waves if values.dtype.kind == "f" else (waves > 0).astype(values.dtype))
    values.array = moved(values.array)
    probe = Probe(model, [example], {}, {})
    try:
        with randomness.replaying(random_state), probe.rehearsing():
            model.eval()
            output: VarBase = probe.call_on(np.arange(2), 0)
            flat = output.numpy().reshape(-1)
    except Exception:  # The user's model may insist on real data.
        return None
    return flat[:: flat.size // CHECKED_VALUES + 1]


def same_output(found: Array | None, stored: Any) -> bool:
    expected = np.nan_to_num(np.asarray(stored, np.float64), posinf=0, neginf=0)
    if found is None or found.shape != expected.shape:
        return False
    difference = np.nan_to_num(found.astype(np.float64), posinf=0, neginf=0) - expected
    return bool(np.linalg.norm(difference) <= TOLERANCE * np.linalg.norm(expected))
