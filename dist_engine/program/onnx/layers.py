"""ONNX forms of the operators behind linear, normalising, attention, sequence and loss layers."""

import math
from dataclasses import replace

from dist_engine.program.onnx.graph import BOOL, INT, Graph, Size, UntranslatableError, Value, translation
from dist_engine.program.onnx.reductions import mean_loss, reduce_all
from dist_engine.program.onnx.shapes import at_or_below, owners_of_rows, split_axis
from dist_engine_ops.nn.attention import hidden_score
from dist_engine_ops.nn.sequences import LENGTH_POWERS


@translation
def linear(graph: Graph, x: Value, weight: Value, bias: Value | None = None) -> Value:
    product = graph("MatMul", *graph.numbers(x, weight))
    return product if bias is None else product + bias.to(product.dtype)


@translation
def softmax(graph: Graph, x: Value, *, axis: int) -> Value:
    return graph("Softmax", x, axis=axis) if x.ndim else x - x + 1


@translation
def masked_softmax(graph: Graph, x: Value, *, axis: int) -> Value:
    hidden = reduce_all(graph, x.equals(-math.inf), axes=(axis,), keepdim=True)
    return graph.where(hidden, 0, graph("Softmax", x, axis=axis))


@translation
def log_softmax(graph: Graph, x: Value, *, axis: int) -> Value:
    return graph("LogSoftmax", x, axis=axis) if x.ndim else x - x


@translation
def channel_affine(graph: Graph, x: Value, centre: Value, scale: Value, shift: Value) -> Value:
    """A runtime folds sums and products, but not differences, into the convolution before them."""
    space = range(1, x.ndim - 1)
    return (x + (-centre).unsqueeze(*space)) * scale.unsqueeze(*space) + shift.unsqueeze(*space)


@translation
def batch_norm(graph: Graph, x: Value, weight: Value, bias: Value, *, epsilon: float) -> Value:
    others = (0, *range(2, x.ndim))
    centred = x - graph.reduce("Mean", x, others, True)
    scale = weight / graph("Sqrt", graph.reduce("Mean", centred * centred, others) + epsilon)
    return centred * scale.unsqueeze(*range(1, x.ndim - 1)) + bias.unsqueeze(*range(1, x.ndim - 1))


@translation
def group_norm(graph: Graph, x: Value, weight: Value, bias: Value, *, groups: int, epsilon: float) -> Value:
    grouped = split_axis(graph, x, axis=1, parts=groups)
    within, space = tuple(range(2, x.ndim + 1)), range(1, x.ndim - 1)
    centred = grouped - graph.reduce("Mean", grouped, within, True)
    normal = centred / graph("Sqrt", graph.reduce("Mean", centred * centred, within, True) + epsilon)
    return normal.reshape(x.sizes()) * weight.unsqueeze(*space) + bias.unsqueeze(*space)


@translation
def layer_norm(
    graph: Graph, x: Value, weight: Value | None, bias: Value | None, *, rank: int, epsilon: float, centred: bool
) -> Value:
    if centred:
        scale = graph.full(x.sizes()[-rank:], 1, x.dtype) if weight is None else weight
        return graph("LayerNormalization", x, scale, bias, axis=-rank, epsilon=epsilon)
    x = x / graph("Sqrt", graph.reduce("Mean", x * x, tuple(range(x.ndim - rank, x.ndim)), True) + epsilon)
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


@translation
def attention(
    graph: Graph,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    dropout_key: Value | None = None,
    *,
    scale: float,
    causal: bool,
    evenly: bool,
    **_: float,
) -> Value:
    if dropout_key is not None:
        raise UntranslatableError("its dropout is in training mode")
    if key.size(1) == 0:
        return graph.full([*query.sizes()[:3], value.size(3)], 0, value.dtype)
    scores = graph("MatMul", query.transpose([0, 2, 1, 3]) * scale, key.transpose([0, 2, 3, 1]))
    if mask is not None:
        scores = graph.where(mask, scores, hidden_score(scores.dtype, evenly)) if mask.dtype == BOOL else scores + mask
    if causal:
        assert query.shape and key.shape
        visible = at_or_below(graph, replace(scores, shape=(None, None, query.shape[1], key.shape[1])))
        scores = graph.where(visible, scores, -math.inf)
    weights = graph("Softmax", scores, axis=3) if mask is None else masked_softmax(graph, scores, axis=3)
    return graph("MatMul", weights, value.transpose([0, 2, 1, 3])).transpose([0, 2, 1, 3])


