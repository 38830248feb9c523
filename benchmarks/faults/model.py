"""The model that the campaign trains. Dropout and BatchNorm give it random state and buffers to lose.

It is also the user's code that misbehaves: on an order in a file named after its pid, or in a condition that is
named in its environment.
"""

import ctypes
import errno
import fcntl
import multiprocessing
import os
import stat
import sys
import time
from pathlib import Path

import dist_engine as de

ORDERS = Path(os.environ.get("FAULT_ORDERS", "no orders"))


def block():
    os.read(os.pipe()[0], 1)


def spin():
    while True:
        pass


def hold_lock():
    while True:
        ctypes.PyDLL(None).sleep(1000)


def crash():
    ctypes.string_at(0)


def leave():
    os._exit(0)


def use_processes():
    forking = multiprocessing.get_context("fork")
    for _ in range(3):
        with forking.Pool(2) as pool:
            pool.map(abs, range(8))
    forking.Process(target=time.sleep, args=[1000], daemon=True).start()


def failing_reads(times):
    def fail(event, arguments):
        nonlocal times
        if event in ("open", "os.listdir") and "/step-0" in str(arguments[0]) and times:
            times -= 1
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

    sys.addaudithook(fail)


def lack_locks_and_syncs():
    def refuse(*_):
        raise OSError(524, "Unknown error 524")

    def sync_files_only(descriptor, sync=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        sync(descriptor)

    fcntl.flock, os.fsync = refuse, sync_files_only


CONDITIONS = {
    "passing read errors": lambda: failing_reads(3),
    "lasting read errors": lambda: failing_reads(-1),
    "no locks": lack_locks_and_syncs,
    "slow loading": lambda: time.sleep(8 * (de.distributed.get_rank() == 0)),
}
if condition := os.environ.get("FAULT_CONDITION"):
    CONDITIONS[condition]()


class Net(de.nn.Layer):
    def __init__(self, input_shape, outputs):
        self.hidden, self.norm = de.nn.Linear(input_shape[0], 32, bias_attr=False), de.nn.BatchNorm1D(32)
        self.dropout, self.last = de.nn.Dropout(0.2), de.nn.Linear(32, outputs)

    def forward(self, x):
        time.sleep(0.004)  # So that the run does not outpace the faults.
        if self.training and (order := ORDERS / str(os.getpid())).exists():
            name = order.read_text()
            order.unlink()
            globals()[name]()
        return self.last(self.dropout(de.nn.functional.relu(self.norm(self.hidden(x)))))
