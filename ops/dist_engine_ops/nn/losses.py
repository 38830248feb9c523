"""Losses, one value per item."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array, Shape, dense, require_one_float_dtype, require_shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn.activations import sigmoid
from dist_engine_ops.nn.embedding import require_ids
from dist_engine_ops.nn.softmax import log_softmax, softmax
from dist_engine_ops.tensor.axis_fusion import fused_along
from dist_engine_ops.tensor.elementwise import equal, log, not_equal, where
from dist_engine_ops.tensor.fusion import ElementwiseOperator, fused
from dist_engine_ops.tensor.reducing import reduced
from dist_engine_ops.tensor.reductions import reduce_sum
from dist_engine_ops.tensor.shapes import broadcast_to, reshape

# Both as in PaddlePaddle and PyTorch.
LOWEST_LOG = -100.0
LEAST_VARIANCE = 1e-12

SMALL_TABLE = 2**12


def check_labels(scores: Array, labels: Array, *, ignore_index: int, smoothing: float = 0.0) -> None:
    """Scores are [..., classes] and labels [...]."""
    require_one_float_dtype(scores)
    if not scores.ndim or not scores.shape[-1]:
        raise ValueError("there must be at least one class")
    require_shape("labels", labels, scores.shape[:-1])
    require_ids("label", labels, scores.shape[-1], ignore_index)


def as_column(x: Array) -> Array:
    return reshape(x, shape=(*x.shape, 1))


def at_labels(labels: Array, classes: int, ignore_index: int) -> Array:
    return equal(as_column(labels), np.arange(classes)) & not_equal(as_column(labels), ignore_index)


@operator(differentiable=False)
def label_indicators(scores: Array, labels: Array, *, ignore_index: int) -> Array:
    """Shaped like `scores`, with a one at each label that is not ignored."""
    return at_labels(labels, scores.shape[-1], ignore_index).astype(scores.dtype)


@operator()
def pick_labels(scores: Array, labels: Array, *, ignore_index: int) -> Array:
    """Each label's score, or 0 where it is ignored."""
    counted = labels != ignore_index
    return np.where(counted, np.take_along_axis(scores, np.where(counted, labels, 0)[..., None], -1)[..., 0], 0)


@pick_labels.gradient
def pick_labels_gradient(grad: Array, scores_shape: Shape, labels: Array, ignore_index: int) -> Array:
    return where(at_labels(labels, scores_shape[-1], ignore_index), as_column(grad), 0)


def at_each_label(loop: Callable[..., None], scores: Array, labels: Array, values: Array, ignore_index: int) -> None:
    """With the batch apart, the other axes merge without a copy in both layouts of images."""
    items = (*labels.shape, 1)[0], -1
    labels = dense(labels.astype(np.int64, copy=False)).reshape(items)
    loop(scores.reshape(*labels.shape, -1), labels, values.reshape(items), ignore_index)


@pick_labels.fast
def pick_labels_fast(scores: Array, labels: Array, *, ignore_index: int) -> Array:
    at_each_label(loops.labels.pick, scores, labels, picked := np.zeros(labels.shape, scores.dtype), ignore_index)
    return picked


@pick_labels.gradient_of("scores", fast=True)
def pick_labels_gradient_fast(grad: Array, scores_shape: Shape, labels: Array, ignore_index: int) -> Array:
    result, values = np.zeros(scores_shape, grad.dtype), np.empty(labels.shape, grad.dtype)
    values[...] = grad
    if labels.size:
        at_each_label(loops.labels.put, result, labels, values, ignore_index)
    return result


@label_indicators.fast
def label_indicators_fast(scores: Array, labels: Array, *, ignore_index: int) -> Array:
    return pick_labels_gradient_fast(np.ones((), scores.dtype), scores.shape, labels, ignore_index)


