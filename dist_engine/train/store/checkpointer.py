"""Saving named parts in the background and restoring them. Every rank makes every call, and rank 0 does the writing."""

import atexit
import json
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

import safetensors.numpy

from dist_engine.base import background
from dist_engine.base.messages import warn
from dist_engine.comm.communicator import Communicator
from dist_engine.distributed.replicas import average_buffers
from dist_engine.imperative.serialization import joined_state, split_state
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.train.store.checkpoint_files import CheckpointFiles

STATE = "state.json"

_writing: set[Future[bool]] = set()
atexit.register(lambda: [future.result() for future in list(_writing)])


class Checkpointer:
    """`write_first` writes whatever a run that resumes from the next checkpoint will take for granted."""

    def __init__(
        self,
        files: CheckpointFiles,
        parts: Mapping[str, Any],
        group: Communicator,
        write_first: Callable[[], None] = lambda: None,
    ) -> None:
        self._files, self._parts, self._group, self._write_first = files, parts, group, write_first
        self._latest: Future[bool] | None = None
        self._failure: str | None = None

    def save(self, step: int) -> None:
        for part in self._parts.values():
            if isinstance(part, Layer):
                average_buffers(part, self._group)
        states = {name: part.state_dict() for name, part in self._parts.items()}
        if self._group.rank > 0:
            return
        self._wait()  # One at a time, so that a slow disk cannot fill the memory.
        self._failure = None
        if self._succeeds(step, self._write_first):
            write = partial(self._files.write, step, encode(states))
            self._latest = background.submit(partial(self._succeeds, step, write))
            _writing.add(self._latest)
            self._latest.add_done_callback(_writing.discard)

    def _succeeds(self, step: int, write: Callable[[], None]) -> bool:
        try:
            write()
        except Exception as error:  # Training goes on, and nobody may be waiting to hear of it.
            self._failure = getattr(error, "strerror", None) or repr(error)
            warn(f"could not write checkpoint {self._files.path(step)}: {self._failure}; the earlier ones are kept")
        return self._failure is None

    def _wait(self) -> str | None:
        if self._latest is not None:
            self._latest.result()
        return self._failure

    def failure(self) -> str | None:
        """Wait for the latest `save`. If it did not reach the disk, return why."""
        return self._group.on_first_rank(self._wait)

    def restore(self) -> int:
        found = self._group.on_first_rank(self._files.read_newest)
        if found is None:
            return 0
        step, files = found
        states = decode(files)
        if missing := self._parts.keys() - states.keys():
            raise ValueError(f"{self._files.path(step)} holds {sorted(states)}, and not {sorted(missing)}")
        for name, part in self._parts.items():
            part.set_state_dict(states[name])
        return step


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
