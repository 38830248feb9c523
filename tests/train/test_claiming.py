"""Who may take a run directory: forked children, and commands with --overwrite in a Slurm job."""

import sys
from pathlib import Path

import pytest

import dist_engine as de
from dist_engine.base.errors import InputError
from dist_engine.train.store import lock
from jobs import run
from runs import write_arrays, write_config

FORKING = """
import fcntl, os, sys
import dist_engine as de


def is_locked():
    with open("run/.lock") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class Fork(de.Callback):
    def on_start(self, run):
        for leaving in (SystemExit(0), KeyError("the child's bug")):
            if not (child := os.fork()):
                raise leaving
            os.waitpid(child, 0)
            assert is_locked() and not os.path.exists("run/summary.json")
        assert "the child's bug" not in open("run/logs/rank-0.log").read()


class Die(de.Callback):
    def on_start(self, run):
        ready, tell = os.pipe()
        if not os.fork():
            os.write(tell, b".")
            os.read(ends, 1)
            os._exit(0)
        os.read(ready, 1)
        os._exit(0)


ends, end = os.pipe()
if not (job := os.fork()):
    os.close(end)
    de.Trainer("config.yaml", callbacks=[Fork(), Die()]).fit()
assert os.waitpid(job, 0)[1] == 0
assert not is_locked(), "the orphan holds the lock"
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_config(tmp_path, model={"hidden": [4]}, report={"html": False})


@pytest.mark.processes
def test_forked_children_neither_keep_nor_release_the_lock(config):
    Path("forking.py").write_text(FORKING)
    assert "the child's bug" in run(sys.executable, "forking.py", cwd=config.parent)


def test_a_lock_is_free_again_after_its_release(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LOCK_SECONDS", 0)
    first, second = lock.RunLock(tmp_path), lock.RunLock(tmp_path)
    first.take()
    with pytest.raises(InputError, match="another job is using"):
        second.take()
    first.release()
    second.take()
    second.release()


@pytest.fixture
def resumed_from(config, monkeypatch):
    """Runs a command of a job to step 2."""

    def command(job, requeues, *overrides, overwrite=True, task=""):
        variables = {"JOB_ID": job, "RESTART_COUNT": requeues or "", "ARRAY_TASK_ID": task, "ARRAY_JOB_ID": 5}
        for name, value in variables.items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        return de.Trainer(config, overrides).fit(overwrite=overwrite, stop_after=2)["resumed_from"]

    return command


def test_a_requeued_job_continues_its_own_run_and_no_other(resumed_from):
    assert resumed_from(7, 0) is None
    assert resumed_from(7, 1) == 2
    assert resumed_from(7, 3, "train.epochs=9") == 2
    assert resumed_from(8, 1) is None  # It was requeued before it had started.
    assert resumed_from(9, 0, task=1) is None
    assert resumed_from(9, 1, task=1) == 2
    assert resumed_from(10, 2, task=2) is None


def test_each_command_of_a_job_script_overwrites_once(resumed_from):
    assert resumed_from(7, 0) is None
    assert resumed_from(7, 0) is None
    assert resumed_from(7, 0, overwrite=False) == 2
    assert resumed_from(7, 1) == 2
    assert resumed_from(7, 1, "seed=1") is None
    assert resumed_from(7, 2) is None


def test_edits_before_a_requeue_do_not_cost_the_run(resumed_from, config):
    resumed_from(7, 0)
    written = config.read_text()
    config.write_text(f"{written}seed: 1\n")
    with pytest.raises(InputError, match=r"seed was 0, is 1\. This job was requeued"):
        resumed_from(7, 1)
    config.write_text(written)
    write_arrays("train.npz", 50, seed=3)
    with pytest.raises(InputError, match="the data has changed"):
        resumed_from(7, 1)
    assert Path("run/checkpoints/step-00000002").is_dir()
