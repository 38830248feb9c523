"""ONNX forms of the piecewise activations, and of the cross-entropy of probabilities."""

from dist_engine.program.onnx.elementwise import clip, log1p
from dist_engine.program.onnx.graph import SINGLE, Graph, Value, translation
from dist_engine_ops.nn.losses import LOWEST_LOG


@translation
def clipped_line(graph: Graph, x: Value, *, slope: float, offset: float, low: float, high: float) -> Value:
    """Runtimes fold Clip and HardSigmoid into a convolution, but have them for float32 only."""
    if x.dtype == SINGLE and (slope, offset) == (1, 0):
        return graph("Clip", x, low, high)
    if x.dtype == SINGLE and (low, high) == (0, 1):
        return graph("HardSigmoid", x, alpha=slope, beta=offset)
    return clip(graph, x * slope + offset, low, high)


@translation
def hardswish(graph: Graph, x: Value) -> Value:
    return x * clipped_line(graph, x, slope=1 / 6, offset=0.5, low=0, high=1)


@translation
def probability_cross_entropy(graph: Graph, probabilities: Value, targets: Value) -> Value:
    logs = graph("Max", graph("Log", probabilities), LOWEST_LOG)
    other_logs = graph("Max", log1p(graph, -probabilities), LOWEST_LOG)
    return (targets - 1) * other_logs - targets * logs
