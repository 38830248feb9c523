"""A bag-of-tokens classifier."""

from collections.abc import Sequence
from typing import Literal

from dist_engine import nn
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.models.mlp import MLP
from dist_engine.models.settings import Count, Rate


class TextClassifier(nn.Layer):
    """Looks a LoDTensor of ids up in a sparse table, pools each sequence, then applies dropout and an MLP."""

    def __init__(
        self,
        vocabulary: Count,
        outputs: Count,
        width: Count = 64,
        pool: Literal["sum", "average", "sqrt", "max", "first", "last"] = "average",
        hidden: Sequence[Count] = (),
        dropout: Rate = 0.0,
    ) -> None:
        super().__init__()
        # Xavier's scale, the default, would fade as the vocabulary grows.
        initializer = nn.initializer.Uniform(-1 / width, 1 / width)
        self.embedding = nn.Embedding(vocabulary, width, sparse=True, weight_attr=initializer)
        self.pool = pool
        self.dropout = nn.Dropout(dropout)
        self.classifier = MLP([width], outputs, hidden, dropout)

    def forward(self, ids: LoDTensor) -> VarBase:
        logits: VarBase = self.classifier(self.dropout(nn.functional.sequence_pool(self.embedding(ids), self.pool)))
        return logits
