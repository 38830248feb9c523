"""PowerSGD (Vogels, Karimireddy and Jaggi, 2019): each matrix of gradients travels as two thin factors.

What the factors leave out is the error, which a worker adds to its next gradient. Every step is linear in the workers'
matrices, so the result depends only on the sum of their gradients and the sum of their errors.
"""

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dist_engine.base.messages import warn
from dist_engine.base.ranges import parts_of
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.job.world import world
from dist_engine.distributed.bucket_hooks import BucketHook, GradientBucket
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array

DEFAULT_RANK = 8
LEAST_SAVING = 2  # A matrix whose factors would not be so many times smaller is sent whole.
WHOLE_WEIGHTS = "which sends all the weights in each step"


class Memory(NamedTuple):
    """Of one matrix. Its factors have a row for each rank, as the loops want them."""

    error: Array  # This worker's own.
    right: Array  # The latest right factor, from which the next step's power iteration starts.


class LowRank(BucketHook):
    """Sends each large matrix of gradients as a product of this rank, and makes up for the rest in later steps."""

    def __init__(self, rank: int = DEFAULT_RANK) -> None:
        if isinstance(rank, bool) or not isinstance(rank, int | np.integer) or rank < 1:
            raise ValueError(f"the rank of LowRank must be a whole number of at least 1, not {rank!r}")
        self.rank = operator.index(rank)

    def _matrix_shape(self, gradient: Array) -> tuple[int, int] | None:
        """The first axis that is longer than 1 gives the rows. None if it is not worth compressing."""
        rows = next((length for length in gradient.shape if length > 1), 1)
        columns = gradient.size // rows
        return (rows, columns) if LEAST_SAVING * self.rank * (rows + columns) <= gradient.size else None

    def check_use(self, model: Layer, sharded: bool) -> None:
        if sharded:
            raise ValueError(f"LowRank cannot be used with shard_optimizer, {WHOLE_WEIGHTS}")
        dense = [parameter.array for parameter in model.parameters() if not parameter.sparse]
        if world().rank == 0 and not any(map(self._matrix_shape, dense)):
            warn(f"low-rank gradients have no effect, as no parameter is large enough to shrink at rank {self.rank}")

    def _memory(self, name: str, matrix: Array) -> Memory:
        if (memory := self.state.get(name)) is None:
            start = np.random.default_rng(0).random((self.rank, matrix.shape[1])) - 0.5
            return Memory(np.zeros_like(matrix), start.astype(matrix.dtype))
        if memory.error.shape != matrix.shape:
            raise ValueError(f"LowRank holds the state of another model, in which {name} has another shape")
        return Memory(*(array.astype(matrix.dtype, copy=False) for array in memory))

    def reduce(self, bucket: GradientBucket, group: Communicator) -> None:
        dtype = np.promote_types(bucket.flat.dtype, np.float32)
        gradients = {name: each.astype(dtype, copy=False) for name, each in bucket.gradients.items()}
        matrices = {
            name: each.reshape(shape) for name, each in gradients.items() if (shape := self._matrix_shape(each))
        }
        memories = {name: self._memory(name, matrix) for name, matrix in matrices.items()}
        lefts = {name: np.empty((self.rank, len(matrix)), dtype) for name, matrix in matrices.items()}
        for name, matrix in matrices.items():
            loops.low_rank.add_and_project(matrix, *memories[name], lefts[name])
        sum_all([*lefts.values(), *(each for name, each in gradients.items() if name not in matrices)], group)
        rights, errors = {}, {}
        for name, matrix in matrices.items():
            lefts[name], _ = orthonormal(lefts[name])
            rights[name] = np.zeros_like(memories[name].right)
            errors[name] = np.empty_like(matrix)
            loops.low_rank.project_back(matrix, lefts[name], rights[name])
            loops.low_rank.subtract_product(matrix, lefts[name], rights[name], errors[name])
        sum_all(list(rights.values()), group)
        for name, matrix in matrices.items():
            loops.low_rank.product(lefts[name], rights[name], matrix)
            right, kept = orthonormal(rights[name])
            self.state[name] = Memory(errors[name], np.where(kept[:, None], right, memories[name].right))
        if dtype != bucket.flat.dtype:
            for name, gradient in gradients.items():
                bucket.gradients[name][...] = gradient

    def state_dict(self) -> dict[str, Any]:
        """A collective. It holds the sum of the workers' errors, so it fits any number of them."""
        state: dict[str, Any] = {"rank": self.rank}
        for name in sorted(self.state):
            error, right = self.state[name]
            world().all_reduce(total := error.copy())
            state |= {f"{name}.error": VarBase(total), f"{name}.right": VarBase(right.copy())}
        self.set_state_dict(state)  # So that this run goes on with the same bits as one that resumes from here.
        return state

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        if state.get("rank") != self.rank:
            saved = f"one of rank {state['rank']}" if "rank" in state else "no LowRank"
            raise ValueError(f"this LowRank has rank {self.rank}, but the state was saved by {saved}")
        names = [key.removesuffix(".error") for key in state if key.endswith(".error")]
        take = np.array if world().rank == 0 else np.zeros_like
        self.state = {
            name: Memory(take(np.asarray(state[f"{name}.error"])), np.array(state[f"{name}.right"])) for name in names
        }


def sum_all(arrays: list[Array], group: Communicator) -> None:
    """In place, with one collective."""
    if arrays and group.size > 1:
        group.all_reduce(joined := np.concatenate(arrays, axis=None))
        for array, total in zip(arrays, parts_of(joined, (array.size for array in arrays)), strict=True):
            array[...] = total.reshape(array.shape)


@np.errstate(all="ignore")
def orthonormal(rows: Array) -> tuple[Array, Array]:
    """Orthonormal rows with the same span, and which of them are not zero.

    Where a matrix has a lower rank than its factors, what is left of a row is rounding. Its direction would depend on
    the number of workers, so such a row becomes zero.
    """
    scaled = rows.astype(np.float64)
    scaled /= np.abs(rows).max() or 1
    kept = np.empty(len(rows), bool)
    loops.low_rank.orthonormalize(scaled, np.sqrt(float(np.finfo(rows.dtype).eps)), kept)
    return scaled.astype(rows.dtype), kept
