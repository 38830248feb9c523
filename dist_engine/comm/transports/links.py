"""Messages between ranks that share no memory. Each backend provides these."""

from collections.abc import Sequence
from typing import Protocol

from dist_engine.comm.transports.base import Gather, Poll
from dist_engine_ops.core.arrays import Array

Message = tuple[int, Array]  # The other rank, and bytes that are not empty.


class Link(Protocol):
    """One channel's connections. The messages from one rank to another arrive in the order in which they were sent."""

    slice_bytes: int  # Large arrays travel in slices of this size, several at a time.

    def start(self, sends: Sequence[Message], receives: Sequence[Message]) -> Poll:
        """The arrays belong to the link until the poll says that all is done. A message may fill only a part of one."""


class Network(Protocol):
    def open(self, peers: Sequence[int], gather: Gather) -> Link:
        """Every rank calls it, each with the ranks that it will talk to. Those must name it in turn."""
