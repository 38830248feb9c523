"""Choosing each channel's transport: shared memory wherever ranks can have it, and mail elsewhere."""

import itertools
import sys
from collections.abc import Hashable, Sequence
from typing import Any

from dist_engine.base.messages import name_ranks
from dist_engine.comm.transports.base import Alone, Transport, Wait
from dist_engine.comm.transports.hierarchy import HierarchicalTransport, Lone
from dist_engine.comm.transports.messages import MailTransport, Post
from dist_engine.comm.transports.segments import Segment, share_segment
from dist_engine.comm.transports.shared_memory import SharedMemoryTransport


class Routes:
    """`places` has each rank's node. The ranks of a node are consecutive."""

    def __init__(self, post: Post, rank: int, places: Sequence[Hashable]) -> None:
        self._post = post
        self._rank = rank
        self._size = len(places)
        bounds = [0, *itertools.accumulate(len(list(ranks)) for _, ranks in itertools.groupby(places))]
        self._nodes = [range(start, stop) for start, stop in itertools.pairwise(bounds)]

    def connect(self, channel: str, wait: Wait) -> Transport:
        """Every rank calls it."""
        if self._size == 1:
            return Alone()
        segment, nodes = self._share_memory(channel, wait)
        rank = self._rank
        leaders = [node.start for node in nodes]
        if len(nodes) == self._size:
            return MailTransport(self._post, channel, leaders, rank, self.connect)
        place = rank - max(leader for leader in leaders if leader <= rank)
        within = None if segment is None else SharedMemoryTransport(segment, place, self.connect)
        if within is not None and len(nodes) == 1:
            return within
        between = None if place else MailTransport(self._post, channel, leaders, rank, self.connect)
        return HierarchicalTransport(nodes, rank, within or Lone(), between, self.connect)

    def _share_memory(self, channel: str, wait: Wait) -> tuple[Segment | None, list[range]]:
        """This rank's segment, and the runs of ranks that share one. Where that fails, each rank stands alone."""
        node = next(node for node in self._nodes if self._rank in node)
        segment, problems = share_segment(
            node, self._rank, lambda label, own: self._gather((channel, label), own, wait)
        )
        causes = {each: next(filter(None, problems[each.start : each.stop]), None) for each in self._nodes}
        if causes[node] and self._rank == node.start:
            message = f"{name_ranks(list(node))} cannot share memory ({causes[node]}), and use the slower object store"
            print(f"warning: {message}", file=sys.stderr, flush=True)
        nodes = [[range(rank, rank + 1) for rank in each] if cause else [each] for each, cause in causes.items()]
        return None if causes[node] else segment, list(itertools.chain(*nodes))

    def _gather(self, label: Hashable, value: Any, wait: Wait) -> list[Any]:
        """Every rank's value. They go by way of rank 0, so that the letters grow with the ranks and not the pairs."""
        if self._rank:
            self._post.send(label, {0: (value, None)})
            return list(self._post.receive(label, [0], wait)[0][0])
        others = range(1, self._size)
        values = [value, *(theirs for theirs, _ in self._post.receive(label, others, wait))]
        self._post.send(label, dict.fromkeys(others, (values, None)))
        return values
