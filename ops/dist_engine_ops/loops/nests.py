"""Nested loops over a table of axes, of which threads divide the outermost."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from numba.core import cgutils

from dist_engine_ops.loops.elementwise import ADDRESS, DATA_OFFSET, LoopWriter
from dist_engine_ops.loops.instructions import INDEX


class NestWriter(LoopWriter):
    """The loop's last two arguments are where to start and stop on the table's first axis."""

    @contextmanager
    def nest(self, numbers: Iterable[int], starts: dict[int, Any] | None = None) -> Iterator[dict[int, Any]]:
        """Gives each array's address inside loops over these axes."""
        starts = starts or {at: self._read(self.arguments[at], INDEX(DATA_OFFSET), ADDRESS) for at in self.arrays}
        with ExitStack() as stack:
            for number in numbers:
                length, steps = self._axis(number)
                bounds = (INDEX(0), length) if number else self.arguments[-2:]
                position, _ = stack.enter_context(cgutils.for_range_slice(self.builder, *bounds, INDEX(1), INDEX))
                starts = self._moved(starts, steps, position)
            yield starts
