"""Losses as the trainer needs them: a sum with its count, so that shards of any size weigh what they should."""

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
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.data.splits import Split
from dist_engine_ops.core.arrays import Array

IGNORED = -100
MAX_CLASSES = 1_000_000


class Objective:
    """`outputs` and `check` raise ValueError for targets that do not suit the loss or the model."""

    metric: str | None = None

    def outputs(self, y: Array) -> int:
        """How many values a model must give for these targets."""
        return math.prod(y.shape[1:])

    def check(self, output: VarBase, y: Array) -> None:
        """`output` is the model's for a few samples, and `y` holds all targets."""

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


class CrossEntropy(Objective):
    metric = "accuracy"

    def outputs(self, y: Array) -> int:
        wrong = ((y < 0) & (y != IGNORED)) | (y >= MAX_CLASSES)
        if y.dtype.kind == "f":
            wrong |= y != np.floor(y)
        if wrong.any():
            place = tuple(np.argwhere(wrong)[0])
            raise ValueError(
                f"sample {place[0]} has label {y[place]}, and cross_entropy takes class numbers from 0 up. "
                "To predict quantities, set loss: mse."
            )
        return max(int(y.max()) + 1, 2)

    def check(self, output: VarBase, y: Array) -> None:
        shapes = f"for each sample the model gives {output.shape[1:]} and y holds {list(y.shape[1:])}."
        if output.ndim > 2 and output.shape[2:] == list(y.shape[1:]) != output.shape[1:-1]:
            order = [0, *range(2, output.ndim), 1]
            raise ValueError(f"{shapes} cross_entropy takes the classes last: return logits.transpose({order}).")
        if output.ndim < 2 or math.prod(output.shape[1:-1]) != math.prod(y.shape[1:]):
            raise ValueError(
                f"{shapes} cross_entropy takes one class number for each row of logits, not one-hot vectors."
            )
        if (largest := int(y.max())) >= output.shape[-1]:
            raise ValueError(
                f"sample {np.argwhere(y == largest)[0, 0]} has label {largest}, but the model has {output.shape[-1]} "
                f"outputs, for labels 0 to {output.shape[-1] - 1}"
            )

    def loss(self, output: VarBase, y: Array) -> tuple[VarBase, float]:
        labels = y.astype(np.int64).reshape(output.shape[:-1])
        total = functional.cross_entropy(output, VarBase(labels), ignore_index=IGNORED, reduction="sum")
        return total, int(np.count_nonzero(labels != IGNORED))

    def score(self, output: Array, y: Array) -> float:
        return int(np.count_nonzero(output.argmax(-1).reshape(-1) == y.reshape(-1)))


class Elementwise(Objective):
    """One output for each target value. A sample's loss is the mean over its values."""

    metric = "rmse"

    def __init__(self, function: Callable[..., VarBase], scale: Sequence[float] = (1.0,)) -> None:
        self.function = function
        self.scale = np.array(scale)  # It takes errors back to the user's units.

    def check(self, output: VarBase, y: Array) -> None:
        if math.prod(output.shape[1:]) != math.prod(y.shape[1:]):
            raise ValueError(f"for each sample the model gives {output.shape[1:]} and y holds {list(y.shape[1:])}")

    def loss(self, output: VarBase, y: Array) -> tuple[VarBase, float]:
        targets = VarBase(moved(y.astype(output.dtype).reshape(output.shape), output.place))
        return self.function(output, targets, reduction="sum") / math.prod(y.shape[1:]), len(y)

    def score(self, output: Array, y: Array) -> float:
        errors = (output.reshape(y.shape).astype(np.float64) - y) * self.scale
        return float(np.square(errors).sum() / math.prod(y.shape[1:]))

    def finish(self, mean_score: float) -> float:
        return math.sqrt(mean_score)


class BinaryCrossEntropy(Elementwise):
    metric = "accuracy"

    def outputs(self, y: Array) -> int:
        if (wrong := ~((y >= 0) & (y <= 1))).any():
            place = tuple(np.argwhere(wrong)[0])
            raise ValueError(f"sample {place[0]} has label {y[place]}, and binary_cross_entropy takes 0 to 1")
        return super().outputs(y)

    def score(self, output: Array, y: Array) -> float:
        return np.count_nonzero((output.reshape(y.shape) > 0) == (y > 0.5)) / math.prod(y.shape[1:])

    def finish(self, mean_score: float) -> float:
        return mean_score


class OwnLoss(Objective):
    """`function(output, y)` returns a loss for each sample, or the pair of a sum and the number of its terms."""

    def __init__(self, function: Callable[..., Any], usual: Objective) -> None:
        self.function, self.usual = function, usual

    def outputs(self, y: Array) -> int:
        return self.usual.outputs(y)

    def check(self, output: VarBase, y: Array) -> None:
        self.loss(output, y[: len(output)])

    def loss(self, output: VarBase, y: Array) -> tuple[VarBase, float]:
        result = self.function(output, to_tensor(y, output.dtype if y.dtype.kind == "f" else "int64", output.place))
        if isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], VarBase):
            return result[0].sum(), checked_count(result[1])
        if not isinstance(result, VarBase) or result.shape[:1] != [len(y)]:
            raise ValueError(
                "the loss function must return a tensor with a row for each sample, or (sum, count). "
                "A mean cannot be weighed against other workers' shards."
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
        raise ValueError(f"the count in (sum, count) must be one number that is not negative, not {count!r}")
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


def build_objective(
    config: Config, document: Document, usual: str, encoding: Encoding, train: Split | None = None
) -> Objective:
    """A saved run has no `train`."""
    named = config.loss or Named(usual)
    if anchored(named, OBJECTIVES, document, ("loss",)) in OBJECTIVES:
        return built_in_objective(named, encoding.target_scale)
    return OwnLoss(bound(named, document, ("loss",), ("output", "targets")), OBJECTIVES[usual])


def usual_loss(targets: Sequence[Array]) -> str:
    return "mse" if any(y.dtype.kind == "f" for y in targets) else "cross_entropy"
