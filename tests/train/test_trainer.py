"""The trainer in one process."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine.base.errors import InputError, RunError
from dist_engine.train.data.fashion_mnist import DEBIAN_FOLDER
from jobs import assert_close_weights, metrics_of, read_json, weights_of
from runs import results_of, write_arrays, write_config


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_run_directory_describes_the_run(tmp_path):
    trainer, run = de.Trainer(write_config(tmp_path)), tmp_path / "run"
    summary = trainer.fit()
    assert summary == read_json(run / "summary.json")
    assert (summary["status"], summary["steps"], summary["workers"], summary["resumed_from"]) == (
        "finished",
        12,
        1,
        None,
    )
    assert summary["valid"] == trainer.evaluate()
    assert [line["step"] for line in metrics_of(run)] == [3, 4, 6, 8, 9, 12]
    assert all(np.array_equal(value, trainer.model.state_dict()[name]) for name, value in weights_of(run).items())
    de.Trainer(run / "config.yaml", ["output=again"]).fit()
    assert results_of(tmp_path / "again") == results_of(run)


def test_the_steps_are_those_of_a_plain_loop_on_the_mean_loss(tmp_path):
    sections = {"optimizer": {"type": "sgd", "lr": 0.5}, "schedule": {"type": "constant", "warmup_steps": 0}}
    trainer = de.Trainer(write_config(tmp_path, train={"batch_size": 50, "micro_batch_size": 7}, **sections))
    de.seed(0)
    model, data = de.models.MLP([6], 3), np.load(tmp_path / "train.npz")
    optimizer = de.optimizer.SGD(0.5, model.parameters())
    for _ in range(3):
        de.nn.functional.cross_entropy(model(de.to_tensor(data["x"])), de.to_tensor(data["y"])).backward()
        optimizer.step()
        optimizer.clear_grad()
    trainer.fit()
    for name, value in weights_of(tmp_path / "run").items():
        np.testing.assert_allclose(value, model.state_dict()[name].numpy(), atol=1e-5)


@pytest.mark.parametrize("reproducible", [False, True])
def test_micro_batches_and_a_short_batch_are_weighted_by_count(tmp_path, reproducible):
    (tmp_path / "own.py").write_text(
        "import dist_engine as de\n"
        "def net(): return de.nn.Linear(1, 1, de.nn.initializer.Constant(0), False)\n"
        "def loss(output, y): return output\n"
    )
    np.savez("data.npz", x=[[6.0], [0.0], [0.0]], y=np.zeros(3))
    config = {
        "model": {"type": "own.py:net"},
        "data": {"type": "arrays", "train": "data.npz", "valid_fraction": 0},
        "loss": "own.py:loss",
        "optimizer": {"type": "sgd", "lr": 1},
        "train": {"epochs": 1, "batch_size": 8, "micro_batch_size": 2, "reproducible": reproducible},
    }
    trainer = de.Trainer(config)
    assert trainer.fit()["valid"] is None
    assert trainer.model.weight.item() == pytest.approx(-2.0)


def test_ignored_labels_count_for_nothing(tmp_path):
    config = write_config(tmp_path, train={"batch_size": 64}, optimizer={"type": "sgd"})
    de.Trainer(config).fit()
    data = np.load("train.npz")
    np.savez("more.npz", x=np.concatenate([data["x"], data["x"][:9]]), y=[*data["y"], *[-100] * 9])
    de.Trainer(config, ["data.train=more.npz", "output=more"]).fit()
    assert_close_weights("more", "run", 1e-6)


def test_float_targets_mean_regression(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 3))
    np.savez("line.npz", x=x, y=x @ [1.0, -2.0, 0.5])
    sections = {"model": {"type": "mlp", "hidden": []}, "data": {"type": "arrays", "train": "line.npz"}}
    valid = de.Trainer({**sections, "optimizer": {"type": "sgd", "lr": 0.2}, "train": {"max_steps": 15}}).fit()["valid"]
    assert valid["count"] == 20
    assert valid["rmse"] == pytest.approx(valid["loss"] ** 0.5, rel=1e-2)
    assert valid["rmse"] < 0.02


def test_the_schedule_warms_up_then_decays(tmp_path):
    de.Trainer(write_config(tmp_path, train={"log_every_steps": 1})).fit()
    expected = [1 / 3, 2 / 3, *((1 + np.cos(np.pi * np.arange(10) / 10)) / 2)]
    assert [line["lr"] / 0.01 for line in metrics_of("run")] == pytest.approx(expected)


def test_an_existing_run_is_never_replaced_unasked(tmp_path, capsys):
    config, run = write_config(tmp_path), tmp_path / "run"
    summary = de.Trainer(config).fit()
    (run / "notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in run.iterdir() if path.is_file()}
    with pytest.raises(InputError, match=r"seed was 0, is 1; optimizer.lr was 0.01, is 0.5. Pass --overwrite"):
        de.Trainer(config, ["optimizer.lr=0.5", "seed=1"]).fit()
    assert de.Trainer(config, ["checkpoint.keep=9"]).fit() == summary
    assert "has already finished" in capsys.readouterr().out
    write_arrays("train.npz", 50, seed=9)
    with pytest.raises(InputError, match="the data has changed"):
        de.Trainer(config).fit()
    assert before == {path: path.read_bytes() for path in before}
    assert de.Trainer(config, ["train.epochs=1"]).fit(overwrite=True)["steps"] == 4
    assert [path.name for path in (run / "checkpoints").iterdir()] == ["step-00000004"]
    assert (run / "notes.txt").read_text() == "mine"


def test_a_folder_that_is_not_a_run_keeps_its_files_even_with_overwrite(tmp_path):
    config = write_config(tmp_path, output=str(tmp_path))
    text = config.read_text()
    with pytest.raises(InputError, match=r"is not a run directory, and has its own config\.yaml"):
        de.Trainer(config).fit(overwrite=True)
    assert config.read_text() == text


def test_a_diverging_run_stops_with_a_sound_checkpoint(tmp_path):
    with pytest.raises(RunError, match=r"at step \d+, the (loss on rank 0|gradient) is not finite"):
        de.Trainer(write_config(tmp_path, optimizer={"type": "sgd", "lr": 1e12})).fit()
    (saved,) = (tmp_path / "run" / "checkpoints").iterdir()
    assert all(np.isfinite(value.numpy()).all() for value in de.load(saved / "model.safetensors").values())
    assert read_json("run/summary.json")["status"] == "failed"


def test_the_best_weights_are_kept(tmp_path):
    trainer = de.Trainer(write_config(tmp_path, optimizer={"lr": 0.1}, train={"epochs": 8}))
    summary = trainer.fit()
    best = min((line for line in metrics_of("run") if "valid" in line), key=lambda line: line["valid"]["loss"])
    assert summary["best"] == {"step": best["step"], **best["valid"]}
    assert best["step"] < summary["steps"]
    trainer.model.set_state_dict(de.load("run/best.safetensors"))
    assert trainer.evaluate() == best["valid"]


SMALL_GPT = ["model.width=32", "model.context=16", "schedule.warmup_steps=5"]


def accuracy_of_the_commonest_label(split):
    _, labels = split.batch(np.arange(len(split)))
    return np.bincount(labels.ravel()).max() / labels.size


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "overrides", "least_accuracy"),
    [
        ("text_classifier", ["data.vocabulary=4096"], 0.8),
        ("gpt", [*SMALL_GPT, "train.max_steps=150", "train.batch_size=32", "optimizer.lr=0.01"], 0.2),
        ("resnet", ["data={type: digits, images: true}", "train.batch_size=32", "schedule={}", "train.epochs=2"], 0.8),
        pytest.param(
            "fashion_cnn",
            ["train.max_steps=40", "schedule={}", "model.channels=[4, 8]", "model.hidden=[32]"],
            0.6,
            marks=pytest.mark.skipif(not DEBIAN_FOLDER.is_dir(), reason="needs Debian's dataset-fashion-mnist"),
        ),
    ],
)
def test_shipped_models_learn(name, overrides, least_accuracy):
    trainer = de.Trainer(name, overrides)
    accuracy = trainer.fit()["valid"]["accuracy"]
    assert accuracy > least_accuracy
    # Nearly a quarter of the GPT's text is spaces, and predicting nothing else is the first thing that it learns.
    assert accuracy > accuracy_of_the_commonest_label(trainer._task.data.valid) + 0.05
