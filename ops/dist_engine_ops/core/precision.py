"""Whether float32 products round their operands to bfloat16. Their sums and results are float32 either way."""

import threading

import numpy as np

from dist_engine_ops.core.arrays import Array


class Precision(threading.local):
    bfloat16 = False


precision = Precision()


def rounds(x: Array) -> bool:
    """Whether a product with this operand is to be made in bfloat16."""
    return precision.bfloat16 and x.dtype == np.float32
