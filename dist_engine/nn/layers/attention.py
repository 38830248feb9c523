"""Multi-head attention over [batch, time, features], and its caches for decoding a step at a time."""

from typing import Any, NamedTuple

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.functions.shapes import concat
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.attention import attend, attention_weights
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.common import Linear
from dist_engine_ops.nn.attention import weighted_sum
from dist_engine_ops.tensor.batch_shapes import filled_after, split_axis


def swap_heads(x: VarBase) -> VarBase:
    """Between [batch, time, heads, head size] and a cache's form."""
    return x.transpose([0, 2, 1, 3])


class MultiHeadAttention(Layer):
    class Cache(NamedTuple):
        """The keys and values of the steps so far, as [batch, heads, time, head size]. Each call adds its own."""

        k: VarBase
        v: VarBase

    class StaticCache(NamedTuple):
        """Keys and values of that form which stand in for a call's own, such as those of an encoder's output."""

        k: VarBase
        v: VarBase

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
        self.embed_dim, self.kdim, self.vdim = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.need_weights = need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(self.kdim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(self.vdim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def _heads(self, projection: Layer, x: VarBase) -> VarBase:
        if x.ndim != 3:
            raise ValueError(f"MultiHeadAttention at {user_line()} takes [batch, time, features], not {list(x.shape)}")
        return split_axis(as_tensor(projection(x)), axis=2, parts=self.num_heads)

    def compute_kv(self, key: VarBase, value: VarBase) -> tuple[VarBase, VarBase]:
        """The projected keys and values, as a cache holds them."""
        return swap_heads(self._heads(self.k_proj, key)), swap_heads(self._heads(self.v_proj, value))

    def gen_cache(self, key: VarBase, value: VarBase | None = None, type: Any = Cache) -> Any:
        """A StaticCache holds `key` and `value` projected. A Cache holds them as they are, and none if no `value`."""
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if type is not self.Cache:
            raise TypeError(f"gen_cache's type must be MultiHeadAttention.Cache or StaticCache, not {type!r}")
        if value is not None:
            return self.Cache(key, value)
        empty = filled_after(key, shape=(None, self.num_heads, 0, self.head_dim), value=0.0)
        return self.Cache(empty, empty)

    def forward(
        self,
        query: VarBase,
        key: VarBase | None = None,
        value: VarBase | None = None,
        attn_mask: VarBase | None = None,
        cache: Cache | StaticCache | None = None,
    ) -> Any:
        """`key` and `value` each default to `query`. The weights, if needed, and the new cache follow the output."""
        key = query if key is None else key
        value = query if value is None else value
        if isinstance(cache, self.Cache):
            new_keys, new_values = self.compute_kv(key, value)
            cache = self.Cache(concat([cache.k, new_keys], 2), concat([cache.v, new_values], 2))
        elif not isinstance(cache, self.StaticCache | None):
            raise TypeError(
                f"MultiHeadAttention at {user_line()}: a cache must come from gen_cache, or an earlier call"
            )
        if cache is None:
            key, value = self._heads(self.k_proj, key), self._heads(self.v_proj, value)
        else:
            key, value = map(swap_heads, cache)
        mixed, weights = self._attend(self._heads(self.q_proj, query), key, value, attn_mask)
        output = self.out_proj(mixed.flatten(2))
        extras = [each for each in (weights if self.need_weights else None, cache) if each is not None]
        return (output, *extras) if extras else output

    def _attend(
        self, query: VarBase, key: VarBase, value: VarBase, mask: VarBase | None
    ) -> tuple[VarBase, VarBase | None]:
        settings = self.dropout if self.training else 0, query.shape[3] ** -0.5, False
        # As in PaddlePaddle's layer, a query whose keys a boolean mask all hides attends evenly.
        if not self.need_weights:
            return attend(query, key, value, mask, *settings, evenly=True), None
        weights = attention_weights(query, key, value, mask, *settings, evenly=True)
        return as_tensor(weighted_sum(weights, value)), weights
