"""Collectives made of one-way messages, for ranks that share no memory."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from dist_engine.base.ranges import even_bounds
from dist_engine.comm.transports.base import ReduceOp, Transport, Wait, disagreement
from dist_engine.comm.transports.shared_memory import Connect, fold
from dist_engine_ops.core.arrays import Array

ONE_ROUND_BYTES = 2**18  # Up to here, sending everything to everyone costs less than a second round of messages.

Message = tuple[Any, Array | None]  # A small header, and an array of any size.


class MessageQueue(Protocol):
    """Point-to-point messages among all the ranks of a job. Any thread may use it. A sender uses a tag only once."""

    def send(self, tag: Hashable, messages: Mapping[int, Message]) -> None:
        """One to each of these ranks. It returns at once, and the arrays may then be changed."""

    def receive(self, tag: Hashable, senders: Sequence[int], wait: Wait) -> list[Message]: ...


class MessageTransport(Transport):
    """Among `ranks`, some or all of the job's. Roots, parts and results go by the index in that list."""

    capacity = 2**24  # A round of messages takes milliseconds, so a whole bucket is sent in one.

    def __init__(self, queue: MessageQueue, channel: str, ranks: Sequence[int], rank: int, connect: Connect) -> None:
        self._queue = queue
        self._channel = channel
        self._ranks = ranks
        self._connect = connect
        self._rank = rank
        self._index = ranks.index(rank)
        self._others = [other for other in ranks if other != rank]
        self._rounds = itertools.count()
        self._unchecked: Mapping[int, str] = {}
        self.disagreed = False  # In the latest round.

    def begin(self, call: str, wait: Wait) -> None:
        self.begin_for({self._rank: call})

    def begin_for(self, calls: Mapping[int, str]) -> None:
        """On behalf of several ranks. Their calls are the header of the next round's messages."""
        self._unchecked = calls

    def all_to_all(self, parts: Sequence[Array | None], wait: Wait) -> list[Any]:
        """One round of messages, of which every other operation is made. Here parts may have any shape, or be None."""
        tag = (self._channel, next(self._rounds))
        header = self._unchecked
        self._unchecked = {}
        self.disagreed = False
        messages = {rank: (header, part) for rank, part in zip(self._ranks, parts, strict=True)}
        own = messages.pop(self._rank)
        self._queue.send(tag, messages)
        received = self._queue.receive(tag, self._others, wait)
        received.insert(self._index, own)
        calls = {rank: call for theirs, _ in received for rank, call in theirs.items()}
        if len(set(calls.values())) > 1:
            self.disagreed = True
            raise disagreement(calls)
        return [part for _, part in received]

    def all_reduce(self, array: Array, op: ReduceOp, wait: Wait) -> None:
        size = len(self._ranks)
        if size == 2:
            fold(op, self.all_to_all([array] * size, wait), array)
        elif array.nbytes <= ONE_ROUND_BYTES:
            fold(op, self.all_to_all([array.copy()] * size, wait), array)
        else:
            parts = np.split(array, even_bounds(len(array), size)[1:-1])
            own = np.empty_like(parts[self._index])
            fold(op, self.all_to_all(parts, wait), own)
            np.concatenate(self.all_to_all([own] * size, wait), out=array)

    def broadcast(self, array: Array, root: int, wait: Wait) -> None:
        array[:] = self.all_to_all([array if self._index == root else None] * len(self._ranks), wait)[root]

    def all_gather(self, array: Array, sizes: Sequence[int], wait: Wait) -> Sequence[Array]:
        return self.all_to_all([array] * len(self._ranks), wait)

    def barrier(self, wait: Wait) -> None:
        self.all_to_all([None] * len(self._ranks), wait)

    def duplicate(self, name: str, wait: Wait) -> Transport:
        self.barrier(wait)
        return self._connect(name, wait)
