"""Scaled dot-product attention over [batch, time, heads, head size].

The fast paths work through blocks of scores that fit in the cache. Backward computes each block's weights again, so
memory grows with the length of a sequence and not with its square.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, dense, require_one_float_dtype, require_rank, require_shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn.dropout import draw_of, dropout_by_sample, numbering_steps, require_key, upscale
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


def scores_shape(query: Array, key: Array) -> Shape:
    """[batch, heads, queries, keys]."""
    return query.shape[0], query.shape[2], query.shape[1], key.shape[1]


def attention_scores(query: Array, key: Array, scale: float) -> Array:
    return matmul(swap_time_and_heads(query) * scale, swap_last_axes(swap_time_and_heads(key)))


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


def hidden_score(dtype: Any, evenly: bool) -> float:
    return float(np.finfo(dtype).min) if evenly else -np.inf


def weights_of(query: Array, key: Array, mask: Array | None, scale: float, causal: bool, evenly: bool) -> Array:
    scores = attention_scores(query, key, scale)
    if mask is not None:
        scores = where(mask, scores, hidden_score(scores.dtype, evenly)) if mask.dtype == bool else scores + mask
    if causal:
        scores = where(causal_mask(scores), scores, -np.inf)
    return softmax(scores, axis=3) if mask is None else masked_softmax(scores, axis=3)


def dropped(weights: Array, dropout_key: Array | None, rate: float, sample_axis: int) -> Array:
    return weights if dropout_key is None else dropout_by_sample(weights, dropout_key, sample_axis, rate, upscale(rate))


@operator()
def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    dropout_key: Array | None = None,
    *,
    scale: float,
    causal: bool,
    evenly: bool = False,
    rate: float = 0.0,
    sample_axis: int = 0,
) -> Array:
    """A float mask is added to the scores, and a boolean one hides the keys where it is false.

    A query that the mask leaves no key attends to nothing or, with `evenly` and a boolean mask, to all keys alike.
    The weights are dropped as `dropout_by_sample` does.
    """
    return weighted_sum(
        dropped(weights_of(query, key, mask, scale, causal, evenly), dropout_key, rate, sample_axis), value
    )


def require_fit(mask: Array | None, scores: Shape) -> None:
    sizes = () if mask is None else mask.shape
    if len(sizes) > 4 or any(size not in (1, wanted) for size, wanted in zip(sizes[::-1], scores[::-1], strict=False)):
        raise ValueError(
            f"mask {list(sizes)} does not fit scores {list(scores)}, which are "
            "[batch, heads, queries, keys] for inputs of [batch, time, heads, head size]"
        )


@attention.check
def check_attention(
    query: Array, key: Array, value: Array, mask: Array | None = None, dropout_key: Array | None = None, **settings: Any
) -> None:
    require_one_float_dtype(query, key, value, None if mask is None or mask.dtype == bool else mask)
    for name, x in (("query", query), ("key", key), ("value", value)):
        require_rank(name, x, 4)
    require_shape("key", key, (query.shape[0], key.shape[1], *query.shape[2:]))
    require_shape("value", value, (*key.shape[:3], value.shape[3]))
    if mask is not None:
        require_fit(mask, scores_shape(query, key))
    if dropout_key is not None:
        require_key(dropout_key)
    if settings.get("evenly") and settings["causal"]:
        raise ValueError("causal attention cannot attend evenly")


@attention.gradient_of("query", "key", "value", "mask")
def attention_gradient(
    grad: Array,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    dropout_key: Array | None,
    scale: float,
    causal: bool,
    evenly: bool,
    rate: float,
    sample_axis: int,
) -> tuple[Array | None, ...]:
    weights = weights_of(query, key, mask, scale, causal, evenly)
    slopes = softmax_gradient(dropped(attention_scores(grad, value, 1.0), dropout_key, rate, sample_axis), weights, 3)
    if mask is not None and mask.dtype == bool:
        slopes = where(mask, slopes, 0)
    return (
        weighted_sum(slopes, key) * scale,
        weighted_sum(swap_last_axes(slopes), query) * scale,
        weighted_sum(swap_last_axes(dropped(weights, dropout_key, rate, sample_axis)), grad),
        slopes,
    )


def operand(x: Array) -> tuple[Array, int, int, int]:
    """The memory that `x` spans, and its steps. The thirds of one projection's output are so read without a copy."""
    if not x.flags.behaved or x.strides[3] != x.itemsize or min(x.strides) < 0:
        x = np.array(x, order="C")
    sample, time, head = (stride // x.itemsize for stride in x.strides[:3])
    span = (x.shape[0] - 1) * sample + (x.shape[1] - 1) * time + (x.shape[2] - 1) * head + x.shape[3]
    return x.ravel() if x.flags.c_contiguous else as_strided(x, (span,), (x.itemsize,)), sample, time, head


def mask_operand(mask: Array | None, query: Array, keys: int, evenly: bool) -> tuple[Any, float]:
    """The mask as floats to add, and the score at or below which they take a score's place. No mask has no floats."""
    if mask is None:
        return (np.empty(0, query.dtype), 0, 0, 0), np.nan
    mask, floor = mask.reshape((1,) * (4 - mask.ndim) + mask.shape), np.nan  # No number is at or below that.
    if mask.dtype == bool:
        floor = hidden_score(query.dtype, evenly)
        # Keys at -inf can be skipped, so only the rows that attend evenly get the floor.
        hidden = np.where(mask.any(3, keepdims=True), -np.inf, floor) if evenly else np.array(floor)
        mask = where(mask, 0, hidden.astype(query.dtype))
    rows = dense(mask if mask.shape[3] == keys else mask.repeat(keys, 3))
    sample, head, time = (
        step // rows.itemsize * (size > 1) for size, step in zip(rows.shape[:3], rows.strides, strict=False)
    )
    return (rows.reshape(-1), sample, time, head), floor


def over_heads(
    loop: Callable[..., None],
    operands: Any,
    inputs: Sequence[Any],
    scale: float,
    causal: bool,
    evenly: bool = False,
    rate: float = 0.0,
    sample_axis: int = 0,
) -> None:
    query, key, value, mask, dropout_key = inputs
    (batch, queries, heads, size), (_, keys, _, value_size) = query.shape, value.shape
    settings = (
        (heads, queries, keys, size, value_size),
        float(scale),
        bool(causal),
        *mask_operand(mask, query, keys, evenly),
    )
    dropping: Any = (0, 0, 0, 1.0), 0, (0, 0, 0, 0)
    if dropout_key is not None:
        steps = numbering_steps(scores_shape(query, key), sample_axis)
        dropping = draw_of(dropout_key, rate, upscale(rate)), dropout_key.item(2), steps
    work = query.size * keys // threads.PRODUCTS_PER_ELEMENT
    shared = tuple(map(operand, inputs[:3])), operands, settings, dropping
    threads.by_rows(loop, [np.arange(batch * heads)], *shared, work=work)


@attention.fast
def attention_fast(
    query: Array, key: Array, value: Array, mask: Array | None = None, dropout_key: Array | None = None, **settings: Any
) -> Array:
    if not value.size:
        return NotImplemented
    output = np.empty((*query.shape[:3], value.shape[3]), query.dtype)
    over_heads(loops.attention.attend, operand(output), (query, key, value, mask, dropout_key), **settings)
    return output


@attention.gradient_of("query", "key", "value", "mask", fast=True)
def attention_gradient_fast(
    grad: Array,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    dropout_key: Array | None,
    scale: float,
    causal: bool,
    evenly: bool,
    rate: float,
    sample_axis: int,
    needs: Sequence[bool],
) -> tuple[Array | None, ...]:
    inputs, settings = (query, key, value, mask, dropout_key), (scale, causal, evenly, rate, sample_axis)
    if not key.size:
        return attention_gradient(grad, *inputs, *settings)
    results = np.empty(query.shape, grad.dtype), np.zeros(key.shape, grad.dtype), np.zeros(value.shape, grad.dtype)
    mask_grad = np.zeros(scores_shape(query, key) if needs[3] else 0, grad.dtype)
    operands = operand(grad), tuple(map(operand, results)), mask_grad.reshape(-1)
    over_heads(loops.attention.attend_gradient, operands, inputs, *settings)
    return *results, mask_grad if needs[3] else None
