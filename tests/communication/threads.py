"""Ranks as threads of this process, for layouts of nodes that would be slow to start on Ray."""

import copy
import queue
from concurrent.futures import ThreadPoolExecutor

from dist_engine.comm.communicator import Communicator
from dist_engine.comm.monitor import Monitor
from dist_engine.comm.transports.routes import Routes


class ThreadMessageQueue:
    def __init__(self, queues, rank):
        self.queues = queues
        self.rank = rank
        self.sent = []

    def _queue(self, *key):
        return self.queues.setdefault(key, queue.SimpleQueue())

    def send(self, tag, messages):
        for rank, message in messages.items():
            self.sent.append(rank)
            self._queue(tag, self.rank, rank).put(copy.deepcopy(message))

    def receive(self, tag, senders, wait):
        return [self._queue(tag, sender, self.rank).get(timeout=30) for sender in senders]


def on_threads(hosts, work):
    """Each rank's result of `work(group, messages)`. `hosts` has a letter for each rank."""
    queues = {}

    def rank_main(rank):
        messages = ThreadMessageQueue(queues, rank)
        monitor = Monitor(rank, len(hosts), None)
        monitor.hosts = hosts
        transport = Routes(messages, rank, hosts).connect("", None)
        return work(Communicator(transport, monitor, "ray", "threads"), messages)

    with ThreadPoolExecutor(len(hosts)) as pool:
        return list(pool.map(rank_main, range(len(hosts))))
