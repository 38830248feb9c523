"""Attention."""

import numpy as np

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.common import dropout
from dist_engine.nn.functional.mistakes import warn_of_foreign_mask
from dist_engine_ops.nn import attention
from dist_engine_ops.tensor import elementwise

__all__ = ["scaled_dot_product_attention"]


def scaled_dot_product_attention(
    query: VarBase,
    key: VarBase,
    value: VarBase,
    attn_mask: VarBase | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    *,
    scale: float | None = None,
) -> VarBase:
    """Over [batch, time, heads, head size], or one sample of that. Keys and values may have fewer heads."""
    query, key, value = map(as_tensor, (query, key, value))
    if query.ndim == key.ndim == value.ndim == 3:
        batched = query[None], key[None], value[None]
        return scaled_dot_product_attention(*batched, attn_mask, dropout_p, is_causal, training, scale=scale)[0]
    if query.ndim == key.ndim == value.ndim == 4 and 0 < key.shape[2] == value.shape[2] < query.shape[2]:
        shared = np.arange(key.shape[2]).repeat(query.shape[2] // key.shape[2])
        key = key[:, :, shared]
        value = value[:, :, shared]
    scale = float(max(query.shape[-1], 1) ** -0.5 if scale is None else scale)
    if attn_mask is None and not (training and dropout_p):
        return attention.attention(query, key, value, scale=scale, causal=bool(is_causal))
    weights = attention_weights(query, key, value, attn_mask, scale, is_causal)
    return as_tensor(attention.weighted_sum(dropout(weights, dropout_p, training=training), value))


def attention_weights(
    query: VarBase,
    key: VarBase,
    value: VarBase,
    mask: VarBase | None,
    scale: float,
    causal: bool,
    hidden_score: float = -np.inf,
) -> VarBase:
    """[batch, heads, queries, keys]. A float mask is added to the scores; any other hides the keys where it is 0.

    A query whose scores are all -inf attends to nothing.
    """
    try:
        attention.check_attention(query.array, key.array, value.array)
    except (TypeError, ValueError) as error:
        raise type(error)(f"attention at {user_line()}: {error}") from None
    scores = as_tensor(attention.attention_scores(query, key, scale, causal))
    if mask is not None:
        mask = as_tensor(mask)
        sizes = zip(reversed(mask.shape), reversed(scores.shape), strict=False)
        if mask.ndim > 4 or any(size not in (1, wanted) for size, wanted in sizes):
            raise ValueError(
                f"attention at {user_line()}: mask {mask.shape} does not fit scores {scores.shape}, which are "
                "[batch, heads, queries, keys] for inputs of [batch, time, heads, head size]"
            )
        warn_of_foreign_mask(mask, scores.array.shape)
        if mask.dtype.kind == "f":
            scores = scores + mask.astype(scores.dtype)
        else:
            scores = elementwise.where(mask.astype("bool"), scores, hidden_score)
    return attention.masked_softmax(scores, axis=3)
