"""From a format's blocks to a run's splits."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from dist_engine.base.messages import counted
from dist_engine.train.data.blocks.blocks import MB, Blocks
from dist_engine.train.data.blocks.scan import Cut, scanned
from dist_engine.train.data.blocks.split import MIXED_BLOCKS, BlockSplit, window_count
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.data.holdout import unscored_notes
from dist_engine.train.data.scanning import Scanner


def record_fields(blocks: Blocks) -> list[list[Any]]:
    """The name, type and shape of each array of a sample."""
    piece = next(piece for block in range(len(blocks)) for piece in blocks.read(block, with_inputs=True))
    arrays = {**piece.inputs, "y": piece.y}
    return [[name, array.dtype.newbyteorder("=").str, list(array.shape[1:])] for name, array in arrays.items()]


def scan_once(
    blocks: Blocks, scanner: Scanner, settings: object, choose_cut: Callable[[], Cut | None], shuffle_mb: float | None
) -> dict[str, Any]:
    """`settings` are all that the blocks' content and the cut depend on, beside the files."""
    subject = ascii([blocks.identity, settings, shuffle_mb])

    def scan() -> dict[str, Any]:
        found = scanned(blocks, choose_cut(), scanner, "scanning the data")
        fields = scanner.group.on_first_rank(lambda: record_fields(blocks))
        size = sum(np.dtype((dtype, tuple(shape))).itemsize for _, dtype, shape in fields)
        windows = window_count(found["sizes"][:, 0], size, shuffle_mb, found["is_sorted"])
        name = hashlib.sha256(subject.encode()).hexdigest()[:16]
        return found | {"name": name, "fields": fields, "record_bytes": size, "windows": windows}

    return scanner.once(subject, scan)


def whole_split(blocks: Blocks, scanner: Scanner, settings: object) -> BlockSplit:
    """For validation, or for a saved run. Every rank of the scanner calls it."""
    scan = scan_once(blocks, scanner, settings, lambda: None, None)
    split = BlockSplit(blocks, scan, 0, scanner)
    split.notes = list(scan["notes"])
    return split


def training_splits(
    blocks: Blocks, scan: dict[str, Any], scanner: Scanner, notes: list[str]
) -> tuple[BlockSplit, BlockSplit | None]:
    train = BlockSplit(blocks, scan, 0, scanner)
    valid = BlockSplit(blocks, scan, 1, scanner) if scan["targets"][1] else None
    notes += scan["notes"]
    if valid is not None:
        notes.append(
            f"held out {len(valid):,} of {len(train) + len(valid):,} samples for validation, {scan['cut']['how']}"
        )
    elif scan["cut"]:
        notes.append("nothing is held out for validation, as the data has too few samples for data.valid_fraction")
    count, windows = int(np.count_nonzero(scan["sizes"][:, 0])), scan["windows"]
    size = len(train) * scan["record_bytes"] / windows / MB
    megabytes = f"{size:,.0f}" if size > 10 else f"{size:.2g}"
    notes.append(f"read as needed, in {counted(count, 'block')}; {megabytes} MB at a time are shuffled in TMPDIR")
    if scan["is_sorted"] and windows > 1 and count < windows * MIXED_BLOCKS / 2:
        notes.append(
            f"the data is sorted, and a window mixes only {counted(count // windows, 'block')}. "
            "Raise data.shuffle_mb, or save the data in smaller row groups or chunks"
        )
    return train, valid


def class_notes(train: BlockSplit, valid: BlockSplit | None, encoding: Encoding) -> list[str]:
    """For targets that are classes."""
    if valid is None:
        return []
    absent = np.setdiff1d(np.flatnonzero(train.summary.counts), np.flatnonzero(valid.summary.counts))
    return unscored_notes(absent, encoding.classes)