@translation
def embedding(graph: Graph, weight: Value, ids: Value, *, padding_index: int | None, sparse: bool) -> Value:
    rows = graph("Gather", weight, ids)
    return rows if padding_index is None else graph.where(ids.equals(padding_index).unsqueeze(-1), 0, rows)


@translation
def one_hot(graph: Graph, ids: Value, *, classes: Size) -> Value:
    count = graph.reduce("Max", ids, tuple(range(ids.ndim))) + 1 if classes == -1 else classes
    return ids.unsqueeze(-1).equals(graph.range(count))


@translation
def length_mask(graph: Graph, x: Value, lengths: Value) -> Value:
    return graph.range(x.size(1)).unsqueeze(1) < lengths.unsqueeze(1, 2)


@translation
def sequence_pool(graph: Graph, x: Value, offsets: Value, *, pool_type: str, pad_value: float) -> Value:
    starts, ends = graph("Slice", offsets, [0], [-1]), graph("Slice", offsets, [1], [offsets.size(0)])
    column = range(1, x.ndim)
    shape = [offsets.size(0) - 1, *x.sizes()[1:]]
    lengths = (ends - starts).unsqueeze(*column)
    if pool_type in ("first", "last"):
        spare = graph("Concat", x, graph.full([1, *shape[1:]], 0, x.dtype), axis=0)  # For empty sequences to read.
        pooled = graph("Gather", spare, starts if pool_type == "first" else ends - 1)
    else:
        owners = owners_of_rows(graph, ends, x.size(0)).unsqueeze(*column).expand(x.sizes())
        start, reduction = (-math.inf, "max") if pool_type == "max" else (0, "add")
        pooled = graph("ScatterElements", graph.full(shape, start, x.dtype), owners, x, reduction=reduction)
        if LENGTH_POWERS.get(pool_type):
            pooled /= graph("Pow", lengths.to(x.dtype), LENGTH_POWERS[pool_type])
    return graph.where(lengths > 0, pooled, pad_value)


@translation
def label_indicators(graph: Graph, scores: Value, labels: Value, *, ignore_index: int) -> Value:
    return labels.unsqueeze(-1).equals(graph.range(scores.size(-1))) & ~labels.equals(ignore_index).unsqueeze(-1)


@translation
def pick_labels(graph: Graph, scores: Value, labels: Value, *, ignore_index: int) -> Value:
    ignored = labels.equals(ignore_index)
    picked = graph("GatherElements", scores, graph.where(ignored, 0, labels.to(INT)).unsqueeze(-1), axis=-1)
    return graph.where(ignored, 0, graph("Squeeze", picked, [-1]))


@translation
def mean_nll(graph: Graph, scores: Value, labels: Value, *, ignore_index: int) -> Value:
    axes, counted = tuple(range(labels.ndim)), (~labels.equals(ignore_index)).to(scores.dtype)
    total = graph.reduce("Sum", pick_labels(graph, scores, labels, ignore_index=ignore_index), axes)
    return -total / graph("Max", graph.reduce("Sum", counted, axes), 1)


@translation
def softmax_cross_entropy(
    graph: Graph, logits: Value, labels: Value, *, ignore_index: int, smoothing: float = 0.0
) -> Value:
    costs = -graph("LogSoftmax", logits, axis=-1)
    if smoothing:
        shared = graph.reduce("Mean", costs, (-1,), True) * smoothing
        costs = costs * (1 - smoothing) + shared if smoothing < 1 else shared.expand(logits.sizes())
    return pick_labels(graph, costs, labels, ignore_index=ignore_index)


@translation
def soft_cross_entropy(graph: Graph, logits: Value, targets: Value) -> Value:
    logs = graph("LogSoftmax", logits, axis=-1)
    return -graph.reduce("Sum", targets * graph.where(targets.equals(0) & logs.equals(-math.inf), 0, logs), (-1,))


@translation
def mean_cross_entropy(graph: Graph, logits: Value, labels: Value, *, ignore_index: int) -> Value:
    items = softmax_cross_entropy(graph, logits, labels, ignore_index=ignore_index)
    return mean_loss(graph, replace(items, shape=labels.shape))
