"""`de.Checkpoints`: saving and restoring the state of a user's own loop."""

import os
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np

from dist_engine.base import stop_signals
from dist_engine.base.urls import Url, location
from dist_engine.comm.job.world import world
from dist_engine.imperative import randomness
from dist_engine.nn.layer import Layer
from dist_engine.train.store.attributes import Attributes, ModelAttributes, global_generators
from dist_engine.train.store.checkpoint_files import CheckpointFiles
from dist_engine.train.store.checkpointer import Checkpointer
from dist_engine.train.store.lease import Lease, Writer
from dist_engine.train.store.stored_checkpoints import StoredCheckpoints

MODE = ("training",)  # A loop may save between eval() and train(), and would resume past the second.


class RandomPart:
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
        self._group = world()
        layers = {name: part for name, part in parts.items() if isinstance(part, Layer)}
        extras: dict[str, Any] = {f"{name}.attributes": ModelAttributes(layer, MODE) for name, layer in layers.items()}
        if random:
            parts["random"] = RandomPart()
            extras["random.attributes"] = Attributes(global_generators())
        files: CheckpointFiles | StoredCheckpoints
        if isinstance(place := location(folder), Url):
            # Nothing tells when a loop has ended, so the lease is not renewed, and the latest to begin saving has it.
            lease = Lease(place, Writer(uuid.uuid4().hex))
            files = StoredCheckpoints(place, keep, lease, lease.seize)
        else:
            files = CheckpointFiles(place.absolute(), keep)
        self._checkpointer = Checkpointer(files, extras | parts, self._group, optional=extras.keys())
        self._catching = False

    def save(self, step: int) -> None:
        """Copy the state now and write it in the background. If that fails it warns, and older checkpoints stay."""
        self._checkpointer.save(step)

    def wait(self) -> bool:
        """Wait for the latest `save`, and say whether it reached the disk or the store."""
        return self._checkpointer.failure() is None

    def restore(self) -> int:
        """Load the newest whole checkpoint into the parts, and return its step; 0 if there is none."""
        return self._checkpointer.restore()

    def should_stop(self) -> bool:
        """Whether any rank has had SIGUSR1, SIGTERM or Ctrl-C. From the first call on, those no longer end it."""
        if not self._catching:
            stop_signals.catch_signals()
            self._catching = True
        self._group.all_reduce(votes := np.array([int(stop_signals.stop_reason() is not None)]))
        return bool(votes[0])
