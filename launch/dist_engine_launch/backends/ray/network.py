"""How workers on different nodes reach each other: directly if they can, and otherwise through Ray."""

import itertools
import os
from collections.abc import Sequence

import ray

from dist_engine.base.messages import warn
from dist_engine.comm.monitor import Monitor
from dist_engine.comm.transports import tcp
from dist_engine.comm.transports.base import Gather
from dist_engine.comm.transports.links import Link
from dist_engine_launch.backends.ray.messages import ObjectStoreLink, RayMessageQueue


class RayNetwork:
    def __init__(self, queue: RayMessageQueue, monitor: Monitor) -> None:
        self._queue = queue
        self._monitor = monitor
        self._channels = itertools.count()
        # Where Ray encrypts its traffic, ours must not go round that.
        self._is_direct = os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true")

    def open(self, peers: Sequence[int], gather: Gather) -> Link:
        channels, are_direct = zip(*gather((next(self._channels), self._is_direct)), strict=True)
        if all(are_direct):
            address = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
            try:
                sockets = tcp.connect(address, self._queue.rank, peers, gather)
            except ConnectionError as error:
                self._is_direct = False
                if self._queue.rank == 0:
                    warn(f"{error}. Gradients go through Ray's object store, which is several times slower.")
            else:
                return tcp.TcpLink(sockets, self._monitor.name)
        return ObjectStoreLink(self._queue, channels[0])
