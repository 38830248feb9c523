"""A bag-of-tokens classifier."""

from typing import Annotated, Literal

from annotated_types import doc

from dist_engine import nn
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.models.mlp import MLP
from dist_engine.models.settings import DropoutRate, Hidden, Outputs, Vocabulary, Width, require_buildable


class TextClassifier(nn.Layer):
    """Looks a LoDTensor of ids up in a sparse table, pools each sequence, then applies dropout and an MLP."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        outputs: Outputs,
        width: Width = 64,
        pool: Annotated[
            Literal["sum", "average", "sqrt", "max", "first", "last"], doc("How a text's token vectors become one.")
        ] = "average",
        hidden: Hidden = (),
        dropout: DropoutRate = 0.0,
    ) -> None:
        super().__init__()
        require_buildable("a text classifier", len(hidden), vocabulary * width)
        # Xavier's scale, the default, would fade as the vocabulary grows.
        initializer = nn.initializer.Uniform(-1 / width, 1 / width)
        self.embedding = nn.Embedding(vocabulary, width, sparse=True, weight_attr=initializer)
        self.pool = pool
        self.dropout = nn.Dropout(dropout)
        self.classifier = MLP([width], outputs, hidden, dropout if len(hidden) else 0.0)

    def forward(self, ids: LoDTensor) -> VarBase:
        logits: VarBase = self.classifier(self.dropout(nn.functional.sequence_pool(self.embedding(ids), self.pool)))
        return logits
