"""A split that is read by blocks. It holds no more than a round of samples."""

import zlib
from collections.abc import Generator
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError, RunError
from dist_engine.comm.communicator import Communicator
from dist_engine.train.data.blocks.blocks import MB, Blocks
from dist_engine.train.data.blocks.cache import BlockCache
from dist_engine.train.data.blocks.order import BlockOrder, Round
from dist_engine.train.data.blocks.scan import Cut, sides_of
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.splits import Draw, Split, checksum_of
from dist_engine.train.data.target_summary import TargetSummary
from dist_engine_ops.core.arrays import Array

# A stored run keeps its number of windows. These two decide its order as well.
RUN_BYTES = 2**14
ROUND_BYTES = 8 * MB

MIXED_BLOCKS = 32  # That a window should have.
LEAST_WINDOW_MB, MOST_WINDOW_MB, MOST_SORTED_WINDOW_MB = 256, 1024, 2048  # A resume waits for a whole window.
KEPT_BYTES = 2048 * MB  # Of validation data, this much stays decoded from one evaluation to the next.
AHEAD_BYTES = 64 * MB
FIRST_SAMPLES = 8
LAG_STEPS = 3  # The most by which another worker's reading can be behind this one's.
WAY_ON = "Once that is mended, the same command resumes the run."


