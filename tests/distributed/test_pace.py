"""What a run says of a slow link or rank. Ranks are threads with clocks of the test's own, so nothing is timed."""

import re
import threading
from types import SimpleNamespace

import pytest

from communication.threads import on_threads
from dist_engine.comm.link_speed import LinkSpeed
from dist_engine.distributed import pace


@pytest.fixture
def said(monkeypatch, capsys):
    clock = threading.local()
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: getattr(clock, "now", 0.0)))
    monkeypatch.setattr(pace, "measure_link", lambda group: LinkSpeed(group.hosts, 12e6, 3e-4))

    def run(hosts, busy, transfer, nbytes=10**6, sparse_nbytes=0):
        """`busy(rank, step)` and `transfer` are milliseconds."""

        def work(group, network):
            waited = SimpleNamespace(seconds=0.0)
            monitor = SimpleNamespace(waited=waited, name=group.monitor.name)
            seen = SimpleNamespace(**vars(group) | {"monitor": monitor}, all_gather_object=group.all_gather_object)
            watcher = pace.Pace(
                SimpleNamespace(group=seen, nbytes=nbytes, sparse_nbytes=sparse_nbytes),
                pace.Remedies("Send less.", "Do more."),
            )
            for step in range(600):
                whole = max(busy(rank, step) for rank in range(group.size)) + transfer
                clock.now = getattr(clock, "now", 0.0) + whole / 1e3
                waited.seconds += (whole - busy(group.rank, step)) / 1e3
                watcher.count_step()

        on_threads(hosts, work)
        return capsys.readouterr().err

    return run


def test_a_slow_link_is_named_once_with_its_speed_and_the_remedy(said):
    assert said("ab", lambda rank, step: 20, 80) == (
        "note: the workers wait for the network for 80% of a step of 100 ms. The link between the hosts carries "
        "96 Mbit/s each way, with a latency of 0.30 ms. Send less.\n"
    )


def test_where_the_bytes_do_not_explain_the_wait_the_remedy_is_more_work(said):
    assert said("ab", lambda rank, step: 1, 4, nbytes=1000).endswith("Do more.\n")


def test_sparse_rows_are_named_where_they_explain_the_wait(said):
    assert "rows of sparse gradients" in said("ab", lambda rank, step: 20, 80, nbytes=1000, sparse_nbytes=2 * 10**6)


@pytest.mark.parametrize("hosts", ["aaa", "abb"])
def test_a_rank_that_is_always_the_slowest_is_named_once_and_the_link_is_not_blamed(said, hosts):
    told = said(hosts, lambda rank, step: 90 if rank == 2 else 10, 2)
    assert re.fullmatch(rf"note: rank 2 \({hosts[2]}\) is always the slowest: it works for 90 ms .* 10 ms.*\n", told)


def test_a_rank_that_slows_down_later_is_named(said):
    assert "rank 0" in said("aa", lambda rank, step: 10 + 30 * (rank == 0 and step > 120), 1)


@pytest.mark.parametrize(
    "busy",
    [
        lambda rank, step: 30,
        lambda rank, step: 30 + rank,
        lambda rank, step: 90 if rank == step % 3 else 10,
        lambda rank, step: 9000 if rank == 0 and step % 50 == 0 else 30,
    ],
    ids=["alike", "slightly slower", "in turns", "compiling and saving"],
)
def test_a_healthy_run_says_nothing(said, busy):
    assert said("abc", busy, 5) == ""