@operator(extras=["share"])
def mean_nll(scores: Array, labels: Array, *, ignore_index: int) -> tuple[Array, Array]:
    """Minus the mean of `pick_labels` over the labels that count, as one operator."""
    share = np.array(-1 / max(int(np.count_nonzero(labels != ignore_index)), 1), scores.dtype)
    return np.add.reduce(pick_labels(scores, labels, ignore_index=ignore_index), None) * share, share


@mean_nll.gradient
def mean_nll_gradient(grad: Array, scores_shape: Shape, labels: Array, share: Array, ignore_index: int) -> Array:
    return pick_labels_gradient(grad * share, scores_shape, labels, ignore_index)


@mean_nll.gradient_of("scores", fast=True)
def mean_nll_gradient_fast(grad: Array, scores_shape: Shape, labels: Array, share: Array, ignore_index: int) -> Array:
    return pick_labels_gradient_fast(grad * share, scores_shape, labels, ignore_index)


@lru_cache(maxsize=8)
def class_numbers(classes: int, dtype: np.dtype[Any]) -> Array:
    """As floats, which is how the fused loops compare labels. Too many for the dtype take float64."""
    return np.arange(classes, dtype=dtype if classes <= 2 ** np.finfo(dtype).nmant else np.float64)


def label_arguments(
    scores: Array, labels: Array, ignore_index: int, smoothing: float
) -> tuple[Array, Array, float, Any, float]:
    """The labels as a column, the class numbers, the ignored label, and each class's target with the label's extra."""
    numbers = class_numbers(scores.shape[-1], scores.dtype)
    share = smoothing / len(numbers) if smoothing else None
    return labels.astype(numbers.dtype)[..., None], numbers, float(ignore_index), share, 1 - smoothing


def label_losses(
    logits: Array, labels: Array, numbers: Array, ignored: float, share: Any, extra: float, axis: int
) -> Any:
    """As a column, and then the probabilities."""
    shifted = logits - logits.max(axis, keepdims=True, initial=-np.inf)
    weights = np.exp(shifted)
    if share is None:
        scores = np.where(labels == numbers, shifted, 0)
    else:
        scores = np.where(labels == numbers, shifted * (share + extra), shifted * share)
    total, score = weights.sum(axis, keepdims=True), scores.sum(axis, keepdims=True)
    return np.where(labels == ignored, 0, np.log(total) - score), weights / total


def label_slopes(
    probabilities: Array,
    grad: Array,
    labels: Array,
    numbers: Array,
    ignored: float,
    share: Any,
    extra: float,
    axis: int,
) -> Array:
    slopes = where(equal(labels, numbers), probabilities - extra, probabilities)
    return where(equal(labels, ignored), 0, grad * (slopes if share is None else slopes - share))


elementwise_label_slopes = fused(label_slopes)


@operator(extras=["probabilities"])
def softmax_cross_entropy(
    logits: Array, labels: Array, *, ignore_index: int, smoothing: float = 0.0
) -> tuple[Array, Array]:
    """An ignored label costs nothing. `smoothing` is the part of each target that the classes share evenly."""
    items, probabilities = label_losses(logits, *label_arguments(logits, labels, ignore_index, smoothing), -1)
    return items[..., 0], probabilities


label_indicators.check(check_labels)
pick_labels.check(check_labels)
softmax_cross_entropy.check(check_labels)


@softmax_cross_entropy.fast
def softmax_cross_entropy_fast(
    logits: Array, labels: Array, *, ignore_index: int, smoothing: float = 0.0
) -> tuple[Array, Array]:
    arguments = label_arguments(logits, labels, ignore_index, smoothing)
    items, probabilities = fused_along(label_losses, logits, *arguments, axis=-1)
    return items[..., 0], probabilities


