"""Stopping and resuming, in one process."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de
from dist_engine.base.errors import InputError, RunError
from dist_engine.train.store import checkpoint_files, lock, run_directory
from jobs import assert_close_weights, metrics_of, read_json
from runs import results_of, write_config

FORMAT_1 = Path(__file__).with_name("format_1")


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_config(tmp_path, model={"type": "model.py:Net"}, checkpoint={"every_steps": 2})


@pytest.fixture
def unbroken(config):
    de.Trainer(config, ["output=unbroken"]).fit()
    return results_of(Path("unbroken"))


def saved_steps():
    return sorted(int(path.name[5:]) for path in Path("run/checkpoints").glob("step-*"))


@pytest.mark.slow
def test_a_run_stopped_after_every_step_equals_the_unbroken_one(config, unbroken):
    for step in range(1, 12):
        summary = de.Trainer(config).fit(stop_after=step)
        assert (summary["status"], summary["steps"], summary["resumed_from"]) == ("stopped", step, step - 1 or None)
    assert de.Trainer(config).fit()["status"] == "finished"
    assert results_of(Path("run")) == unbroken
    assert saved_steps() == [10, 11, 12]


def test_a_longer_run_continues_and_says_that_the_schedule_has_moved(config, capsys):
    de.Trainer(config).fit()
    summary = de.Trainer(config, ["train.epochs=5"]).fit()
    assert (summary["status"], summary["steps"], summary["resumed_from"]) == ("finished", 20, 12)
    assert "was to end at step 12; the schedule now aims at 20" in capsys.readouterr().out
    assert [line["step"] for line in metrics_of("run")] == [3, 4, 6, 8, 9, 12, 15, 16, 18, 20]


def test_a_run_cut_short_finishes_where_it_is_with_an_evaluation(config):
    de.Trainer(config).fit(stop_after=6)
    summary = de.Trainer(config, ["train.max_steps=5"]).fit()
    assert (summary["status"], summary["steps"], summary["valid"]["count"]) == ("finished", 6, 21)
    assert [line["step"] for line in metrics_of("run")] == [3, 4, 6]


def test_the_time_limit_stops_and_checkpoints_come_by_time_too(config, unbroken):
    assert de.Trainer(config, ["train.time_limit=0.000001"]).fit()["status"] == "stopped"
    assert saved_steps() == [1]
    de.Trainer(config, ["checkpoint={every_seconds: 1e-9, keep: 20}"]).fit()
    assert saved_steps() == list(range(1, 13))
    assert results_of(Path("run")) == unbroken


def flip_a_bit(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 2
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: flip_a_bit(folder / "model.safetensors", -1),
        lambda folder: flip_a_bit(folder / "manifest.json", len('{\n "format": ')),
        lambda folder: (folder / "optimizer.safetensors").unlink(),
        lambda folder: (folder / "manifest.json").write_text(""),
        lambda folder: folder.rename(folder.with_name(f".{folder.name}.partial")),
    ],
)
def test_a_damaged_checkpoint_is_skipped_with_a_warning(config, unbroken, damage, capsys):
    de.Trainer(config).fit(stop_after=7)
    damage(Path("run/checkpoints/step-00000007"))
    with Path("run/metrics.jsonl").open("a") as file:
        file.write('{"step": 9, "lo')
    assert de.Trainer(config).fit()["resumed_from"] == 6
    warning = capsys.readouterr().err
    assert "step-00000007" in warning
    assert "using step 6 in its place" in warning
    assert results_of(Path("run")) == unbroken


def test_a_full_disk_keeps_the_last_good_checkpoint(config, unbroken, monkeypatch, capsys):
    def full(path, content):
        path.write_bytes(content[:5])
        raise OSError(errno.ENOSPC, "No space left on device")

    de.Trainer(config, ["checkpoint.keep=1"]).fit(stop_after=3)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint_files, "write_atomically", full)
        with pytest.raises(RunError, match="stopped at step 9, but its checkpoint could not be written"):
            de.Trainer(config, ["checkpoint.keep=1"]).fit(stop_after=9)
    assert "step-00000004: No space left on device" in capsys.readouterr().err
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["step-00000003"]
    assert de.Trainer(config).fit()["resumed_from"] == 3
    assert results_of(Path("run")) == unbroken


def test_a_newer_format_is_refused_and_left_alone(config):
    de.Trainer(config).fit(stop_after=1)
    path = Path("run/checkpoints/step-00000001/manifest.json")
    manifest = {**read_json(path), "format": 99}
    path.write_text(json.dumps({**manifest, "sha256": checkpoint_files.sealed(manifest)}))
    with pytest.raises(InputError, match="has format 99; upgrade dist-engine"):
        de.Trainer(config).fit()
    assert saved_steps() == [1]


def test_two_live_jobs_cannot_share_a_directory(config, monkeypatch):
    de.Trainer(config).fit(stop_after=1)
    monkeypatch.setattr(lock, "LOCK_SECONDS", 0)
    holder = run_directory.RunDirectory(Path("run"))
    holder.take()
    with pytest.raises(InputError, match="another job is using"):
        de.Trainer(config).fit(overwrite=True)
    holder.close()
    assert de.Trainer(config).fit()["resumed_from"] == 1


def test_a_finished_run_whose_checkpoints_were_deleted_is_not_trained_again(config):
    summary = de.Trainer(config).fit()
    shutil.rmtree("run/checkpoints")
    trainer = de.Trainer(config)
    assert (trainer.fit(), trainer.evaluate()) == (summary, summary["valid"])
    with pytest.raises(InputError, match="has no checkpoint to go on from"):
        de.Trainer(config, ["train.epochs=4"]).fit()
    assert (read_json("run/summary.json"), saved_steps()) == (summary, [])


def test_a_run_directory_of_format_1_resumes(tmp_path, monkeypatch):
    """The fixture was stopped at step 5, and `expected` holds the weights at its end. Never write it again."""
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    summary = de.Trainer("config.yaml").fit()
    assert (summary["status"], summary["steps"], summary["resumed_from"]) == ("finished", 12, 5)
    assert_close_weights("run", "expected", 1e-4)
    assert [line["step"] for line in metrics_of("run")] == [3, 4, 6, 8, 9, 12]


class Part:
    def __init__(self, state=None):
        self.state = state

    def state_dict(self):
        return self.state

    def set_state_dict(self, state):
        self.state = state


def test_a_checkpoint_holds_nested_tensors_beside_plain_values(tmp_path):
    state = {"w": de.ones([2]), "name": "w", "inner": {"rows": [np.arange(3), 0.5]}, "by_epoch": {1: 2}}
    checkpoints = de.Checkpoints(tmp_path, part=Part(state))
    checkpoints.save(1)
    assert checkpoints.wait()
    assert de.Checkpoints(tmp_path, part=(part := Part())).restore() == 1
    assert (part.state["w"].tolist(), part.state["name"], part.state["by_epoch"]) == ([1, 1], "w", {"1": 2})
    assert [part.state["inner"]["rows"][0].tolist(), part.state["inner"]["rows"][1]] == [[0, 1, 2], 0.5]
