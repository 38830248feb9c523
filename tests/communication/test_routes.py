"""Which way messages go, and what happens where memory cannot be shared."""

import gc
import os
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from communication import suite
from communication.threads import RecordingLink, on_threads
from dist_engine.base.ranges import even_bounds
from dist_engine.comm import communicator, monitor
from dist_engine.comm.monitor import Monitor
from dist_engine.comm.transports.segments import Segment


def messages_of(hosts, collective):
    """For each rank, the receiver and length of each message that it sends."""

    def work(group, network):
        network.sent.clear()
        collective(group)
        return network.sent

    return on_threads(hosts, work)


def receivers(messages):
    return [sorted(rank for rank, _ in sent) for sent in messages]


def bytes_by_rank(messages):
    return [sum(length for _, length in sent) for sent in messages]


@pytest.mark.parametrize(
    ("hosts", "expected"), [("aaa", [[], [], []]), ("aabb", [[2], [], [0], []]), ("aabc", [[2, 3], [], [0, 3], [0, 2]])]
)
@pytest.mark.parametrize(
    "collective",
    [
        lambda group: group.all_reduce(np.ones(5000, "float32")),
        lambda group: group.sum_together([np.ones(5000, "float32"), np.ones(9)], "a test"),
        lambda group: group.all_gather_object({"accuracy": (0.5, 16)}),
    ],
)
def test_a_small_collective_is_one_message_between_each_two_leaders(hosts, expected, collective):
    assert receivers(messages_of(hosts, collective)) == expected


def sharded_sum(group):
    array, bounds = np.ones(10**6, "float32"), even_bounds(10**6, group.size)
    group.reduce_scatter(array, bounds)
    group.all_gather_ranges(array, bounds)


@pytest.mark.parametrize("hosts", ["ab", "aabb", "ababab", "abcd", "aabbcc"])
@pytest.mark.parametrize("collective", [lambda group: group.all_reduce(np.ones(10**6, "float32")), sharded_sum])
def test_a_host_sends_one_copy_of_a_large_array_and_its_ranks_share_the_work(hosts, collective):
    count = len(set(hosts))
    each = 2 * (count - 1) / count * 4 * 10**6 / hosts.count("a")
    np.testing.assert_allclose(bytes_by_rank(messages_of(hosts, collective)), each, rtol=1e-3)


def test_a_large_broadcast_leaves_its_host_once():
    sent = bytes_by_rank(messages_of("abcd", lambda group: group.broadcast(np.ones(10**6, "uint8"), 2)))
    assert max(sent) == sent[2] < 1.001 * 10**6


def test_a_host_that_cannot_attach_falls_back_while_others_share(monkeypatch, capsys):
    attach = Segment.attach

    def attach_unless_three(address, size):
        return attach(address._replace(path="/proc/0/fd/3") if size == 3 else address, size)

    monkeypatch.setattr(Segment, "attach", attach_unless_three)
    messages = messages_of("aabbb", lambda group: suite.check_all_reduce(group, 100))
    assert receivers(messages) == [[2, 3, 4], [], [0, 3, 4], [0, 2, 4], [0, 2, 3]]
    assert capsys.readouterr().err.count("ranks 2, 3 and 4 cannot share memory") == 1


def test_another_file_at_the_address_is_left_alone(tmp_path):
    _, descriptor, address = Segment.create(2)
    with (tmp_path / "other").open("wb") as other:
        os.dup2(other.fileno(), descriptor)
    with pytest.raises(OSError, match="is not the segment"):
        Segment.attach(address, 2)
    os.close(descriptor)
    assert (tmp_path / "other").stat().st_size == 0


@pytest.mark.parametrize("hosts", ["aa", "aab"])
def test_a_dropped_channel_frees_its_segment_and_its_sockets(hosts):
    def segments():
        gc.collect()
        return Path("/proc/self/maps").read_text().count("memfd:dist-engine"), len(
            list(Path("/proc/self/fd").iterdir())
        )

    before = segments()
    channels = on_threads(hosts, lambda group, network: group.new_channel("brief"))
    assert segments()[0] == before[0] + 2
    del channels
    assert segments() == before


@pytest.mark.parametrize("hosts", ["ab", "aab"])
def test_a_transfer_that_advances_may_outlast_the_timeout(hosts, monkeypatch):
    """The monitors' clock gains a second whenever rank 0 starts a slice."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    start = RecordingLink.start

    def slow_start(link, sends, receives):
        clock.now += any(rank == len(hosts) - 1 for rank, _ in sends)
        time.sleep(0.06 * (clock.now == 150))  # Longer than a poll, so that the others look at their deadlines.
        return start(link, sends, receives)

    def work(group, network):
        group.all_reduce(ones := np.ones(10 * 2**20, "float32"))
        return ones.min()

    monkeypatch.setattr(RecordingLink, "start", slow_start)
    monkeypatch.setattr(Monitor, "timeout", 50)
    monkeypatch.setattr(monitor, "ANSWER_SECONDS", 0)
    for module in (communicator, monitor):
        monkeypatch.setattr(module, "time", clock)
    assert on_threads(hosts, work) == [len(hosts)] * len(hosts)
    assert clock.now > 150
