"""The ONNX form of resizing."""

import numpy as np

from dist_engine.program.onnx.graph import Graph, UntranslatableError, Value, numeric, translation
from dist_engine_ops.core.arrays import Pair
from dist_engine_ops.nn.resizing import directed_taps


@translation
def resize_axis(
    graph: Graph,
    x: Value,
    *,
    axis: int,
    lengths: Pair,
    mode: str,
    step: float,
    start: float,
    antialias: bool,
    transposed: bool,
) -> Value:
    """A weighted sum of gathers. ONNX's Resize cannot place every step and start, and rounds otherwise at ties."""
    if any(isinstance(length, Value) for length in lengths):
        raise UntranslatableError("the size of the images follows the input")
    taps = directed_taps(lengths, transposed, mode=mode, step=step, start=start, antialias=antialias)
    if mode == "nearest" and not transposed:
        return graph("Gather", x, taps.sources, axis=axis)
    counts = np.bincount(taps.targets, minlength=taps.lengths[1])
    firsts = counts.cumsum() - counts
    column = (-1, *[1] * (x.ndim - axis - 1))
    x = x.to(numeric(x.dtype))
    terms: list[Value] = []
    for number in range(counts.max()):
        # A pixel with fewer taps repeats its last one, with no weight.
        chosen = firsts + np.minimum(number, counts - 1)
        weights = (taps.weights[chosen] * (number < counts)).astype(x.dtype)
        terms.append(graph("Gather", x, taps.sources[chosen], axis=axis) * weights.reshape(column))
    return sum(terms[1:], terms[0])
