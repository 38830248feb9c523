"""Linear maps, dropout, reshaping and distances."""

from typing import Any

from dist_engine.imperative.functions.conversion import Axes
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.configured import Configured
from dist_engine.nn.layers.stateless import OfSeveral, Stateless

__all__ = [
    "AlphaDropout",
    "Bilinear",
    "CosineSimilarity",
    "Dropout",
    "Dropout2D",
    "Dropout3D",
    "Flatten",
    "Identity",
    "Linear",
    "PairwiseDistance",
    "Unflatten",
]


class Identity(Layer):
    def forward(self, input: Any) -> Any:
        return input


class Flatten(Configured):
    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: VarBase) -> VarBase:
        return input.flatten(self.start_axis, self.stop_axis)


class Unflatten(Configured):
    def __init__(self, axis: int, shape: Any) -> None:
        super().__init__()
        self.axis, self.shape = axis, shape

    def forward(self, input: VarBase) -> VarBase:
        return input.unflatten(self.axis, self.shape)


class Linear(Layer):
    """`weight` is [in_features, out_features]. `bias_attr=False` leaves the bias out."""

    def __init__(self, in_features: int, out_features: int, weight_attr: Any = None, bias_attr: Any = None) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = None if bias_attr is False else self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: VarBase) -> VarBase:
        return functional.linear(input, self.weight, self.bias)


class Bilinear(Layer):
    def __init__(
        self, in1_features: int, in2_features: int, out_features: int, weight_attr: Any = None, bias_attr: Any = None
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = None if bias_attr is False else self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: VarBase, x2: VarBase) -> VarBase:
        return functional.bilinear(x1, x2, self.weight, self.bias)


class Dropout(Configured):
    def __init__(self, p: float = 0.5, *, axis: Axes = None, mode: str = "upscale_in_train") -> None:
        super().__init__()
        self.p, self.axis, self.mode = p, axis, mode

    def forward(self, input: VarBase) -> VarBase:
        return functional.dropout(input, self.p, self.axis, self.training, mode=self.mode)


class InTraining(Stateless):
    """For a function that also takes `training`."""

    def forward(self, input: VarBase) -> VarBase:
        return self._function(input, training=self.training, **self._settings())


class Dropout2D(InTraining):
    def __init__(self, p: float = 0.5, data_format: str = "NCHW") -> None:
        super().__init__(functional.dropout2d, p=p, data_format=data_format)


class Dropout3D(InTraining):
    def __init__(self, p: float = 0.5, data_format: str = "NCDHW") -> None:
        super().__init__(functional.dropout3d, p=p, data_format=data_format)


class AlphaDropout(InTraining):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__(functional.alpha_dropout, p=p)


class CosineSimilarity(OfSeveral):
    def __init__(self, axis: int = 1, eps: float = 1e-8) -> None:
        super().__init__(functional.cosine_similarity, axis=axis, eps=eps)


class PairwiseDistance(OfSeveral):
    def __init__(self, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False) -> None:
        super().__init__(functional.pairwise_distance, p=p, epsilon=epsilon, keepdim=keepdim)
