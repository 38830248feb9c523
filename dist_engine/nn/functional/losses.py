"""Losses. `reduction` is "mean", "sum" or "none"."""

from typing import Any

import numpy as np

from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.functions.arithmetic import where
from dist_engine.imperative.functions.conversion import as_float, as_tensor, axis_of, promoted
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.activations import sigmoid, softmax, softplus
from dist_engine.nn.functional.mistakes import (
    ROUNDING,
    warn_of_improbable,
    warn_of_stretched_labels,
    warn_of_trained_labels,
)
from dist_engine.nn.functional.sequences import one_hot
from dist_engine_ops.nn import losses

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "dice_loss",
    "kl_div",
    "l1_loss",
    "label_smooth",
    "log_loss",
    "mse_loss",
    "nll_loss",
    "sigmoid_focal_loss",
    "smooth_l1_loss",
    "softmax_with_cross_entropy",
    "square_error_cost",
]


def constant(label: VarBase) -> VarBase:
    """PaddlePaddle gives these labels no gradient, and its programs count on that to leave a teacher alone."""
    label = as_tensor(label)
    return label if label.stop_gradient else label.detach()


def reduced(items: VarBase, reduction: str, weights: VarBase | None = None) -> VarBase:
    """The mean is over the items, or over their `weights`. Of nothing it is 0, so an empty shard makes no NaN."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if reduction != "mean":
        return items.sum() if reduction == "sum" else items
    if weights is None:
        return losses.mean_loss(items)
    total = weights.sum()
    return items.sum().divide(where(total == 0, 1, total))


def moved(x: VarBase, source: int, destination: int) -> VarBase:
    order = [axis for axis in range(x.ndim) if axis != source]
    return x if source == destination else x.transpose([*order[:destination], source, *order[destination:]])


def class_weights(weight: Any, scores: VarBase) -> VarBase:
    weights = as_tensor(weight).to(scores)
    if weights.shape != scores.shape[-1:]:
        raise ValueError(f"at {user_line()}: weight {weights.shape} does not fit {scores.shape[-1]} classes")
    return weights


def label_weights(label: VarBase, weight: Any, ignore_index: int, scores: VarBase) -> VarBase:
    counted = label.not_equal(ignore_index)
    if weight is None:
        return counted.astype(scores.dtype)
    return class_weights(weight, scores)[label * counted] * counted


def cross_entropy(
    input: VarBase,
    label: VarBase,
    weight: VarBase | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
) -> VarBase:
    """Along `axis`, `label` has no dimension, one class number, or with `soft_label` a probability for each class.

    As in PaddlePaddle, the mean counts ignored labels too if `ignore_index` is negative and there is no `weight`.
    """
    input, label = as_tensor(input), as_tensor(label)
    usual = (reduction, soft_label, axis, use_softmax, label_smoothing) == ("mean", False, -1, True, 0)
    if usual and weight is None and ignore_index < 0 and input.ndim and label.array.shape == input.array.shape[:-1]:
        return losses.mean_cross_entropy(input, label, ignore_index=ignore_index)
    axis = axis_of("cross_entropy", axis, input.ndim)
    last = input.ndim - 1
    has_axis = label.ndim == input.ndim
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    scores = moved(input, axis, last)
    targets = moved(label, axis, last) if has_axis else label
    soft = soft_label or (label_smoothing > 0 and label.dtype.kind == "f")
    if targets.shape not in ([scores.shape] if soft else [scores.shape[:-1], [*scores.shape[:-1], 1]]):
        raise ValueError(
            f"cross_entropy at {user_line()}: labels {label.shape} do not fit logits {input.shape} with the classes on "
            f"axis {axis}{'' if soft else label_advice(input, label)}"
        )
    if soft:
        warn_of_improbable("cross_entropy's soft labels", label)
    if soft and ignore_index != -100:
        warn_user("cross_entropy's ignore_index has no effect on soft labels. Give such a row only zeros.")
    if not use_softmax:
        warn_of_improbable("with use_softmax=False, cross_entropy's inputs", input)
    if soft or label_smoothing:
        targets = targets.astype(scores.dtype) if soft else targets[..., 0] if has_axis else targets
        items, weights = soft_items(scores, targets, weight, ignore_index, use_softmax, label_smoothing)
    else:
        items, weights = hard_items(scores, targets[..., 0] if has_axis else targets, weight, ignore_index, use_softmax)
    if reduction == "none" and (has_axis or label_smoothing):
        return moved(items[..., None], last, axis)
    return reduced(items, reduction, weights)


def label_advice(input: VarBase, label: VarBase) -> str:
    if label.shape == input.shape:
        return ". For a probability for each class, pass soft_label=True."
    return ". For [batch, classes, ...], pass axis=1." if label.shape == input.shape[:1] + input.shape[2:] else ""


def hard_items(
    scores: VarBase, label: VarBase, weight: Any, ignore_index: int, use_softmax: bool
) -> tuple[VarBase, VarBase | None]:
    """Each item's loss, and its weight in the mean unless all are equal."""
    if use_softmax:
        items = losses.softmax_cross_entropy(scores, label, ignore_index=ignore_index)
    else:
        picked = losses.pick_labels(scores, label, ignore_index=ignore_index)
        items = -where(label != ignore_index, picked, 1).log()
    if weight is None and ignore_index < 0:
        return items, None
    weights = label_weights(label, weight, ignore_index, scores)
    return items if weight is None else items * weights, weights


