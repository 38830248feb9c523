"""Attention."""

import numpy as np

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.common import dropout, next_mask, require_rate
from dist_engine.nn.functional.mistakes import warn_of_foreign_mask
from dist_engine_ops.nn import attention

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
    return attend(query, key, value, attn_mask, dropout_p if training else 0, scale, bool(is_causal))


def attend(
    query: VarBase,
    key: VarBase,
    value: VarBase,
    mask: VarBase | None,
    rate: float,
    scale: float,
    causal: bool,
    evenly: bool = False,
) -> VarBase:
    """As the operator `attention`, with dropout at this rate."""
    if mask is None and not rate:
        return attention.attention(query, key, value, scale=scale, causal=causal)
    mask = checked_mask(query, key, value, mask)
    if not rate:
        return attention.attention(query, key, value, mask, scale=scale, causal=causal, evenly=evenly)
    require_rate(rate)
    dropout_key, axis = next_mask(attention.scores_shape(query.array, key.array))
    settings = {"scale": scale, "causal": causal, "evenly": evenly, "rate": float(rate), "sample_axis": axis}
    return attention.attention(query, key, value, mask, dropout_key, **settings)


def attention_weights(
    query: VarBase,
    key: VarBase,
    value: VarBase,
    mask: VarBase | None,
    rate: float,
    scale: float,
    causal: bool,
    evenly: bool,
) -> VarBase:
    """[batch, heads, queries, keys], after dropout."""
    mask = checked_mask(query, key, value, mask)
    return dropout(as_tensor(attention.weights_of(query, key, mask, scale, causal, evenly)), rate)


def checked_mask(query: VarBase, key: VarBase, value: VarBase, mask: VarBase | None) -> VarBase | None:
    """A float mask in the query's dtype, and any other as booleans."""
    mask = None if mask is None else as_tensor(mask)
    try:
        attention.check_attention(query.array, key.array, value.array)
        scores = attention.scores_shape(query.array, key.array)
        attention.require_fit(None if mask is None else mask.array, scores)
    except (TypeError, ValueError) as error:
        raise type(error)(f"attention at {user_line()}: {error}") from None
    if mask is None:
        return None
    warn_of_foreign_mask(mask, scores)
    return mask.astype(query.dtype if mask.dtype.kind == "f" else "bool")
