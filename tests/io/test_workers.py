"""A loader's worker processes give what the main process would, or say why they cannot."""

import ctypes
import multiprocessing
import os
import random
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import dist_engine as de
from dist_engine.base import progress
from dist_engine.base.errors import RunError
from dist_engine.io import DataLoader, get_worker_info
from jobs import Job, files_open_in, is_alive, process_state, wait_for

pytestmark = [pytest.mark.processes, pytest.mark.timeout(60), pytest.mark.filterwarnings("error::UserWarning")]


class Calls(de.io.Dataset):
    def __init__(self, function, length=8):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


def values(loader):
    return [value for batch in loader for value in batch.tolist()]


def read(function, length=8, **options):
    return values(DataLoader(Calls(function, length), **{"batch_size": 2, "num_workers": 2, **options}))


def read_in_main_process(function, cause, **options):
    with pytest.warns(UserWarning, match=f"the main process reads the data set, as .*{cause}") as caught:
        found = read(function, **options)
    assert len(caught) == 1
    return found


def pid(index):
    return os.getpid()


def are_gone(pids):
    return {process_state(each)[0] for each in pids} == {"X"}


def test_batches_draws_and_state_do_not_depend_on_the_number_of_workers():
    def sample(index):
        noise = de.rand([2]) @ de.ones([2, 2]) + de.nn.functional.dropout(de.ones([2]))
        return de.concat([noise, de.to_tensor([index, de.io.sample_generator().random()])])

    def seen(workers):
        de.seed(0)
        data = Calls(sample, 11)
        sampler = de.io.DistributedBatchSampler(data, 2, 2, 1, shuffle=True)
        loader = DataLoader(data, batch_sampler=sampler, num_workers=workers)
        found = [(batch.tolist(), de.rand([2]).tolist(), loader.state_dict()) for _ in "12" for batch in loader]
        loader.set_state_dict(found[3][2])
        assert [batch.tolist() for batch in loader] == [batch for batch, _, _ in found[4:]]
        return found

    assert seen(0) == seen(1) == seen(3)


def test_workers_know_who_they_are_and_end_with_the_pass():
    def start(number):
        get_worker_info().dataset.started = number

    def sample(index):
        info = get_worker_info()
        return np.array([info.id, info.num_workers, info.dataset.started, os.getpid()])

    files = files_open_in(os.getpid())
    found = read(sample, 6, batch_size=1, num_workers=3, worker_init_fn=start)
    assert [row[:3] for row in found] == [[0, 3, 0], [1, 3, 1], [2, 3, 2]] * 2
    assert len(pids := {row[3] for row in found}) == 3 and are_gone(pids)
    assert files_open_in(os.getpid()) <= files


def test_global_generators_repeat_neither_across_workers_nor_across_epochs():
    loader = DataLoader(Calls(lambda _: np.array([np.random.rand(), random.random()]), 4), num_workers=2)
    assert len(np.unique(values(loader) + values(loader))) == 16


def test_persistent_workers_last_until_the_loader_is_dropped():
    loader = DataLoader(Calls(pid), num_workers=2, persistent_workers=True)
    assert (pids := values(loader)) == values(loader)
    assert [first.item() == second.item() for first, second in zip(loader, loader, strict=True)] == [False] * 8
    del loader
    assert are_gone(pids)


def test_an_abandoned_pass_ends_busy_workers():
    for batch in DataLoader(Calls(lambda index: time.sleep(1000) if index else os.getpid()), num_workers=1):
        worker = batch.item()
        break
    assert are_gone([worker])


def test_prefetch_factor_bounds_the_batches_that_are_read_ahead():
    asked = []
    sampler = (asked.append(index) or [index] for index in range(20))
    next(iter(DataLoader(Calls(int), batch_sampler=sampler, num_workers=2, prefetch_factor=3)))
    assert len(asked) == 1 + 2 * 3


def test_large_arrays_cross_and_can_be_written_to():
    batches = list(DataLoader(Calls(lambda index: np.full(2**20 >> index, index), 5), num_workers=1))
    assert [(batch.add_(de.to_tensor(1)).max().item(), batch.size) for batch in batches] == [
        (index + 1, 2**20 >> index) for index in range(5)
    ]


@pytest.mark.parametrize("persistent", [False, True])
def test_changes_by_the_main_process_reach_the_workers(persistent):
    class Scaled(Calls):
        scale = 1

        def __getitem__(self, index):
            return self.scale

    loader = DataLoader(de.io.Subset(data := Scaled(None), range(3)), num_workers=2, persistent_workers=persistent)
    assert values(loader) == [1, 1, 1]
    data.scale = 2
    found = []
    for batch in loader:
        found.append(batch.item())
        data.scale += 1
    assert found == [2, 3, 4]


