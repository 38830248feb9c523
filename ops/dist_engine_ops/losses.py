"""Losses, one value per item."""

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.activations import log_softmax, sigmoid, softmax
from dist_engine_ops.arrays import Array, dense, require_one_float_dtype, require_rank, require_shape
from dist_engine_ops.elementwise import equal, not_equal, where
from dist_engine_ops.registry import operator
from dist_engine_ops.shapes import reshape


@operator(extras=["probabilities"])
def softmax_cross_entropy(logits: Array, labels: Array, *, ignore_index: int) -> tuple[Array, Array]:
    """For logits [rows, classes] and labels [rows]. An ignored row costs nothing."""
    counted, log_probabilities = labels != ignore_index, log_softmax.kernel(logits, axis=1)
    picked = log_probabilities[np.arange(len(labels)), np.where(counted, labels, 0)]
    return np.where(counted, -picked, 0), np.exp(log_probabilities)


@softmax_cross_entropy.check
def check_softmax_cross_entropy(logits: Array, labels: Array, *, ignore_index: int) -> None:
    require_one_float_dtype(logits)
    require_rank("logits", logits, 2)
    require_shape("labels", labels, logits.shape[:1])
    if labels.dtype.kind not in "iu":
        raise TypeError("labels must be integers")
    classes = logits.shape[1]
    if labels.size and (labels.min() < 0 or labels.max() >= classes):
        wrong = labels[((labels < 0) | (labels >= classes)) & (labels != ignore_index)]
        if wrong.size:
            raise IndexError(f"label {wrong[0]} is outside 0 to {classes - 1}")


@softmax_cross_entropy.fast
def softmax_cross_entropy_fast(logits: Array, labels: Array, *, ignore_index: int) -> tuple[Array, Array]:
    losses, probabilities = np.empty(len(logits), logits.dtype), np.empty(logits.shape, logits.dtype)
    loops.losses.cross_entropy(dense(logits), labels.astype(np.int64), ignore_index, losses, probabilities)
    return losses, probabilities


@softmax_cross_entropy.gradient
def softmax_cross_entropy_gradient(grad: Array, logits: Array, labels: Array, ignore_index: int) -> Array:
    labels, probabilities = reshape(labels, shape=(-1, 1)), softmax(logits, axis=1)
    slope = where(equal(labels, np.arange(logits.shape[1])), probabilities - 1, probabilities)
    return where(not_equal(labels, ignore_index), reshape(grad, shape=(-1, 1)) * slope, 0)


@softmax_cross_entropy.gradient_of("logits", fast=True)
def softmax_cross_entropy_gradient_fast(grad: Array, probabilities: Array, labels: Array, ignore_index: int) -> Array:
    result = np.empty(probabilities.shape, probabilities.dtype)
    labels = labels.astype(np.int64)
    loops.losses.cross_entropy_gradient(dense(grad), dense(probabilities), labels, ignore_index, result)
    return result


@operator()
def sigmoid_cross_entropy(logits: Array, targets: Array) -> Array:
    return np.maximum(logits, 0) - logits * targets + np.log1p(np.exp(-np.abs(logits)))


@sigmoid_cross_entropy.gradient_of("logits")
def sigmoid_cross_entropy_logits_gradient(grad: Array, logits: Array, targets: Array) -> Array:
    return grad * (sigmoid(logits) - targets)


@sigmoid_cross_entropy.gradient_of("targets")
def sigmoid_cross_entropy_targets_gradient(grad: Array, logits: Array) -> Array:
    return -grad * logits
