"""Collectives over a link, among one rank of each host.

A collective's first message to each peer begins with a header, which holds a checksum of the call. A small payload is
part of that message, and a large one is sent right behind it. So comparing the calls costs no round trip.
"""

import itertools
import pickle
import struct
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dist_engine.base.ranges import even_parts, parts_of
from dist_engine.comm.transports.base import DisagreementError, Poll, Transport, Visit, Wait, pieces_of
from dist_engine.comm.transports.combining import Combiner
from dist_engine.comm.transports.links import Link
from dist_engine_ops.core.arrays import Array

HEADER = struct.Struct("<qq")  # The checksum, and the payload's length.
UNLIKE = -1  # The checksum of a host whose own ranks disagree.
INLINE_BYTES = 2**18  # Of all the payloads that one rank sends with its headers.
SPARE_BYTES = 2**17  # Sending so much more costs about as much as a round trip.
LEAST_SLICE_BYTES = 2**16
CACHE_LINE = 64
IN_FLIGHT = 4  # Slices. The link goes on with the others while one is summed.

Verdict = Callable[[dict[int, str]], object]  # Is told every rank's call if they differ, and otherwise none.


class Arrival(NamedTuple):
    place: slice  # Within this rank's part.
    sent: list[Array]  # This rank's piece of every part.
    received: list[Array]  # Every rank's piece of this rank's part.


def as_bytes(array: Array) -> Array:
    return array.view(np.uint8)


