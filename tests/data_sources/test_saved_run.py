import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de
from dist_engine.base.errors import InputError
from dist_engine.inference.saved_run import SavedRun
from jobs import weights_of


@pytest.fixture
def config(tmp_path):
    x = np.random.default_rng(0).normal(size=(40, 3))
    np.savez(tmp_path / "data.npz", x=x, y=x.argmax(1))
    return {
        "output": str(tmp_path / "run"),
        "model": {"type": "mlp", "hidden": [4]},
        "data": {"type": "arrays", "train": str(tmp_path / "data.npz")},
        "optimizer": {"lr": 0.5},
        "train": {"max_steps": 6},
    }


def holds(run, weights):
    return all(np.array_equal(value, weights[key]) for key, value in run.model.state_dict().items())


def test_a_moved_run_opens_without_its_data(config, tmp_path):
    de.Trainer(config).fit()
    (tmp_path / "data.npz").unlink()
    run = SavedRun(shutil.move(tmp_path / "run", tmp_path / "moved"))
    assert holds(run, weights_of(run.path)) and not run.model.training
    assert run.model(run.input.example(5)).shape == [5, 3]
    assert holds(SavedRun(run.path, best=True), de.load(run.path / "best.safetensors"))


def test_an_unfinished_run_gives_its_newest_whole_checkpoint(config):
    de.Trainer(config).fit()
    de.Trainer(config, ["train.max_steps=20"]).fit(stop_after=9)
    older, newer = sorted(Path(config["output"]).glob("checkpoints/step-*/model.safetensors"))
    assert holds(SavedRun(config["output"]), de.load(newer))
    newer.write_bytes(b"damaged")
    assert holds(SavedRun(config["output"]), de.load(older)) and newer.exists()


def test_ragged_input_and_class_names(config):
    config |= {"model": {"type": "text_classifier", "width": 4}, "data": {"type": "sentences", "vocabulary": 50}}
    de.Trainer(config).fit()
    run = SavedRun(config["output"])
    assert run.model(run.input.example(3)).shape == [3, 5]
    assert run.encoding.labels(np.array([1, 0])) == ["debugger", "compound"]


def test_what_cannot_be_opened_is_named(config, tmp_path):
    with pytest.raises(InputError, match="not a run directory"):
        SavedRun(tmp_path)
    de.Trainer(config).fit()
    path = tmp_path / "run" / "model.json"
    for content, cause in ((json.dumps({"format": 99}), "upgrade"), ("[", "damaged"), ('{"format": 1}', "damaged")):
        path.write_text(content)
        with pytest.raises(InputError, match=cause):
            SavedRun(path.parent)
