"""Collectives over several hosts: shared memory within each, and one copy of the data between them.

The k-th ranks of all hosts form lane k, so there are as many lanes as the smallest host has ranks. Each lane carries a
part of a large array. A small one takes only the first lane, whose ranks, the leaders, also compare the hosts' calls.
"""

import pickle
from collections.abc import Sequence

import numpy as np

from dist_engine.base.ranges import even_parts, parts_of
from dist_engine.comm.transports.base import DisagreementError, SingleRankTransport, Transport, Visit, Wait, pieces_of
from dist_engine.comm.transports.combining import Combiner
from dist_engine.comm.transports.network import NetworkTransport
from dist_engine.comm.transports.shared_memory import SharedMemoryTransport
from dist_engine_ops.core.arrays import Array

LEADER = 0  # As a rank within its host.
LANE_BYTES = 2**18  # The least that is worth a lane's messages.
# A larger array takes several rounds, so that ranks that are in no lane also see a slow link advance.
ROUND_BYTES = 2**23


class Staging:
    """One array with a place for each rank's part, ordered by lane, then by host and then by rank.

    A host's rank that is in no lane is served by the lane of its number modulo the lanes.
    """

    def __init__(self, hosts: Sequence[Sequence[int]], lanes: int, parts: Sequence[Array]) -> None:
        served = [[host[lane::lanes] for host in hosts] for lane in range(lanes)]
        self.sizes = [[sum(len(parts[rank]) for rank in ranks) for ranks in lane] for lane in served]
        order = [rank for lane in served for ranks in lane for rank in ranks]
        array = np.empty(sum(map(len, parts)), parts[0].dtype)
        self.by_lane = parts_of(array, map(sum, self.sizes))
        self.by_rank = dict(zip(order, parts_of(array, (len(parts[rank]) for rank in order)), strict=True))

    def by_host(self, lane: int) -> list[Array]:
        return parts_of(self.by_lane[lane], self.sizes[lane])

    def fill(self, parts: Sequence[Array], ranks: Sequence[int]) -> None:
        for rank in ranks:
            self.by_rank[rank][:] = parts[rank]


