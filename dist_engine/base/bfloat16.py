"""bfloat16, which NumPy lacks, held in arrays of uint16."""

import numpy as np

from dist_engine_ops.core.arrays import Array


def from_bfloat16(halves: Array) -> Array:
    return (halves.astype(np.uint32) << 16).view(np.float32)
