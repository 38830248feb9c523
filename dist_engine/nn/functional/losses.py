"""Losses. `reduction` is "mean", "sum" or "none"."""

from dist_engine.imperative.errors import user_line
from dist_engine.imperative.functions.conversion import as_tensor, promoted
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops import losses, shapes


def reduced(items: VarBase, reduction: str, count: int | None = None) -> VarBase:
    """The mean of no items is 0, so that a worker with an empty shard adds nothing and no NaN."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if reduction == "none":
        return items
    return items.sum() if reduction == "sum" else items.sum() / max(items.size if count is None else count, 1)


def cross_entropy(input: VarBase, label: VarBase, *, ignore_index: int = -100, reduction: str = "mean") -> VarBase:
    """For logits [..., classes] and integer labels [...] or [..., 1].

    As in PaddlePaddle, the mean counts ignored labels too if `ignore_index` is negative.
    """
    label = as_tensor(label)
    if label.shape not in (input.shape[:-1], [*input.shape[:-1], 1]):
        raise ValueError(f"cross_entropy at {user_line()}: labels {label.shape} do not fit logits {input.shape}")
    rows = input if input.ndim == 2 else shapes.flatten(input, start=0, stop=input.ndim - 1)
    items = losses.softmax_cross_entropy(rows, label if label.ndim == 1 else label.flatten(), ignore_index=ignore_index)
    if reduction == "none":
        return shapes.reshape(items, shape=label.array.shape)
    return reduced(items, reduction, int((label.array != ignore_index).sum()) if ignore_index >= 0 else None)


def binary_cross_entropy_with_logits(logit: VarBase, label: VarBase, *, reduction: str = "mean") -> VarBase:
    if logit.shape != list(label.shape):
        raise ValueError(f"binary cross-entropy at {user_line()}: labels {label.shape} do not fit logits {logit.shape}")
    return reduced(losses.sigmoid_cross_entropy(*promoted(logit, label)), reduction)


def mse_loss(input: VarBase, label: VarBase, reduction: str = "mean") -> VarBase:
    error = input - label
    return reduced(error * error, reduction)