def test_a_counter_is_warned_of_and_a_file_that_is_opened_on_first_use_is_not():
    class Counting(Calls):
        calls, file = 0, None

        def __getitem__(self, index):
            self.file = self.file or object()
            self.calls += self.function
            return index

    assert values(DataLoader(Counting(0), num_workers=2)) == [*range(8)]
    with pytest.warns(UserWarning, match=r"Counting\.calls changes while the data set is read"):
        values(DataLoader(Counting(1), num_workers=2))


def test_a_generator_of_the_data_sets_own_does_not_repeat():
    generator = np.random.default_rng(0)
    found = read_in_main_process(lambda _: np.float64(generator.random()), "the same numbers from generator")
    assert found == np.random.default_rng(0).random(8).tolist()


def test_an_iterator_of_the_data_sets_own_does_not_repeat():
    numbers = (number for number in range(8))
    assert read_in_main_process(lambda _: next(numbers), "the same items from numbers") == [*range(8)]


def test_writes_to_an_open_hdf5_file_are_not_lost(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "cache.h5", "w") as file:
        file["x"] = np.zeros(8, int)
        read_in_main_process(lambda index: file["x"].__setitem__(index, index) or index, "a writable file")
        assert file["x"][:].tolist() == [*range(8)]


@pytest.mark.parametrize("mode", ["rb", "r+b", "deleted"])
def test_an_open_file_has_its_own_offset_in_each_process(tmp_path, mode):
    (path := tmp_path / "bytes").write_bytes(bytes(range(16)))
    both_have_sought = multiprocessing.get_context("fork").Barrier(2)

    def sample(index):
        file.seek(index)
        os.getpid() == main or barrier_wait()
        return file.read(1)[0]

    main, barrier_wait = os.getpid(), both_have_sought.wait
    with path.open(mode.replace("deleted", "rb"), buffering=0) as file:
        file.seek(12)
        if mode == "deleted":
            path.unlink()
        assert read(sample, persistent_workers=True) == [*range(8)]
        assert file.read(1)[0] == 12


@pytest.mark.parametrize("form", ["h5py", "NETCDF4", "NETCDF3_CLASSIC"])
def test_files_of_fields_are_read_through_a_handle_of_the_main_process(tmp_path, form):
    library = pytest.importorskip("h5py" if form == "h5py" else "netCDF4")
    fields = np.random.default_rng(0).random((96, 3000))
    path = tmp_path / "fields"
    if form == "h5py":
        with library.File(path, "w") as file:
            file.create_dataset("x", data=fields, chunks=(1, 3000), compression="lzf")
    else:
        with library.Dataset(path, "w", format=form) as file:
            sizes = [file.createDimension(name, size) for name, size in zip("nm", fields.shape, strict=True)]
            file.createVariable("x", "f8", sizes)[:] = fields
    with library.File(path) if form == "h5py" else library.Dataset(path) as file:
        for workers in (0, 3):
            loaders = [DataLoader(Calls(file["x"].__getitem__, 96), batch_size=8, num_workers=workers) for _ in "12"]
            for start, (first, second) in zip(range(0, 96, 8), zip(*loaders, strict=True), strict=True):
                assert np.array_equal(file["x"][95 - start], fields[95 - start])
                assert np.array_equal(first, fields[start : start + 8]) and np.array_equal(first, second)


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_an_sqlite_connection_of_the_main_process_is_read(tmp_path, journal):
    with closing(sqlite3.connect(tmp_path / "rows.db")) as connection:
        connection.execute(f"pragma journal_mode={journal}")
        connection.execute("create table rows (value)")
        connection.executemany("insert into rows values (?)", [(index,) for index in range(8)])
        connection.commit()

        def sample(index):
            return connection.execute("select value from rows where value = ?", [index]).fetchone()[0]

        assert read(sample, num_workers=0) == read(sample) == [*range(8)]


@pytest.mark.parametrize("kind", ["threads", "Pool", "unused ProcessPoolExecutor"])
def test_a_pool_of_the_main_process_is_used_from_there(kind):
    fork = multiprocessing.get_context("fork")
    makers = {"threads": ThreadPoolExecutor, "Pool": fork.Pool}
    with makers.get(kind, lambda size: ProcessPoolExecutor(size, fork))(1) as pool:
        if kind == "threads":
            pool.submit(int).result()
        found = read_in_main_process(lambda index: sum(pool.map(abs, [-index])), "of the main process")
    assert found == [*range(8)]


def test_a_worker_may_start_a_pool():
    def sample(index):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(abs, [-index])

    assert read(sample, 2) == [0, 1]


def test_connections_and_files_to_write_are_used_from_the_main_process():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as echo:
        found = read_in_main_process(lambda index: echo.stdin.write(bytes([index])) * echo.stdout.read(1)[0], "a pipe")
    assert found == [*range(8)]
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert (
            read_in_main_process(lambda index: ours.send(bytes([index])) * theirs.recv(1)[0], "a connection") == found
        )
    with tempfile.TemporaryFile(buffering=0) as file:
        assert read_in_main_process(lambda index: file.write(b".") * file.tell(), "a writable file") == [*range(1, 9)]


