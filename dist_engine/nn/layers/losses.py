"""Loss layers."""

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.layers.stateless import Loss, OfSeveral

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CosineEmbeddingLoss",
    "CrossEntropyLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "MarginRankingLoss",
    "NLLLoss",
    "SmoothL1Loss",
    "TripletMarginLoss",
]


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


class BCELoss(Loss):
    def __init__(self, weight: VarBase | None = None, reduction: str = "mean") -> None:
        super().__init__(functional.binary_cross_entropy, weight=weight, reduction=reduction)


class KLDivLoss(Loss):
    def __init__(self, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(functional.kl_div, reduction=reduction, log_target=log_target)


class MarginRankingLoss(OfSeveral):
    def __init__(self, margin: float = 0.0, reduction: str = "mean") -> None:
        super().__init__(functional.margin_ranking_loss, margin=margin, reduction=reduction)


class CosineEmbeddingLoss(OfSeveral):
    def __init__(self, margin: float = 0, reduction: str = "mean") -> None:
        super().__init__(functional.cosine_embedding_loss, margin=margin, reduction=reduction)


class TripletMarginLoss(OfSeveral):
    def __init__(
        self, margin: float = 1.0, p: float = 2.0, epsilon: float = 1e-6, swap: bool = False, reduction: str = "mean"
    ) -> None:
        super().__init__(
            functional.triplet_margin_loss, margin=margin, p=p, epsilon=epsilon, swap=swap, reduction=reduction
        )
