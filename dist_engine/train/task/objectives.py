"""Losses as the trainer needs them: a sum with its count, so that shards of any size weigh what they should."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dist_engine.imperative.core.place import moved
from dist_engine.imperative.functions.conversion import to_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.train.config.document import Document
from dist_engine.train.config.named import Named
from dist_engine.train.config.references import anchored, bound
from dist_engine.train.config.schema import Config
from dist_engine.train.config.validation import blaming, unknown_key
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.target_summary import IGNORED, Example, widened
from dist_engine.train.task.class_weights import fitted_weights
from dist_engine.train.task.targets import OutputKind
from dist_engine_ops.core.arrays import Array

CLASS_WEIGHTS = "class_weights"


class Objective:
    """`outputs` and `check` raise ValueError for targets that do not suit the loss or the model."""

    metric: str | None = None
    kind: OutputKind | None = None
    weights: Array | None = None  # [label columns, classes]. The count is then the sum of the targets' weights.

    def kinds(self, train: Split, encoding: Encoding) -> list[OutputKind]:
        """What the model's outputs may be, after `check`."""
        return [self.kind] if self.kind else []

    def outputs(self, split: Split) -> int:
        """How many values a model must give for these targets."""
        return math.prod(split.y.shape[1:])

    def check(self, output: VarBase, split: Split) -> None:
        """`output` is the model's for a few samples."""

    def loss(self, output: VarBase, y: Array) -> tuple[VarBase, float]:
        raise NotImplementedError

    def score(self, output: Array, y: Array) -> float:
        """A sum over the batch. `finish` turns its mean into the metric."""
        return 0.0

    def scored(self, y: Array, count: float) -> float:
        """The number of terms in `score`, given that of the loss."""
        return count

    def finish(self, mean_score: float) -> float:
        return mean_score


def beside(output: VarBase, values: Array) -> VarBase:
    return VarBase(moved(values.astype(output.dtype), output.place))


def labelled(example: Example, split: Split) -> str:
    sample, label = example
    return f"sample {sample} has label {split.y.dtype.type(label)!s}"


class CrossEntropy(Objective):
    metric = "accuracy"
    kind = OutputKind.CLASSES

    def outputs(self, split: Split) -> int:
        if (wrong := split.summary.not_class) is not None:
            raise ValueError(
                f"{labelled(wrong, split)}, and cross_entropy takes class numbers from 0 up. "
                "To predict quantities, set loss: mse."
            )
        return max(int(split.summary.highest[1]) + 1, 2)

    def check(self, output: VarBase, split: Split) -> None:
        y = split.y
        shapes = f"for each sample the model gives {output.shape[1:]} and y holds {list(y.shape[1:])}."
        if output.ndim > 2 and output.shape[2:] == list(y.shape[1:]) != output.shape[1:-1]:
            order = [0, *range(2, output.ndim), 1]
            raise ValueError(f"{shapes} cross_entropy takes the classes last: return logits.transpose({order}).")
        if output.ndim < 2 or math.prod(output.shape[1:-1]) != math.prod(y.shape[1:]):
            raise ValueError(
                f"{shapes} cross_entropy takes one class number for each row of logits, not one-hot vectors."
            )
        sample, largest = split.summary.highest
        if largest >= output.shape[-1]:
            raise ValueError(
                f"sample {sample} has label {int(largest)}, but the model has {output.shape[-1]} "
                f"outputs, for labels 0 to {output.shape[-1] - 1}"
            )
        if self.weights is not None and (weighted := self.weights.shape[1]) > output.shape[-1]:
            raise ValueError(f"loss.{CLASS_WEIGHTS} has {weighted} weights, for a model of {output.shape[-1]} outputs")

    def loss(self, output: VarBase, y: Array) -> tuple[VarBase, float]:
        labels = y.astype(np.int64).reshape(output.shape[:-1])
        if self.weights is None:
            total = functional.cross_entropy(output, VarBase(labels), ignore_index=IGNORED, reduction="sum")
            return total, int(np.count_nonzero(labels != IGNORED))
        by_class = widened(self.weights[0], output.shape[-1], fill=1)
        weights = by_class[labels.clip(0)] * (labels != IGNORED)
        losses = functional.cross_entropy(output, VarBase(labels), ignore_index=IGNORED, reduction="none")
        return (losses * beside(output, weights)).sum(), float(weights.sum())

    def score(self, output: Array, y: Array) -> float:
        return int(np.count_nonzero(output.argmax(-1).reshape(-1) == y.reshape(-1)))

    def scored(self, y: Array, count: float) -> float:
        return int(np.count_nonzero(y != IGNORED))


