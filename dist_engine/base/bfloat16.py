"""bfloat16, which NumPy lacks, held in arrays of uint16."""

import numpy as np

from dist_engine_ops.core.arrays import Array


def to_bfloat16(values: Array) -> Array:
    """The upper half of each float32, rounded to nearest even."""
    bits = values.view(np.uint32)
    rounded = ((bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) >> 16).astype(np.uint16)
    rounded[np.isnan(values)] = 0x7FC0  # Rounding could carry a NaN over into another value.
    return rounded


def from_bfloat16(halves: Array) -> Array:
    return (halves.astype(np.uint32) << 16).view(np.float32)