def soft_items(
    scores: VarBase, label: VarBase, weight: Any, ignore_index: int, use_softmax: bool, smoothing: float
) -> tuple[VarBase, VarBase | None]:
    """As `hard_items`, for probabilities or for class numbers that are to be smoothed."""
    classes = scores.shape[-1]
    warn_of_trained_labels("cross_entropy", label)
    if label.ndim < scores.ndim:
        return smoothed_items(scores, label, weight, ignore_index, use_softmax, smoothing)
    targets = label * (1 - smoothing) + smoothing / classes if smoothing else label
    items = (
        losses.soft_cross_entropy(scores, targets) if use_softmax else losses.probability_costs(scores, targets).sum(-1)
    )
    if weight is None:
        return items, None
    weights = (targets * class_weights(weight, scores)).sum(-1)
    return items * weights, weights


def smoothed_items(
    scores: VarBase, label: VarBase, weight: Any, ignore_index: int, use_softmax: bool, smoothing: float
) -> tuple[VarBase, VarBase | None]:
    if use_softmax:
        items = losses.softmax_cross_entropy(scores, label, ignore_index=ignore_index, smoothing=float(smoothing))
    else:
        indicators = losses.label_indicators(scores, label, ignore_index=ignore_index)
        targets = indicators * (1 - smoothing) + smoothing / scores.shape[-1]
        # An ignored row may hold anything, such as only zeros.
        probabilities = where((label == ignore_index)[..., None], 1, scores)
        items = losses.probability_costs(probabilities, targets).sum(-1)
    if weight is None and ignore_index < 0:
        return items, None
    weights = label_weights(label, None, ignore_index, scores)
    if weight is None:
        return items, weights
    shared = weights * class_weights(weight, scores).mean()
    weights = label_weights(label, weight, ignore_index, scores) * (1 - smoothing) + shared * smoothing
    return items * weights, weights