class NetworkTransport(Transport):
    """Among `members`, two or more of the job's ranks. `rank`, roots and parts go by the index in that list."""

    def __init__(self, link: Link, members: Sequence[int], member: int) -> None:
        self.rank = members.index(member)
        self.size = size = len(members)
        self._link = link
        self._members = members
        # Each begins with its own neighbour, so that not all send to one host at once.
        self._peers = [(self.rank + distance) % size for distance in range(1, size)]
        self._unchecked: dict[int, str] = {}
        self._verdict: Verdict | None = None
        self._inline_bytes = INLINE_BYTES // (size - 1)
        self._inboxes = [np.empty(HEADER.size + self._inline_bytes, np.uint8) for _ in members]
        self._slice_bytes = max(link.slice_bytes // (size - 1), LEAST_SLICE_BYTES) // CACHE_LINE * CACHE_LINE
        self._buffers = np.empty((IN_FLIGHT, size, self._slice_bytes), np.uint8)

    def begin(self, call: str, wait: Wait) -> None:
        self._unchecked = {self._members[self.rank]: call}

    def begin_for(self, calls: dict[int, str], verdict: Verdict) -> None:
        """On behalf of a host's ranks."""
        self._unchecked = calls
        self._verdict = verdict

    def _start(self, outgoing: Sequence[Array], incoming: Sequence[Array], wait: Wait) -> Poll:
        """Begin to send `outgoing[k]` to rank k, and to receive `incoming[k]` from it."""
        if self._unchecked:
            return self._start_checked(outgoing, incoming, wait)
        sends, receives = (
            [(self._members[peer], as_bytes(arrays[peer])) for peer in self._peers if len(arrays[peer])]
            for arrays in (outgoing, incoming)
        )
        return self._link.start(sends, receives)

    def _start_checked(self, outgoing: Sequence[Array], incoming: Sequence[Array], wait: Wait) -> Poll:
        calls = self._unchecked
        self._unchecked = {}
        call, *others = set(calls.values())
        checksum = UNLIKE if others else zlib.crc32(call.encode())
        sent = self._send_with_headers(checksum, outgoing)
        headers = self._receive_headers(wait)
        if others or any(theirs != checksum for theirs, _ in headers.values()):
            self._receive_payloads(headers, wait)
            wait(sent)
            calls = self._everyones_calls(calls, wait)
            if self._verdict is not None:
                self._verdict(calls)
            raise DisagreementError(calls)
        receives = []
        for peer, (_, length) in headers.items():
            if length > self._inline_bytes:
                receives.append((self._members[peer], as_bytes(incoming[peer])))
            elif length:
                as_bytes(incoming[peer])[:] = self._inboxes[peer][HEADER.size : HEADER.size + length]
        received = self._link.start([], receives) if receives else sent
        if self._verdict is not None:
            self._verdict({})
        return lambda seconds: received(seconds) and sent(seconds)

    def _send_with_headers(self, checksum: int, outgoing: Sequence[Array]) -> Poll:
        sends = []
        for peer in self._peers:
            payload = as_bytes(outgoing[peer])
            header = np.frombuffer(HEADER.pack(checksum, len(payload)), np.uint8)
            messages = (header, payload) if len(payload) > self._inline_bytes else [np.concatenate((header, payload))]
            sends += [(self._members[peer], message) for message in messages]
        return self._link.start(sends, [])

    def _receive_headers(self, wait: Wait) -> dict[int, tuple[int, int]]:
        wait(self._link.start([], [(self._members[peer], self._inboxes[peer]) for peer in self._peers]))
        return {peer: HEADER.unpack_from(self._inboxes[peer].data) for peer in self._peers}

    def _receive_payloads(self, headers: dict[int, tuple[int, int]], wait: Wait) -> list[Array]:
        """Of whatever lengths their headers give."""
        payloads = {peer: self._inboxes[peer][HEADER.size :][:length] for peer, (_, length) in headers.items()}
        behind = {
            peer: np.empty(length, np.uint8) for peer, (_, length) in headers.items() if length > self._inline_bytes
        }
        wait(self._link.start([], [(self._members[peer], payload) for peer, payload in behind.items()]))
        return list((payloads | behind).values())

    def _everyones_calls(self, own: dict[int, str], wait: Wait) -> dict[int, str]:
        sent = self._send_with_headers(UNLIKE, [np.frombuffer(pickle.dumps(own), np.uint8)] * self.size)
        theirs = [pickle.loads(payload.data) for payload in self._receive_payloads(self._receive_headers(wait), wait)]
        wait(sent)
        return dict(itertools.chain(own.items(), *(calls.items() for calls in theirs)))

    def exchange(self, outgoing: Sequence[Array], incoming: Sequence[Array], wait: Wait) -> None:
        """Send `outgoing[k]` to rank k, and receive `incoming[k]` from it."""
        in_flight: deque[Poll] = deque()
        for _, pieces in pieces_of([*outgoing, *incoming], self._slice_bytes):
            if len(in_flight) == IN_FLIGHT:
                wait(in_flight.popleft())
            in_flight.append(self._start(pieces[: self.size], pieces[self.size :], wait))
        for poll in in_flight:
            wait(poll)

    def _arrivals(self, parts: Sequence[Array], wait: Wait) -> Iterator[Arrival]:
        """An all-to-all, slice by slice."""
        in_flight: deque[tuple[Poll, Arrival]] = deque()

        def oldest() -> Arrival:
            poll, arrival = in_flight.popleft()
            wait(poll)
            return arrival

        for number, (start, pieces) in enumerate(pieces_of(parts, self._slice_bytes)):
            if len(in_flight) == IN_FLIGHT:
                yield oldest()
            own = pieces[self.rank]
            received = list(self._buffers[number % IN_FLIGHT, :, : own.nbytes].view(own.dtype))
            received[self.rank] = own
            arrival = Arrival(slice(start, start + len(own)), pieces, received)
            in_flight.append((self._start(pieces, received, wait), arrival))
        while in_flight:
            yield oldest()

    def all_to_all(self, parts: Sequence[Array], visit: Visit, wait: Wait) -> None:
        for place, _, received in self._arrivals(parts, wait):
            visit(place, received)

    def all_gather(self, parts: Sequence[Array], wait: Wait) -> None:
        self.exchange([parts[self.rank]] * self.size, parts, wait)

    def _takes_one_round(self, nbytes: int) -> bool:
        """Whether to send everything to everyone. Between two hosts that is no more than two rounds would send."""
        size = self.size
        return nbytes * (size - 1) * (size - 2) <= SPARE_BYTES * size

    def broadcast(self, array: Array, root: int, wait: Wait) -> None:
        """A large array leaves the root once, and the others pass on a part each."""
        if self._takes_one_round(array.nbytes):
            super().broadcast(array, root, wait)
            return
        parts = even_parts(array, self.size - 1)
        parts.insert(root, array[:0])
        nothing = [array[:0]] * self.size
        if self.rank == root:
            self.exchange(parts, nothing, wait)
            return
        own = parts[self.rank]
        self.exchange(nothing, [own if rank == root else array[:0] for rank in range(self.size)], wait)
        self.exchange([array[:0] if rank == root else own for rank in range(self.size)], parts, wait)

    def all_reduce(self, array: Array, combiner: Combiner, wait: Wait) -> None:
        if self._takes_one_round(array.nbytes):
            for place, _, received in self._arrivals([array] * self.size, wait):
                if self.rank > 1:
                    received[self.rank] = array[place].copy()
                combiner.fold(received, array[place])
            return
        returning = []
        for _, pieces, received in self._arrivals(even_parts(array, self.size), wait):
            combiner.fold_into(pieces[self.rank], received, self.rank)
            returning.append(self._start([pieces[self.rank]] * self.size, pieces, wait))
        for poll in returning:
            wait(poll)

    def sum_together(self, arrays: Sequence[Array], wait: Wait) -> None:
        sizes = [array.nbytes for array in arrays]
        if not self._takes_one_round(sum(sizes)):
            super().sum_together(arrays, wait)
            return
        joined = list(np.empty((self.size, sum(sizes)), np.uint8))
        np.concatenate([as_bytes(array) for array in arrays], out=joined[self.rank])
        wait(self._start([joined[self.rank]] * self.size, joined, wait))
        for array, *by_rank in zip(arrays, *(parts_of(each, sizes) for each in joined), strict=True):
            Combiner().fold([part.view(array.dtype) for part in by_rank], array)
