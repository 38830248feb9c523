"""Ranks as threads of this process, for layouts of nodes that would be slow to start on Ray."""

import copy
import queue
from concurrent.futures import ThreadPoolExecutor

from dist_engine.comm.communicator import Communicator
from dist_engine.comm.monitor import Monitor
from dist_engine.comm.transports.routes import Routes


class QueuePost:
    def __init__(self, boxes, rank):
        self.boxes, self.rank, self.sent = boxes, rank, []

    def _box(self, *key):
        return self.boxes.setdefault(key, queue.SimpleQueue())

    def send(self, label, letters):
        for rank, letter in letters.items():
            self.sent.append(rank)
            self._box(label, self.rank, rank).put(copy.deepcopy(letter))

    def receive(self, label, senders, wait):
        return [self._box(label, sender, self.rank).get(timeout=30) for sender in senders]


def on_threads(hosts, work):
    """Each rank's result of `work(group, post)`. `hosts` has a letter for each rank."""
    boxes = {}

    def rank_main(rank):
        monitor, post = Monitor(rank, len(hosts), None), QueuePost(boxes, rank)
        monitor.hosts = hosts
        return work(Communicator(Routes(post, rank, hosts).connect("", None), monitor, "threads"), post)

    with ThreadPoolExecutor(len(hosts)) as pool:
        return list(pool.map(rank_main, range(len(hosts))))
