"""Collectives made of one-way messages, for ranks that share no memory."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from dist_engine.base.ranges import even_bounds
from dist_engine.comm.transports.base import ReduceOp, Transport, Wait, disagreement
from dist_engine.comm.transports.shared_memory import Connect, fold
from dist_engine_ops.core.arrays import Array

ONE_HOP_BYTES = 2**18  # Up to here, sending everything to everyone costs less than a second hop.

Letter = tuple[Any, Array | None]  # A small value, and an array of any size.


class Post(Protocol):
    """Delivers letters among all the ranks of a job. Any thread may use it. A sender uses a label only once."""

    def send(self, label: Hashable, letters: Mapping[int, Letter]) -> None:
        """One to each of these ranks. It returns at once, and the arrays may then be changed."""

    def receive(self, label: Hashable, senders: Sequence[int], wait: Wait) -> list[Letter]: ...


class MailTransport(Transport):
    """Among `members`, which are ranks of the job. Roots, parts and results go by the place in that list."""

    capacity = 2**24  # A hop takes milliseconds, so a whole bucket travels at once.

    def __init__(self, post: Post, channel: str, members: Sequence[int], rank: int, connect: Connect) -> None:
        self._post, self._channel, self._members, self._connect = post, channel, members, connect
        self._rank = rank
        self._place = members.index(rank)
        self._others = [member for member in members if member != rank]
        self._hops = itertools.count()
        self._unchecked: Mapping[int, str] = {}
        self.disagreed = False  # In the latest hop.

    def meet(self, call: str, wait: Wait) -> None:
        self.meet_for({self._rank: call})

    def meet_for(self, calls: Mapping[int, str]) -> None:
        """On behalf of several ranks. Their calls ride with the next hop."""
        self._unchecked = calls

    def hop(self, arrays: Sequence[Array | None], wait: Wait) -> list[Any]:
        """Send `arrays[k]` to member k, and return what each member has sent here."""
        label = (self._channel, next(self._hops))
        own = self._unchecked
        self._unchecked = {}
        self.disagreed = False
        letters = {member: (own, array) for member, array in zip(self._members, arrays, strict=True)}
        kept = letters.pop(self._rank)
        self._post.send(label, letters)
        received = self._post.receive(label, self._others, wait)
        received.insert(self._place, kept)
        calls = {rank: call for theirs, _ in received for rank, call in theirs.items()}
        if len(set(calls.values())) > 1:
            self.disagreed = True
            raise disagreement(calls)
        return [array for _, array in received]

    def all_reduce(self, array: Array, op: ReduceOp, wait: Wait) -> None:
        size = len(self._members)
        if size == 2:
            fold(op, self.hop([array] * size, wait), array)
        elif array.nbytes <= ONE_HOP_BYTES:
            fold(op, self.hop([array.copy()] * size, wait), array)
        else:
            parts = np.split(array, even_bounds(len(array), size)[1:-1])
            fold(op, self.hop(parts, wait), own := np.empty_like(parts[self._place]))
            np.concatenate(self.hop([own] * size, wait), out=array)

    def broadcast(self, array: Array, root: int, wait: Wait) -> None:
        array[:] = self.hop([array if self._place == root else None] * len(self._members), wait)[root]

    def share(self, array: Array, sizes: Sequence[int], wait: Wait) -> Sequence[Array]:
        return self.hop([array] * len(self._members), wait)

    def deal(self, parts: Sequence[Array], wait: Wait) -> Sequence[Array]:
        return self.hop(parts, wait)

    def barrier(self, wait: Wait) -> None:
        self.hop([None] * len(self._members), wait)

    def duplicate(self, name: str, wait: Wait) -> Transport:
        self.barrier(wait)
        return self._connect(name, wait)
