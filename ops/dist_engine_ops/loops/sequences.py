"""Pooling the rows of ragged sequences."""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop


@loop
def pool_maxima(starts: Array, ends: Array, output: Array, x: Array, chosen: Array) -> None:
    """Marks each column's first maximum or NaN in `chosen`. An empty sequence's output is left alone."""
    picks = np.empty(x.shape[1], np.int32)
    for number in range(len(starts)):
        best, start = output[number], starts[number]
        for step in range(ends[number] - start):
            row = x[start + step]
            for column in range(len(picks)):
                value, held = row[column], best[column]
                better = (step == 0) | (value > held) | ((value != value) & (held == held))
                best[column] = value if better else held
                picks[column] = np.int32(step) if better else picks[column]
        for column in range(len(picks) if ends[number] > start else 0):
            chosen[start + picks[column], column] = True
