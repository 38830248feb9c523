"""Collectives over several nodes: shared memory within each, and messages between their first ranks, the leaders."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from dist_engine.comm.transports.base import ReduceOp, SingleRankTransport, Transport, Wait
from dist_engine.comm.transports.messages import MessageTransport
from dist_engine.comm.transports.shared_memory import Connect, SharedMemoryTransport
from dist_engine_ops.core.arrays import Array

LEADER = 0  # As a rank within its node.


class SingleRankNode(SingleRankTransport):
    """Takes the place of shared memory in a node that has one rank."""

    def gather_calls(self, call: str, wait: Wait) -> list[str]:
        return [call]

    def send(self, array: Array, source: int, target: int, wait: Wait) -> None:
        pass


class HierarchicalTransport(Transport):
    """`nodes` are runs of consecutive ranks. `within` joins this node's, and `between`, on a leader, the leaders."""

    capacity = MessageTransport.capacity

    def __init__(
        self,
        nodes: Sequence[range],
        rank: int,
        within: SharedMemoryTransport | SingleRankNode,
        between: MessageTransport | None,
        connect: Connect,
    ) -> None:
        self._nodes = nodes
        self._rank = rank
        self._within = within
        self._between = between
        self._connect = connect
        self._node = next(node for node in nodes if rank in node)

    def _on_leader(self, action: Callable[[MessageTransport], object], wait: Wait) -> None:
        """Run `action` on the leader. If it finds that some ranks are in another call, its whole node raises that."""
        problem = bytearray()
        if self._between is not None:
            try:
                action(self._between)
            except RuntimeError as error:
                if not self._between.disagreed:
                    raise
                problem += str(error).encode()
        length = np.array([len(problem)])
        self._within.broadcast(length, LEADER, wait)
        if length[0]:
            problem = problem.ljust(length[0])
            self._within.broadcast(np.frombuffer(problem, np.uint8), LEADER, wait)
            raise RuntimeError(problem.decode())

    def begin(self, call: str, wait: Wait) -> None:
        calls = self._within.gather_calls(call, wait)
        if self._between is not None:
            self._between.begin_for(dict(zip(self._node, calls, strict=True)))
        if len(set(calls)) > 1:
            self._on_leader(lambda between: between.barrier(wait), wait)

    def all_reduce(self, array: Array, op: ReduceOp, wait: Wait) -> None:
        self._within.reduce_whole(array, op, 1, wait)
        self._on_leader(lambda between: between.all_reduce(array, op, wait), wait)
        self._within.broadcast(array, LEADER, wait)

    def broadcast(self, array: Array, root: int, wait: Wait) -> None:
        root_node = next(index for index, node in enumerate(self._nodes) if root in node)
        if root in self._node:
            self._within.broadcast(array, self._node.index(root), wait)
        self._on_leader(lambda between: between.broadcast(array, root_node, wait), wait)
        if root not in self._node:
            self._within.broadcast(array, LEADER, wait)

    def all_gather(self, array: Array, sizes: Sequence[int], wait: Wait) -> Sequence[Array]:
        bounds = [0, *itertools.accumulate(sizes)]
        node = self._node
        everything = np.empty(bounds[-1], array.dtype)
        arrays = np.split(everything, bounds[1:-1])
        ours = everything[bounds[node.start] : bounds[node.stop]]
        arrays[self._rank][:] = array

        def exchange(between: MessageTransport) -> None:
            by_node = between.all_to_all([ours] * len(self._nodes), wait)
            np.concatenate(by_node, out=everything)

        for local_rank in range(1, len(node)):
            self._within.send(arrays[node[local_rank]], local_rank, LEADER, wait)
        self._on_leader(exchange, wait)
        self._within.broadcast(everything, LEADER, wait)
        return arrays

    def all_to_all(self, parts: Sequence[Array], wait: Wait) -> Sequence[Array]:
        # Tables have a row for each sender, and a run of columns for each receiver. Unwritten rows take no memory.
        bounds = [0, *itertools.accumulate(map(len, parts))]
        node = self._node
        outgoing = np.empty((len(node), bounds[-1]), parts[0].dtype)
        incoming = [np.empty((len(parts), len(parts[rank])), outgoing.dtype) for rank in node]
        np.concatenate(parts, out=outgoing[node.index(self._rank)])

        def exchange(between: MessageTransport) -> None:
            by_node = [outgoing[:, bounds[other.start] : bounds[other.stop]] for other in self._nodes]
            tables = between.all_to_all(by_node, wait)
            offset = bounds[node.start]
            for rank, table in zip(node, incoming, strict=True):
                columns = slice(bounds[rank] - offset, bounds[rank + 1] - offset)
                np.concatenate([each[:, columns] for each in tables], out=table)

        for local_rank in range(1, len(node)):
            self._within.send(outgoing[local_rank], local_rank, LEADER, wait)
        self._on_leader(exchange, wait)
        for local_rank in range(1, len(node)):
            self._within.send(incoming[local_rank].reshape(-1), LEADER, local_rank, wait)
        return list(incoming[node.index(self._rank)])

    def duplicate(self, name: str, wait: Wait) -> Transport:
        self._on_leader(lambda between: between.barrier(wait), wait)
        return self._connect(name, wait)
