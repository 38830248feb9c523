"""Ways to sum a bucket of gradients over the workers."""

import abc
import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dist_engine.comm.communicator import Communicator
from dist_engine.imperative.serialization import as_arrays
from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array


class GradientBucket(NamedTuple):
    flat: Array
    gradients: dict[str, Array]  # Views of `flat` in the parameters' shapes, for those that some worker has used.


class BucketHook(abc.ABC):
    """A hook that sees the parameters' names and shapes, and may keep state from step to step.

    Replace the values of `state`, and never change them in place: a skipped step puts the earlier ones back.
    """

    @cached_property
    def state(self) -> dict[str, Any]:
        return {}

    @abc.abstractmethod
    def reduce(self, bucket: GradientBucket, group: Communicator) -> None:
        """Replace the gradients, which are already weighted, by their sum, with the same bits on every rank."""

    def state_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self.state)

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        self.state = as_arrays(dict(state))


# A function replaces a flat array of gradients by its sum over the group, with the same bits on every rank.
AnyHook = BucketHook | Callable[[Array, Communicator], None]


def bfloat16_hook(gradients: Array, group: Communicator) -> None:
    """Halve the bytes on the wire. Sums are made in float32, so the error does not grow with the workers."""
    if gradients.dtype != np.float32 or group.size == 1:
        group.all_reduce(gradients)
        return
    halves = np.empty(len(gradients), np.uint16)
    loops.exchange.round_to_bfloat16(gradients, halves)
    group.sum_bfloat16(halves)
    loops.exchange.widen(halves, gradients)
