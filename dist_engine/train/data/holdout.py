"""Which samples are held out for validation. The choice depends on the data alone, and stored runs depend on it."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.io.samplers import epoch_order
from dist_engine.train.data.encoding import FIRST_REVISION, Encoding
from dist_engine.train.data.splits import Split, choose_at_random, held_out_count
from dist_engine_ops.core.arrays import Array

SplitRule = Literal["class", "random", "group", "time"]
AnySplit = TypeVar("AnySplit", bound=Split)
# Rare classes may take this share of the held-out samples from common ones, or this many if that is more.
RARE_SHARE, RARE_SAMPLES = 0.1, 5


@dataclass
class SplitColumn:
    """What `data.split_by` names, for every row of the file."""

    name: str
    values: Array  # Times, or `group_hashes`.
    missing: Array
    text: Callable[[int], str]  # A row's value as it was written.
    place: Callable[[int], str]


@dataclass
class Holdout:
    fraction: float
    revision: int
    rule: SplitRule | None = None  # By default by class where that is possible, but at random in the first revision.
    column: SplitColumn | None = None  # For `group` and `time`.

    def divide(
        self, whole: AnySplit, has_classes: bool, notes: list[str], names: list[str] | None = None
    ) -> tuple[AnySplit, AnySplit | None]:
        """A training and a validation split. With `has_classes`, `whole.y` holds a class number for each sample."""
        if not self.fraction:
            return whole, None
        rows = whole.rows_of(np.arange(len(whole)))
        labels = np.asarray(whole.y[rows]).reshape(len(rows)) if has_classes else None
        held, how = self._choose(rows, labels)
        if not held.any():
            return whole, None
        notes.append(f"held out {held.sum():,} of {len(held):,} samples for validation, {how}")
        if labels is not None:
            notes += unscored_notes(np.setdiff1d(labels, labels[held]), names)
        return whole.parted(held)

    def _choose(self, rows: Array, labels: Array | None) -> tuple[Array, str]:
        count = held_out_count(len(rows), self.fraction)
        if self.column is not None:
            require_values(self.column, rows, self.rule)
            return (choose_groups if self.rule == "group" else choose_latest)(self.column, rows, count)
        if self.rule == "class" or (self.rule is None and self.revision != FIRST_REVISION):
            if labels is not None and (held := choose_by_class(labels, count)).any():
                return held, "by class"
            if self.rule == "class":
                cause = "the targets are not one class a sample" if labels is None else "no class has two samples"
                raise InputError(f"data.split: class cannot be followed, as {cause}. Leave the key out.")
        return choose_at_random(len(rows), count), "at random"


def unscored_notes(absent: Array, names: list[str] | None) -> list[str]:
    named = listed(Encoding(classes=names).labels(absent))
    return [f"the scores say nothing about {named}: no such sample is held out"] * bool(len(absent))


def require_values(column: SplitColumn, rows: Array, rule: str | None) -> None:
    if (missing := rows[column.missing[rows]]).size:
        cause = f"has no {column.name!r}, which data.split: {rule} needs for every sample"
        others = f". It is missing in {len(missing) - 1:,} more" * (len(missing) > 1)
        raise InputError(f"{column.place(int(missing[0]))} {cause}{others}")


def choose_by_class(labels: Array, count: int) -> Array:
    """Each class gives its share of `count` and keeps a sample. Within a limit, a rare class gives one all the same."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    shuffled = epoch_order(len(labels), 0, 0)
    ranks = np.empty(len(labels), np.int64)  # Of each sample in its class.
    ranks[shuffled[np.argsort(classes[shuffled], kind="stable")]] = np.arange(len(labels))
    ranks -= (np.cumsum(sizes) - sizes)[classes]
    # Systematic sampling. Without an offset of its own for each, small classes would all round the same way.
    offsets = (epoch_order(len(sizes), 0, 0) + 0.5) / len(sizes)
    queue = np.argsort((ranks + offsets[classes]) / sizes[classes], kind="stable")
    queue = queue[ranks[queue] < sizes[classes[queue]] - 1]
    chosen, others = queue[:count], queue[count:]
    rare = others[ranks[others] == 0]
    rare = rare[np.argsort(-sizes[classes[rare]], kind="stable")]
    spare = chosen[ranks[chosen] > 0][::-1]
    swaps = min(len(rare), len(spare), max(int(RARE_SHARE * count), RARE_SAMPLES))
    held = np.zeros(len(labels), bool)
    held[chosen] = True
    held[spare[:swaps]] = False
    held[rare[:swaps]] = True
    return held


def group_hashes(names: Iterable[str]) -> Array:
    """Groups are taken in this order, so that most keep their side when rows are added or sorted."""
    digests = (hashlib.sha256(name.encode(errors="backslashreplace")).digest() for name in names)
    return np.array([int.from_bytes(digest[:8]) for digest in digests], np.uint64)


def choose_groups(column: SplitColumn, rows: Array, count: int) -> tuple[Array, str]:
    """Takes each group that brings the number of samples nearer to `count`, or else the smallest."""
    groups, sizes = distinct_values(column, rows)
    taken = np.zeros(len(sizes), bool)
    room = count
    for group, size in enumerate(sizes.tolist()):
        if size < 2 * room:
            taken[group] = True
            room -= size
    if taken.all():
        taken[sizes.argmin()] = False
    if not taken.any():
        taken[sizes.argmin()] = True
    return taken[groups], f"by group: {taken.sum():,} of the {len(sizes):,} values of {column.name!r}"


def choose_latest(column: SplitColumn, rows: Array, count: int) -> tuple[Array, str]:
    """Cuts between two times, where that leaves the nearest to `count` samples after it."""
    times, sizes = distinct_values(column, rows)
    if column.values.dtype.kind in "iuf" and end_in_years(column.values[rows]):
        cause = f"{column.name!r} seems to hold dates with the year last, such as {column.text(int(rows[0]))}"
        raise InputError(f"{cause}, which as numbers are in no order of time. Write dates as 2024-01-31.")
    later = len(rows) - np.cumsum(sizes[:-1])
    first = 1 + np.abs(later - count).argmin()
    start, end = (column.text(int(rows[(times == time).argmax()])) for time in (first, len(sizes) - 1))
    return times >= first, f"by time: {column.name!r} from {start} to {end}"


def end_in_years(numbers: Array) -> bool:
    """Whether all could be dates as DDMMYYYY or MMDDYYYY, of more than one day."""
    first, second, year = numbers // 10**6, numbers // 10**4 % 100, numbers % 10**4
    has_day = (np.minimum(first, second) >= 1) & (np.minimum(first, second) <= 12) & (np.maximum(first, second) <= 31)
    return bool((has_day & (year >= 1900) & (year <= 2100)).all() and np.ptp(numbers // 10**4))


def distinct_values(column: SplitColumn, rows: Array) -> tuple[Array, Array]:
    """Which of them each row has, in ascending order, and how many rows have each."""
    _, numbers, sizes = np.unique(column.values[rows], return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError(
            f"every sample has {column.text(int(rows[0]))[:80]!r} for {column.name!r}, so data.split_by cannot "
            "divide them. Name another column, or give data.valid."
        )
    return numbers, sizes
