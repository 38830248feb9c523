"""Noticing what keeps the workers waiting: the link between their hosts, or one slow rank."""

import math
import random
import time
from typing import NamedTuple

import numpy as np

from dist_engine.base.messages import note
from dist_engine.comm.link_speed import measure_link
from dist_engine.distributed.reducer import Reducer
from dist_engine_ops.core.arrays import Array

LEAST_STEPS, MOST_SAMPLES = 8, 64  # Of a window. A long one is sampled.
FIRST_SECONDS, MOST_SECONDS = 1.0, 60.0  # Each window is twice as long as the one before.
ALWAYS = 0.9  # The share of the steps in which a slow rank is the last.
NOTABLE_DELAY = 0.2  # As a share of the step.
SPARSE_ROWS = "Most of it is rows of sparse gradients, which are sent whole. Low rank shrinks only dense ones."


class Remedies(NamedTuple):
    """Sentences in the terms of the user's config or program."""

    fewer_bytes: str
    more_work: str


class Pace:
    """Each finding is told once."""

    def __init__(self, reducer: Reducer, remedies: Remedies) -> None:
        self._reducer, self._remedies = reducer, remedies
        self._group = reducer.group
        self._watches_ranks = self._group.size > 1
        self._watches_link = self._group.hosts > 1
        self._window_seconds = FIRST_SECONDS
        self._begin_window(LEAST_STEPS)

    def _begin_window(self, steps: int) -> None:
        self._steps = self._steps_left = steps
        # At random, as what a rank does every so many steps must not look like always. All ranks draw alike.
        self._sampled = set(random.Random(0).sample(range(steps), min(steps, MOST_SAMPLES)))
        self._samples: list[tuple[float, float]] = []  # A step's seconds, and those that it waited.
        self._mark = time.monotonic(), self._group.monitor.waited.seconds

    def count_step(self) -> None:
        """After a step's last collective. At the end of a window it is a collective itself."""
        if not self._watches_ranks and not self._watches_link:
            return
        began, waited_before = self._mark
        now, waited = self._mark = time.monotonic(), self._group.monitor.waited.seconds
        self._steps_left -= 1
        if self._steps_left in self._sampled:
            self._samples.append((now - began, waited - waited_before))
        if not self._steps_left:
            self._end_window()

    def _end_window(self) -> None:
        """Medians leave out the steps that compile, evaluate or save."""
        seconds, waited = np.transpose(self._group.all_gather_object(np.array(self._samples)), (2, 0, 1))
        step = max(float(np.median(seconds)), 1e-6)
        if step * self._steps > FIRST_SECONDS / 2:
            if self._watches_ranks:
                self._look_for_slow_rank(seconds - waited, step)
            # What even the last rank to arrive waits is the transfer.
            if self._watches_link and (waiting := float(np.median(waited.min(axis=0)))) > step / 2:
                self._name_link(waiting, step)
            self._window_seconds = min(2 * self._window_seconds, MOST_SECONDS)
        self._begin_window(max(math.ceil(self._window_seconds / step), LEAST_STEPS))

    def _look_for_slow_rank(self, busy: Array, step: float) -> None:
        """`busy` has a row for each rank, and a column for each step."""
        times_last = np.bincount(busy.argmax(axis=0))
        rank = int(times_last.argmax())
        own = float(np.median(busy[rank]))
        usual = float(np.median(np.delete(busy, rank, axis=0)))
        if times_last[rank] >= math.floor(ALWAYS * busy.shape[1]) and own - usual > NOTABLE_DELAY * step:
            self._watches_ranks = False
            self._tell(
                f"{self._group.monitor.name(rank)} is always the slowest: it works for {milliseconds(own)} of a step, "
                f"against the others' {milliseconds(usual)}, and they wait for it. Look for another job on its cores, "
                "a slower processor or disk, or a larger part of the batch."
            )

    def _name_link(self, waiting: float, step: float) -> None:
        self._watches_link = False
        link = measure_link(self._group)
        others_rows = self._reducer.sparse_nbytes * (link.hosts - 1) / link.hosts
        if others_rows / link.bytes_per_second > waiting / 2:
            remedy = SPARSE_ROWS
        elif link.seconds_to_sum(self._reducer.nbytes) - link.latency > waiting / 2:
            remedy = self._remedies.fewer_bytes
        else:
            remedy = self._remedies.more_work
        self._tell(
            f"the workers wait for the network for {waiting / step:.0%} of a step of {milliseconds(step)}. "
            f"The link between the hosts carries {link}. {remedy}"
        )

    def _tell(self, finding: str) -> None:
        if self._group.rank == 0:
            note(finding)


def milliseconds(seconds: float) -> str:
    return f"{float(f'{seconds * 1e3:.3g}'):g} ms"
