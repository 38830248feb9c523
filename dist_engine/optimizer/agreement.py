"""One loss for all workers, for an optimizer that decides by the loss how often to call backward."""

import weakref
import zlib
from collections.abc import Iterable, Iterator
from typing import Protocol

from dist_engine.comm.communicator import Communicator
from dist_engine.imperative.core.graph import Accumulator
from dist_engine_ops.core.arrays import Array


class Averager(Protocol):
    """What an optimizer sees of a reducer."""

    group: Communicator
    enabled: bool  # False under no_sync.
    average: bool  # False while it sums.

    @property
    def stateful_hook(self) -> object: ...


# The reducer of each parameter that is in a DataParallel. Reducers enter themselves.
reducers: "weakref.WeakKeyDictionary[Accumulator, weakref.ref[Averager]]" = weakref.WeakKeyDictionary()

NO_LOSS = "the closure must return the loss that it called backward() on, and returned None"
NO_SHARE = (
    " on rank {rank}. A worker with no samples returns its share too: global_mean(0.0, 0), called before "
    "synchronize(), if the others use global_mean, and otherwise 0.0."
)
UNLIKE_GRADIENTS = (
    "the closure left other gradients on rank {rank} than on rank 0, so the workers would search along different "
    "lines. Keep all of the optimizer's parameters in a DataParallel, and the last backward() outside no_sync()."
)


def reducers_of(accumulators: Iterable[Accumulator]) -> Iterator[Averager]:
    for accumulator in accumulators:
        if (known := reducers.get(accumulator)) and (reducer := known()):
            yield reducer


def active_reducer(accumulators: Iterable[Accumulator]) -> Averager | None:
    """One that would now combine any of these gradients with other workers'."""
    return next((reducer for reducer in reducers_of(accumulators) if reducer.enabled and reducer.group.size > 1), None)


def require_exact_gradients(accumulators: Iterable[Accumulator], optimizer: str) -> None:
    for reducer in reducers_of(accumulators):
        if hook := reducer.stateful_hook:
            raise ValueError(
                f"{optimizer} needs the same gradient whenever it asks at the same weights, so it cannot be used with "
                f"the bucket hook {type(hook).__name__}, which keeps state"
            )


def agreed_loss(loss: float | None, grad: Array, reducer: Averager | None) -> float:
    """The loss of which `grad` is the gradient. Every worker gets the same number, or the same error.

    The losses get the gradients' weights, which are equal. So one that is already the global mean stays that.
    """
    if reducer is None:
        if loss is None:
            raise TypeError(NO_LOSS)
        return loss
    losses, checksums = zip(*reducer.group.all_gather_object((loss, zlib.crc32(grad.data))), strict=True)
    if None in losses:
        raise TypeError(NO_LOSS + NO_SHARE.format(rank=losses.index(None)))
    if unlike := [rank for rank, checksum in enumerate(checksums) if checksum != checksums[0]]:
        raise RuntimeError(UNLIKE_GRADIENTS.format(rank=unlike[0]))
    return float(sum(losses)) / (reducer.group.size if reducer.average else 1)
