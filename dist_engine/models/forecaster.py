"""A model that forecasts a series from a window of its past."""

from typing import Annotated

from annotated_types import doc

from dist_engine import nn
from dist_engine.imperative.functions.shapes import concat
from dist_engine.imperative.varbase import VarBase
from dist_engine.models.mlp import MLP
from dist_engine.models.settings import Count, DropoutRate, Hidden, InputShape, Outputs

Targets = Annotated[Count, doc("How many of a row's first inputs are forecast. By default it comes from the data.")]


class Forecaster(nn.Layer):
    """Forecasts the change from the last row, so it also works at levels that training never reached.

    It takes [batch, window, features], and gives the `targets` of each later step in turn.
    """

    def __init__(
        self,
        input_shape: InputShape,
        outputs: Outputs,
        targets: Targets,
        hidden: Hidden = (128,),
        dropout: DropoutRate = 0.1,
    ) -> None:
        super().__init__()
        if len(input_shape) != 2 or input_shape[1] < targets or outputs % targets:
            raise ValueError(
                f"a Forecaster of {targets} target(s) takes [window, features] and gives a multiple of {targets}, "
                f"not {list(input_shape)} and {outputs}"
            )
        self.targets = targets
        self.linear = nn.Linear(input_shape[0] * targets, outputs)
        self.mlp = MLP(input_shape, outputs, hidden, dropout)
        for layer in (self.linear, self.mlp.head):  # It starts as the forecast that nothing changes.
            layer.weight.set_value(0 * layer.weight.numpy())

    def forward(self, x: VarBase) -> VarBase:
        level = x[:, -1:, : self.targets]
        past = x[:, :, : self.targets] - level
        change = self.linear(past.flatten(1)) + self.mlp(concat([past, x[:, :, self.targets :]], 2))
        forecast: VarBase = (change.reshape([0, -1, self.targets]) + level).flatten(1)
        return forecast
