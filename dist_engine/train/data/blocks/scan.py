"""The one pass that counts the samples of each block and sums up their targets, and which samples are held out."""

import re
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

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
SORTED = 0.05  # Data counts as sorted if this much of its targets' variance lies between the blocks.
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


class BlockScan(NamedTuple):
    sizes: list[list[int]]  # For each block, of each side.
    targets: list[TargetSummary | None]  # For each side.
    within: float  # The training targets' squared deviations from the means of their blocks.
    skipped: int
    notes: dict[str, str]


def scan_blocks(blocks: Blocks, cut: Cut | None, numbers: range) -> BlockScan:
    sizes = []
    targets: list[TargetSummary | None] = [None, None]
    within = 0.0
    skipped = 0
    notes: dict[str, str] = {}
    for block in numbers:
        own: list[TargetSummary | None] = [None, None]
        for piece in blocks.read(block, with_inputs=False):
            sides = sides_of(piece, cut)
            found = [TargetSummary.of(piece.y[rows], piece.numbers(rows)) if len(rows) else None for rows in sides]
            own = list(map(combined, zip(own, found, strict=True)))
            skipped += len(piece.y) - sum(map(len, sides))
            notes = {topic_of(note): note for note in piece.notes} | notes
            progress.advance()
        sizes.append([side.samples if side else 0 for side in own])
        within += float(own[0].squares.sum()) if own[0] else 0
        targets = list(map(combined, zip(targets, own, strict=True)))
    return BlockScan(sizes, targets, within, skipped, notes)


def topic_of(note: str) -> str:
    """The same for notes that differ only in their counts and examples."""
    return re.sub(r" [\d,]+ .*|: .*", "", note)


def scanned(blocks: Blocks, cut: Cut | None, scanner: Scanner, label: str) -> dict[str, Any]:
    """Every rank calls it. The result is stored with the run: add keys, and never change one."""
    sizes = []
    targets: list[TargetSummary | None] = [None, None]
    within = 0.0
    skipped = 0
    notes: dict[str, str] = {}
    for part in scanner.map(lambda numbers: scan_blocks(blocks, cut, numbers), in_groups(len(blocks)), label):
        sizes += part.sizes
        targets = list(map(combined, zip(targets, part.targets, strict=True)))
        within += part.within
        skipped += part.skipped
        notes = part.notes | notes
    if (train := targets[0]) is None:
        raise InputError(f"{blocks.file_of(0)}: no sample is left" + " to train on" * (cut is not None))
    remarks = [f"in a part of the data, {note}" for note in sorted(notes.values())]
    remarks += [f"left out {skipped:,} row(s) with no target"] * bool(skipped)
    return {
        "cut": cut and asdict(cut),
        "sizes": np.array(sizes, np.int64),
        "targets": [side and asdict(side) for side in targets],
        "is_sorted": bool(within < (1 - SORTED) * train.squares.sum()),
        "notes": remarks,
    }
