"""Loss layers."""

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.layer import Layer


class CrossEntropyLoss(Layer):
    def __init__(self, *, ignore_index: int = -100, reduction: str = "mean") -> None:
        super().__init__()
        self.ignore_index, self.reduction = ignore_index, reduction

    def forward(self, input: VarBase, label: VarBase) -> VarBase:
        return functional.cross_entropy(input, label, ignore_index=self.ignore_index, reduction=self.reduction)


class MSELoss(Layer):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = reduction

    def forward(self, input: VarBase, label: VarBase) -> VarBase:
        return functional.mse_loss(input, label, self.reduction)
