"""Saving and restoring the state of a training run, for the trainer and for users' own loops."""

import atexit
import json
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from dist_engine.base import background, stop_signals
from dist_engine.base.messages import warn
from dist_engine.comm.job.world import world
from dist_engine.distributed.replicas import average_buffers
from dist_engine.imperative import randomness
from dist_engine.imperative.serialization import joined_state, split_state
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.train.store.checkpoint_files import CheckpointFiles

STATE = "state.json"
_writing: set[Future[None]] = set()
atexit.register(lambda: [future.exception() for future in list(_writing)])


class RandomState:
    """Each rank's own. Ranks that were seeded alike, as is usual, share one entry, which fits any number of workers."""

    def state_dict(self) -> dict[str, Any]:
        states = world().all_gather_object(randomness.export_state())
        return {"ranks": states[:1] if all(state == states[0] for state in states) else states}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        randomness.import_state(state["ranks"][world().rank % len(state["ranks"])])


class Checkpoints:
    """Checkpoints of named parts: anything with `state_dict` and `set_state_dict`. Every rank makes every call.

    Only rank 0 touches the folder. What is saved does not depend on the workers, the backend or sharding.
    """

    def __init__(self, folder: str | os.PathLike[str], keep: int = 3, *, random: bool = True, **parts: Any) -> None:
        if keep < 1:
            raise ValueError(f"keep must be at least 1, not {keep}")
        for name, part in parts.items():
            if not hasattr(part, "state_dict") or not hasattr(part, "set_state_dict"):
                raise TypeError(f"{name} needs state_dict and set_state_dict to be in a checkpoint")
        self._files = CheckpointFiles(Path(folder).absolute(), keep)
        self._group = world()
        self._parts = {**parts, "random": RandomState()} if random else parts
        self._latest: Future[None] | None = None
        self._catching = False
        # Writes, on rank 0, whatever a run that resumes from the next checkpoint will take for granted.
        self._write_first: Callable[[], None] = lambda: None

    def save(self, step: int) -> None:
        """Copy the state now and write it in the background. If that fails it warns, and older checkpoints stay."""
        for part in self._parts.values():
            if isinstance(part, Layer):
                average_buffers(part, self._group)
        states = {name: part.state_dict() for name, part in self._parts.items()}
        if self._group.rank == 0:
            if self._latest is not None:
                self._latest.exception()  # One at a time, so that a slow disk cannot fill the memory.
            self._latest = background.submit(partial(self._write, step, encode(states), self._prepare()))
            _writing.add(self._latest)
            self._latest.add_done_callback(_writing.discard)

    def _prepare(self) -> OSError | None:
        try:
            self._write_first()
        except OSError as error:
            return error
        return None

    def _write(self, step: int, files: Mapping[str, bytes], obstacle: OSError | None) -> None:
        try:
            if obstacle is not None:
                raise obstacle
            self._files.write(step, files)
        except OSError as error:
            warn(f"could not write checkpoint {self._files.path(step)}: {error.strerror}; the earlier ones are kept")
            raise

    def wait(self) -> bool:
        """Wait for the latest `save`, and say whether it reached the disk."""
        return self._failure() is None

    def _failure(self) -> str | None:
        def cause() -> str | None:
            error = self._latest.exception() if self._latest else None
            return None if error is None else getattr(error, "strerror", None) or repr(error)

        return self._group.on_first_rank(cause)

    def restore(self) -> int:
        """Load the newest whole checkpoint into the parts, and return its step; 0 if there is none."""
        found = self._group.on_first_rank(self._files.read_newest)
        if found is None:
            return 0
        step = found[0]
        states = decode(found[1])
        if missing := self._parts.keys() - states.keys():
            raise ValueError(f"{self._files.path(step)} holds {sorted(states)}, and not {sorted(missing)}")
        for name, part in self._parts.items():
            part.set_state_dict(states[name])
        return step

    def should_stop(self) -> bool:
        """Whether any rank has had SIGUSR1, SIGTERM or Ctrl-C. From the first call on, those no longer end it."""
        if not self._catching:
            stop_signals.catch_signals()
            self._catching = True
        self._group.all_reduce(votes := np.array([int(stop_signals.stop_reason() is not None)]))
        return bool(votes[0])


def encode(states: Mapping[str, Mapping[str, Any]]) -> dict[str, bytes]:
    """A safetensors file for each part that has tensors, and one JSON file for all other values."""
    files, outlines = {}, {}
    for name, state in states.items():
        arrays, outline = split_state(state)
        outlines[name] = {key: entry for key, entry in outline.items() if key not in arrays}
        if arrays:
            files[f"{name}.safetensors"] = safetensors.numpy.save(arrays)
    return {**files, STATE: json.dumps(outlines, indent=1).encode()}


def decode(files: Mapping[str, bytes]) -> dict[str, dict[str, Any]]:
    states = {}
    for name, outline in json.loads(files[STATE]).items():
        arrays = safetensors.numpy.load(content) if (content := files.get(f"{name}.safetensors")) else {}
        tensors = {key: VarBase(array) for key, array in arrays.items()}
        states[name] = joined_state(tensors, outline) | tensors  # Those left over are at the top level.
    return states
