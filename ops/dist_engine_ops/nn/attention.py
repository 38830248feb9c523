"""Scaled dot-product attention over [batch, time, heads, head size].

The fast paths work through blocks of scores that fit in the cache. Backward computes each block's weights again, so
memory grows with the length of a sequence and not with its square.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, require_one_float_dtype, require_rank, require_shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn.softmax import softmax, softmax_gradient, softmax_gradient_fast
from dist_engine_ops.tensor.elementwise import where
from dist_engine_ops.tensor.products import matmul, swap_last_axes
from dist_engine_ops.tensor.shapes import transpose


def swap_time_and_heads(x: Array) -> Array:
    return transpose(x, order=(0, 2, 1, 3))


@operator(differentiable=False)
def causal_mask(scores: Array) -> Array:
    """For [..., queries, keys], whether each key stands at or before each query."""
    return np.tri(*scores.shape[-2:], dtype=bool, like=scores)


def attention_scores(query: Array, key: Array, scale: float, causal: bool) -> Array:
    """[batch, heads, queries, keys], before the softmax."""
    scores = matmul(swap_time_and_heads(query) * scale, swap_last_axes(swap_time_and_heads(key)))
    return where(causal_mask(scores), scores, -np.inf) if causal else scores


@operator()
def masked_softmax(x: Array, *, axis: int) -> Array:
    """A row of nothing but -inf gives zeros, where softmax gives NaN."""
    return np.where((x == -np.inf).all(axis, keepdims=True), 0, softmax.kernel(x, axis=axis))


@masked_softmax.fast
def masked_softmax_fast(x: Array, *, axis: int) -> Array:
    weights = softmax(x, axis=axis)
    rows = np.moveaxis(weights, axis, -1)
    suspect = np.isnan(rows[..., 0])  # A row is NaN as a whole, so the others need no second pass.
    rows[suspect] = np.where((np.moveaxis(x, axis, -1)[suspect] == -np.inf).all(-1, keepdims=True), 0, np.nan)
    return weights


masked_softmax.gradient(softmax_gradient)
masked_softmax.gradient_of("x", fast=True)(softmax_gradient_fast)


def weighted_sum(weights: Array, values: Array) -> Array:
    return swap_time_and_heads(matmul(weights, swap_time_and_heads(values)))


@operator()
def attention(query: Array, key: Array, value: Array, *, scale: float, causal: bool) -> Array:
    return weighted_sum(softmax.kernel(attention_scores(query, key, scale, causal), axis=3), value)


@attention.check
def check_attention(query: Array, key: Array, value: Array, **_: float) -> None:
    require_one_float_dtype(query, key, value)
    for name, x in (("query", query), ("key", key), ("value", value)):
        require_rank(name, x, 4)
    require_shape("key", key, (query.shape[0], key.shape[1], *query.shape[2:]))
    require_shape("value", value, (*key.shape[:3], value.shape[3]))


@attention.gradient_of("query", "key", "value")
def attention_gradient(
    grad: Array, query: Array, key: Array, value: Array, scale: float, causal: bool
) -> tuple[Array, Array, Array]:
    weights = softmax(attention_scores(query, key, scale, causal), axis=3)
    slopes = softmax_gradient(attention_scores(grad, value, scale, False), weights, 3)
    return (
        weighted_sum(slopes, key),
        weighted_sum(swap_last_axes(slopes), query),
        weighted_sum(swap_last_axes(weights), grad),
    )


def operand(x: Array) -> tuple[Array, int, int, int]:
    """The memory that `x` spans, and its steps. The thirds of one projection's output are so read without a copy."""
    if not x.flags.behaved or x.strides[3] != x.itemsize or min(x.strides) < 0:
        x = np.array(x, order="C")
    sample, time, head = (stride // x.itemsize for stride in x.strides[:3])
    span = (x.shape[0] - 1) * sample + (x.shape[1] - 1) * time + (x.shape[2] - 1) * head + x.shape[3]
    return x.ravel() if x.flags.c_contiguous else as_strided(x, (span,), (x.itemsize,)), sample, time, head


def over_heads(
    loop: Callable[..., None], query: Array, value: Array, *operands: Any, scale: float, causal: bool
) -> None:
    (batch, queries, heads, size) = query.shape
    (_, keys, _, value_size) = value.shape
    settings = (heads, queries, keys, size, value_size), query.dtype.type(scale), causal
    work = query.size * keys // threads.PRODUCTS_PER_ELEMENT
    threads.by_rows(loop, [np.arange(batch * heads)], *operands, *settings, work=work)


@attention.fast
def attention_fast(query: Array, key: Array, value: Array, *, scale: float, causal: bool) -> Array:
    if not value.size:
        return NotImplemented
    output = np.empty((*query.shape[:3], value.shape[3]), query.dtype)
    inputs = tuple(map(operand, (query, key, value)))
    over_heads(loops.attention.attend, query, value, inputs, operand(output), scale=scale, causal=causal)
    return output


@attention.gradient_of("query", "key", "value", fast=True)
def attention_gradient_fast(
    grad: Array, query: Array, key: Array, value: Array, scale: float, causal: bool
) -> tuple[Array, Array, Array]:
    if not key.size:
        return attention_gradient(grad, query, key, value, scale, causal)
    results = np.empty(query.shape, grad.dtype), np.zeros(key.shape, grad.dtype), np.zeros(value.shape, grad.dtype)
    operands = operand(grad), tuple(map(operand, (query, key, value))), tuple(map(operand, results))
    over_heads(loops.attention.attend_gradient, query, value, *operands, scale=scale, causal=causal)
    return results
