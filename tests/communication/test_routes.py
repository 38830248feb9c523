"""Which way messages go, and what happens where memory cannot be shared."""

import gc
import os
from pathlib import Path

import numpy as np
import pytest

from communication import suite
from communication.threads import on_threads
from dist_engine.comm.transports.segments import Segment


@pytest.mark.parametrize(
    ("hosts", "length", "expected"),
    [
        ("aaa", 10**6, [[], [], []]),
        ("aabb", 10**6, [[2], [], [0], []]),
        ("aabc", 10, [[2, 3], [], [0, 3], [0, 2]]),
        ("aabc", 10**6, [[2, 3] * 2, [], [0, 3] * 2, [0, 2] * 2]),
    ],
)
def test_only_leaders_send_and_in_the_fewest_rounds(hosts, length, expected):
    def receivers(group, messages):
        messages.sent.clear()
        group.all_reduce(np.ones(length, "float32"))
        return messages.sent

    assert on_threads(hosts, receivers) == expected


def test_a_node_that_cannot_attach_falls_back_while_others_share(monkeypatch, capsys):
    attach = Segment.attach

    def attach_unless_three(address, size):
        return attach(address._replace(path="/proc/0/fd/3") if size == 3 else address, size)

    def work(group, messages):
        messages.sent.clear()
        suite.check_all_reduce(group, 100)
        return messages.sent

    monkeypatch.setattr(Segment, "attach", attach_unless_three)
    assert on_threads("aabbb", work) == [[2, 3, 4], [], [0, 3, 4], [0, 2, 4], [0, 2, 3]]
    assert capsys.readouterr().err.count("ranks 2, 3 and 4 cannot share memory") == 1


def test_another_file_at_the_address_is_left_alone(tmp_path):
    _, descriptor, address = Segment.create(2)
    with (tmp_path / "other").open("wb") as other:
        os.dup2(other.fileno(), descriptor)
    with pytest.raises(OSError, match="is not the segment"):
        Segment.attach(address, 2)
    os.close(descriptor)
    assert (tmp_path / "other").stat().st_size == 0


def test_a_dropped_channel_frees_its_segment():
    def segments():
        gc.collect()
        return Path("/proc/self/maps").read_text().count("memfd:dist-engine"), len(
            list(Path("/proc/self/fd").iterdir())
        )

    before = segments()
    channels = on_threads("aa", lambda group, messages: group.new_channel("brief"))
    assert segments()[0] == before[0] + 2
    del channels
    assert segments() == before
