"""Linear maps, dropout and reshaping."""

from typing import Any

from dist_engine.imperative.functions.conversion import Axes
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.configured import Configured

__all__ = ["Dropout", "Flatten", "Identity", "Linear"]


class Identity(Layer):
    def forward(self, input: Any) -> Any:
        return input


class Flatten(Configured):
    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: VarBase) -> VarBase:
        return input.flatten(self.start_axis, self.stop_axis)


class Linear(Layer):
    """`weight` is [in_features, out_features]. `bias_attr=False` leaves the bias out."""

    def __init__(self, in_features: int, out_features: int, weight_attr: Any = None, bias_attr: Any = None) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = None if bias_attr is False else self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: VarBase) -> VarBase:
        return functional.linear(input, self.weight, self.bias)


class Dropout(Configured):
    def __init__(self, p: float = 0.5, *, axis: Axes = None, mode: str = "upscale_in_train") -> None:
        super().__init__()
        self.p, self.axis, self.mode = p, axis, mode

    def forward(self, input: VarBase) -> VarBase:
        return functional.dropout(input, self.p, self.axis, self.training, mode=self.mode)