class Elementwise(Objective):
    """One output for each target value. A sample's loss is the mean over its values."""

    metric = "rmse"
    kind = OutputKind.QUANTITIES

    def __init__(self, function: Callable[..., VarBase], scale: Sequence[float] = (1.0,)) -> None:
        self.function = function
        self.scale = np.array(scale)  # It takes errors back to the user's units.

    def check(self, output: VarBase, split: Split) -> None:
        y = split.y
        if math.prod(output.shape[1:]) != math.prod(y.shape[1:]):
            shapes = f"for each sample the model gives {output.shape[1:]} and y holds {list(y.shape[1:])}"
            raise ValueError(shapes + ". If y holds classes, make them integers." * (y.ndim == 1))

    def loss(self, output: VarBase, y: Array) -> tuple[VarBase, float]:
        targets = beside(output, y.reshape(output.shape))
        return self.function(output, targets, reduction="sum") / math.prod(y.shape[1:]), len(y)

    def score(self, output: Array, y: Array) -> float:
        errors = (output.reshape(y.shape).astype(np.float64) - y) * self.scale
        return float(np.square(errors).sum() / math.prod(y.shape[1:]))

    def finish(self, mean_score: float) -> float:
        return math.sqrt(mean_score)


class BinaryCrossEntropy(Elementwise):
    metric = "accuracy"
    kind = OutputKind.BINARY

    def outputs(self, split: Split) -> int:
        if (wrong := split.summary.not_binary) is not None:
            raise ValueError(f"{labelled(wrong, split)}, and binary_cross_entropy takes 0 to 1")
        return super().outputs(split)

    def loss(self, output: VarBase, y: Array) -> tuple[VarBase, float]:
        if self.weights is None:
            return super().loss(output, y)
        ones = y.reshape(-1, len(self.weights)).astype(np.float64)
        weighted_ones = ones * self.weights[:, 1]
        weights = weighted_ones + (1 - ones) * self.weights[:, 0]
        # A target between 0 and 1 is partly of each class, and each part has the weight of its class.
        targets = weighted_ones / np.where(weights > 0, weights, 1)
        losses = self.function(output, beside(output, targets.reshape(output.shape)), reduction="none")
        weights /= math.prod(y.shape[1:])
        return (losses * beside(output, weights.reshape(output.shape))).sum(), float(weights.sum())

    def scored(self, y: Array, count: float) -> float:
        return len(y)

    def score(self, output: Array, y: Array) -> float:
        return np.count_nonzero((output.reshape(y.shape) > 0) == (y > 0.5)) / math.prod(y.shape[1:])

    def finish(self, mean_score: float) -> float:
        return mean_score


