"""Choosing each channel's transport: shared memory wherever ranks can have it, and the network elsewhere."""

from collections.abc import Hashable, Sequence

from dist_engine.base.messages import name_ranks, warn
from dist_engine.comm.transports.base import Gather, SingleRankTransport, Transport
from dist_engine.comm.transports.hierarchy import HierarchicalTransport
from dist_engine.comm.transports.links import Network
from dist_engine.comm.transports.network import NetworkTransport
from dist_engine.comm.transports.segments import Segment, share_segment
from dist_engine.comm.transports.shared_memory import SharedMemoryTransport


class Routes:
    """`hosts` names each rank's host. A host's ranks need not be consecutive."""

    def __init__(self, network: Network, rank: int, hosts: Sequence[Hashable]) -> None:
        self._network = network
        self._rank = rank
        self._size = len(hosts)
        by_name: dict[Hashable, list[int]] = {}
        for other, name in enumerate(hosts):
            by_name.setdefault(name, []).append(other)
        self._hosts = list(by_name.values())
        self._has_warned = False

    def connect(self, gather: Gather) -> Transport:
        """Every rank calls it."""
        if self._size == 1:
            return SingleRankTransport()
        segment, hosts = self._share_memory(gather)
        rank = self._rank
        local_rank = next(host.index(rank) for host in hosts if rank in host)
        within = SingleRankTransport() if segment is None else SharedMemoryTransport(segment, local_rank)
        if len(hosts) == 1:
            return within
        lane = [host[local_rank] for host in hosts] if local_rank < min(map(len, hosts)) else []
        link = self._network.open([other for other in lane if other != rank], gather)
        between = NetworkTransport(link, lane, rank) if lane else None
        if between is not None and lane == list(range(self._size)):
            return between
        return HierarchicalTransport(hosts, rank, within, between)

    def _share_memory(self, gather: Gather) -> tuple[Segment | None, list[list[int]]]:
        """This rank's segment, and the groups of ranks that share one. Where that fails, a rank counts as a host."""
        segment, problems = share_segment(next(host for host in self._hosts if self._rank in host), self._rank, gather)
        groups: list[list[int]] = []
        for ranks in self._hosts:
            cause = next((problems[rank] for rank in ranks if problems[rank]), None)
            if cause is None:
                groups.append(ranks)
                continue
            groups.extend([rank] for rank in ranks)
            if self._rank == ranks[0] and not self._has_warned:
                warn(f"{name_ranks(ranks)} cannot share memory ({cause}), and exchange slower messages")
                self._has_warned = True
            if self._rank in ranks:
                segment = None
        return segment, sorted(groups)
