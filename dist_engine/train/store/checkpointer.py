"""Saving named parts in the background and restoring them. Every rank makes every call, and rank 0 does the writing."""

import atexit
import concurrent.futures.thread  # noqa: F401 (it registers its shutdown)
import json
import os
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

import safetensors.numpy

from dist_engine.base import background, progress
from dist_engine.base.messages import listed, warn
from dist_engine.base.progress import Phase
from dist_engine.base.tree import tree_map
from dist_engine.comm.communicator import Communicator
from dist_engine.distributed.replicas import average_buffers
from dist_engine.imperative.attributes.descriptions import checksum
from dist_engine.imperative.serialization import as_arrays, joined_state, split_state
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.train.store.checkpoint_files import CheckpointFolder
from dist_engine.train.store.lease import SupersededError

STATE = "state.json"
RANK = ".rank-"  # Joins the name of a part and a rank other than 0.

_writing: set[Future[bool]] = set()


def finish_writing() -> None:
    wait(list(_writing))


atexit.register(finish_writing)
# A store's client needs thread pools, which Python shuts down before `atexit`. This runs before that.
with suppress(AttributeError, RuntimeError):  # Then an upload that fails at the exit warns.
    threading._register_atexit(finish_writing)  # type: ignore[attr-defined]
os.register_at_fork(after_in_child=_writing.clear)


class Checkpointer:
    """A part is stored once if it is the same on all ranks, and otherwise for each.

    write_first: writes whatever a run that resumes from the next checkpoint will take for granted.
    alike: the parts that are known to be the same on all ranks.
    optional: those that are left out when empty, and that a checkpoint may lack.
    """

    def __init__(
        self,
        files: CheckpointFolder[Any],
        parts: Mapping[str, Any],
        group: Communicator,
        write_first: Callable[[], None] = lambda: None,
        *,
        alike: Collection[str] = (),
        optional: Collection[str] = (),
    ) -> None:
        self._alike, self._optional = alike, optional
        self._files, self._parts, self._group, self._write_first = files, parts, group, write_first
        self._latest: Future[bool] | None = None
        self._failure: str | None = None

    @progress.during(Phase.BETWEEN_STEPS)
    def save(self, step: int) -> None:
        for part in self._parts.values():
            if isinstance(part, Layer):
                average_buffers(part, self._group)
        states = {name: part.state_dict() for name, part in self._parts.items()}
        states |= self._of_other_ranks(states)
        states = {name: state for name, state in states.items() if state or name not in self._optional}
        progress.status().checkpoint_bytes = size_of(states)
        if self._group.rank > 0:
            return
        self._wait()  # One at a time, so that a slow disk cannot fill the memory.
        self._failure = None
        if self._succeeds(step, self._write_first):
            write = partial(self._write, step, encode(states))
            self._latest = background.submit(partial(self._succeeds, step, write))
            _writing.add(self._latest)
            self._latest.add_done_callback(_writing.discard)

    def _write(self, step: int, files: Mapping[str, bytes]) -> None:
        self._files.write(step, files)
        progress.status().saved_step = step

    def _of_other_ranks(self, states: Mapping[str, Any]) -> dict[str, Any]:
        """Those that are unlike rank 0's."""
        names = [name for name in states if name not in self._alike]
        if self._group.size == 1 or not names:
            return {}
        by_rank = self._group.all_gather_object([checksum(states[name]) for name in names])
        unlike = [name for name, *sums in zip(names, *by_rank, strict=True) if len(set(sums)) > 1]
        if not unlike:
            return {}
        gathered = self._group.all_gather_object({name: as_arrays(states[name]) for name in unlike})
        return {f"{name}{RANK}{rank}": gathered[rank][name] for name in unlike for rank in range(1, len(gathered))}

    def _succeeds(self, step: int, write: Callable[[], None]) -> bool:
        try:
            write()
        except SupersededError as error:
            warn(f"checkpoint {self._files.path(step)} was not written: {error}")
            raise  # The next call hears of it.
        except Exception as error:  # Training goes on, and nobody may be waiting to hear of it.
            self._failure = getattr(error, "strerror", None) or repr(error)
            warn(f"could not write checkpoint {self._files.path(step)}: {self._failure}; the earlier ones are kept")
        return self._failure is None

    def _wait(self) -> str | None:
        if self._latest is not None:
            self._latest.result()
        return self._failure

    @progress.during(Phase.BETWEEN_STEPS)
    def failure(self) -> str | None:
        """Wait for the latest `save`. If it did not reach the disk, return why."""
        return self._group.on_first_rank(self._wait)

    @progress.during(Phase.BETWEEN_STEPS)
    def restore(self) -> int:
        found = self._group.on_first_rank(self._files.read_newest)
        if found is None:
            return 0
        step, files = found
        states = decode(files)
        if missing := self._parts.keys() - states.keys() - set(self._optional):
            raise ValueError(f"{self._files.path(step)} holds {sorted(states)}, and not {sorted(missing)}")
        for name, part in self._parts.items():
            state = self._own_state(states, name)
            part.set_state_dict(state)
            if isinstance(part, Layer) and (unused := sorted(state.keys() - part.state_dict().keys())):
                warn(f"{name} has no place for {listed(unused)}, which {self._files.path(step)} holds")
        return step

    def _own_state(self, states: Mapping[str, Any], name: str) -> Any:
        by_rank = [states.get(name, {}), *(state for key, state in states.items() if key.startswith(name + RANK))]
        if len(by_rank) == self._group.size:
            return by_rank[self._group.rank]
        if len(by_rank) > 1 and self._group.rank == 0:
            warn(
                f"each of {len(by_rank)} workers saved its own state of {name}, which cannot be divided among "
                f"{self._group.size}. All take rank 0's, so the result may differ from an unbroken run's."
            )
        return by_rank[0]


def size_of(state: Any) -> int:
    sizes: list[int] = []
    tree_map(lambda leaf: sizes.append(getattr(getattr(leaf, "array", leaf), "nbytes", 0)), state, any_mapping=True)
    return sum(sizes)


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
