"""A multilayer perceptron."""

import math
from itertools import pairwise

from dist_engine import nn
from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.varbase import VarBase
from dist_engine.models.settings import (
    DropoutRate,
    Hidden,
    InputShape,
    Outputs,
    require_buildable,
)


class MLP(nn.Layer):
    """Flattens each sample, then applies Linear, ReLU and dropout for each width in `hidden`, then a Linear head."""

    def __init__(
        self, input_shape: InputShape, outputs: Outputs, hidden: Hidden = (256, 128), dropout: DropoutRate = 0.0
    ) -> None:
        super().__init__()
        widths = [math.prod(input_shape), *hidden]
        require_buildable("an MLP", len(hidden), sum(map(math.prod, pairwise([*widths, outputs]))))
        if dropout and len(widths) == 1:
            warn_user(f"an MLP's dropout={dropout} has no effect: it follows each hidden layer, and `hidden` is empty")
        self.hidden = nn.LayerList(nn.Linear(*pair) for pair in pairwise(widths))
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(widths[-1], outputs)

    def forward(self, x: VarBase) -> VarBase:
        x = x if x.ndim == 2 else x.flatten(1)
        for layer in self.hidden:
            x = self.dropout(nn.functional.relu(layer(x)))
        logits: VarBase = self.head(x)
        return logits
