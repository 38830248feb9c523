import json
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de
from data_sources.using_runs import config_of, evaluated, loaded, predicted, trained
from dist_engine.base.errors import InputError
from dist_engine.train.step.batches import Batches
from jobs import ENGINE, MPIRUN, read_json, run

OWN = """
import numpy as np
import dist_engine as de

class Noisy(de.io.Dataset):
    def __len__(self):
        return 30

    def __getitem__(self, index):
        x = de.io.sample_generator().normal(size=2)
        return x, x.sum()

class Uneven(Noisy):
    def __getitem__(self, index):
        return np.zeros(2 + index // 7), 0

def noisy():
    return Noisy()

def uneven():
    return {"train": Uneven()}

def absolute(output, y):
    return (output[:, 0] - y).abs()

def median_error(outputs, targets):
    return np.median(np.abs(outputs - targets))
"""
READER = """
import numpy as np

def read(sources, split):
    with np.load(sources[0]) as file:
        return {split: (file["x"], file["y"]), "valid": (file["x"], file["y"])}
"""
WATCHED = """
import resource
import dist_engine as de

trainer = de.Trainer("c.yaml")
trainer.fit()
print("peak", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "own.py"
    path.write_text(OWN)
    return path


@pytest.mark.cluster
def test_ranks_read_one_large_file_and_never_hold_much_of_it():
    size = np.lib.format.open_memmap("big_x.npy", "w+", np.float32, (2**13, 2**18)).nbytes  # 8 GB of holes.
    np.save("big_y.npy", np.arange(2**13) % 2)
    data = {"type": "arrays", "train": "big_x.npy", "valid_fraction": 0.001}
    config = config_of(data, model={"type": "mlp", "hidden": []}, train={"max_steps": 2, "batch_size": 4})
    Path("c.yaml").write_text(json.dumps(config))
    Path("watched.py").write_text(WATCHED)
    output = run(ENGINE, "run", "--workers", 2, "watched.py", cwd=".")
    peaks = [int(line.split()[1]) for line in output.splitlines() if line.startswith("peak")]
    assert len(peaks) == 2 and max(peaks) < size / 16


def test_npy_pairs_equal_an_npz_and_pickles_are_refused():
    x, y = np.arange(40.0).reshape(20, 2), np.arange(20) % 3
    Path("pair").mkdir()
    for name, array in {"pair/x": x, "pair/y": y, "X_train": x, "y_train": y}.items():
        np.save(name, array)
    np.savez("both.npz", x=x, y=y)
    assert (
        len({loaded({"type": "arrays", "train": name}).fingerprint() for name in ("pair", "X_train.npy", "both.npz")})
        == 1
    )
    np.save("pair/y", np.array([{}] * 20))
    with pytest.raises(InputError, match="Python objects"):
        loaded({"type": "arrays", "train": "pair"})


def test_predict_refuses_what_does_not_fit_and_keeps_its_input():
    trained({"type": "digits"})
    np.save("x.npy", np.zeros((3, 64)))
    Path("link.npy").symlink_to("x.npy")
    assert len(predicted("x.npy")) == 3
    for output, cause in (("x.npy", "replace the input"), ("link.npy", "replace the input"), ("o.txt", r"\.csv")):
        with pytest.raises(InputError, match=cause):
            predicted("x.npy", output=output)
    for x, cause in ((np.zeros((3, 5)), r"shape \[5\]"), (np.full((3, 64), np.nan), "sample 0 .* not finite")):
        np.save("x.npy", x)
        with pytest.raises(InputError, match=cause):
            predicted("x.npy")
    np.save("x.npy", np.full((3, 64), 16))
    with pytest.raises(InputError, match="pixels from 0 to 1"):
        predicted("x.npy")
    np.savez("labelled.npz", x=np.zeros((3, 64)), y=[0, 1, 10])
    with pytest.raises(InputError, match="sample 2 has label 10"):
        evaluated("labelled.npz")


def test_a_dataset_varies_by_epoch_with_its_targets(own):
    batches = Batches(de.Trainer(config_of({"type": f"{own}:noisy"}))._task, 0, 1)
    (first,), (second,) = (batches.work(step).micro_batches for step in (1, 2))
    np.testing.assert_allclose(second.x.numpy().sum(1), second.y, atol=1e-6)
    assert len(first.y) == 27 and not set(first.y) & set(second.y)
    with pytest.raises(InputError, match="in sample 7"):
        loaded({"type": f"{own}:uneven"})


@pytest.mark.processes
def test_own_loss_and_metric_and_both_commands_on_several_ranks(own):
    x = np.random.default_rng(0).normal(size=(11, 2))
    np.savez("d.npz", x=x, y=x.sum(1))
    data = {"type": "arrays", "train": "d.npz", "valid": "d.npz"}
    trained(data, loss=f"{own}:absolute", metrics=[f"{own}:median_error"], train={"epochs": 1, "batch_size": 4})
    said = run(MPIRUN, "-n", 2, ENGINE, "predict", "run", "d.npz", "--output", "o.npy", cwd=".")
    errors = np.abs(np.load("o.npy")[:, 0] - x.sum(1))
    expected = pytest.approx({"loss": errors.mean(), "count": 11, "median_error": np.median(errors)}, rel=1e-5)
    assert read_json("run/summary.json")["valid"] == expected and said.count("11 predictions") == 1
    assert json.loads(run(MPIRUN, "-n", 2, ENGINE, "evaluate", "run", cwd=".").splitlines()[-1]) == expected
    assert "no file" in run(ENGINE, "evaluate", "run", "gone.npz", cwd=".", status=2)


def test_what_arrays_lose_is_named():
    x = np.column_stack([np.linspace(0, 1, 20), 1.7e9 + np.arange(20)])
    np.savez("train.npz", x=x, y=np.arange(20) % 2)
    np.savez("valid.npz", x=x, y=np.arange(20) % 3)
    data = {"type": "arrays", "train": "train.npz", "valid": "valid.npz"}
    blurred, unseen = loaded(data).notes
    assert "1 column(s) of x, such as number 1" in blurred and unseen.endswith("no training sample has: '2'")
    assert loaded(data, train={"epochs": 1, "dtype": "float64"}).notes == [unseen]


def test_a_path_for_an_own_function_is_relative_to_the_config(monkeypatch):
    Path("project/train").mkdir(parents=True)
    Path("project/reader.py").write_text(READER)
    for name, count in {"project/d.npz": 12, "d.npz": 5, "only_here.npz": 3}.items():
        np.savez(name, x=np.arange(count), y=np.arange(count) % 2)
    data = {"type": "reader.py:read", "sources": ["d.npz"], "split": "train"}
    Path("project/job.yaml").write_text(json.dumps(config_of(data)))
    assert de.Trainer("project/job.yaml").fit(stop_after=1)["status"] == "stopped"
    assert de.Trainer("project/job.yaml", ["data.sources=[d.npz]"]).evaluate()["count"] == 5
    Path("project/other.yaml").write_text(json.dumps(config_of(data | {"sources": ["only_here.npz"]})))
    assert de.Trainer("project/other.yaml").evaluate()["count"] == 3
    assert evaluated()["count"] == 12
    monkeypatch.chdir("project")
    assert de.Trainer("job.yaml", ["output=../run"]).fit()["resumed_from"] == 1


def test_colours_on_the_last_axis_and_unused_arrays_are_named():
    np.savez("a.npz", x=np.zeros((4, 8, 8, 3), "float32"), y=np.arange(4) % 2, weights=np.ones(4))
    data = {"type": "arrays", "train": "a.npz", "valid_fraction": 0}
    assert loaded(data).notes == ["only x and y of a.npz are used, and not 'weights'"]
    assert "If the colours are last" in loaded(data | {"flip": True}).notes[1]
