"""How the ranks' arrays are combined."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array


class ReduceOp(enum.Enum):
    SUM = "sum"
    MAX = "max"
    MIN = "min"
    PROD = "prod"
    AVG = "avg"


UFUNCS: dict[ReduceOp, np.ufunc] = {
    ReduceOp.SUM: np.add,
    ReduceOp.MAX: np.maximum,
    ReduceOp.MIN: np.minimum,
    ReduceOp.PROD: np.multiply,
}


class Combiner(NamedTuple):
    op: ReduceOp = ReduceOp.SUM
    factor: float = 1.0  # For the result, while it is still in the cache.
    in_bfloat16: bool = False  # The arrays are uint16, and their sum is made in float32.

    @np.errstate(all="ignore")  # Whether infinity is a fault is for the caller to say.
    def fold(self, arrays: Sequence[Array], out: Array) -> None:
        """Two or more, in their order, so that every rank gets the same bits. `out` may be one of the first two."""
        if self.in_bfloat16:
            total = np.empty(len(out), np.float32)
            loops.exchange.widen(arrays[0], total)
            for array in arrays[1:]:
                loops.exchange.add_widened(array, total)
            loops.exchange.round_to_bfloat16(total, out)
            return
        combine = UFUNCS[self.op]
        combine(arrays[0], arrays[1], out=out)
        for array in arrays[2:]:
            combine(out, array, out=out)
        if self.factor != 1:
            out *= self.factor

    def fold_into(self, own: Array, by_rank: Sequence[Array], rank: int) -> None:
        """For a result that only this rank makes, so that the order is free."""
        self.fold([own, *by_rank[:rank], *by_rank[rank + 1 :]], own)