def softmax_with_cross_entropy(
    logits: VarBase,
    label: VarBase,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> VarBase | tuple[VarBase, VarBase]:
    """Each item's loss, with a length of 1 along `axis`. As on PaddlePaddle's CPU, the stable mode is the only one."""
    logits, label = as_tensor(logits), constant(label)
    label = label.unsqueeze(axis) if label.ndim < logits.ndim else label
    items = cross_entropy(logits, label, None, ignore_index, "none", soft_label, axis)
    return (items, softmax(logits, axis)) if return_softmax else items


def label_smooth(label: VarBase, prior_dist: VarBase | None = None, epsilon: float = 0.1) -> VarBase:
    """Mix probabilities along the last axis with `prior_dist`, or with even ones."""
    label = as_float(label)
    if not 0 <= epsilon <= 1:
        raise ValueError(f"label_smooth's epsilon must be from 0 to 1, not {epsilon}")
    classes = label.shape[axis_of("label_smooth", -1, label.ndim)]
    if prior_dist is not None and as_tensor(prior_dist).size != classes:
        raise ValueError(f"label_smooth at {user_line()}: prior_dist must hold a number for each of {classes} classes")
    warn_of_improbable("label_smooth's labels", label)
    prior = 1 / max(classes, 1) if prior_dist is None else as_tensor(prior_dist).to(label).flatten()
    return label.multiply(1 - epsilon).add(epsilon * prior)


def nll_loss(
    input: VarBase, label: VarBase, weight: VarBase | None = None, ignore_index: int = -100, reduction: str = "mean"
) -> VarBase:
    """For log-probabilities [batch, classes, ...] and labels [batch, ...]. The mean leaves ignored labels out."""
    input, label = as_tensor(input), as_tensor(label)
    scores = moved(input, axis_of("nll_loss", 1, input.ndim), input.ndim - 1)
    if weight is None and reduction == "mean":
        return losses.mean_nll(scores, label, ignore_index=ignore_index)
    picked = losses.pick_labels(scores, label, ignore_index=ignore_index)
    weights = label_weights(label, weight, ignore_index, scores)
    return reduced(-picked * weights, reduction, weights)


def kl_div(input: VarBase, label: VarBase, reduction: str = "mean", log_target: bool = False) -> VarBase:
    """`input` holds log-probabilities. The reduction "batchmean" is the mean of the samples' sums."""
    input, label = promoted(as_float(input), constant(label))
    if log_target:
        logs, label = label, label.exp()
    else:
        warn_of_improbable("kl_div's labels", label)
        logs = where(label <= 0, 1, label).log()
    if input.array.size and input.array.max() > ROUNDING:
        warn_user("kl_div's input must be log-probabilities, and some are positive. Use log_softmax.")
    # A class that cannot occur costs nothing, even at a probability of 0.
    items = label * where(label <= 0, 0, logs - input)
    warn_of_stretched_labels("kl_div", input, label, items)
    if reduction == "batchmean":
        return reduced(items.flatten(1).sum(1) if items.ndim > 1 else items, "mean")
    return reduced(items, reduction)


def dice_loss(input: VarBase, label: VarBase, epsilon: float = 1e-5) -> VarBase:
    """The mean over the samples, for probabilities [batch, ..., classes] and class numbers [batch, ..., 1]."""
    input, label = as_float(input), as_tensor(label)
    if input.ndim < 2 or label.shape != [*input.shape[:-1], 1]:
        raise ValueError(f"dice_loss at {user_line()}: labels {label.shape} do not fit probabilities {input.shape}")
    warn_of_improbable("dice_loss's inputs", input)
    targets = one_hot(label[..., 0], input.shape[-1]).astype(input.dtype)
    overlap = (input * targets).flatten(1).sum(1)
    total = (input + targets).flatten(1).sum(1)
    return reduced(1 - 2 * overlap / (total + epsilon), "mean")


def binary_pair(name: str, kind: str, input: VarBase, label: VarBase) -> tuple[VarBase, VarBase]:
    """`input`, which holds the `kind`, and its labels from 0 to 1, in one dtype."""
    input, label = promoted(as_float(input), as_tensor(label))
    if input.shape != label.shape:
        raise ValueError(f"{name} at {user_line()}: labels {label.shape} do not fit {kind} {input.shape}")
    warn_of_improbable(f"{name}'s labels", label)
    return input, label


def binary_cross_entropy(
    input: VarBase, label: VarBase, weight: VarBase | None = None, reduction: str = "mean"
) -> VarBase:
    """For probabilities. A logarithm counts as -100 at least."""
    input, label = binary_pair("binary_cross_entropy", "probabilities", input, constant(label))
    items = losses.probability_cross_entropy(input, label)
    if weight is not None:
        items = items * as_tensor(weight).to(items)
    if items.array.size > input.array.size:
        warn_user(f"binary_cross_entropy: weight broadcasts the probabilities {input.shape} to {items.shape}")
    return reduced(items, reduction)


def log_loss(input: VarBase, label: VarBase, epsilon: float = 1e-4) -> VarBase:
    """Each item's binary cross-entropy, with `epsilon` added to both probabilities."""
    input, label = binary_pair("log_loss", "probabilities", input, constant(label))
    warn_of_improbable("log_loss's inputs", input)
    return (-label * (input + epsilon).log()).subtract((1 - label) * (1 - input + epsilon).log())


def sigmoid_focal_loss(
    logit: VarBase,
    label: VarBase,
    normalizer: VarBase | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
) -> VarBase:
    """Binary cross-entropy, times the probability of the wrong answer to the power `gamma`."""
    logit, label = binary_pair("sigmoid_focal_loss", "logits", logit, label)
    if not 0 <= alpha <= 1:
        warn_user(f"sigmoid_focal_loss's alpha must be from 0 to 1, or one class has a negative weight, and is {alpha}")
    wrong = label * sigmoid(-logit) + (1 - label) * sigmoid(logit)
    # For a gamma below 1, the power has no finite slope at 0.
    focus = wrong.clip(min=np.finfo(wrong.dtype).tiny) ** gamma
    items = (alpha * label + (1 - alpha) * (1 - label)) * focus * losses.sigmoid_cross_entropy(logit, label)
    if normalizer is None:
        return reduced(items, reduction)
    if (divisor := as_tensor(normalizer)).size != 1:
        raise ValueError(f"sigmoid_focal_loss at {user_line()}: normalizer must be one number, not {divisor.shape}")
    return reduced(items / divisor.to(items).reshape([]), reduction)


def binary_cross_entropy_with_logits(
    logit: VarBase,
    label: VarBase,
    weight: VarBase | None = None,
    reduction: str = "mean",
    pos_weight: VarBase | None = None,
) -> VarBase:
    logit, label = binary_pair("binary cross-entropy", "logits", logit, label)
    warn_of_trained_labels("binary_cross_entropy_with_logits", label)
    items = losses.sigmoid_cross_entropy(logit, label)
    if pos_weight is not None:
        items = items + (as_tensor(pos_weight).to(items) - 1) * label * softplus(-logit, threshold=40)
    if weight is not None:
        items = items * as_tensor(weight).to(items)
    if items.array.size > logit.array.size:
        warn_user(f"binary cross-entropy: weight or pos_weight broadcasts the logits {logit.shape} to {items.shape}")
    return reduced(items, reduction)


def difference(name: str, input: VarBase, label: VarBase) -> VarBase:
    input = as_float(input)
    error = input - label
    warn_of_stretched_labels(name, input, label, error)
    return error


def mse_loss(input: VarBase, label: VarBase, reduction: str = "mean") -> VarBase:
    error = difference("mse_loss", input, label)
    return reduced(losses.squared(error), reduction)


def square_error_cost(input: VarBase, label: VarBase) -> VarBase:
    return difference("square_error_cost", input, label).square()


def l1_loss(input: VarBase, label: VarBase, reduction: str = "mean") -> VarBase:
    return reduced(difference("l1_loss", input, label).abs(), reduction)


def smooth_l1_loss(
    input: VarBase, label: VarBase, reduction: str = "mean", delta: float = 1.0, is_huber: bool = True
) -> VarBase:
    """The Huber loss; divided by `delta` unless `is_huber`."""
    if not delta > 0:
        raise ValueError(f"delta must be positive, not {delta}")
    items = losses.huber(difference("smooth_l1_loss", input, label), delta=float(delta))
    return reduced(items if is_huber else items / delta, reduction)
