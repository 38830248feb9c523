"""Ranks as threads of this process, on TCP over loopback, for layouts of hosts that would be slow to start."""

import threading
from concurrent.futures import ThreadPoolExecutor

from dist_engine.comm.communicator import Communicator
from dist_engine.comm.monitor import Monitor
from dist_engine.comm.transports import tcp


class RecordingLink(tcp.TcpLink):
    def __init__(self, sockets, name, sent):
        super().__init__(sockets, name)
        self.sent = sent

    def start(self, sends, receives):
        self.sent += [(rank, len(array)) for rank, array in sends]
        return super().start(sends, receives)


class LoopbackNetwork:
    def __init__(self, monitor):
        self.monitor = monitor
        self.sent = []  # Each message's receiver and length.
        self.sockets = {}

    def open(self, peers, gather):
        self.sockets = tcp.connect("127.0.0.1", self.monitor.rank, peers, gather)
        return RecordingLink(self.sockets, self.monitor.name, self.sent)


def on_ranks(size, work):
    """Each rank's result of `work(rank, gather)`."""
    values, barrier = [None] * size, threading.Barrier(size, timeout=30)

    def rank_main(rank):
        def gather(value):
            values[rank] = value
            barrier.wait()
            gathered = list(values)
            barrier.wait()
            return gathered

        return work(rank, gather)

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(rank_main, range(size)))


def on_threads(hosts, work):
    """Each rank's result of `work(group, network)`. `hosts` has a letter for each rank."""

    def joined(rank, gather):
        monitor = Monitor(rank, len(hosts), None)
        monitor.hosts = hosts
        network = LoopbackNetwork(monitor)
        group = Communicator.joined(network, gather, monitor, "ray", "threads")
        return work(group, network)

    return on_ranks(len(hosts), joined)
