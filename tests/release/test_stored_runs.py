"""What a release stored opens, whole, in every later one. If this fails, mend the code: stored/ is never edited."""

import json
import pickle
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import dist_engine as de
from release.stored_runs import PLACEHOLDER, STORED, answers, described, longer, scores

RELEASES = sorted(STORED.iterdir())
PROJECTS = sorted(STORED.glob("*/projects/*"))
assert PROJECTS
# Other processors round differently. A part of the state that is lost shows at 1e-3 or more.
RELATIVE, ABSOLUTE = 1e-4, 2e-5


def project_case(path):
    marks = [pytest.mark.processes] if '"workers"' in (path / "config.yaml").read_text() else []
    return pytest.param(path, id=f"{path.parents[1].name}-{path.name}", marks=marks)


@pytest.fixture(params=[project_case(path) for path in PROJECTS])
def moved_project(request, tmp_path, monkeypatch):
    """A copy to work in, whose runs still name the folder that they were made in. Gives what the release answered."""
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return read_json("expected.json")


@pytest.fixture
def project(moved_project, tmp_path):
    """The same, as if the runs had been made here."""
    for config in tmp_path.glob("*/config.yaml"):
        config.write_text(config.read_text().replace(PLACEHOLDER, str(tmp_path)))
    return moved_project


def read_json(path):
    return json.loads(Path(path).read_text())


def assert_holds(found, expected, where="result"):
    """Later versions may add keys. Floats may differ by rounding."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert name in found, f"{where} has no {name}"
            assert_holds(found[name], value, f"{where}.{name}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, value in enumerate(expected):
            assert_holds(found[index], value, f"{where}[{index}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=RELATIVE, abs=ABSOLUTE), where
    else:
        assert found == expected, where


def assert_same_weights(path, expected_path):
    found, expected = load_file(path), load_file(expected_path)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, RELATIVE, ABSOLUTE, err_msg=name, strict=True)


def without(values, *names):
    return {name: value for name, value in values.items() if name not in names}


def history_of(run):
    lines = Path(run, "metrics.jsonl").read_text().splitlines()
    return [without(json.loads(line), "samples_per_second") for line in lines]


class Steps(de.Callback):
    def __init__(self):
        self.made = []

    def after_step(self, run):
        self.made.append(run.step)


@pytest.mark.slow
def test_runs_answer_as_they_did(project):
    assert_holds(answers("finished"), project["finished"])
    assert_holds(scores("finished", "--best"), project["best"])
    assert_holds(scores("stopped"), project["stopped"])


def test_a_run_that_moved_with_its_project_scores_as_it_did(moved_project):
    assert_holds(scores("finished"), moved_project["finished"]["scores"])


def test_a_stopped_run_resumes_to_the_end_of_the_unbroken_one(project):
    stop = read_json("stopped/summary.json")["steps"]
    unbroken = read_json("finished/summary.json")
    steps = Steps()
    summary = de.Trainer("config.yaml", ["output=stopped"], callbacks=[steps]).fit()
    assert summary["resumed_from"] == stop
    assert steps.made == list(range(stop + 1, unbroken["steps"] + 1))
    assert_holds(summary, without(unbroken, "resumed_from", "workers"))
    assert_same_weights("stopped/model.safetensors", "finished/model.safetensors")
    assert_same_weights("stopped/best.safetensors", "finished/best.safetensors")
    assert_holds(history_of("stopped"), history_of("finished"))


def test_a_finished_run_stays_finished(project):
    results = [Path("finished", name) for name in ("model.safetensors", "best.safetensors", "metrics.jsonl")]
    contents = [path.read_bytes() for path in results]
    earlier = read_json("finished/summary.json")
    steps = Steps()
    trainer = de.Trainer("config.yaml", ["output=finished"], callbacks=[steps])
    assert_holds(trainer.fit(), earlier)
    assert steps.made == []
    assert [path.read_bytes() for path in results] == contents
    assert_holds(read_json("finished/summary.json"), earlier)
    assert_holds(trainer.evaluate(), earlier["valid"])


@pytest.mark.slow
def test_a_finished_run_goes_on_when_given_more_steps(project):
    earlier = history_of("finished")
    # The first release's Trainer ignored `distributed.workers`.
    assert_holds(longer("finished"), without(project["longer"], "workers"))
    assert_holds(history_of("finished")[: len(earlier)], earlier)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_an_own_loop_resumes_from_its_checkpoints(release, tmp_path):
    shutil.copytree(release / "own_loop", tmp_path, dirs_exist_ok=True)
    train = runpy.run_path(str(tmp_path / "loop.py"))["train"]
    step, losses, model = train(tmp_path / "checkpoints")
    weights = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
    assert_holds({"step": step, "losses": losses, "weights": weights}, read_json(tmp_path / "expected.json"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_saved_files_load_as_they_did(release):
    folder = release / "saved_files"
    loaded = {path.stem: described(de.load(path)) for path in folder.glob("*.safetensors")}
    assert loaded == read_json(folder / "expected.json")


def test_a_pickled_layer_loads_and_trains():
    layer = pickle.loads((STORED / "5dbdebf" / "layer.pickle").read_bytes())  # Linear(2, 1), then ReLU.
    x = de.to_tensor([[1.0, 2.0]])
    assert layer(x).tolist() == [[8]]
    optimizer = de.optimizer.SGD(1.0, layer.parameters())
    optimizer.clear_grad()
    layer(x).sum().backward()
    optimizer.step()
    assert layer(x).tolist() == [[2]]
