"""Choosing each channel's transport: shared memory wherever ranks can have it, and messages elsewhere."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from dist_engine.base.messages import name_ranks, warn
from dist_engine.comm.transports.base import SingleRankTransport, Transport, Wait
from dist_engine.comm.transports.hierarchy import HierarchicalTransport, SingleRankNode
from dist_engine.comm.transports.messages import MessageQueue, MessageTransport
from dist_engine.comm.transports.segments import Segment, share_segment
from dist_engine.comm.transports.shared_memory import SharedMemoryTransport


class Routes:
    """`hosts` names each rank's node. The ranks of a node are consecutive."""

    def __init__(self, queue: MessageQueue, rank: int, hosts: Sequence[Hashable]) -> None:
        self._queue = queue
        self._rank = rank
        self._size = len(hosts)
        node_sizes = [len(list(ranks)) for _, ranks in itertools.groupby(hosts)]
        bounds = [0, *itertools.accumulate(node_sizes)]
        self._nodes = [range(start, stop) for start, stop in itertools.pairwise(bounds)]

    def connect(self, channel: str, wait: Wait) -> Transport:
        """Every rank calls it."""
        if self._size == 1:
            return SingleRankTransport()
        segment, nodes = self._share_memory(channel, wait)
        rank = self._rank
        leaders = [node.start for node in nodes]
        if len(nodes) == self._size:
            return MessageTransport(self._queue, channel, leaders, rank, self.connect)
        local_rank = rank - max(leader for leader in leaders if leader <= rank)
        within = None if segment is None else SharedMemoryTransport(segment, local_rank, self.connect)
        if within is not None and len(nodes) == 1:
            return within
        between = MessageTransport(self._queue, channel, leaders, rank, self.connect) if rank in leaders else None
        return HierarchicalTransport(nodes, rank, within or SingleRankNode(), between, self.connect)

    def _share_memory(self, channel: str, wait: Wait) -> tuple[Segment | None, list[range]]:
        """This rank's segment, and the runs of ranks that share one. Where that fails, each rank counts as a node."""
        node = next(node for node in self._nodes if self._rank in node)
        segment, problems = share_segment(node, self._rank, lambda tag, own: self._gather((channel, tag), own, wait))
        runs: list[range] = []
        for ranks in self._nodes:
            cause = next((problems[rank] for rank in ranks if problems[rank]), None)
            if cause is None:
                runs.append(ranks)
                continue
            runs.extend(range(rank, rank + 1) for rank in ranks)
            if self._rank == ranks.start:
                warn(f"{name_ranks(list(ranks))} cannot share memory ({cause}), and use the slower object store")
            if self._rank in ranks:
                segment = None
        return segment, runs

    def _gather(self, tag: Hashable, value: Any, wait: Wait) -> list[Any]:
        """Every rank's value. Rank 0 relays them, so that the number of messages is linear in the ranks."""
        if self._rank:
            self._queue.send(tag, {0: (value, None)})
            [(relayed, _)] = self._queue.receive(tag, [0], wait)
            return list(relayed)
        others = range(1, self._size)
        received = self._queue.receive(tag, others, wait)
        values = [value, *(theirs for theirs, _ in received)]
        self._queue.send(tag, dict.fromkeys(others, (values, None)))
        return values