@softmax_cross_entropy.gradient
def softmax_cross_entropy_gradient(
    grad: Array, logits: Array, labels: Array, ignore_index: int, smoothing: float
) -> Array:
    classes, probabilities = logits.shape[-1], softmax(logits, axis=logits.ndim - 1)
    arguments = as_column(labels), np.arange(classes), ignore_index, smoothing / classes, 1 - smoothing
    return label_slopes(probabilities, as_column(grad), *arguments, axis=-1)


@softmax_cross_entropy.gradient_of("logits", fast=True)
def softmax_cross_entropy_gradient_fast(
    grad: Array, probabilities: Array, labels: Array, ignore_index: int, smoothing: float
) -> Array:
    arguments = label_arguments(probabilities, labels, ignore_index, smoothing)
    if probabilities.strides[-1] > probabilities.itemsize:  # With no reduction, it can go through memory in order.
        return elementwise_label_slopes(probabilities, grad[..., None], *arguments, -1)
    return fused_along(label_slopes, probabilities, grad[..., None], *arguments, axis=-1)


def possible_logs(logs: Array, targets: Array) -> Array:
    """A class that cannot occur costs nothing, even at a probability of 0."""
    return where(equal(targets, 0) & equal(logs, -np.inf), 0, logs)


@fused
def probability_costs(probabilities: Array, targets: Array) -> Array:
    return -targets * log(where(equal(targets, 0) & equal(probabilities, 0), 1, probabilities))


def soft_losses(logits: Array, targets: Array, axis: int) -> Array:
    return -(targets * possible_logs(log_softmax.kernel(logits, axis=axis), targets)).sum(axis, keepdims=True)


def soft_slopes(logits: Array, targets: Array, grad: Array, axis: int) -> Array:
    return grad * (softmax(logits, axis=axis) * reduce_sum(targets, axes=(axis,), keepdim=True) - targets)


@operator()
def soft_cross_entropy(logits: Array, targets: Array) -> Array:
    """For a probability for each class of [..., classes]."""
    return soft_losses(logits, targets, -1)[..., 0]


@soft_cross_entropy.check
def check_soft_cross_entropy(logits: Array, targets: Array) -> None:
    require_one_float_dtype(logits, targets)
    require_shape("targets", targets, logits.shape)


@soft_cross_entropy.fast
def soft_cross_entropy_fast(logits: Array, targets: Array) -> Array:
    return fused_along(soft_losses, logits, targets, axis=-1)[..., 0]


@soft_cross_entropy.gradient
def soft_cross_entropy_gradient(grad: Array, logits: Array, targets: Array) -> Array:
    return soft_slopes(logits, targets, as_column(grad), logits.ndim - 1)


@soft_cross_entropy.gradient_of("logits", fast=True)
def soft_cross_entropy_gradient_fast(grad: Array, logits: Array, targets: Array) -> Array:
    return fused_along(soft_slopes, logits, targets, grad[..., None], axis=-1)


@soft_cross_entropy.gradient_of("targets")
def soft_cross_entropy_targets_gradient(grad: Array, logits: Array, targets: Array) -> Array:
    return -as_column(grad) * possible_logs(log_softmax(logits, axis=logits.ndim - 1), targets)


@operator(ElementwiseOperator)
def sigmoid_cross_entropy(logits: Array, targets: Array) -> Array:
    return np.maximum(logits, 0) - logits * targets + np.log1p(np.exp(-np.abs(logits)))


@sigmoid_cross_entropy.gradient_of("logits")
@fused
def sigmoid_cross_entropy_logits_gradient(grad: Array, logits: Array, targets: Array) -> Array:
    return grad * (sigmoid(logits) - targets)


@sigmoid_cross_entropy.gradient_of("targets")
@fused
def sigmoid_cross_entropy_targets_gradient(grad: Array, logits: Array) -> Array:
    return -grad * logits


@operator(ElementwiseOperator, constants=["targets"])
def probability_cross_entropy(probabilities: Array, targets: Array) -> Array:
    """An operator, because its gradient must stay finite and useful where the logarithms are bounded."""
    logs, other_logs = (np.maximum(each, LOWEST_LOG) for each in (np.log(probabilities), np.log1p(-probabilities)))
    return (targets - 1) * other_logs - targets * logs


