"""Callbacks, and the stop that they can ask for."""

import json

import numpy as np
import pytest

import dist_engine as de
from jobs import ENGINE, metrics_of, read_json, run
from runs import results_of, write_config

TWO_WORKERS = """
import json, pathlib
import dist_engine as de


class Watch(de.Callback):
    def __init__(self, asker=None):
        self.asker, self.scores = asker, []

    def after_step(self, run):
        if (run.rank, run.step) == (self.asker, 3):
            run.stop("rank 1 has had enough")

    def after_evaluation(self, run, scores):
        self.scores.append(scores["accuracy"])
        if scores["accuracy"] >= 0.9:
            run.stop()

    def on_end(self, run, summary):
        seen = {"scores": self.scores, "step": run.step, "why": summary["early_stop"]}
        (run.output / f"seen-{run.rank}.json").write_text(json.dumps(seen))


for name, asker in (("nobody", None), ("one", 1)):
    trainer = de.Trainer("shards.json", [f"output={name}"], callbacks=[Watch(asker)])
    trainer.model.head.set_state_dict({"weight": [[-1.0, 1.0]], "bias": [0.0, 0.0]})
    trainer.fit()
de.Trainer("config.yaml", ["output=two"]).fit()
"""


class Recorder(de.Callback):
    def __init__(self, stop_at=None):
        self.events, self.losses, self.stop_at = [], [], stop_at

    def on_start(self, run):
        self.events.append(("start", run.step))

    def after_step(self, run):
        self.events.append(("step", run.step))
        self.losses.append(run.loss)
        if run.step == self.stop_at:
            run.stop("enough")

    def after_evaluation(self, run, scores):
        self.events.append(("evaluation", run.step))

    def on_end(self, run, summary):
        self.events.append((summary["status"], run.step))


@pytest.mark.processes
def test_two_workers_see_the_global_score_and_stop_together(tmp_path):
    right = np.concatenate([np.arange(20) < 19, np.arange(20) < 15])  # Rank 0 scores 0.95, and rank 1 0.75.
    np.savez("shards.npz", x=np.ones((40, 1)), y=right.astype(int))
    shards = {
        "model": {"type": "mlp", "hidden": []},
        "data": {"type": "arrays", "train": "shards.npz", "valid": "shards.npz"},
        "train": {"max_steps": 6, "batch_size": 40, "evaluate_every_steps": 2},
        "early_stopping": {"metric": "accuracy", "target": 0.9},
    }
    (tmp_path / "shards.json").write_text(json.dumps(shards))
    (tmp_path / "fit.py").write_text(TWO_WORKERS)
    stopping = {"patience": 1, "min_delta": 9, "restore_best": True}
    config = write_config(tmp_path, train={"reproducible": True, "micro_batch_size": 4}, early_stopping=stopping)
    run(ENGINE, "run", "--workers", 2, "fit.py", cwd=tmp_path)
    for rank in (0, 1):
        assert read_json(f"nobody/seen-{rank}.json") == {"scores": [0.85] * 3, "step": 6, "why": None}
        assert read_json(f"one/seen-{rank}.json") == {"scores": [0.85] * 2, "step": 3, "why": "rank 1 has had enough"}
    page = (tmp_path / "nobody/report.html").read_text()
    assert all(part in page for part in (">rank 0<", ">rank 1<", ">34</td>", ">6</td>"))
    assert de.Trainer(config).fit()["steps"] == 8
    manifest = "checkpoints/step-00000008/manifest.json"
    assert read_json(f"two/{manifest}") == read_json(f"run/{manifest}")


def test_each_method_is_called_in_order_and_a_resumed_run_repeats_none(tmp_path):
    config, recorder = write_config(tmp_path, train={"epochs": 1, "log_every_steps": 1}), Recorder()
    de.Trainer(config, callbacks=[recorder]).fit(stop_after=2)
    de.Trainer(config, callbacks=[recorder]).fit()
    first = [("start", 0), ("step", 1), ("step", 2), ("stopped", 2)]
    assert recorder.events == [*first, ("start", 2), ("step", 3), ("step", 4), ("evaluation", 4), ("finished", 4)]
    assert recorder.losses == [line["loss"] for line in metrics_of("run")]


@pytest.mark.parametrize("step", [3, 4, 5])
@pytest.mark.parametrize("saving", [[], ["checkpoint.every_steps=1"]])
def test_a_stop_gives_the_run_that_was_to_end_at_that_step(tmp_path, capsys, step, saving):
    config = write_config(tmp_path, model={"type": "model.py:Net"}, schedule={"type": "constant"})
    summary = de.Trainer(config, saving, callbacks=[Recorder(step)]).fit()
    assert (summary["status"], summary["steps"], summary["early_stop"]) == ("finished", step, "enough")
    de.Trainer(config, [f"train.max_steps={step}", "output=short"]).fit()
    assert results_of(tmp_path / "run") == results_of(tmp_path / "short")
    assert de.Trainer(config).fit() == summary
    assert "has already finished" in capsys.readouterr().out
    assert de.Trainer(config, ["train.epochs=2"]).fit()["steps"] == 8


def test_a_config_names_callbacks_beside_it(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "own.py").write_text(
        "import dist_engine as de\n"
        "class Quit(de.Callback):\n"
        "    def after_evaluation(self, run, scores): run.stop()\n"
        "class Other: pass\n"
    )
    config = write_config(folder, callbacks=["own.py:Quit"])
    with pytest.raises(ValueError, match=r"callbacks\[0\]: this must give a de\.Callback"):
        de.Trainer(config, ["callbacks=[project/own.py:Other]"])
    with pytest.raises(TypeError, match="an instance"):
        de.Trainer(config, callbacks=[Recorder])
    assert de.Trainer(config).fit()["steps"] == 4
    assert de.Trainer(folder / "run/config.yaml", ["output=again"]).fit()["steps"] == 4


def test_a_stop_at_the_start_keeps_the_starting_weights(tmp_path):
    class Never(de.Callback):
        def on_start(self, run):
            run.stop()

    trainer = de.Trainer(write_config(tmp_path), callbacks=[Never()])
    before, summary = trainer.evaluate(), trainer.fit()
    assert (summary["status"], summary["steps"], summary["valid"]) == ("finished", 0, before)
