"""A table's target columns: classes, or quantities that the model learns standardised."""

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.data.labels import class_names, class_numbers
from dist_engine.train.data.table.files import Cells
from dist_engine.train.data.table.values import TableValues
from dist_engine_ops.core.arrays import Array

MAX_NUMBERED_CLASSES = 20
MEND = "Mend the cell, or list its text in data.missing."


def decide_targets(
    table: TableValues, targets: list[Cells], loss: str | None, asked: str | None
) -> tuple[Encoding, str]:
    """What the targets are, though not yet their scale, and a line that says so."""
    names = [cells.name for cells in targets]
    first = targets[0]
    kinds = [table.kind(cells) for cells in targets]
    encoding = Encoding(targets=names, inputs={"target_units": [unit for _, unit in kinds]})
    if len(targets) > 1:
        if loss == "cross_entropy" or asked == "categorical":
            raise InputError("several targets must be quantities, or 0 and 1 with loss: binary_cross_entropy")
        return encoding, f"targets {listed(names)}"
    if loss == "mse" or asked == "numeric":
        return encoding, f"target {first.name!r} is a quantity"
    (kind, unit) = kinds[0]
    remark = ""
    if loss not in ("cross_entropy", "binary_cross_entropy") and asked is None and kind != "text":
        values = table.numbers(first, unit, f"{MEND} If these are classes, set loss: cross_entropy.")
        values = values[~np.isnan(values)]
        whole = not (values % 1).any()
        distinct = len(np.unique(values))
        few = distinct <= 2 or distinct <= min(MAX_NUMBERED_CLASSES, len(values) / 3)
        if not (whole and few):
            return encoding, f"target {first.name!r} is a quantity" + ". For classes, set loss: cross_entropy" * whole
        remark = ". For a quantity, set loss: mse" * (loss is None)
    present = table.present(first, labels=True)
    counts = np.bincount(first.codes)
    classes = encoding.classes = class_names((first.texts[code], counts[code]) for code in np.flatnonzero(present))
    subject = f"{table.table.path}: the target {first.name!r} has {len(classes):,} different label(s)"
    if len(classes) < 2 or (loss == "binary_cross_entropy" and len(classes) > 2):
        raise InputError(f"{subject}{f' ({listed(classes)})' * bool(classes)}, and {loss or 'a classifier'} needs 2")
    if len(classes) > max(counts[present].sum() / 2, MAX_NUMBERED_CLASSES):
        raise InputError(f"{subject} in {counts[present].sum():,} rows, which are too many to learn as classes")
    return encoding, f"target {first.name!r} has {len(classes):,} classes: {listed(classes)}{remark}"


def target_values(table: TableValues, targets: list[Cells], encoding: Encoding) -> Array:
    """[rows, targets] of class numbers or of quantities in the user's units; NaN where one is missing."""
    if encoding.classes is None:
        units = encoding.inputs["target_units"]
        return np.stack([table.numbers(cells, unit, MEND) for cells, unit in zip(targets, units, strict=True)], 1)
    (cells,) = targets
    numbers = np.array(class_numbers(cells.texts, encoding.classes), float)
    numbers[~table.present(cells, labels=True)] = np.nan
    if (numbers < 0).any():
        raise cells.error(int((numbers < 0).argmax()), f"is none of the training labels {listed(encoding.classes)}")
    return numbers[cells.codes, None]


def as_learned(values: Array, encoding: Encoding) -> Array:
    """What the loss gets. A row without a target is in no split, so any number can stand in for it."""
    if encoding.target_scale is not None:
        return np.nan_to_num((values - encoding.target_mean) / encoding.target_scale)
    values = np.nan_to_num(values)
    return values if encoding.classes is None else values[:, 0].astype(np.int64)
