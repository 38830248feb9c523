"""Attention and the transformer encoder, over [batch, time, features]."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, Self

import numpy as np

from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.functional.attention import attention_weights
from dist_engine.nn.layer import Layer, joined
from dist_engine.nn.layers.common import Dropout, Linear
from dist_engine.nn.layers.configured import Configured
from dist_engine.nn.layers.containers import LayerList
from dist_engine.nn.layers.normalization import LayerNorm
from dist_engine_ops.nn.attention import weighted_sum
from dist_engine_ops.tensor.batch_shapes import split_axis

__all__ = ["MultiHeadAttention", "TransformerEncoder", "TransformerEncoderLayer"]

ACTIVATIONS = ("relu", "leaky_relu", "gelu", "silu", "sigmoid", "softplus", "tanh")


class MultiHeadAttention(Layer):
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(f"{embed_dim} features do not divide into {num_heads} heads")
        self.num_heads, self.dropout, self.need_weights = num_heads, dropout, need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(kdim or embed_dim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(vdim or embed_dim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def _heads(self, projection: Layer, x: VarBase) -> VarBase:
        if x.ndim != 3:
            raise ValueError(f"MultiHeadAttention at {user_line()} takes [batch, time, features], not {list(x.shape)}")
        return split_axis(as_tensor(projection(x)), axis=2, parts=self.num_heads)

    def forward(
        self, query: VarBase, key: VarBase | None = None, value: VarBase | None = None, attn_mask: VarBase | None = None
    ) -> Any:
        """`key` and `value` each default to `query`. With `need_weights` the result is (output, weights)."""
        key = self._heads(self.k_proj, query if key is None else key)
        value = self._heads(self.v_proj, query if value is None else value)
        query = self._heads(self.q_proj, query)
        if attn_mask is None and not self.need_weights:
            mixed = functional.scaled_dot_product_attention(query, key, value, None, self.dropout, False, self.training)
            return self.out_proj(mixed.flatten(2))
        # As in PaddlePaddle's layer, a query whose keys a boolean mask all hides attends evenly.
        lowest = float(np.finfo(query.dtype).min)
        weights = attention_weights(query, key, value, attn_mask, query.shape[3] ** -0.5, False, hidden_score=lowest)
        weights = functional.dropout(weights, self.dropout, training=self.training)
        output = self.out_proj(as_tensor(weighted_sum(weights, value)).flatten(2))
        return (output, weights) if self.need_weights else output


class TransformerEncoderLayer(Configured):
    """`weight_attr` and `bias_attr` may each be a pair: one for the attention and one for the feed-forward part."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Kept here, so that TransformerEncoder can build more of a subclass too.
        layer = super().__new__(cls)
        layer._arguments = args, kwargs
        return layer

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        super().__init__()
        if activation not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {', '.join(ACTIVATIONS)}, not {activation!r}")
        weights, biases = (
            attr if isinstance(attr, list | tuple) else (attr, attr) for attr in (weight_attr, bias_attr)
        )
        if max(len(weights), len(biases)) > 2:
            warn_user("TransformerEncoderLayer uses only the first two entries of weight_attr and bias_attr")
        rates = [dropout if rate is None else rate for rate in (attn_dropout, act_dropout)]
        self.activation = getattr(functional, activation)
        self.normalize_before = normalize_before
        self.self_attn = MultiHeadAttention(d_model, nhead, rates[0], weight_attr=weights[0], bias_attr=biases[0])
        self.linear1 = Linear(d_model, dim_feedforward, weights[1], biases[1])
        self.dropout = Dropout(rates[1])
        self.linear2 = Linear(dim_feedforward, d_model, weights[1], biases[1])
        self.norm1, self.norm2 = LayerNorm(d_model, layer_norm_eps), LayerNorm(d_model, layer_norm_eps)
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)

    def _residual(self, x: VarBase, norm: Layer, branch: Callable[[VarBase], VarBase]) -> VarBase:
        return x + branch(norm(x)) if self.normalize_before else as_tensor(norm(x + branch(x)))

    def forward(self, src: VarBase, src_mask: VarBase | None = None) -> VarBase:
        src = self._residual(src, self.norm1, lambda x: self.dropout1(self.self_attn(x, x, x, src_mask)))
        return self._residual(
            src, self.norm2, lambda x: self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))
        )


def settings_of(model: Layer) -> dict[str, Any]:
    """By path, each sublayer's class and its public numbers, strings and functions. The mode is no setting."""
    found: dict[str, Any] = {}
    for path, layer in model.named_sublayers(include_self=True):
        for name, value in [("__class__", type(layer)), *vars(layer).items()]:
            if isinstance(value, type | FunctionType):
                found[joined(path, name)] = value.__name__
            elif isinstance(value, int | float | str) and name != "training" and not name.startswith("_"):
                found[joined(path, name)] = value
    return found


class TransformerEncoder(Layer):
    """`encoder_layer` is the first layer. The others are built with its arguments and have weights of their own."""

    def __init__(self, encoder_layer: TransformerEncoderLayer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__()
        if num_layers < 1:
            raise ValueError(f"num_layers must be positive, not {num_layers}")
        kind = type(encoder_layer)
        (args, kwargs) = encoder_layer._arguments
        self.layers = LayerList([encoder_layer, *(kind(*args, **kwargs) for _ in range(num_layers - 1))])
        self.norm = norm
        if changes := settings_of(encoder_layer).items() ^ settings_of(self.layers[-1]).items():
            warn_user(
                f"TransformerEncoder builds its other layers from encoder_layer's arguments, so they lack the change "
                f"to {min(name for name, _ in changes)}. Make it in each of `layers`."
            )

    def forward(self, src: VarBase, src_mask: VarBase | None = None) -> VarBase:
        for layer in self.layers:
            src = layer(src, src_mask)
        return src if self.norm is None else as_tensor(self.norm(src))
