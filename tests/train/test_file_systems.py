"""Runs on file systems that fail for a while, or lack a feature."""

import errno
import fcntl
import io
import os
import shutil
import stat
from pathlib import Path

import pytest

import dist_engine as de
from dist_engine.base import reading
from dist_engine.base.errors import InputError
from dist_engine.base.files import missing_features
from jobs import ENGINE, read_json, run
from runs import write_config


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reading, "RETRY_SECONDS", 0.08)
    return write_config(tmp_path, model={"hidden": [4]}, checkpoint={"every_steps": 2}, report={"html": False})


def failing(patch, owner, name, ending, number=errno.ESTALE, times=10**9):
    """Makes a function fail for paths with that ending."""
    real = getattr(owner, name)
    left = [times]

    def call(path, *arguments, **options):
        if str(path).endswith(ending) and left[0]:
            left[0] -= 1
            raise OSError(number, os.strerror(number), str(path))
        return real(path, *arguments, **options)

    patch.setattr(owner, name, call)


def contents():
    return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file() and path.suffix != ".log"}


FAULTS = [
    (io, "open", "step-00000004/model.safetensors", errno.ESTALE),
    (io, "open", "step-00000004/manifest.json", errno.ENOENT),
    (os, "listdir", "step-00000004", errno.EIO),
    (os, "listdir", "checkpoints", errno.EACCES),
    (os, "listdir", "checkpoints", errno.ENOENT),
    (os, "stat", "run.json", errno.EIO),
    (os, "stat", "run/config.yaml", errno.EBADF),
    (io, "open", "run.json", errno.ETIMEDOUT),
    (io, "open", "run/config.yaml", errno.ESTALE),
    (io, "open", "summary.json", errno.EIO),
    (io, "open", "metrics.jsonl", errno.EIO),
    (io, "open", "train.npz", errno.ESTALE),
]


def test_a_read_error_stops_the_run_with_everything_in_place(config, monkeypatch):
    de.Trainer(config).fit(stop_after=4)
    before = contents()
    for owner, name, ending, number in FAULTS:
        with monkeypatch.context() as patch:
            failing(patch, owner, name, ending, number)
            with pytest.raises(InputError, match=f"cannot read .*{ending}: {os.strerror(number)}"):
                de.Trainer(config).fit()
        assert contents() == before, ending


def test_read_errors_that_pass_cost_nothing(config, monkeypatch, capsys):
    de.Trainer(config).fit(stop_after=4)
    monkeypatch.setattr(reading, "RETRY_SECONDS", 5)
    for fault in FAULTS:
        failing(monkeypatch, *fault, times=1)
    assert de.Trainer(config).fit()["resumed_from"] == 4
    assert "damaged" not in capsys.readouterr().err


def test_a_damaged_checkpoint_stays_while_the_one_before_cannot_be_read(config, monkeypatch):
    de.Trainer(config).fit(stop_after=4)
    Path("run/checkpoints/step-00000004/state.json").write_text("{}")
    before = contents()
    with monkeypatch.context() as patch, pytest.raises(InputError, match="Stale file handle"):
        failing(patch, io, "open", "step-00000002/state.json")
        de.Trainer(config).fit()
    assert contents() == before


def test_checkpoints_on_a_volume_that_is_not_mounted_are_not_taken_for_none(config):
    de.Trainer(config).fit(stop_after=2)
    shutil.move("run/checkpoints", "unmounted")
    Path("run/checkpoints").symlink_to("../scratch")
    with pytest.raises(InputError, match=r"cannot read .*checkpoints"):
        de.Trainer(config).fit()


@pytest.mark.parametrize("number", [524, errno.EINVAL])
def test_locks_and_folder_syncs_are_done_without(config, monkeypatch, capsys, number):
    def refuse(*_):
        raise OSError(number, "not here")

    assert missing_features(Path()) == []
    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(os, "fsync", lambda file: stat.S_ISDIR(os.fstat(file).st_mode) and refuse())
    assert de.Trainer(config).fit(stop_after=6)["status"] == "stopped"
    said = capsys.readouterr().err
    assert (said.count("without locks"), said.count("cannot sync folders"), said.count("warning")) == (1, 1, 2)
    assert de.Trainer(config).fit()["resumed_from"] == 6
    monkeypatch.setattr(os, "rename", refuse)
    assert missing_features(Path()) == ["locks", "folder syncs", "renames"]
    assert not list(Path().glob(".probe*"))


@pytest.mark.parametrize("name", ["unlink", "rename"])
def test_an_old_checkpoint_that_cannot_be_deleted_is_no_failed_save(config, monkeypatch, capsys, name):
    with monkeypatch.context() as patch:
        failing(patch, os, name, "state.json" if name == "unlink" else "step-00000002", errno.EBUSY)
        assert de.Trainer(config, ["checkpoint.keep=1"]).fit(stop_after=7)["status"] == "stopped"
        assert de.Trainer(config, ["checkpoint.keep=1"]).fit(stop_after=7)["resumed_from"] == 7
    said = capsys.readouterr().err
    assert said.count("could not delete an old checkpoint") == 2 and "could not write" not in said
    de.Trainer(config, ["checkpoint.keep=1"]).fit()
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["step-00000012"]


def test_overwriting_leaves_no_checkpoint_to_resume_from_though_none_can_be_deleted(config, monkeypatch):
    de.Trainer(config).fit(stop_after=4)
    failing(monkeypatch, os, "unlink", ("state.json", ".log"), errno.EBUSY)
    assert de.Trainer(config).fit(overwrite=True, stop_after=1)["resumed_from"] is None


def test_a_checkpoint_that_was_being_replaced_is_put_back(config):
    de.Trainer(config).fit(stop_after=4)
    Path("run/checkpoints/step-00000004").rename("run/checkpoints/.step-00000004.0a1b2c3d.replaced")
    assert de.Trainer(config).fit(stop_after=5)["resumed_from"] == 4


@pytest.mark.processes
def test_all_ranks_stop_at_a_read_error(config):
    de.Trainer(config).fit(stop_after=2)
    state = Path("run/checkpoints/step-00000002/state.json")
    state.unlink()
    state.mkdir()
    before = contents()
    said = run(ENGINE, "train", config, "--workers", 2, cwd=config.parent, status=2)
    assert said.count("state.json: Is a directory") == 1
    assert contents() == before and read_json("run/summary.json")["status"] == "stopped"