@probability_cross_entropy.check
def check_probabilities(probabilities: Array, targets: Array) -> None:
    if (probabilities < 0).any() or (probabilities > 1).any():
        raise ValueError("binary_cross_entropy takes probabilities from 0 to 1; apply sigmoid to logits first")


@probability_cross_entropy.gradient_of("probabilities")
@fused
def probability_cross_entropy_gradient(grad: Array, probabilities: Array, targets: Array) -> Array:
    variance = probabilities * (1 - probabilities)
    return grad * (probabilities - targets) / where(variance < LEAST_VARIANCE, LEAST_VARIANCE, variance)


@fused
def squared(error: Array) -> Array:
    return error * error


@operator(ElementwiseOperator)
def huber(error: Array, *, delta: float) -> Array:
    size = np.abs(error)
    return np.where(size <= delta, 0.5 * error * error, delta * (size - 0.5 * delta))


@huber.gradient
@fused
def huber_gradient(grad: Array, error: Array, delta: float) -> Array:
    return grad * where(error > delta, delta, where(error < -delta, -delta, error))


@operator()
def mean_loss(items: Array) -> Array:
    """The mean of no items is 0."""
    return reduced(np.add, items, tuple(range(items.ndim)), False) / max(items.size, 1)


@mean_loss.gradient
def mean_loss_gradient(grad: Array, items_shape: Shape) -> Array:
    return broadcast_to(grad / max(math.prod(items_shape), 1), shape=items_shape)


@operator(extras=["probabilities"])
def mean_cross_entropy(logits: Array, labels: Array, *, ignore_index: int) -> tuple[Array, Array]:
    """The usual loss as one operator, since a small model's step costs by the operator."""
    items, probabilities = softmax_cross_entropy.kernel(logits, labels, ignore_index=ignore_index)
    return mean_loss.kernel(items), probabilities


mean_cross_entropy.check(check_labels)


def is_small_table(scores: Array, labels: Array) -> bool:
    """Whether the preparing of a fused loop would cost more than its work."""
    is_table = scores.ndim == 2 and 0 < scores.size < SMALL_TABLE
    return is_table and scores.flags.carray and labels.flags.carray and labels.dtype == np.int64


@mean_cross_entropy.fast
def mean_cross_entropy_fast(logits: Array, labels: Array, *, ignore_index: int) -> tuple[Array, Array]:
    if is_small_table(logits, labels):
        probabilities = np.empty(logits.shape, logits.dtype)
        loss = loops.labels.mean_cross_entropy(logits, labels, probabilities, ignore_index)
        return np.array(loss, logits.dtype), probabilities
    items, probabilities = softmax_cross_entropy_fast(logits, labels, ignore_index=ignore_index)
    return mean_loss.kernel(items), probabilities


@mean_cross_entropy.gradient
def mean_cross_entropy_gradient(grad: Array, logits: Array, labels: Array, ignore_index: int) -> Array:
    return softmax_cross_entropy_gradient(
        mean_loss_gradient(grad, tuple(labels.shape)), logits, labels, ignore_index, 0.0
    )


@mean_cross_entropy.gradient_of("logits", fast=True)
def mean_cross_entropy_gradient_fast(grad: Array, probabilities: Array, labels: Array, ignore_index: int) -> Array:
    if is_small_table(probabilities, labels):
        result = np.empty(probabilities.shape, probabilities.dtype)
        loops.labels.mean_cross_entropy_gradient(probabilities, labels, result, grad.item(), ignore_index)
        return result
    share = np.array(grad.item() / max(labels.size, 1), grad.dtype)
    return softmax_cross_entropy_gradient_fast(share, probabilities, labels, ignore_index, 0.0)
