"""Faults of what a job runs on: its output, its Python, its kernel cache, its scheduler and its Ray."""

import os
import shutil
import signal
import subprocess

from benchmarks.faults.victim import MissedError, process_file
from dist_engine_ops import loops
from jobs import read_json


def stop_with_checkpoint(victim):
    victim.stop()
    summary = read_json(victim.output / "summary.json")
    assert (victim.output / f"checkpoints/step-{summary['steps']:08d}").exists(), "no checkpoint of the last step"


def close_output(victim):
    """As when Ctrl-C ends the `tee` that a job writes to."""
    os.mkfifo(pipe := victim.scratch / "pipe")
    with subprocess.Popen(["cat", pipe], stdout=subprocess.DEVNULL) as reader:
        try:
            victim.relaunch(output=pipe)
            victim.training()
        finally:
            reader.kill()
            pipe.unlink()
    stop_with_checkpoint(victim)


def fill_output(victim):
    victim.relaunch(output="/dev/full")
    victim.training()
    stop_with_checkpoint(victim)


def load_slowly(victim):
    victim.relaunch(FAULT_CONDITION="slow loading")
    victim.training()
    assert not victim.restarts(), "a healthy job was restarted"
    victim.stop()


def lack_system_calls(victim):
    (victim.scratch / "sitecustomize.py").write_text(
        "import os, signal\ndel os.memfd_create, os.pidfd_open, signal.pidfd_send_signal"
    )
    victim.relaunch(PYTHONPATH=str(victim.scratch))
    victim.training()


def damage_kernel_cache(victim):
    if victim.job is not None:
        victim.stop()
    copy = shutil.copytree(loops.cache.folders().writable, victim.scratch / "cache/dist_engine", dirs_exist_ok=True)
    for path in copy.glob("*.nbc"):
        content = bytearray(path.read_bytes())
        content[victim.chance.randrange(len(content))] ^= 1
        path.write_bytes(content[: victim.chance.choice([None, len(content) // 2])])
    victim.launch(NUMBA_CACHE_DIR=str(copy.parent))
    victim.training()
    victim.require_output("is damaged, so its kernel is compiled again")


def requeue(victim):
    job = {"SLURM_JOB_ID": str(victim.chance.randrange(10**9))}
    victim.relaunch("--overwrite", **job)
    victim.step = 3
    victim.wait_for(victim.listed, "the new run")
    victim.training()
    victim.relaunch("--overwrite", **job, SLURM_RESTART_COUNT="1")
    victim.training()
    victim.require_output("resuming from")


def remove_ray_node(victim):
    if victim.job is not None:
        victim.stop()
    with victim.cluster.second_node(3):
        # The first node has room for one such worker, so the other is on the second.
        victim.launch("--workers", 2, "distributed.threads=3", "distributed.wait_for_workers=2")
        workers, before = victim.training(), victim.restarts()
        if len(workers) < 2:
            raise MissedError
    victim.wait_for(lambda: victim.restarts() > before, "a restart")


def kill_ray_daemon(victim):
    victim.relaunch("--address", "local")
    victim.training()
    name = victim.chance.choice(["gcs_server", "raylet"])
    (daemon,) = (pid for pid in victim.job.live_processes() if process_file(pid, "comm").strip() == name)
    victim.strike(daemon, signal.SIGKILL)
    victim.training()
