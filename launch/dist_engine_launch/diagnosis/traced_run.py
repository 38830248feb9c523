"""A short run that keeps every step, as a worker carries it out and as the launcher reads it back."""

import json
import os
import signal
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dist_engine.comm.job.world import world
from dist_engine.imperative.serialization import load, save
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.batch_normalization import BatchNormBase
from dist_engine.nn.sync_batch_norm import SyncBatchNorm
from dist_engine.train.callbacks import Callback, RunState, StepCallback
from dist_engine.train.step.update import part_name
from dist_engine.train.store.checkpoint_files import CheckpointFiles
from dist_engine.train.store.checkpointer import decode
from dist_engine.train.task.optimization import parameter_groups
from dist_engine.train.task.phases import phases_of
from dist_engine.train.task.settings import Settings
from dist_engine_launch.requests import TrainRequest
from dist_engine_ops.core.arrays import Array

Tensors = dict[str, Array]


class Trace:
    """What such a run leaves in its output folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoints = CheckpointFiles(folder / "checkpoints", 1)

    def begin(self, model: Layer, settings: Settings) -> None:
        save(model.state_dict(), self.folder / "initial.safetensors")
        notes: dict[str, Any] = {
            "order": list(model.state_dict()),
            "parameters": [name for name, _ in model.named_parameters()],
        }
        plans = phases_of(settings.config, settings.document, model)
        groups = [parameter_groups(plan, model, settings.document) for plan in plans]
        notes["optimizers"] = [[name for names, _ in each for name in names] for each in groups]
        (self.folder / "notes.json").write_text(json.dumps(notes))

    def note_batch_norm(self, name: str) -> None:
        (self.folder / "batch_norm.txt").write_text(name)

    def batch_norm(self) -> str | None:
        """A layer that has normalised by its own worker's samples."""
        return path.read_text() if (path := self.folder / "batch_norm.txt").exists() else None

    def parameters(self) -> list[str]:
        return self._notes("parameters")

    def _notes(self, key: str) -> list[Any]:
        return list(json.loads((self.folder / "notes.json").read_text())[key])

    def weights(self, step: int) -> Tensors:
        """Parameters and buffers after a step, in the model's order."""
        state = decode(self.checkpoints.read(step))["model"] if step else load(self.folder / "initial.safetensors")
        return {name: np.asarray(state[name]) for name in self._notes("order")}

    def mean_gradients(self, step: int) -> Tensors:
        """Adam's first moments. Empty for other optimizers."""
        states = decode(self.checkpoints.read(step))
        moments: Tensors = {}
        for number, names in enumerate(self._notes("optimizers")):
            state = states[part_name("optimizer", number)]
            keys = {name: f"{index}.moment1" for index, name in enumerate(names)}
            moments |= {name: np.asarray(state[key]) for name, key in keys.items() if key in state}
        return moments


@dataclass(frozen=True)
class TracedRequest(TrainRequest):
    kill_after: int | None = None  # The step after whose checkpoint rank 0 is killed, once.
    follows: Path | None = None  # Each step starts from the weights that this other run had then.

    def callbacks(self) -> list[Callback]:
        return [TraceWriter(self)] if world().rank == 0 else []


class TraceWriter(StepCallback):
    def __init__(self, request: TracedRequest) -> None:
        self._request = request
        self._trace = Trace(Path(request.settings.config.output))

    def on_start(self, run: RunState) -> None:
        if not self._request.attempt.restarts:
            self._trace.begin(run.model, self._request.settings)
        for name, layer in run.model.named_sublayers():
            if isinstance(layer, BatchNormBase) and not isinstance(layer, SyncBatchNorm):
                layer.register_forward_pre_hook(partial(self._before_batch_norm, name))

    def _before_batch_norm(self, name: str, layer: Layer, inputs: Any) -> None:
        if layer.training and self._trace.batch_norm() is None:
            self._trace.note_batch_norm(name)

    def before_step(self, run: RunState) -> None:
        request = self._request
        if request.follows is not None:
            run.model.set_state_dict(Trace(request.follows).weights(run.step))
        if run.step == request.kill_after and not request.attempt.restarts:
            deadline = time.monotonic() + request.settings.config.distributed.timeout
            while not self._trace.checkpoints.path(run.step).exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
