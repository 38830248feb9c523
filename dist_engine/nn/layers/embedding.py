"""The lookup table."""

from typing import Any

from dist_engine.imperative.core.errors import warn_user
from dist_engine.nn.functional.sequences import Ids, embedding, padding_row
from dist_engine.nn.layers.configured import Configured
from dist_engine.nn.parameter import Parameter

__all__ = ["Embedding"]


class Embedding(Configured):
    """Maps a tensor or a LoDTensor of ids to their rows. If `sparse`, the gradient holds only the rows used."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        sparse: bool = False,
        weight_attr: Any = None,
    ) -> None:
        super().__init__()
        if min(num_embeddings, embedding_dim) < 1:
            raise ValueError(f"an Embedding needs positive sizes, not {num_embeddings} and {embedding_dim}")
        self.padding_idx = padding_row(padding_idx, num_embeddings)
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr)
        self.sparse = sparse
        if self.padding_idx is not None:
            self.weight.array[self.padding_idx] = 0

    def __setattr__(self, name: str, value: Any) -> None:
        # Optimizers and DataParallel ask the weight, when they first give it a place.
        weight = vars(self).get("weight")
        if name == "sparse" and isinstance(weight, Parameter) and bool(value) != weight.sparse:
            if weight.slot is None:
                weight.sparse = bool(value)
            else:
                warn_user("an optimizer or DataParallel has planned for this table. Set `sparse` before making those.")
        super().__setattr__(name, value)

    def forward(self, x: Ids) -> Ids:
        return embedding(x, self.weight, self.padding_idx, sparse=self.sparse)