class BlockSplit(Split):
    """One side of a scan. Its `y` has no rows, and gives the shape and type of the targets."""

    shuffles_itself = True

    def __init__(self, blocks: Blocks, scan: dict[str, Any], side: int, scanner: Scanner) -> None:
        self.x: Any = None
        self._blocks = blocks
        self._cut = scan["cut"] and Cut(**scan["cut"])
        self._side = side
        self._sizes = scan["sizes"][:, side]
        self._workers = scanner.group.size
        self._record = np.dtype([(name, dtype, tuple(shape)) for name, dtype, shape in scan["fields"]])
        self.summary = TargetSummary(**scan["targets"][side])
        self.y = np.zeros(0, self._record)["y"]
        self.notes = []
        run_length = max(RUN_BYTES // self._record.itemsize, 1)
        round_runs = max(ROUND_BYTES // (run_length * self._record.itemsize), 1)
        self._order = BlockOrder(self._sizes, scan["windows"], run_length, round_runs, scan["keys"])
        self._starts = self._order.starts
        self._decoded_blocks = BlockCache(scanner.scratch, f"{scan['name']}-{side}", self._decoded)
        self._round: Round | None = None
        self._unread = set[int]()  # Of its runs.
        self._last_used: dict[tuple[int, int], int] = {}  # The step, for each epoch and window that is still needed.
        self._sequence_at: int | None = None

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _decoded(self, block: int) -> Generator[Array]:
        count = 0
        for piece in self._blocks.read(block, with_inputs=True):
            rows = sides_of(piece, self._cut)[self._side]
            records = np.empty(len(rows), self._record)
            for name, values in {**piece.inputs, "y": piece.y}.items():
                records[name] = values if len(rows) == len(values) else values[rows]
            count += len(rows)
            yield records
        if count != self._sizes[block]:
            raise InputError(f"{self._blocks.file_of(block)} has changed since the run began")

    @cached_property
    def _first_records(self) -> Array:
        """The trainer tries the model on these, which need not wait for all of a large block."""
        with closing(self._decoded(int(np.argmax(self._sizes > 0)))) as pieces:
            return next(filter(len, pieces))[:FIRST_SAMPLES].copy()

    def _as_batch(self, records: Array) -> tuple[Any, Array]:
        return self._blocks.model_input(records), np.ascontiguousarray(records["y"])

    def batch(self, indices: Array) -> tuple[Any, Array]:
        """It is fast for neighbouring samples, which is how evaluation asks for them."""
        if not len(indices) or indices.max() < len(self._first_records):
            return self._as_batch(self._first_records[indices])
        records = np.empty(len(indices), self._record)
        owners = np.searchsorted(self._starts, indices, "right") - 1
        if not self._last_used:
            self._look_ahead(int(owners[0]))
        for block in np.unique(owners).tolist():
            own = owners == block
            places = indices[own] - self._starts[block]
            span = np.empty(np.ptp(places) + 1, self._record)
            self._decoded_blocks.read_into(span, block, int(places.min()))
            records[own] = span[places - places.min()]
        return self._as_batch(records)

    def _look_ahead(self, block: int) -> None:
        if block == self._sequence_at:
            return
        self._sequence_at = block
        size = self._record.itemsize
        kept, behind, ahead = np.searchsorted(
            self._starts * size, [KEPT_BYTES, *(self._starts[block] * size + np.array([-1, 1]) * AHEAD_BYTES)]
        )
        ahead = min(max(ahead, block + self._workers + 1), len(self._sizes))
        wanted = [*range(block, ahead), *range(max(behind - 1, 0), block), *range(min(kept, len(self._sizes)))]
        self._decoded_blocks.want([each for each in dict.fromkeys(wanted) if self._sizes[each]])

    def drawn(self, indices: Array, draw: Draw) -> tuple[Any, Array]:
        """`indices` are neighbouring positions in the epoch's order."""
        rounds = self._order.rounds(draw.seed, draw.epoch, range(indices[0], indices[-1] + 1))
        try:
            parts = [self._from_round(found, picks, draw) for found, picks in rounds]
        except InputError as error:
            raise RunError(f"{str(error).partition('. Run it again')[0].rstrip('.')}. {WAY_ON}") from None
        return self._as_batch(parts[0] if len(parts) == 1 else np.concatenate(parts))

    @cached_property
    def _buffer(self) -> Array:
        return np.empty((self._order.round_runs, self._order.run_length), self._record)

    def _from_round(self, found: Round, picks: Array, draw: Draw) -> Array:
        """Only the runs that this worker needs are read."""
        self._keep_windows(found, draw)
        if found is not self._round:
            self._round = found
            self._unread = set(range(len(found.blocks)))
        for run in self._unread.intersection((picks // self._order.run_length).tolist()) if self._unread else ():
            self._decoded_blocks.read_into(
                self._buffer[run, : found.lengths[run]], found.blocks[run], found.firsts[run]
            )
            self._unread.remove(run)
        return self._buffer.reshape(-1).take(picks)

    def _keep_windows(self, found: Round, draw: Draw) -> None:
        """The present one, the next, and any that another worker may still be in."""
        present = found.epoch, found.window
        earlier = self._last_used
        self._last_used = {key: step for key, step in earlier.items() if abs(draw.step - step) <= LAG_STEPS}
        self._last_used[present] = draw.step
        if self._last_used.keys() != earlier.keys():
            windows = [present, *self._last_used, (found.epoch, found.window + 1)]
            blocks = np.concatenate([self._order.window(draw.seed, *each) for each in windows])
            self._decoded_blocks.want(list(dict.fromkeys(blocks.tolist())))

    def close(self) -> None:
        self._decoded_blocks.clear()
        self._blocks.close()
        self._last_used = {}
        self._sequence_at = None

    def fingerprint(self) -> int:
        return zlib.crc32(self._blocks.identity.encode())

    def checksum(self, group: Communicator) -> int:
        return checksum_of([np.frombuffer(self._blocks.identity.encode(), np.uint8), self._sizes])


def window_count(sizes: Array, record_bytes: int, shuffle_mb: float | None, is_sorted: bool) -> int:
    """Large blocks get a large window, and a larger one yet if the data is sorted."""
    total = int(sizes.sum()) * record_bytes
    most = MOST_SORTED_WINDOW_MB if is_sorted else MOST_WINDOW_MB
    usual = np.clip(MIXED_BLOCKS * total / np.count_nonzero(sizes) / MB, LEAST_WINDOW_MB, most)
    return int(np.clip(np.ceil(total / ((shuffle_mb or usual) * MB)), 1, np.count_nonzero(sizes)))
