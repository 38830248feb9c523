"""Exact evaluation: every sample once, whatever the number of workers."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, Protocol

import numpy as np

from dist_engine.base.abandoning import unless_stopping
from dist_engine.base.tree import tree_map
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.rounds import Want, await_turn
from dist_engine.distributed.probe import BatchAxes, Probe
from dist_engine.distributed.replicas import average_buffers
from dist_engine.imperative import randomness
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.varbase import VarBase
from dist_engine.io.workers import Readers
from dist_engine.nn.layer import Layer
from dist_engine.train.config.schema import Config
from dist_engine.train.data.batch import StepBatch
from dist_engine.train.data.samples import SampleReader
from dist_engine.train.data.splits import Split
from dist_engine.train.store.signature import ModelSignature
from dist_engine.train.sums import added, means, of_phases
from dist_engine.train.task.metrics import OwnMetrics
from dist_engine.train.task.nested_outputs import Prediction, joined_rows
from dist_engine.train.task.objectives import Objective
from dist_engine.train.task.own_step import StepCall
from dist_engine.train.task.phases import PhasePlan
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

    @property
    def signature(self) -> ModelSignature | None: ...

    @property
    def phases(self) -> Sequence[PhasePlan]: ...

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


def shares_of(
    task: Scored, split: Split, group: Communicator, stop: Callable[[], bool] | None
) -> Generator[tuple[int, Any, Array]]:
    """This rank's batches of the split, each with its first sample's number, while the model is set to evaluate."""
    train = task.config.train
    size = train.micro_batch_size or -(-train.batch_size // group.size)
    # A loss that gathers must see the same batches on any number of workers.
    together = size * group.size if train.micro_batch_size else train.batch_size
    average_buffers(task.model, group)
    turns = range(0, len(split), together)

    def rows_in(turn: int) -> Array:
        return np.arange(first := turn + group.rank * size, min(first + size, turn + together, len(split)))

    readers = Readers(split.batch, train.num_workers * split.takes_workers(), split.users_code(), split.rows_of)
    batches = readers.map(filter(len, map(rows_in, turns)), 0)
    load = batches.__next__
    with evaluating(task.model), randomness.replaying(task.random_state), closing(batches):
        for rows in map(rows_in, turns):
            if len(rows) and (batch := load() if stop is None else unless_stopping(load)) is not None:
                x, y = batch
                randomness.begin_samples(first := int(rows[0]), len(rows), 0)
                yield first, x, y
            stops, _ = await_turn(group, Want.NEXT_BATCH, stop is not None and stop())
            if stops:
                raise InterruptedEvaluationError


def outputs_of(
    task: Scored, split: Split, group: Communicator, stop: Callable[[], bool] | None
) -> Iterator[tuple[int, VarBase, Array]]:
    axes: BatchAxes = {}
    with closing(shares_of(task, split, group, stop)) as shares:
        for first, x, y in shares:
            yield first, Probe(task.model, [task.as_input(x)], {}, axes).call(), y


def evaluate_steps(task: Scored, split: Split, group: Communicator, stop: Callable[[], bool] | None) -> Scores:
    call = StepCall(task.model, task.config)
    axes: dict[str, BatchAxes] = {plan.name: {} for plan in task.phases}
    own = []
    kept = {}
    with closing(shares_of(task, split, group, stop)) as shares:
        for first, x, y in shares:
            for number, plan in enumerate(task.phases):
                _, values = Probe(call, [StepBatch.of(x, y), plan], {}, axes[plan.name]).call()
                own.append((first, number, values.sums))
                if values.scored is not None:
                    kept[first] = values.scored
    in_order = sorted(row for rows in group.all_gather_object(own) for row in rows)
    by_phase = {
        plan.name: added(sums for _, phase, sums in in_order if phase == number)
        for number, plan in enumerate(task.phases)
    }
    sums = of_phases(by_phase, len(split))
    scores = means(sums)
    return {"loss": scores["loss"], "count": sums["loss"][1]} | scores | metric_scores(task, kept, group)


def metric_scores(task: Scored, kept: dict[int, tuple[Array, Array]], group: Communicator) -> Scores:
    """`kept` has this rank's outputs and targets, by the number of their first sample."""
    if not task.metrics.functions:
        return {}
    batches = {first: batch for each in group.all_gather_object(kept) for first, batch in each.items()}
    return group.on_first_rank(lambda: task.metrics.scores(batches))


def evaluate(
    task: Scored,
    split: Split,
    group: Communicator,
    stop: Callable[[], bool] | None = None,
    on_batch: Callable[[Array, Array], None] | None = None,
) -> Scores:
    """`on_batch` is told of the outputs and targets of each of this rank's batches."""
    if task.config.has_own_step:
        return evaluate_steps(task, split, group, stop)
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
    return scores | metric_scores(task, kept, group)


def predict(task: Scored, split: Split, group: Communicator) -> Any:
    """An array or, with a step of the user's, arrays in the nesting of the model's outputs."""
    if task.config.has_own_step:
        return predict_nested(task, split, group)
    own = [
        (first, split.answers(to_host(output.array), y)) for first, output, y in outputs_of(task, split, group, None)
    ]
    parts = dict(part for parts in group.all_gather_object(own) for part in parts)
    return np.concatenate([parts[first] for first in sorted(parts)])


def predict_nested(task: Scored, split: Split, group: Communicator) -> Any:
    call = Prediction(task.model, task.config, task.signature)
    axes: BatchAxes = {}
    with closing(shares_of(task, split, group, None)) as shares:
        own = [(first, Probe(call, [call.batch_of(x, y)], {}, axes).call()) for first, x, y in shares]
    parts = dict(part for parts in group.all_gather_object(own) for part in parts)
    pads = isinstance(split.x, SampleReader) and split.x.collate is not None
    return tree_map(partial(joined_rows, pads=pads), *(parts[first] for first in sorted(parts)))