class OwnLoss(Objective):
    """`function(output, y)` returns a loss for each sample, or the pair of a sum and the number of its terms."""

    def __init__(self, function: Callable[..., Any], usual: Objective) -> None:
        self.function, self.usual = function, usual
        self.output_shape = list[int]()  # Of one sample, as `check` has seen it.
        self.largest_target = 0.0

    def kinds(self, train: Split, encoding: Encoding) -> list[OutputKind]:
        shape = self.output_shape
        targets = math.prod(train.y.shape[1:])
        if math.prod(shape) == targets:
            is_binary = train.summary.is_zero_or_one
            return [OutputKind.QUANTITIES] + [OutputKind.BINARY] * (is_binary and encoding.target_scale is None)
        has_logits = math.prod(shape[:-1]) == targets and self.usual.kind is OutputKind.CLASSES
        return [OutputKind.CLASSES] * bool(has_logits and self.largest_target < shape[-1])

    def outputs(self, split: Split) -> int:
        return self.usual.outputs(split)

    def check(self, output: VarBase, split: Split) -> None:
        self.loss(output, split.first_targets(len(output)))
        self.output_shape = output.shape[1:]
        self.largest_target = max(self.largest_target, split.summary.highest[1])

    def loss(self, output: VarBase, y: Array) -> tuple[VarBase, float]:
        result = self.function(output, to_tensor(y, output.dtype if y.dtype.kind == "f" else "int64", output.place))
        if isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], VarBase):
            return result[0].sum(), checked_count(result[1])
        if not isinstance(result, VarBase) or result.shape[:1] != [len(y)]:
            raise ValueError(
                "the loss function must return a tensor with a row for each sample, or (sum, count). "
                "For the first, pass reduction='none'. A mean cannot be weighed against other workers' shards."
            )
        if result.size > max(output.size, y.size):
            raise ValueError(
                f"the loss has shape {result.shape} for an output of {output.shape} and targets of {list(y.shape)}, "
                "as broadcasting [n] against [n, 1] does. If pairs of samples are meant, return (sum, count)."
            )
        return result.sum() / math.prod(result.shape[1:]), len(y)


def checked_count(count: Any) -> float:
    """It may be a sum of weights. A whole number stays an integer, as the summary shows it."""
    if isinstance(count, VarBase) and not count.stop_gradient:
        raise ValueError("the count in (sum, count) depends on the parameters, and gets no gradient. Detach it.")
    value = np.asarray(count)
    if value.size != 1 or value.dtype.kind not in "biuf" or value.item() < 0:
        found = f"an array of shape {list(value.shape)}. Use its sum." if value.size > 1 else f"{count!r}."
        raise ValueError(f"the count in (sum, count) must be one number that is not negative, not {found}")
    number = float(value.item())
    return int(number) if number.is_integer() else number


OBJECTIVES: dict[str, Objective] = {
    "cross_entropy": CrossEntropy(),
    "mse": Elementwise(functional.mse_loss),
    "binary_cross_entropy": BinaryCrossEntropy(functional.binary_cross_entropy_with_logits),
}


def built_in_objective(name: str, target_scale: Sequence[float] | None) -> Objective:
    found = OBJECTIVES[name]
    return Elementwise(found.function, target_scale) if target_scale and type(found) is Elementwise else found


def with_class_weights(
    objective: Objective, given: Any, document: Document, encoding: Encoding, data: Data | None
) -> Objective:
    """The weights are fitted once, and stay in the encoding for a saved run and for data that has changed."""
    assert objective.kind is not None
    key = ("loss", CLASS_WEIGHTS)
    if encoding.class_weights is None:
        if data is None:
            raise document.error(key, "the run was trained without them")
        with blaming(document, ("data", "train")):
            objective.outputs(data.train)
        with blaming(document, key):
            encoding.class_weights = fitted_weights(given, objective.kind, data).tolist()
    weighted = copy.copy(objective)
    weighted.weights = np.array(encoding.class_weights)
    return weighted


def build_objective(
    config: Config, document: Document, usual: str, encoding: Encoding, data: Data | None = None
) -> Objective:
    """A saved run has no `data`."""
    named = config.loss or Named(usual)
    if anchored(named, OBJECTIVES, document, ("loss",)) not in OBJECTIVES:
        return OwnLoss(bound(named, document, ("loss",), ("output", "targets")), OBJECTIVES[usual])
    objective = built_in_objective(named, encoding.target_scale)
    for name in named.arguments:
        if objective.kind is OutputKind.QUANTITIES:
            raise document.error(("loss", name), f"{named} takes no arguments")
        if name != CLASS_WEIGHTS:
            raise document.error(("loss", name), unknown_key(str(name), [CLASS_WEIGHTS]))
    if (given := named.arguments.get(CLASS_WEIGHTS)) is None:
        return objective
    return with_class_weights(objective, given, document, encoding, data)


def usual_loss(targets: Sequence[Array]) -> str:
    return "mse" if any(y.dtype.kind == "f" for y in targets) else "cross_entropy"
