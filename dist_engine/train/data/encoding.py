"""What ties a model's numbers to the user's data. It is stored with the run: add fields, and never change one."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array

# The revisions of the rules by which data becomes numbers. A run keeps the one that it began with.
FIRST_REVISION = 1
LATEST_REVISION = 2


@dataclass
class Encoding:
    targets: list[str] | None = None  # The names of the target columns.
    classes: list[str] | None = None  # The label of each class number.
    target_mean: list[float] | None = None  # With `target_scale`, if the model learns standardised targets.
    target_scale: list[float] | None = None
    inputs: dict[str, Any] = field(default_factory=dict)  # Whatever JSON the kind of data needs to encode new inputs.
    tokenizer: str | None = None  # The text of a tokenizer.json.
    revision: int = LATEST_REVISION
    class_weights: list[list[float]] | None = None  # The loss's: for each label column, a weight for each class.
    positive_class: int | None = None  # The one of two classes that f1 scores, unless the config names one.

    def fitted_text(self) -> str:
        """What encoding takes out of the data: a doubled column or a renamed class shows only here."""
        columns = self.inputs.get("columns", [])
        numbers = [*(self.target_mean or ()), *(self.target_scale or ())]
        numbers += [column[key] for column in columns for key in ("mean", "scale")]
        exact = [(column.get("origin", 0), column["categories"]) for column in columns]
        return ascii([[name.casefold() for name in self.classes or ()], exact, [f"{each:.12g}" for each in numbers]])

    def in_units(self, values: Array) -> Array:
        """Targets or outputs of a regression, [samples, targets], in the user's own units."""
        if self.target_scale is None:
            return values
        return values.reshape(len(values), len(self.target_scale)) * np.array(self.target_scale) + self.target_mean

    def labels(self, numbers: Array) -> list[str]:
        """A class without a name is known by its number."""
        names = self.classes or []
        return [names[number] if 0 <= number < len(names) else str(number) for number in map(int, numbers)]


@dataclass
class InputDescription:
    """What the model's `forward` takes."""

    shape: list[int]  # Of one sample or, if ragged, of one item of a sequence.
    dtype: str
    ragged: bool = False

    @classmethod
    def of(cls, batch: VarBase | LoDTensor) -> "InputDescription":
        values = batch.values if isinstance(batch, LoDTensor) else batch
        return cls(list(values.shape[1:]), str(values.dtype), isinstance(batch, LoDTensor))

    def example(self, samples: int = 2) -> VarBase | LoDTensor:
        """A batch of zeros, which are valid as ids too."""
        if self.ragged:
            offsets = np.cumsum([0, *range(2, samples + 2)])
            return LoDTensor(VarBase(np.zeros((offsets[-1], *self.shape), self.dtype)), offsets)
        return VarBase(np.zeros((samples, *self.shape), self.dtype))

    def as_input(self, x: Any) -> Any:
        return VarBase(np.asarray(x, self.dtype)) if isinstance(x, np.ndarray) else x
