"""A script with no main guard that calls `spawn`. Its arguments are a scenario's name and `spawn`'s options as JSON."""

import contextlib
import ctypes
import io
import json
import linecache
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de
from dist_engine import distributed

OPTIONS = {"nprocs": 2, "timeout": 60, **json.loads(sys.argv[2])}
spawn = partial(distributed.spawn, **OPTIONS)
LAST = OPTIONS["nprocs"] - 1
CELL = "def fail():\n    raise OwnError('from a cell')\n"


class OwnError(Exception):
    pass


class PickyError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


def on_last_rank(action):
    return action() if distributed.get_rank() == LAST else distributed.barrier()


def work(model, ballast):
    print(f"I am {distributed.get_rank()} ✓")
    with pytest.raises(RuntimeError, match="worker of one already"):
        spawn(print)
    de.DataParallel(model)(de.full([1, 1], float(distributed.get_rank()))).sum().backward()
    return distributed.get_rank(), model.weight.grad, ballast


def results():
    """The ballast is too large for a command line."""
    ballast = np.random.default_rng(0).random(2**20)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        ranks, gradients, ballasts = zip(*spawn(work, (de.nn.Linear(1, 1), ballast)), strict=True)
    assert ranks == tuple(range(LAST + 1))
    assert [gradient.item() for gradient in gradients] == pytest.approx([LAST / 2] * len(ranks))
    assert all(np.array_equal(each, ballast) for each in ballasts)
    assert sorted(printed.getvalue().splitlines()) == [f"I am {rank} ✓" for rank in ranks]


def exception(kind=OwnError):
    linecache.cache["<cell 1>"] = len(CELL), None, CELL.splitlines(keepends=True), "<cell 1>"  # As IPython does.
    exec(compile(CELL, "<cell 1>", "exec"), globals())
    report = rf'(?s)rank {LAST} \(\S+\) failed:.*spawning.py.*"<cell 1>", line 2, in fail\n +raise OwnError'
    with pytest.raises(kind, match=report):
        spawn(on_last_rank, (globals()["fail"],))


def twice():
    def state():
        return [signal.getsignal(each) for each in signal.Signals], dict(os.environ), os.listdir("/proc/self/fd")  # noqa: PTH208

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        before = state()
        results()
        exception()
        assert state() == before and bystander.poll() is None


def across_nodes():
    results()
    exception(RuntimeError)


def crash():
    with pytest.raises(RuntimeError, match=r"^spawn: rank 1 \(\S+\) (died of SIGSEGV|has crashed)"):
        spawn(on_last_rank, (lambda: ctypes.string_at(0),))


def stall():
    with pytest.raises(RuntimeError, match=r"(?s)rank 1 \(\S+\) did not reach barrier.*time.sleep"):
        spawn(on_last_rank, (lambda: time.sleep(600),), timeout=3)


def odd_endings():
    def picky():
        raise PickyError("not", "rebuilt")

    with pytest.raises(RuntimeError, match=r"(?s)rank 0 \(\S+\) failed:.*PickyError: not rebuilt"):
        spawn(picky, nprocs=1)
    with pytest.raises(RuntimeError, match=r"sys.exit\(3\)\nrank 1"):
        spawn(on_last_rank, (lambda: sys.exit(3),))
    with pytest.raises(RuntimeError, match="rank 0 exited before the function had returned"):
        spawn(os._exit, (0,), nprocs=1)


def wait(stubborn):
    if stubborn:
        signal.signal(signal.SIGINT, lambda *_: Path("ignored").touch())
    try:
        Path(f"waiting.{distributed.get_rank()}").touch()
        on_last_rank(lambda: time.sleep(600))
    finally:
        Path(f"tidied.{distributed.get_rank()}").touch()


def spawn_until_interrupted(function, *args):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Tests that run in the background inherit SIG_IGN.
    with pytest.raises(KeyboardInterrupt):
        spawn(function, args)


def interrupted():
    spawn_until_interrupted(wait, False)


def stubborn():
    spawn_until_interrupted(wait, True)


def interrupt_caller(pid):
    try:
        distributed.barrier()
        if distributed.get_rank() == 0:
            os.kill(pid, signal.SIGINT)
        time.sleep(600)
    finally:
        Path(f"tidied.{distributed.get_rank()}").touch()


def interrupted_at_once():
    spawn_until_interrupted(interrupt_caller, os.getpid())


globals()[sys.argv[1]]()
