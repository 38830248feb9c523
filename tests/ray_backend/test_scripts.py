"""A script on a joined cluster behaves as it would in a process of its own."""

import signal
import sys

import pytest

from dist_engine.base.errors import InputError
from dist_engine_launch.backends.ray.backend import require_listener
from jobs import ENGINE, Job, run, wait_for
from ray_backend.cluster import CPUS, free_port

ORDINARY = """
import atexit, os, signal, sys, threading, time
import dist_engine as de

rank = de.distributed.get_rank()
signal.signal(signal.SIGUSR2, lambda *_: print("handled"))
signal.raise_signal(signal.SIGUSR2)
for turn in range(de.distributed.get_world_size()):
    if turn == rank:
        print("same line")
        os.write(1, f"rank {rank} {os.environ['PRICE']} {os.environ.get('OMP_NUM_THREADS')}\\n".encode())
    de.distributed.barrier()
print("complaint", file=sys.stderr)
sys.unflushed = open(f"{rank}.txt", "w")
atexit.register(sys.unflushed.write, " at exit")
threading.Timer(0.2, sys.unflushed.write, ["thread"]).start()
if rank == 1:
    print("x" * 300_000, end=" unfinished")
    sys.exit(3)
"""
FAILING = """
import os, signal, sys
import dist_engine as de

de.distributed.barrier()
if de.distributed.get_rank() == 1:
    print("last words")
    1 / 0 if sys.argv[1] == "raise" else os.kill(os.getpid(), signal.SIGKILL)
de.distributed.barrier()
"""
# A launcher that signals its workers at the worst moment: they are prepared, and have not been told to run.
EARLY_CTRL_C = """
import contextlib, pathlib, signal, sys, time
from dist_engine.train.config.schema import DistributedSection
from dist_engine_launch.backends.choice import open_launcher
from dist_engine_launch.requests import ScriptRequest

with contextlib.closing(open_launcher(DistributedSection(backend="ray", address=sys.argv[1]))) as launcher:
    from dist_engine_launch.backends.ray.job import RayJob

    def call_and_interrupt(job, node, method, *arguments, call=RayJob._call_agent):
        answer = call(job, node, method, *arguments)
        if method == "register_workers":
            job.send_signal(signal.SIGINT)
            time.sleep(0.5)
        return answer

    RayJob._call_agent = call_and_interrupt
    job = launcher.start(ScriptRequest(pathlib.Path("script.py"), [], 60), 2, 2)
    print("heard from", [heartbeat.rank for heartbeat in job.heartbeats()])
    print("status", job.wait(30))
    job.end()
"""


def test_output_environment_and_exit_on_every_cpu(ray_cluster, tmp_path):
    (tmp_path / "script.py").write_text(ORDINARY)
    command = ENGINE, "run", "--workers", CPUS, *ray_cluster.options, "script.py"
    env = {"PRICE": "${HOME}$5", "OPENBLAS_NUM_THREADS": None, "OMP_NUM_THREADS": None}
    errors = run("sh", "-c", '"$@" >out', "sh", *command, cwd=tmp_path, env=env, status=3).splitlines()
    assert errors[0].endswith("1 thread each (as reserved in Ray)") and errors[1:] == ["complaint"] * CPUS
    lines = (tmp_path / "out").read_text().split("\n")
    turns = [line for rank in range(CPUS) for line in ("same line", f"rank {rank} ${{HOME}}$5 None")]
    assert [line for line in lines if line != "handled"] == [*turns, "x" * 300_000 + " unfinished"]
    assert lines.count("handled") == CPUS
    assert {(tmp_path / f"{rank}.txt").read_text() for rank in range(CPUS)} == {"thread at exit"}


@pytest.mark.cluster
def test_an_exception_is_reported_once_and_not_retried(ray_cluster, tmp_path):
    (tmp_path / "script.py").write_text(FAILING)
    options = "--workers", 2, "--max-restarts", 2, *ray_cluster.options
    output = run(ENGINE, "run", *options, "script.py", "raise", cwd=tmp_path, status=1)
    assert output.count("Traceback") == output.count("last words") == 1
    assert "last words\nrank 1 (" in output and output.endswith("ZeroDivisionError: division by zero\n")


@pytest.mark.cluster
def test_a_killed_worker_is_named_after_its_last_words(ray_cluster, tmp_path):
    (tmp_path / "script.py").write_text(FAILING)
    output = run(ENGINE, "run", "--workers", 2, *ray_cluster.options, "script.py", "die", cwd=tmp_path, status=1)
    _, last_words, verdict = output.splitlines()
    assert last_words == "last words" and verdict.startswith("dist-engine: rank 1 (") and "has died" in verdict


@pytest.mark.cluster
def test_workers_are_heard_from_and_heed_ctrl_c_before_they_run(ray_cluster, tmp_path):
    (tmp_path / "script.py").write_text("import time\ntime.sleep(600)")
    output = run(sys.executable, "-c", EARLY_CTRL_C, ray_cluster.address, cwd=tmp_path)
    assert "heard from [0, 1]" in output and "status 130" in output


def test_more_workers_than_cpus_are_refused_with_both_numbers(ray_cluster, tmp_path):
    options = "--workers", CPUS + 1, *ray_cluster.options, "distributed.wait_for_workers=1"
    output = run(ENGINE, "train", "digits", *options, cwd=tmp_path, status=2)
    assert "asked for 5 workers of 1 CPU each, but after 1 s the Ray cluster has 4 of its 4 CPUs available" in output
    assert not list(tmp_path.iterdir())


def test_a_signal_ends_the_wait_for_workers(ray_cluster, tmp_path):
    options = "--workers", CPUS + 1, *ray_cluster.options, "distributed.wait_for_workers=1000"
    with Job(ENGINE, "train", "digits", *options, cwd=tmp_path) as job:
        wait_for(lambda: "waiting up to 1000 s" in job.read_output() or job.process.poll() is not None, "the wait")
        job.process.send_signal(signal.SIGTERM)
        job.finish(75)


@pytest.mark.parametrize("address", ["http://127.0.0.1:8265", "ray://127.0.0.1:10001", "head", "head:99999", ":6379"])
def test_an_address_of_the_wrong_kind_is_refused(address):
    with pytest.raises(InputError, match="Give auto or the head's HOST:PORT"):
        require_listener(address)


@pytest.mark.processes
def test_an_address_with_no_cluster_is_refused(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    output = run(ENGINE, "train", "digits", "--backend", "ray", cwd=tmp_path, env={"RAY_ADDRESS": address}, status=2)
    assert output == f"error: no Ray cluster answers at {address}: Connection refused\n"
