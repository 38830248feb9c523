"""Loss layers."""

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.layers.stateless import Loss

__all__ = ["BCEWithLogitsLoss", "CrossEntropyLoss", "L1Loss", "MSELoss", "NLLLoss", "SmoothL1Loss"]


class CrossEntropyLoss(Loss):
    def __init__(
        self,
        weight: VarBase | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            functional.cross_entropy,
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            soft_label=soft_label,
            axis=axis,
            use_softmax=use_softmax,
            label_smoothing=label_smoothing,
        )


class NLLLoss(Loss):
    def __init__(self, weight: VarBase | None = None, ignore_index: int = -100, reduction: str = "mean") -> None:
        super().__init__(functional.nll_loss, weight=weight, ignore_index=ignore_index, reduction=reduction)


class BCEWithLogitsLoss(Loss):
    def __init__(
        self, weight: VarBase | None = None, reduction: str = "mean", pos_weight: VarBase | None = None
    ) -> None:
        function = functional.binary_cross_entropy_with_logits
        super().__init__(function, weight=weight, reduction=reduction, pos_weight=pos_weight)


class MSELoss(Loss):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(functional.mse_loss, reduction=reduction)


class L1Loss(Loss):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(functional.l1_loss, reduction=reduction)


class SmoothL1Loss(Loss):
    def __init__(self, reduction: str = "mean", delta: float = 1.0, is_huber: bool = True) -> None:
        super().__init__(functional.smooth_l1_loss, reduction=reduction, delta=delta, is_huber=is_huber)
