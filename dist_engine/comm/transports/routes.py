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
        bounds = [0, *itertools.accumulate(len(list(ranks)) for _, ranks in itertools.groupby(hosts))]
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
        between = None if local_rank else MessageTransport(self._queue, channel, leaders, rank, self.connect)
        return HierarchicalTransport(nodes, rank, within or SingleRankNode(), between, self.connect)

    def _share_memory(self, channel: str, wait: Wait) -> tuple[Segment | None, list[range]]:
        """This rank's segment, and the runs of ranks that share one. Where that fails, each rank counts as a node."""
        node = next(node for node in self._nodes if self._rank in node)
        segment, problems = share_segment(node, self._rank, lambda tag, own: self._gather((channel, tag), own, wait))
        causes = {each: next(filter(None, problems[each.start : each.stop]), None) for each in self._nodes}
        if causes[node] and self._rank == node.start:
            warn(f"{name_ranks(list(node))} cannot share memory ({causes[node]}), and use the slower object store")
        nodes = [[range(rank, rank + 1) for rank in each] if cause else [each] for each, cause in causes.items()]
        return None if causes[node] else segment, list(itertools.chain(*nodes))

    def _gather(self, tag: Hashable, value: Any, wait: Wait) -> list[Any]:
        """Every rank's value. Rank 0 relays them, so that the number of messages is linear in the ranks."""
        if self._rank:
            self._queue.send(tag, {0: (value, None)})
            return list(self._queue.receive(tag, [0], wait)[0][0])
        others = range(1, self._size)
        values = [value, *(theirs for theirs, _ in self._queue.receive(tag, others, wait))]
        self._queue.send(tag, dict.fromkeys(others, (values, None)))
        return values
