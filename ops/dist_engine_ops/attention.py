"""Scaled dot-product attention over [batch, time, heads, head size].

The fast paths work through blocks of scores that fit in the cache. Backward computes each block's weights again, so
memory grows with the length of a sequence and not with its square.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.activations import softmax, softmax_gradient
from dist_engine_ops.arrays import Array, dense, require_one_float_dtype, require_rank, require_shape
from dist_engine_ops.elementwise import where
from dist_engine_ops.products import matmul, swap_last_axes
from dist_engine_ops.registry import operator
from dist_engine_ops.shapes import transpose

BLOCK_QUERIES = 64
BLOCK_SCORES = 32 * 1024


def swap_time_and_heads(x: Array) -> Array:
    return transpose(x, order=(0, 2, 1, 3))


@operator(differentiable=False)
def causal_mask(scores: Array) -> Array:
    """For [..., queries, keys], whether each key stands at or before each query."""
    return np.tri(*scores.shape[-2:], dtype=bool)


def attention_scores(query: Array, key: Array, scale: float, causal: bool) -> Array:
    """[batch, heads, queries, keys], before the softmax."""
    scores = matmul(swap_time_and_heads(query) * scale, swap_last_axes(swap_time_and_heads(key)))
    return where(causal_mask(scores), scores, -np.inf) if causal else scores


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


class Block(NamedTuple):
    """Indices into [batch, heads, time, head size]: some queries, and the keys that they can see."""

    queries: tuple[slice, slice, slice]
    keys: tuple[slice, slice, slice]


def blocks(query: Array, key: Array, causal: bool) -> Iterator[Block]:
    batch, heads, length, _ = query.shape
    matrices = max(BLOCK_SCORES // (min(BLOCK_QUERIES, length) * key.shape[2]), 1)
    samples = max(matrices // heads, 1)
    for sample, head, first in product(
        range(0, batch, samples), range(0, heads, matrices), range(0, length, BLOCK_QUERIES)
    ):
        group, stop = (slice(sample, sample + samples), slice(head, head + matrices)), first + BLOCK_QUERIES
        yield Block((*group, slice(first, stop)), (*group, slice(stop if causal else None)))


def heads_first(*arrays: Array) -> list[Array]:
    """Views, where BLAS can read them: it needs only each head's own values side by side."""
    return [(x if x.strides[3] == x.itemsize else dense(x)).transpose(0, 2, 1, 3) for x in arrays]


def block_weights(scaled_queries: Array, keys: Array, block: Block, causal: bool) -> Array:
    scores, weights = np.empty((2, *scaled_queries.shape[:3], keys.shape[2]), keys.dtype)
    np.matmul(scaled_queries, keys.mT, out=scores)
    if causal:
        loops.softmax.hide_future(block.queries[2].start, scores.reshape(-1, *scores.shape[2:]))
    loops.softmax.softmax(scores.reshape(-1, keys.shape[2]), weights.reshape(-1, keys.shape[2]))
    return weights


@attention.fast
def attention_fast(query: Array, key: Array, value: Array, *, scale: float, causal: bool) -> Array:
    if not value.size:
        return NotImplemented
    result = np.empty((*query.shape[:3], value.shape[3]), query.dtype)
    query, key, value, output = heads_first(query, key, value, result)
    for block in blocks(query, key, causal):
        weights = block_weights(query[block.queries] * scale, key[block.keys], block, causal)
        np.matmul(weights, value[block.keys], out=output[block.queries])
    return result


@attention.gradient_of("query", "key", "value", fast=True)
def attention_gradient_fast(
    grad: Array, query: Array, key: Array, value: Array, scale: float, causal: bool
) -> tuple[Array, Array, Array]:
    if not key.size:
        return attention_gradient(grad, query, key, value, scale, causal)
    results = np.empty(query.shape, grad.dtype), np.zeros(key.shape, grad.dtype), np.zeros(value.shape, grad.dtype)
    grad, query, key, value, query_result, key_result, value_result = heads_first(grad, query, key, value, *results)
    for block in blocks(query, key, causal):
        queries, keys, grads = query[block.queries] * scale, key[block.keys], grad[block.queries]
        weights = block_weights(queries, keys, block, causal)
        reach, slopes = np.empty((2, *weights.shape), grad.dtype)
        np.matmul(grads, value[block.keys].mT, out=reach)
        loops.softmax.softmax_gradient(*(x.reshape(-1, keys.shape[2]) for x in (reach, weights, slopes)))
        np.multiply(slopes @ keys, scale, out=query_result[block.queries])
        key_result[block.keys] += slopes.mT @ queries
        value_result[block.keys] += weights.mT @ grads
    return results
