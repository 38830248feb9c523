"""The GPT-2 architecture, with the layer names of its published weights."""

import math
import os
from itertools import islice
from typing import Annotated, Any, Self

import numpy as np
from annotated_types import doc

from dist_engine import nn
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.models.generation import KeyValueCache, TokenSampler, continuation
from dist_engine.models.gpt_layout import GPTLayout
from dist_engine.models.published import Published, loaded
from dist_engine.models.settings import (
    Count,
    DropoutRate,
    Vocabulary,
    Width,
    require_buildable,
)
from dist_engine.nn.initializer import Normal
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.nn.sequences import positions
from dist_engine_ops.tensor.batch_shapes import split_axis

DEVIATION = 0.02


class SelfAttention(nn.Layer):
    def __init__(self, width: int, heads: int, dropout: float, output_initializer: Normal) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.c_attn = nn.Linear(width, 3 * width, Normal(std=DEVIATION))
        self.c_proj = nn.Linear(width, width, output_initializer)

    def forward(self, x: VarBase, cache: KeyValueCache | None = None) -> VarBase:
        query, key, value = split_axis(self.c_attn(x), axis=2, parts=3 * self.heads).split(3, 2)
        causal = cache is None or not cache.length  # After its first call a cache gets one token, which sees all.
        if cache is not None:
            key, value = cache.extended(key, value)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, None, self.dropout, causal, self.training)
        return as_tensor(self.c_proj(mixed.flatten(2)))


class GPTBlock(nn.Layer):
    def __init__(self, width: int, heads: int, dropout: float, output_initializer: Normal) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(width)
        self.attn = SelfAttention(width, heads, dropout, output_initializer)
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = nn.Sequential(
            ("c_fc", nn.Linear(width, 4 * width, Normal(std=DEVIATION))),
            ("activation", nn.GELU(approximate=True)),
            ("c_proj", nn.Linear(4 * width, width, output_initializer)),
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: VarBase, cache: KeyValueCache | None = None) -> VarBase:
        x = x + self.dropout(self.attn(self.ln_1(x), cache))
        return as_tensor(x + self.dropout(self.mlp(self.ln_2(x))))


class GPT(nn.Layer):
    """Maps token ids [batch, time] to next-token logits [batch, time, vocabulary]. The head is the token table."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        context: Annotated[Count, doc("The most tokens that the model sees at once.")] = 128,
        width: Width = 128,
        heads: Annotated[Count, doc("Attention heads. They must divide the width.")] = 4,
        depth: Annotated[Count, doc("The number of transformer blocks.")] = 2,
        dropout: DropoutRate = 0.0,
    ) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"a width of {width} does not divide into {heads} heads")
        require_buildable("a GPT", depth, (vocabulary + context + 12 * depth * width) * width)
        self.context = context
        self.wte = nn.Embedding(vocabulary, width, weight_attr=Normal(std=DEVIATION))
        self.wpe = nn.Embedding(context, width, weight_attr=Normal(std=DEVIATION / 2))
        self.dropout = nn.Dropout(dropout)
        # Each block adds to the residual stream twice; this keeps the stream's variance independent of the depth.
        output_initializer = Normal(std=DEVIATION / math.sqrt(2 * depth))
        self.h = nn.Sequential(*(GPTBlock(width, heads, dropout, output_initializer) for _ in range(depth)))
        self.ln_f = nn.LayerNorm(width)

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str], *, dropout: float = 0.0) -> Self:
        """A model of the GPT-2 family as Transformers saves it, in eval mode."""
        source = Published(name_or_folder, GPTLayout)
        return loaded(cls, source, source.arguments | {"dropout": dropout})

    def forward(self, tokens: VarBase) -> VarBase:
        tokens = as_tensor(tokens)
        if tokens.ndim != 2 or tokens.shape[1] > self.context:
            raise ValueError(
                f"GPT at {user_line()} takes ids [batch, time] with time up to its context of {self.context}, "
                f"not {tokens.shape}"
            )
        x: VarBase = self.ln_f(self.h(self.dropout(self.wte(tokens) + self.wpe(positions(tokens)))))
        return x.matmul(self.wte.weight, transpose_y=True)

    def generate(
        self, tokens: Any, length: int, *, temperature: float = 1.0, top_k: int | None = None, seed: int | None = None
    ) -> VarBase:
        """Ids [batch, time] followed by `length` sampled ones. A temperature of 0 takes the likeliest each time."""
        prompt = as_tensor(tokens).numpy()
        if prompt.ndim != 2 or not prompt.shape[1] or prompt.dtype.kind not in "iu":
            raise ValueError(
                f"generate takes ids [batch, time], at least one a row, not {prompt.dtype}{list(prompt.shape)}"
            )
        if length < 0:
            raise ValueError(f"length must be 0 or more, not {length}")
        steps = continuation(CachedGPT(self), prompt, TokenSampler(temperature, top_k, seed))
        return VarBase(np.column_stack([prompt.astype(np.int64), *islice(steps, length)]))


class CachedGPT:
    """The logits of the token after a text that grows by one token from call to call."""

    def __init__(self, model: GPT, context: int | None = None) -> None:
        self.model = model
        self.context = context or model.context
        self.caches: list[KeyValueCache] = []

    def __call__(self, text: Array) -> Array:
        model = self.model
        start = self.caches[0].length if self.caches else 0
        if 0 < start < self.context:
            fresh = text[:, -1:]
        else:
            # Positions are absolute, so a window that moves voids the cache. It moves seldom, by a quarter at once.
            fresh = text[:, -(self.context - start // 4) :]
            start = 0
            self.caches = [KeyValueCache(self.context) for _ in model.h]
        x = model.wte(VarBase(fresh)) + model.wpe.weight[start : start + fresh.shape[1]]
        for block, cache in zip(model.h, self.caches, strict=True):
            x = block(x, cache)
        return model.ln_f(x[:, -1]).matmul(model.wte.weight, transpose_y=True).numpy()
