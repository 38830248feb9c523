"""Exchanges inside a training step that a rank with no samples cannot foresee.

SyncBatchNorm and `global_mean` are called by the ranks that have work. Each exchange is a round in which every rank
names the one that it needs. The first in `Want` is done; ranks that need a later one add nothing to it, and ask again.
"""

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from dist_engine.comm.communicator import Communicator


class Want(enum.IntEnum):
    STATISTICS = 0
    MEAN = 1
    GRADIENTS = 2


# Called with statistics that were exchanged without this rank, so that its running averages keep up.
statistics_listeners: list[Callable[[list[Any]], None]] = []


def await_turn(group: Communicator, want: Want, total: float = 0.0, count: float = 0.0) -> tuple[float, float]:
    """Take part in rounds until `want` is served. Returns `total` and `count` summed over the ranks that want it."""
    while True:
        message = np.zeros((len(Want), 3))
        message[want] = 1, total, count
        group.all_reduce(message)
        rows = message.tolist()
        served = Want.STATISTICS if rows[Want.STATISTICS][0] else Want.MEAN if rows[Want.MEAN][0] else Want.GRADIENTS
        if served is want:
            return rows[want][1], rows[want][2]
        if served is Want.STATISTICS:
            contributions = gather_contributions(group, None)
            for listener in statistics_listeners:
                listener(contributions)


def gather_contributions(group: Communicator, contribution: Any) -> list[Any]:
    return [each for each in group.all_gather_object(contribution) if each is not None]


def exchange_statistics(group: Communicator, contribution: Any) -> list[Any]:
    """The contributions of the ranks that have one, in rank order."""
    await_turn(group, Want.STATISTICS)
    return gather_contributions(group, contribution)
