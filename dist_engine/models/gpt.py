"""The GPT-2 architecture, with the layer names of its published weights."""

import math

from dist_engine import nn
from dist_engine.imperative.errors import user_line
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.models.settings import Count, Rate
from dist_engine.nn.initializer import Normal
from dist_engine_ops.batch_shapes import split_axis
from dist_engine_ops.sequences import positions

DEVIATION = 0.02


class SelfAttention(nn.Layer):
    def __init__(self, width: int, heads: int, dropout: float, output_initializer: Normal) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.c_attn = nn.Linear(width, 3 * width, Normal(std=DEVIATION))
        self.c_proj = nn.Linear(width, width, output_initializer)

    def forward(self, x: VarBase) -> VarBase:
        query, key, value = split_axis(self.c_attn(x), axis=2, parts=3 * self.heads).split(3, 2)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, None, self.dropout, True, self.training)
        return as_tensor(self.c_proj(mixed.flatten(2)))


class Block(nn.Layer):
    def __init__(self, width: int, heads: int, dropout: float, output_initializer: Normal) -> None:
        super().__init__()
        self.ln_1, self.attn = nn.LayerNorm(width), SelfAttention(width, heads, dropout, output_initializer)
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = nn.Sequential(
            ("c_fc", nn.Linear(width, 4 * width, Normal(std=DEVIATION))),
            ("activation", nn.GELU(approximate=True)),
            ("c_proj", nn.Linear(4 * width, width, output_initializer)),
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: VarBase) -> VarBase:
        x = x + self.dropout(self.attn(self.ln_1(x)))
        return as_tensor(x + self.dropout(self.mlp(self.ln_2(x))))


class GPT(nn.Layer):
    """Maps token ids [batch, time] to next-token logits [batch, time, vocabulary]. The head is the token table."""

    def __init__(
        self,
        vocabulary: Count,
        context: Count = 128,
        width: Count = 128,
        heads: Count = 4,
        depth: Count = 2,
        dropout: Rate = 0.0,
    ) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"a width of {width} does not divide into {heads} heads")
        self.context = context
        self.wte = nn.Embedding(vocabulary, width, weight_attr=Normal(std=DEVIATION))
        self.wpe = nn.Embedding(context, width, weight_attr=Normal(std=DEVIATION / 2))
        self.dropout = nn.Dropout(dropout)
        # Each block adds to the residual stream twice; this keeps the stream's variance independent of the depth.
        output_initializer = Normal(std=DEVIATION / math.sqrt(2 * depth))
        self.h = nn.Sequential(*(Block(width, heads, dropout, output_initializer) for _ in range(depth)))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, tokens: VarBase) -> VarBase:
        tokens = as_tensor(tokens)
        if tokens.ndim != 2 or tokens.shape[1] > self.context:
            raise ValueError(
                f"GPT at {user_line()} takes ids [batch, time] with time up to its context of {self.context}, "
                f"not {tokens.shape}"
            )
        x: VarBase = self.ln_f(self.h(self.dropout(self.wte(tokens) + self.wpe(positions(tokens)))))
        return x.matmul(self.wte.weight, transpose_y=True)
