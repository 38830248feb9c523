"""Exact evaluation: every sample once, whatever the number of workers."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

import numpy as np

from dist_engine.base.abandoning import unless_stopping
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.rounds import Want, await_turn
from dist_engine.distributed.probe import BatchAxes, Probe
from dist_engine.distributed.replicas import average_buffers
from dist_engine.imperative import randomness
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.train.config.schema import Config
from dist_engine.train.data.splits import Split
from dist_engine.train.task.metrics import OwnMetrics
from dist_engine.train.task.objectives import Objective
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import to_host

Scores = dict[str, float]


class Scored(Protocol):
    """A Task or a SavedRun."""

    config: Config

    @property
    def model(self) -> Layer: ...

    @property
    def random_state(self) -> randomness.RandomState:
        """As the model's constructor left it. Steps and evaluations draw by its seed."""

    @property
    def objective(self) -> Objective: ...

    @property
    def metrics(self) -> OwnMetrics: ...

    def as_input(self, x: Any) -> Any: ...


class InterruptedEvaluationError(Exception):
    """A stop was asked for. Every rank raises it at the same point."""


@contextmanager
def evaluating(model: Layer) -> Iterator[None]:
    """Afterwards each layer is back in its own mode, also one that its model keeps in eval."""
    modes = [(layer, layer.training) for layer in model.sublayers(include_self=True)]
    model.eval()
    try:
        with no_grad():
            yield
    finally:
        for layer, training in modes:
            layer.training = training


def outputs_of(
    task: Scored, split: Split, group: Communicator, stop: Callable[[], bool] | None
) -> Iterator[tuple[int, VarBase, Array]]:
    """This rank's batches of the split, each with its first sample's number, the model's output and the targets."""
    train = task.config.train
    size = train.micro_batch_size or -(-train.batch_size // group.size)
    # A loss that gathers must see the same batches on any number of workers.
    together = size * group.size if train.micro_batch_size else train.batch_size
    average_buffers(task.model, group)
    axes: BatchAxes = {}
    with evaluating(task.model), randomness.replaying(task.random_state):
        for turn in range(0, len(split), together):
            rows = np.arange(first := turn + group.rank * size, min(first + size, turn + together, len(split)))
            load = partial(split.batch, rows)
            if len(rows) and (batch := load() if stop is None else unless_stopping(load)) is not None:
                x, y = batch
                randomness.begin_samples(first, len(y), 0)
                yield first, Probe(task.model, [task.as_input(x)], {}, axes).call(), y
            stops, _ = await_turn(group, Want.NEXT_BATCH, stop is not None and stop())
            if stops:
                raise InterruptedEvaluationError


def evaluate(
    task: Scored,
    split: Split,
    group: Communicator,
    stop: Callable[[], bool] | None = None,
    on_batch: Callable[[Array, Array], None] | None = None,
) -> Scores:
    """`on_batch` is told of the outputs and targets of each of this rank's batches."""
    objective = task.objective
    own = []
    kept = {}
    for first, output, y in outputs_of(task, split, group, stop):
        loss, count = objective.loss(output, y)
        values = to_host(output.array)
        if on_batch is not None:
            on_batch(values, y)
        own.append((first, loss.item(), count, objective.score(values, y), objective.scored(y, count)))
        if task.metrics.functions:
            kept[first] = values, y
    in_order = sorted(row for rows in group.all_gather_object(own) for row in rows)
    _, losses, counts, points, scored = map(sum, zip(*in_order, strict=True))
    scores = {"loss": losses / (counts or math.nan), "count": scored}
    if objective.metric is not None:
        scores[objective.metric] = objective.finish(points / (scored or math.nan))
    if task.metrics.functions:
        batches = {first: batch for each in group.all_gather_object(kept) for first, batch in each.items()}
        scores |= group.on_first_rank(lambda: task.metrics.scores(batches))
    return scores


def predict(task: Scored, split: Split, group: Communicator) -> Array:
    own = [
        (first, split.answers(to_host(output.array), y)) for first, output, y in outputs_of(task, split, group, None)
    ]
    parts = dict(part for parts in group.all_gather_object(own) for part in parts)
    return np.concatenate([parts[first] for first in sorted(parts)])
