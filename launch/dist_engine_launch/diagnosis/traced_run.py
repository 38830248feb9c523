"""A short run that keeps every step, as a worker carries it out and as the launcher reads it back."""

import json
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dist_engine.base.errors import STOPPED
from dist_engine.comm.job.world import world
from dist_engine.imperative import randomness
from dist_engine.imperative.serialization import load, save
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.batch_normalization import BatchNormBase
from dist_engine.nn.sync_batch_norm import SyncBatchNorm
from dist_engine.train.store.checkpoint_files import CheckpointFiles
from dist_engine.train.store.checkpoints import decode
from dist_engine.train.trainer import Trainer
from dist_engine_launch.requests import TrainRequest
from dist_engine_ops.core.arrays import Array

Tensors = dict[str, Array]


class Trace:
    """What such a run leaves in its output folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoints = CheckpointFiles(folder / "checkpoints", 1)

    def begin(self, model: Layer) -> None:
        save(model.state_dict(), self.folder / "initial.safetensors")
        notes = {"order": list(model.state_dict()), "parameters": [name for name, _ in model.named_parameters()]}
        (self.folder / "notes.json").write_text(json.dumps(notes))

    def note_batch_norm(self, name: str) -> None:
        (self.folder / "batch_norm.txt").write_text(name)

    def batch_norm(self) -> str | None:
        """A layer that has normalised by its own worker's samples."""
        return path.read_text() if (path := self.folder / "batch_norm.txt").exists() else None

    def parameters(self) -> list[str]:
        """In the optimizer's order."""
        return self._notes("parameters")

    def _notes(self, key: str) -> list[str]:
        return list(json.loads((self.folder / "notes.json").read_text())[key])

    def weights(self, step: int) -> Tensors:
        """Parameters and buffers after a step, in the model's order."""
        state = decode(self.checkpoints.read(step))["model"] if step else load(self.folder / "initial.safetensors")
        return {name: np.asarray(state[name]) for name in self._notes("order")}

    def mean_gradients(self, step: int) -> Tensors:
        """Adam's first moments. Empty for other optimizers."""
        state = decode(self.checkpoints.read(step))["optimizer"]
        keys = {name: f"{index}.moment1" for index, name in enumerate(self.parameters())}
        return {name: np.asarray(state[key]) for name, key in keys.items() if key in state}


@dataclass(frozen=True)
class TracedRequest(TrainRequest):
    kill_after: int | None = None  # The step after whose checkpoint rank 0 is killed, once.
    follows: Path | None = None  # Each step starts from the weights that this other run had then.

    def execute(self) -> int:
        trainer = Trainer(self.settings)
        if world().rank == 0:
            Tracer(self, trainer.model)
        return STOPPED if trainer._fit(self.attempt)["status"] == "stopped" else 0


class Tracer:
    """Hooks that act as each step begins."""

    def __init__(self, request: TracedRequest, model: Layer) -> None:
        self._request = request
        self._trace = Trace(request.settings.config.output)
        self._step = 0
        if not request.attempt.restarts:
            self._trace.begin(model)
        model.register_forward_pre_hook(self._before_forward)
        self._watched = {
            id(layer): name
            for name, layer in model.named_sublayers()
            if isinstance(layer, BatchNormBase) and not isinstance(layer, SyncBatchNorm)
        }
        for layer in model.sublayers():
            if id(layer) in self._watched:
                layer.register_forward_pre_hook(self._before_batch_norm)

    def _before_batch_norm(self, layer: Layer, inputs: Any) -> None:
        if layer.training and self._watched:
            self._trace.note_batch_norm(self._watched[id(layer)])
            self._watched = {}

    def _before_forward(self, model: Layer, inputs: Any) -> None:
        request = self._request
        samples = randomness.snapshot().samples
        if not model.training or samples is None or samples.step is None or samples.step <= self._step:
            return
        self._step = samples.step
        done = samples.step - 1
        if request.follows is not None:
            model.set_state_dict(Trace(request.follows).weights(done))
        if done == request.kill_after and not request.attempt.restarts:
            deadline = time.monotonic() + request.settings.config.distributed.timeout
            while not self._trace.checkpoints.path(done).exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
