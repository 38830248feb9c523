"""A multilayer perceptron."""

import math
from collections.abc import Sequence
from itertools import pairwise

from dist_engine import nn
from dist_engine.imperative.varbase import VarBase
from dist_engine.models.settings import Count, Rate


class MLP(nn.Layer):
    """Flattens each sample, then applies Linear, ReLU and dropout for each width in `hidden`, then a Linear head."""

    def __init__(
        self, input_shape: Sequence[Count], outputs: Count, hidden: Sequence[Count] = (256, 128), dropout: Rate = 0.0
    ) -> None:
        super().__init__()
        widths = [math.prod(input_shape), *hidden]
        self.hidden = nn.LayerList(nn.Linear(*pair) for pair in pairwise(widths))
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(widths[-1], outputs)

    def forward(self, x: VarBase) -> VarBase:
        x = x if x.ndim == 2 else x.flatten(1)
        for layer in self.hidden:
            x = self.dropout(nn.functional.relu(layer(x)))
        logits: VarBase = self.head(x)
        return logits