class HierarchicalTransport(Transport):
    """`hosts` has each host's ranks. `within` joins this host's, and `between` this rank's lane, if it is in one."""

    def __init__(
        self,
        hosts: Sequence[Sequence[int]],
        rank: int,
        within: SharedMemoryTransport | SingleRankTransport,
        between: NetworkTransport | None,
    ) -> None:
        self.rank = rank
        self.size = sum(map(len, hosts))
        self._hosts = hosts
        self._place = next(place for place, host in enumerate(hosts) if rank in host)
        self._host = hosts[self._place]
        self._within = within
        self._between = between
        self._lanes = min(map(len, hosts))
        self._awaits_verdict = False

    def begin(self, call: str, wait: Wait) -> None:
        calls = self._within.gather_calls(call, wait)
        if self._within.rank == LEADER and self._between is not None:
            self._between.begin_for(dict(zip(self._host, calls, strict=True)), lambda found: self._tell(found, wait))
        else:
            self._awaits_verdict = True
        if len(set(calls)) > 1 and (between := self._lane(1, wait)):
            between.sum_together([np.zeros(1)], wait)  # It raises, with the other hosts' calls too.

    def _tell(self, unlike_calls: dict[int, str], wait: Wait) -> dict[int, str]:
        """Every rank of the host calls it, and gets the leader's."""
        content = bytearray(pickle.dumps(unlike_calls) if unlike_calls else b"")
        self._within.broadcast(length := np.array([len(content)]), LEADER, wait)
        if not length[0]:
            return {}
        content = content.ljust(length[0])
        self._within.broadcast(np.frombuffer(content, np.uint8), LEADER, wait)
        return dict(pickle.loads(content))

    def _lane(self, lanes: int, wait: Wait) -> NetworkTransport | None:
        """This rank's, if it is among the first so many. The leader sends at once, and the others once it allows."""
        if self._awaits_verdict:
            self._awaits_verdict = False
            if unlike_calls := self._tell({}, wait):
                raise DisagreementError(unlike_calls)
        return self._between if self._within.rank < lanes else None

    def _lanes_for(self, nbytes: int) -> int:
        return min(max(nbytes // LANE_BYTES, 1), self._lanes)

    def _for_host(self, by_lane: Sequence[Array]) -> list[Array]:
        """With an empty part for each of this host's other ranks."""
        return [*by_lane, *[by_lane[0][:0]] * (len(self._host) - len(by_lane))]

    def all_reduce(self, array: Array, combiner: Combiner, wait: Wait) -> None:
        for _, (piece,) in pieces_of([array], ROUND_BYTES):
            self._reduce_piece(piece, combiner, wait)

    def _reduce_piece(self, array: Array, combiner: Combiner, wait: Wait) -> None:
        lanes = self._lanes_for(array.nbytes)
        parts = self._for_host(even_parts(array, lanes))
        unscaled = combiner._replace(factor=1.0)
        if lanes == len(self._host):
            self._within.reduce_scatter(parts, unscaled, wait)
        else:
            self._within.all_reduce(array, unscaled, wait)  # So that all ranks share the adding.
        if between := self._lane(lanes, wait):
            between.all_reduce(parts[self._within.rank], combiner, wait)
        self._within.all_gather(parts, wait)

    def sum_together(self, arrays: Sequence[Array], wait: Wait) -> None:
        self._within.sum_together(arrays, wait)
        if between := self._lane(1, wait):
            between.sum_together(arrays, wait)
        for array in arrays:
            self._within.broadcast(array, LEADER, wait)

    def broadcast(self, array: Array, root: int, wait: Wait) -> None:
        for _, (piece,) in pieces_of([array], ROUND_BYTES):
            self._broadcast_piece(piece, root, wait)

    def _broadcast_piece(self, array: Array, root: int, wait: Wait) -> None:
        lanes = self._lanes_for(array.nbytes)
        parts = self._for_host(even_parts(array, lanes))
        if root in self._host:
            self._within.broadcast(array, self._host.index(root), wait)
        if between := self._lane(lanes, wait):
            source = next(place for place, host in enumerate(self._hosts) if root in host)
            between.broadcast(parts[self._within.rank], source, wait)
        if root not in self._host:
            self._within.all_gather(parts, wait)

    def all_gather(self, parts: Sequence[Array], wait: Wait) -> None:
        lanes = self._lanes_for(sum(part.nbytes for part in parts))
        staging = Staging(self._hosts, lanes, parts)
        self._within.all_gather([parts[rank] for rank in self._host], wait)
        if between := self._lane(lanes, wait):
            staging.fill(parts, self._host[self._within.rank :: lanes])
            between.all_gather(staging.by_host(self._within.rank), wait)
        self._within.all_gather(self._for_host(staging.by_lane), wait)
        for rank, part in staging.by_rank.items():
            if rank not in self._host:
                parts[rank][:] = part

    def reduce_scatter(self, parts: Sequence[Array], combiner: Combiner, wait: Wait) -> None:
        lanes = self._lanes_for(sum(part.nbytes for part in parts))
        staging = Staging(self._hosts, lanes, parts)
        staging.fill(parts, range(self.size))
        self._within.reduce_scatter(self._for_host(staging.by_lane), combiner._replace(factor=1.0), wait)
        if between := self._lane(lanes, wait):
            between.reduce_scatter(staging.by_host(self._within.rank), combiner, wait)
        self._within.all_gather(self._for_host([staging.by_host(lane)[self._place] for lane in range(lanes)]), wait)
        parts[self.rank][:] = staging.by_rank[self.rank]

    def all_to_all(self, parts: Sequence[Array], visit: Visit, wait: Wait) -> None:
        senders = np.argsort([rank for host in self._hosts for rank in host])
        for start, pieces in pieces_of(parts, ROUND_BYTES // self.size):
            table = self._own_columns(self._across_hosts(pieces, wait), pieces, wait)
            visit(slice(start, start + table.shape[1]), [table[row] for row in senders])

    def _across_hosts(self, pieces: Sequence[Array], wait: Wait) -> Array | None:
        """On a lane's rank, a table with a row for every sender and a run of columns for each rank that it serves."""
        staging = Staging(self._hosts, self._lanes, pieces)
        staging.fill(pieces, range(self.size))
        by_lane = self._for_host(staging.by_lane)
        lane = self._within.rank
        outgoing = np.empty((len(self._host), len(by_lane[lane])), pieces[0].dtype)
        self._within.all_to_all(by_lane, lambda place, rows: np.copyto(outgoing[:, place], rows), wait)
        if (between := self._lane(self._lanes, wait)) is None:
            return None
        width = staging.sizes[lane][self._place]
        table = np.empty((self.size, width), outgoing.dtype)
        sent = [columns.T.ravel() for columns in parts_of(outgoing.T, staging.sizes[lane])]
        received = parts_of(table.reshape(-1), (len(host) * width for host in self._hosts))
        received[self._place][:] = sent[self._place]
        between.exchange(sent, received, wait)
        return table

    def _own_columns(self, table: Array | None, pieces: Sequence[Array], wait: Wait) -> Array:
        """The lanes' ranks pass on what they have received for the ranks that are in no lane."""
        own: Array = table
        widths = [len(pieces[rank]) for rank in self._host]
        if table is not None:
            served = [columns.T for columns in parts_of(table.T, widths[self._within.rank :: self._lanes])]
            own = served[0]
        for receiver in range(self._lanes, len(self._host)):
            turn, lane = divmod(receiver, self._lanes)
            columns = np.empty((self.size, widths[receiver]), pieces[0].dtype)
            if self._within.rank == lane:
                columns[...] = served[turn]
            self._within.broadcast(columns.reshape(-1), lane, wait)
            if self._within.rank == receiver:
                own = columns
        return own
