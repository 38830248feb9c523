"""The stretches of flat storage that a step updates, and clipping them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dist_engine.base.ranges import overlap
from dist_engine.imperative.core.buckets import Bucket
from dist_engine.imperative.storage import BLOCK
from dist_engine.optimizer.settings import Settings
from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array, dense
from dist_engine_ops.core.registry import suits_fast_path

# Changes gradients in place. With a sharded optimizer they are only this worker's, so their joint norm is offered too.
Clip = Callable[[Sequence[Array], Callable[[], float]], None]


@dataclass(slots=True)
class Run:
    """Neighbours in a bucket that one kernel call can update."""

    bucket: Bucket
    start: int
    stop: int
    settings: Settings
    step: int

    def owned(self) -> slice:
        return overlap(self.start, self.stop, self.bucket.owned) if self.bucket.shard else slice(self.start, self.stop)


def block_squares(values: Array, start: int = 0) -> list[float]:
    """Sums of squares, cut where the bucket's blocks end. No shard ends inside one, so sharding changes none."""
    head = min(-start % BLOCK, len(values))
    if suits_fast_path(values):
        return list(loops.norms.block_squares(dense(values), head, BLOCK).tolist())
    tail = head + (len(values) - head) // BLOCK * BLOCK
    pieces = (values[None, :head], values[head:tail].reshape(-1, BLOCK), values[None, tail:])
    return [total for rows in pieces for total in np.vecdot(rows, rows).tolist()]


def global_norm(runs: Sequence[Run], others: Sequence[Array]) -> float:
    shared: list[float] = []
    whole = [total for values in others for total in block_squares(values.reshape(-1))]
    for run in runs:
        owned = run.owned()
        (whole if run.bucket.shard is None else shared).extend(block_squares(run.bucket.gradients[owned], owned.start))
    if shard := next((run.bucket.shard for run in runs if run.bucket.shard), None):
        whole += [total for totals in shard.gather(shared) for total in totals]
    return math.sqrt(math.fsum(whole))  # An exact sum, so its order does not matter either.


def norm_of_each(runs: Sequence[Run], parts: Sequence[Array]) -> list[float]:
    """For each run, the norm of an array of which `parts` holds this worker's range."""
    squares = [block_squares(part, run.owned().start) for run, part in zip(runs, parts, strict=True)]
    shards = {index: run.bucket.shard for index, run in enumerate(runs) if run.bucket.shard}
    if shard := next(iter(shards.values()), None):
        gathered = shard.gather({index: squares[index] for index in shards})
        for index in shards:
            squares[index] = [total for theirs in gathered for total in theirs[index]]
    return [math.sqrt(math.fsum(totals)) for totals in squares]


def is_per_parameter(clip: Clip | None) -> bool:
    """Such a clip's parameters each have a run of their own."""
    return getattr(clip, "per_parameter", False)


def clip_together(clip: Clip, runs: Sequence[Run], others: Sequence[Array]) -> None:
    with np.errstate(all="ignore"):
        clip([*(run.bucket.gradients[run.owned()] for run in runs), *others], partial(global_norm, runs, others))


def clip_gradients(runs: Sequence[Run], others: Sequence[tuple[Settings, Array]]) -> None:
    """Gradients whose groups share one clip object are clipped together."""
    every_clip = [run.settings["grad_clip"] for run in runs] + [settings["grad_clip"] for settings, _ in others]
    for clip in {id(clip): clip for clip in every_clip if clip is not None}.values():
        its_runs = [run for run in runs if run.settings["grad_clip"] is clip]
        its_others = [values for settings, values in others if settings["grad_clip"] is clip]
        if not is_per_parameter(clip):
            clip_together(clip, its_runs, its_others)
            continue
        for run in its_runs:
            clip_together(clip, [run], [])
        for values in its_others:
            clip_together(clip, [], [values])
