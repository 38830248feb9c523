"""Exchanges inside a training step that a rank with no samples cannot foresee.

SyncBatchNorm, the differentiable `all_gather` and `global_mean` are called by the ranks that have work. Each exchange
is a round in which every rank names the one that it needs. The first in `Want` is done; ranks that need a later one add
nothing to it, and ask again.
"""

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dist_engine.base.messages import name_ranks
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.transports.base import DisagreementError
from dist_engine_ops.core.arrays import Array


class Want(enum.IntEnum):
    STATISTICS = 0
    GATHER_BACKWARD = 1
    GATHER = 2
    MEAN = 3
    GRADIENTS = 4
    NEXT_BATCH = 5


WANTS = tuple(Want)  # Faster to walk than the class.
ROUND = "what the ranks need next"
WITH_PAYLOAD = f"{ROUND}, with"


class SumRequest(NamedTuple):
    """For the sum of the ranks' gradients for one gather's result."""

    number: int  # Of the collective that is being differentiated.
    line: str  # Where the user gathered.
    size: int
    dtype: str
    receivers: list[int]  # The ranks whose graphs go on from the sum.


# Called with statistics that were exchanged without this rank, so that its running averages keep up.
statistics_listeners: list[Callable[[list[Any]], None]] = []


def await_turn(
    group: Communicator,
    want: Want,
    total: float = 0.0,
    count: float = 0.0,
    payload: Sequence[Array] = (),
    name: str = "",
) -> tuple[float, float]:
    """Take part in rounds until `want` is served. Returns `total` and `count` summed over the ranks that want it.

    The arrays of `payload` are summed too, under their `name`: in the round's own message if no rank needs another.
    """
    if not payload:
        return take_rounds(group, want, total, count)
    message = wanting(want, total, count)
    sums = [array.copy() for array in payload]  # A collective that fails may have changed its arrays.
    if sum_unless_unlike(group, [message, *sums], f"{WITH_PAYLOAD} {name}"):
        for array, summed in zip(payload, sums, strict=True):
            array[...] = summed
        return message[want, 1], message[want, 2]
    totals = take_rounds(group, want, total, count)
    group.sum_together(payload, name)
    return totals


def wanting(want: Want, total: float, count: float) -> Array:
    message = np.zeros((len(WANTS), 3))
    message[want] = 1, total, count
    return message


def sum_unless_unlike(group: Communicator, arrays: Sequence[Array], purpose: str) -> bool:
    """False if all ranks are in a round, but not all with the same payload."""
    try:
        group.sum_together(arrays, purpose)
    except DisagreementError as error:
        calls = error.calls.values()
        if all(ROUND in call for call in calls) and any(WITH_PAYLOAD in call for call in calls):
            return False
        raise
    return True


def take_rounds(group: Communicator, want: Want, total: float, count: float) -> tuple[float, float]:
    while True:
        if not sum_unless_unlike(group, [message := wanting(want, total, count)], ROUND):
            continue
        rows = message.tolist()
        served = next(each for each in WANTS if rows[each][0])
        if served is want:
            return rows[want][1], rows[want][2]
        if served is Want.STATISTICS:
            contributions = gather_contributions(group, None)
            for listener in statistics_listeners:
                listener(contributions)
        elif served is Want.GATHER_BACKWARD:
            serve_sum(group, None, np.empty(0))
        elif served is Want.GATHER:
            group.all_gather_object(None)


def gather_contributions(group: Communicator, contribution: Any) -> list[Any]:
    return [each for each in group.all_gather_object(contribution) if each is not None]


def exchange_statistics(group: Communicator, contribution: Any) -> list[Any]:
    """The contributions of the ranks that have one, in rank order."""
    await_turn(group, Want.STATISTICS)
    return gather_contributions(group, contribution)


def exchange_parts(group: Communicator, part: Any) -> list[Any]:
    """Each rank's part, or None for a rank that is further on."""
    await_turn(group, Want.GATHER)
    return group.all_gather_object(part)


def sum_gradients(group: Communicator, request: SumRequest, gradients: Array) -> list[int]:
    """In place. Returns the ranks that have added to it."""
    while True:
        await_turn(group, Want.GATHER_BACKWARD)
        if group.rank in (senders := serve_sum(group, request, gradients)):
            return senders


def serve_sum(group: Communicator, own: SumRequest | None, gradients: Array) -> list[int]:
    """The latest gather comes first, as backward runs from the newest to the oldest."""
    requests = group.all_gather_object(own)
    served = max(filter(None, requests))
    senders = [rank for rank, request in enumerate(requests) if request and request.number == served.number]
    if missing := [rank for rank in served.receivers if rank not in senders]:
        raise RuntimeError(
            f"backward passes the all_gather at {served.line} on {name_ranks(senders)} but not on "
            f"{name_ranks(missing)}, whose gradient would be lost. Every rank's loss must use the result, if only as "
            "0 * de.concat(parts).sum()."
        )
    group.all_reduce(gradients if group.rank in senders else np.zeros(served.size, served.dtype))
    return senders
