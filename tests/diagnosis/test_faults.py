"""A few cases of the fault campaign, and the faults that it has found."""

import errno
import json
import signal
import sys
from pathlib import Path
from unittest import mock

import pytest

import dist_engine as de
from dist_engine.base.errors import LOST, InputError, RunError
from dist_engine.base.files import write_atomically
from dist_engine.train.store import run_directory
from dist_engine_launch.supervisor import Policy, Supervisor
from jobs import ROOT, read_json, run
from ray_backend.cluster import can_mount
from runs import results_of, write_config

SEED = 5  # Two workers, one of which is killed as MPI starts.
CAMPAIGN = """
import json, pathlib, sys
from benchmarks.faults import one_run

one_run.prepare(folder := pathlib.Path(sys.argv[1]))
print(json.dumps(one_run.play(folder, sys.argv[2], sys.argv[3:])))
"""


@pytest.fixture
def config(tmp_path):
    return write_config(tmp_path, model={"type": "model.py:Net"}, checkpoint={"every_steps": 2})


@pytest.mark.cluster
@pytest.mark.skipif(not can_mount(), reason="a small disk and a /dev/shm of the run's own need root")
def test_a_run_of_the_campaign_ends_in_the_same_bytes_and_leaves_nothing(tmp_path):
    kinds = ["SIGKILL of a worker at start-up", "full disk for a while"]
    # A fault may come too late for its moment. As in the campaign, it then gets another run.
    output = run(sys.executable, "-c", CAMPAIGN, tmp_path, SEED, *kinds, cwd=ROOT)
    outcomes = json.loads(output.splitlines()[-1])
    for _, failure in outcomes:
        assert failure is None, failure
    assert sorted(kind for struck, _ in outcomes for kind in struck) == sorted(kinds)


def test_a_restart_that_finds_no_workers_is_not_counted(monkeypatch):
    monkeypatch.setattr(signal, "signal", mock.Mock())
    backend, lost = mock.Mock(), mock.Mock(wait=lambda seconds: LOST, heartbeats=list)
    backend.start.side_effect = [lost, lost, InputError("no room")]
    supervisor = Supervisor(backend, mock.Mock(), Policy(2, 2, 5, 1.0))
    assert (supervisor.run(), supervisor.restarts) == (LOST, 1)


def refuse(patch, name):
    def write(path, content):
        if path.name == name:
            raise OSError(errno.ENOSPC, "No space left on device")
        write_atomically(path, content)

    patch.setattr(run_directory, "write_atomically", write)


@pytest.mark.parametrize("name", ["config.yaml", "best.safetensors", "model.safetensors", "summary.json"])
def test_a_full_disk_is_named_and_the_resumed_run_lacks_nothing(config, name):
    unbroken, output = config.parent / "unbroken", config.parent / "run"
    de.Trainer(config, [f"output={unbroken}"]).fit()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(RunError, match=r"run: No space left on device"):
        refuse(patch, name)
        de.Trainer(config).fit()
    assert name == "summary.json" or read_json(output / "summary.json")["status"] == "failed"
    de.Trainer(config).fit()
    assert results_of(output) == results_of(unbroken)
    assert (output / "best.safetensors").read_bytes() == (unbroken / "best.safetensors").read_bytes()


def test_what_a_killed_writer_had_begun_is_removed(config):
    de.Trainer(config).fit(stop_after=2)
    begun, users = (Path(config.parent, "run", name) for name in (".best.safetensors.7.8.partial", ".notes.1.partial"))
    begun.touch()
    users.touch()
    de.Trainer(config).fit()
    assert (begun.exists(), users.exists()) == (False, True)
