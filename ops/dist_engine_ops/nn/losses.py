"""Losses, one value per item."""

import math

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, dense, require_one_float_dtype, require_shape
from dist_engine_ops.core.mapping import EXPONENTIAL
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn.activations import sigmoid
from dist_engine_ops.nn.embedding import require_ids
from dist_engine_ops.nn.softmax import log_softmax, softmax
from dist_engine_ops.tensor.elementwise import equal, not_equal, where
from dist_engine_ops.tensor.shapes import broadcast_to, reshape

# Both as in PaddlePaddle and PyTorch.
LOWEST_LOG = -100.0
LEAST_VARIANCE = 1e-12


def check_labels(scores: Array, labels: Array, *, ignore_index: int) -> None:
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


@operator(extras=["probabilities"])
def softmax_cross_entropy(logits: Array, labels: Array, *, ignore_index: int) -> tuple[Array, Array]:
    """An ignored label costs nothing."""
    log_probabilities = log_softmax.kernel(logits, axis=-1)
    return pick_labels.kernel(-log_probabilities, labels, ignore_index=ignore_index), np.exp(log_probabilities)


label_indicators.check(check_labels)
pick_labels.check(check_labels)
softmax_cross_entropy.check(check_labels)


@softmax_cross_entropy.fast
def softmax_cross_entropy_fast(logits: Array, labels: Array, *, ignore_index: int) -> tuple[Array, Array]:
    rows = dense(logits).reshape(labels.size, -1)
    losses, probabilities = np.empty(len(rows), rows.dtype), np.empty(rows.shape, rows.dtype)
    divided = rows, labels.astype(np.int64).ravel(), losses, probabilities
    threads.by_rows(loops.losses.cross_entropy, divided, ignore_index, work=EXPONENTIAL * rows.size)
    return losses.reshape(labels.shape), probabilities.reshape(logits.shape)


@softmax_cross_entropy.gradient
def softmax_cross_entropy_gradient(grad: Array, logits: Array, labels: Array, ignore_index: int) -> Array:
    probabilities = softmax(logits, axis=logits.ndim - 1)
    slope = where(at_labels(labels, logits.shape[-1], ignore_index), probabilities - 1, probabilities)
    return where(not_equal(as_column(labels), ignore_index), as_column(grad) * slope, 0)


@softmax_cross_entropy.gradient_of("logits", fast=True)
def softmax_cross_entropy_gradient_fast(grad: Array, probabilities: Array, labels: Array, ignore_index: int) -> Array:
    rows = dense(probabilities).reshape(labels.size, -1)
    result = np.empty(rows.shape, rows.dtype)
    labels = labels.astype(np.int64).ravel()
    threads.by_rows(loops.losses.cross_entropy_gradient, (rows, dense(grad).ravel(), labels, result), ignore_index)
    return result.reshape(probabilities.shape)


@operator()
def sigmoid_cross_entropy(logits: Array, targets: Array) -> Array:
    return np.maximum(logits, 0) - logits * targets + np.log1p(np.exp(-np.abs(logits)))


@sigmoid_cross_entropy.gradient_of("logits")
def sigmoid_cross_entropy_logits_gradient(grad: Array, logits: Array, targets: Array) -> Array:
    return grad * (sigmoid(logits) - targets)


@sigmoid_cross_entropy.gradient_of("targets")
def sigmoid_cross_entropy_targets_gradient(grad: Array, logits: Array) -> Array:
    return -grad * logits


@operator(constants=["targets"])
def probability_cross_entropy(probabilities: Array, targets: Array) -> Array:
    """An operator, because its gradient must stay finite and useful where the logarithms are bounded."""
    if (probabilities < 0).any() or (probabilities > 1).any():
        raise ValueError("binary_cross_entropy takes probabilities from 0 to 1; apply sigmoid to logits first")
    logs, other_logs = (np.maximum(each, LOWEST_LOG) for each in (np.log(probabilities), np.log1p(-probabilities)))
    return (targets - 1) * other_logs - targets * logs


@probability_cross_entropy.gradient_of("probabilities")
def probability_cross_entropy_gradient(grad: Array, probabilities: Array, targets: Array) -> Array:
    variance = probabilities * (1 - probabilities)
    return grad * (probabilities - targets) / where(variance < LEAST_VARIANCE, LEAST_VARIANCE, variance)


@operator()
def huber(error: Array, *, delta: float) -> Array:
    size = np.abs(error)
    return np.where(size <= delta, 0.5 * error * error, delta * (size - 0.5 * delta))


@huber.gradient
def huber_gradient(grad: Array, error: Array, delta: float) -> Array:
    return grad * where(error > delta, delta, where(error < -delta, -delta, error))


@operator()
def mean_loss(items: Array) -> Array:
    """The mean of no items is 0."""
    return np.add.reduce(items, None) / max(items.size, 1)


@mean_loss.gradient
def mean_loss_gradient(grad: Array, items_shape: Shape) -> Array:
    return broadcast_to(grad / max(math.prod(items_shape), 1), shape=items_shape)


@operator(extras=["probabilities"])
def mean_cross_entropy(logits: Array, labels: Array, *, ignore_index: int) -> tuple[Array, Array]:
    """The usual loss as one operator, since a small model's step costs by the operator."""
    items, probabilities = softmax_cross_entropy.kernel(logits, labels, ignore_index=ignore_index)
    return mean_loss.kernel(items), probabilities


mean_cross_entropy.check(check_labels)


@mean_cross_entropy.fast
def mean_cross_entropy_fast(logits: Array, labels: Array, *, ignore_index: int) -> tuple[Array, Array]:
    items, probabilities = softmax_cross_entropy_fast(logits, labels, ignore_index=ignore_index)
    return mean_loss.kernel(items), probabilities


@mean_cross_entropy.gradient
def mean_cross_entropy_gradient(grad: Array, logits: Array, labels: Array, ignore_index: int) -> Array:
    return softmax_cross_entropy_gradient(mean_loss_gradient(grad, tuple(labels.shape)), logits, labels, ignore_index)


@mean_cross_entropy.gradient_of("logits", fast=True)
def mean_cross_entropy_gradient_fast(grad: Array, probabilities: Array, labels: Array, ignore_index: int) -> Array:
    if not labels.size:
        return probabilities
    shares = np.empty(labels.size, grad.dtype)
    shares.fill(grad.item() / labels.size)
    return softmax_cross_entropy_gradient_fast(shares, probabilities, labels, ignore_index)