def test_a_queue_of_multiprocessing_stays_shared():
    queue = multiprocessing.get_context("fork").Queue()
    assert read(lambda index: queue.put(index) or index) == sorted(queue.get(timeout=30) for _ in range(8))


def test_batches_that_cannot_be_pickled_are_made_in_the_main_process():
    started = []
    options = {"collate_fn": lambda samples: lambda: samples, "worker_init_fn": started.append}
    with pytest.warns(UserWarning, match="its results cannot be pickled"):
        found = [batch() for batch in DataLoader(Calls(int, 4), batch_size=2, num_workers=2, **options)]
    assert (found, started) == ([[0, 1], [2, 3]], [0])


@pytest.mark.parametrize("can_be_pickled", [True, False])
def test_an_exception_keeps_its_type_and_traceback(can_be_pickled):
    class LocalError(Exception):
        pass

    def faulty_sample(index):
        if index == 5:
            raise (KeyError if can_be_pickled else LocalError)("five")
        return index

    found = []
    with pytest.raises(KeyError if can_be_pickled else LocalError, match="five") as caught:
        found.extend(batch.item() for batch in DataLoader(Calls(faulty_sample), num_workers=2))
    assert found == [0, 1, 2, 3, 4] and "in faulty_sample" in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("end", "cause"),
    [
        (lambda: signal.raise_signal(signal.SIGKILL), "was killed by SIGKILL while"),
        (lambda: signal.raise_signal(signal.SIGTERM), "was killed by SIGTERM while"),
        (lambda: ctypes.CDLL(None)._exit(3), "exited with status 3 while"),
    ],
)
def test_a_dead_worker_is_named_with_its_samples(end, cause):
    pids = []
    with pytest.raises(RunError) as caught:
        for batch in DataLoader(Calls(lambda index: end() if index == 7 else os.getpid()), batch_size=2, num_workers=2):
            pids.append(batch[0].item())
    assert f"loader worker 1 (pid {pids[1]}) of rank 0 {cause} reading the samples [6, 7]" in str(caught.value)
    assert are_gone(pids)


def test_a_timeout_names_the_worker():
    with pytest.raises(RunError, match=r"worker 0 .* reading the samples \[0, 1\] after the timeout of 0.1 s"):
        read(lambda _: time.sleep(1000), timeout=0.1)


def test_a_worker_that_advances_counts_as_progress():
    seen = multiprocessing.get_context("fork").Event()
    status, marks = progress.status(), progress.status().marks

    def sample(index):
        while not seen.wait(0.01):
            progress.advance()
        return index

    threading.Thread(target=lambda: wait_for(lambda: status.marks > marks, "progress") and seen.set()).start()
    assert read(sample, 1) == [0]


def test_workers_outlive_the_thread_that_began_the_pass():
    batches = iter(DataLoader(Calls(int), num_workers=2))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(next, batches).result()
    assert values(batches) == [*range(1, 8)]


SCRIPT = """
import atexit, os, sys, threading, time
import dist_engine as de

class Pid(de.io.Dataset):
    lock = threading.Lock()
    def __len__(self): return 3
    def __getitem__(self, index): return time.sleep(1000) if index == 2 else os.getpid()

atexit.register(print, "at exit")
list(de.io.DataLoader(de.io.Subset(Pid(), [0, 1]), num_workers=2))
batches = iter(de.io.DataLoader(Pid(), num_workers=2))
print(next(batches).item(), next(batches).item(), "ready", flush=True)
time.sleep(float(sys.argv[1]))
"""


@pytest.mark.cluster
@pytest.mark.parametrize("killed", [False, True])
def test_workers_end_with_a_script_that_has_no_main_guard(tmp_path, killed):
    (tmp_path / "script.py").write_text(SCRIPT)
    with Job(sys.executable, "script.py", 1000 * killed, cwd=tmp_path) as job:
        wait_for(lambda: "ready\n" in job.read_output(), "the workers", 50)
        if killed:
            job.process.kill()
        first, second, rest = job.finish(-9 * killed, 30).split(maxsplit=2)
        wait_for(lambda: not is_alive(first) and not is_alive(second), "the workers to end", 10)
        assert rest == "ready\n" + "at exit\n" * (not killed)


def test_a_stream_says_that_it_is_read_in_the_main_process_and_bad_options_are_refused():
    with pytest.warns(UserWarning, match="num_workers starts no process for an IterableDataset"):
        DataLoader(de.io.IterableDataset(), num_workers=2)
    with pytest.raises(ValueError, match="takes no timeout"):
        DataLoader(de.io.IterableDataset(), num_workers=2, timeout=1)
    with pytest.raises(ValueError, match="prefetch_factor must be positive"):
        DataLoader(Calls(int), prefetch_factor=0)
