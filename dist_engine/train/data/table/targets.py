"""A table's target columns: classes, or quantities that the model learns standardised."""

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.train.data.encoding import FIRST_REVISION, Encoding
from dist_engine.train.data.labels import class_names, class_numbers, label_notes
from dist_engine.train.data.table.files import Cells
from dist_engine.train.data.table.spread import SWAMPED, deviation, is_rounding_noise, swamping_value
from dist_engine.train.data.table.values import TableValues
from dist_engine_ops.core.arrays import Array

MAX_NUMBERED_CLASSES = 20
MEND = "Mend the cell, or list its text in data.missing."


def decide_targets(
    table: TableValues, targets: list[Cells], loss: str | None, asked: str | None, revision: int
) -> tuple[Encoding, str]:
    """What the targets are, though not yet their scale, and a line that says so."""
    names = [cells.name for cells in targets]
    first = targets[0]
    kinds = [table.kind(cells) for cells in targets]
    encoding = Encoding(targets=names, inputs={"target_units": [unit for _, unit in kinds]}, revision=revision)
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
        is_code = revision != FIRST_REVISION and table.is_zero_padded(first) and distinct <= len(values) / 3
        if not (whole and (few or is_code)):
            return encoding, f"target {first.name!r} is a quantity" + ". For classes, set loss: cross_entropy" * whole
        remark = ". For a quantity, set loss: mse" * (loss is None)
    present = table.present(first, labels=True)
    counts = np.bincount(first.codes)
    counted = ((first.texts[code], counts[code]) for code in np.flatnonzero(present))
    classes = encoding.classes = class_names(counted, table.spelling)
    subject = f"{table.table.path}: the target {first.name!r} has {len(classes):,} different label(s)"
    if len(classes) < 2 or (loss == "binary_cross_entropy" and len(classes) > 2):
        raise InputError(f"{subject}{f' ({listed(classes)})' * bool(classes)}, and {loss or 'a classifier'} needs 2")
    if len(classes) > max(counts[present].sum() / 2, MAX_NUMBERED_CLASSES):
        raise InputError(f"{subject} in {counts[present].sum():,} rows, which are too many to learn as classes")
    return encoding, f"target {first.name!r} has {len(classes):,} classes: {listed(classes)}{remark}"


def fit_scales(y: Array, encoding: Encoding) -> list[str]:
    """Standardise quantities, given those of the training rows. Returns notes."""
    noisy = [encoding.revision != FIRST_REVISION and is_rounding_noise(column) for column in y.T]
    means = encoding.target_mean = y.mean(0).tolist()
    encoding.target_scale = [
        max(abs(mean), 1.0) if is_noise else deviation(column)
        for column, mean, is_noise in zip(y.T, means, noisy, strict=True)
    ]
    named = zip(encoding.targets or [], y.T, noisy, strict=True)
    constant = [name for name, column, is_noise in named if is_noise or not np.ptp(column)]
    notes = (
        [f"there is nothing to learn in target {listed(constant)}: it is constant, but for rounding"]
        if constant
        else []
    )
    for name, column in zip(encoding.targets or [], y.T, strict=True):
        if (far := swamping_value(column)) is not None:
            notes.append(f"target {name!r} is scaled by a few values such as {far:.8g}, {SWAMPED}")
    return notes


def target_notes(table: TableValues, targets: list[Cells], encoding: Encoding) -> list[str]:
    if encoding.classes is None:
        return []
    (cells,) = targets
    labels = [cells.texts[code] for code in np.flatnonzero(table.present(cells, labels=True))]
    return label_notes(f"labels of {table.table.path.name}", labels, encoding.classes, table.spelling)


def target_values(table: TableValues, targets: list[Cells], encoding: Encoding) -> Array:
    """[rows, targets] of class numbers or of quantities in the user's units; NaN where one is missing."""
    if encoding.classes is None:
        units = encoding.inputs["target_units"]
        return np.stack([table.numbers(cells, unit, MEND) for cells, unit in zip(targets, units, strict=True)], 1)
    (cells,) = targets
    numbers = np.array(class_numbers(cells.texts, encoding.classes, table.spelling), float)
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
