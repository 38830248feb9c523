"""The one pass that counts the samples of each block and sums up their targets, and which samples are held out."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from dist_engine.base import progress
from dist_engine.base.errors import InputError
from dist_engine.train.data.blocks.blocks import Blocks, Piece
from dist_engine.train.data.holdout import Holdout, choose_latest, require_values
from dist_engine.train.data.scanning import Scanner, in_groups
from dist_engine.train.data.splits import held_out_count
from dist_engine.train.data.target_summary import TargetSummary, combined
from dist_engine_ops.core.arrays import Array

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio. Its multiples spread evenly, and have no period.
SORTED = 0.1  # Data counts as sorted if this much of a column's variance lies between the blocks.
EXAMINED_ROWS, EXAMINED_COLUMNS = 256, 256  # Of a piece, to tell that.
NO_CLASS_SPLIT = (
    "data.split: class is for data that is held in memory. Leave the key out: samples are then held out evenly from "
    "all of the data, which gives each class about its share."
)


@dataclass
class Cut:
    """Samples whose key is at least `least` are held out. So each block can be divided by itself."""

    rule: str  # `random`, `group`, `time`, or `end`, where a sample's key is its number.
    least: int | float
    how: str

    @classmethod
    def of(cls, holdout: Holdout, rows: Array | None = None) -> "Cut | None":
        """For `group` and `time`, `holdout.column` is of a sample of the data, in which `rows` have a target."""
        if not holdout.fraction:
            return None
        if holdout.rule == "class":
            raise InputError(NO_CLASS_SPLIT)
        if (column := holdout.column) is None:
            return cls("random", int((1 - holdout.fraction) * 2**53) << 11, "evenly")
        rows = np.arange(len(column.values)) if rows is None else rows
        require_values(column, rows, holdout.rule)
        held, _ = choose_latest(column, rows, held_out_count(len(rows), holdout.fraction))
        first = int(rows[held][column.values[rows[held]].argmin()])
        how = f"by {holdout.rule}: {column.name!r}" + f" from {column.text(first)}" * (holdout.rule == "time")
        return cls(str(holdout.rule), comparable(column.values)[first].item(), how)

    def holds_out(self, piece: Piece, rows: Array) -> Array:
        if piece.column is not None:
            require_values(piece.column, rows, self.rule)
            keys = comparable(piece.column.values)[rows]
        else:
            keys = piece.numbers(rows).astype(np.uint64) * (GOLDEN if self.rule == "random" else np.uint64(1))
        return np.asarray(keys >= self.least)


def comparable(values: Array) -> Array:
    """Numbers, as a cut is stored in JSON."""
    return values.astype("datetime64[us]").view(np.int64) if values.dtype.kind == "M" else values


def sides_of(piece: Piece, cut: Cut | None) -> tuple[Array, Array]:
    """Its rows that are for training, and those that are held out."""
    rows = np.arange(len(piece.y)) if piece.is_sample is None else np.flatnonzero(piece.is_sample)
    held = np.zeros(len(rows), bool) if cut is None else cut.holds_out(piece, rows)
    return rows[~held], rows[held]


@dataclass
class BlockScan:
    """Of some blocks. Those of neighbouring ones add up."""

    sizes: list[list[int]] = field(default_factory=list)  # For each block, of each side.
    means: list[float] = field(default_factory=list)  # For each block, of its first training target.
    targets: Sequence[TargetSummary | None] = (None, None)  # For each side.
    moments: Any = 0  # For some columns, sums over the blocks: of 1, their mean, its square, and their variance.
    skipped: int = 0
    notes: dict[str, str] = field(default_factory=dict)

    def __iadd__(self, later: "BlockScan") -> "BlockScan":
        self.sizes += later.sizes
        self.means += later.means
        self.targets = list(map(combined, zip(self.targets, later.targets, strict=True)))
        self.moments = self.moments + later.moments
        self.skipped += later.skipped
        self.notes = later.notes | self.notes
        return self

    def sorted_columns(self) -> Array:
        """For each that was examined, whether the data is sorted by it. The first is a target."""
        if not np.ndim(self.moments):
            return np.zeros(1, bool)
        _, mean, square, within = self.moments / self.moments[0]
        between = square - mean**2 * (1 + 1e-12)
        return np.asarray(between > SORTED * (between + within))


def scan_block(blocks: Blocks, cut: Cut | None, block: int) -> BlockScan:
    scan = BlockScan()
    examined = []
    for piece in blocks.read(block, with_inputs=False):
        sides = sides_of(piece, cut)
        found = [TargetSummary.of(piece.y[rows], piece.numbers(rows)) if len(rows) else None for rows in sides]
        notes = {topic_of(note): note for note in piece.notes}
        scan += BlockScan(targets=found, skipped=len(piece.y) - sum(map(len, sides)), notes=notes)
        some = sides[0][:: len(sides[0]) // EXAMINED_ROWS + 1]
        examined += [np.hstack([first_columns(each[some]) for each in (piece.y, *piece.inputs.values())])]
        progress.advance()
    scan.sizes = [[side.samples if side else 0 for side in scan.targets]]
    scan.means = [float(np.nan_to_num(train.mean[0])) if (train := scan.targets[0]) else 0.0]
    if sum(map(len, examined)) >= EXAMINED_ROWS / 8:  # The means of fewer differ by chance.
        values = np.nan_to_num(np.concatenate(examined), posinf=0, neginf=0)
        mean = values.mean(0)
        scan.moments = np.array([np.ones_like(mean), mean, mean**2, values.var(0)])
    return scan


def first_columns(values: Array) -> Array:
    return values.reshape(len(values), math.prod(values.shape[1:]))[:, :EXAMINED_COLUMNS].astype(np.float64)


def topic_of(note: str) -> str:
    """The same for notes that differ only in their counts and examples."""
    return re.sub(r" [\d,]+ .*|: .*", "", note)


def scanned(blocks: Blocks, cut: Cut | None, scanner: Scanner, label: str) -> dict[str, Any]:
    """Every rank calls it. The result is stored with the run: add keys, and never change one."""

    def of_blocks(numbers: range) -> BlockScan:
        return reduce(operator.iadd, (scan_block(blocks, cut, block) for block in numbers))

    scan = reduce(operator.iadd, scanner.map(of_blocks, in_groups(len(blocks)), label), BlockScan())
    if scan.targets[0] is None:
        raise InputError(f"{blocks.file_of(0)}: no sample is left" + " to train on" * (cut is not None))
    notes = [f"in a part of the data, {note}" for note in sorted(scan.notes.values())]
    notes += [f"left out {scan.skipped:,} row(s) with no target"] * bool(scan.skipped)
    return {
        "cut": cut and asdict(cut),
        "sizes": np.array(scan.sizes, np.int64),
        "targets": [side and asdict(side) for side in scan.targets],
        "is_sorted": bool(scan.sorted_columns().any()),
        "keys": np.array(scan.means) if scan.sorted_columns()[0] else None,
        "notes": notes,
    }
