"""`class_weights` of the built-in losses."""

import json
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de
from dist_engine.comm.job.world import world
from dist_engine.inference import scoring
from dist_engine.inference.saved_run import SavedRun
from jobs import ENGINE, assert_close_weights, read_json, run
from report.scoring import arrays_config, frauds, softmax, table_config, write_table

TRAIN = np.repeat([0, 1, 2, -100], [24, 12, 4, 5])
VALID = np.repeat([0, 1, 2, -100], [5, 6, 7, 2])


def weighted(weights, loss="cross_entropy"):
    return {"type": loss, "class_weights": weights}


def saved_scores():
    return scoring.evaluate(SavedRun("run"), None, [], world())


@pytest.mark.parametrize(
    ("given", "weights"),
    [("balanced", [40 / 72, 40 / 36, 40 / 12]), ([1, 0, 2.5], [1, 0, 2.5]), ({2: 7, "0": 0.5}, [0.5, 1, 7])],
)
def test_the_loss_is_weighted_and_accuracy_and_count_are_not(given, weights):
    config = arrays_config(TRAIN, VALID, 0, loss=weighted(given))
    de.Trainer(config).fit(stop_after=2)
    trainer = de.Trainer(config)
    scores = trainer.fit()["valid"]
    chances, y = softmax(trainer.predict())[:18], VALID[:18]
    loss = np.average(-np.log(chances[np.arange(18), y]), weights=np.array(weights)[y])
    assert scores == pytest.approx({"loss": loss, "count": 18, "accuracy": np.mean(chances.argmax(1) == y)})
    assert saved_scores() == scores


@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy"])
def test_a_weight_of_three_trains_as_three_copies_do_however_the_batch_is_divided(loss):
    config = arrays_config(np.arange(12) % 2, [0, 1], train={"max_steps": 3, "batch_size": 24, "dtype": "float64"})
    de.Trainer({**config, "loss": weighted([1, 3], loss)}, ["train.micro_batch_size=5"]).fit()
    with np.load("train.npz") as arrays:
        copies = {name: arrays[name].repeat(1 + 2 * arrays["y"], axis=0) for name in "xy"}
    np.savez("train.npz", **copies)
    de.Trainer({**config, "loss": loss, "output": "copies"}).fit()
    assert_close_weights("run", "copies", 1e-10)


@pytest.mark.parametrize("given", ["balanced", [2, 5], {1: 5, 0: 2}])
def test_several_labels_and_soft_targets(given):
    y = np.random.default_rng(0).choice([0, 0, 0.25, 1], (20, 2))
    trainer = de.Trainer(arrays_config(y, y[:9], loss=weighted(given, "binary_cross_entropy")))
    scores = trainer.fit()["valid"]
    of_zeros, of_ones = (0.5 / (1 - y.mean(0)), 0.5 / y.mean(0)) if given == "balanced" else (1, np.array([2, 5]))
    chances = 1 / (1 + np.exp(-trainer.predict().astype("float64")))
    ones, zeros = of_ones * y[:9], of_zeros * (1 - y[:9])
    assert scores["loss"] == pytest.approx(
        -(ones * np.log(chances) + zeros * np.log1p(-chances)).sum() / (ones + zeros).sum()
    )
    assert scores["count"] == 9 and scores["accuracy"] == pytest.approx(np.mean((chances > 0.5) == (y[:9] > 0.5)))


def test_weights_by_label():
    de.Trainer(table_config(frauds(6, 40), frauds(3, 10), loss=weighted({"Fraud": 9}))).fit()
    assert SavedRun("run").objective.weights.tolist() == [[9, 1]]


def test_changed_data_keeps_the_weights_that_the_run_began_with():
    config = table_config(frauds(4, 40), frauds(3, 10), loss=weighted("balanced"))
    de.Trainer(config).fit(stop_after=2)
    write_table("train.csv", frauds(20, 40))
    summary = de.Trainer(config).fit(accept_changed_data=True)
    assert SavedRun("run").objective.weights.tolist() == [[5, 20 / 36]]
    assert saved_scores() == summary["valid"]
    de.Trainer(config).fit(overwrite=True)
    assert SavedRun("run").objective.weights.tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (weighted([1, 2]), "a weight for each of the 3 labels, not 2"),
        (weighted([1, 2, 3, 4]), "has 4 weights, for a model of 3 outputs"),
        (weighted([1, -2, 3]), "not negative, not -2"),
        (weighted([1, "a", 3]), "a finite number"),
        (weighted([0, 0, 0]), "nothing to learn"),
        (weighted({3: 1}), "there is no label '3'"),
        (weighted({1: 1, "1": 2}), "names a label twice"),
        (weighted("auto"), "should be balanced, a list"),
        (weighted("balanced", "mse"), "mse takes no arguments"),
        (weighted("balanced", "binary_cross_entropy"), "binary_cross_entropy takes 0 to 1"),
        ({"type": "cross_entropy", "class_weight": 1}, "Did you mean 'class_weights'"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(loss, message):
    with pytest.raises(ValueError, match=message):
        de.Trainer(arrays_config(TRAIN, VALID, loss=loss)).fit()
    assert not Path("run").exists()


@pytest.mark.cluster
@pytest.mark.processes
@pytest.mark.parametrize(("options", "tolerance"), [([], 1e-10), (["train.reproducible=true"], 0)])
def test_three_workers_give_the_weights_and_scores_of_one(tmp_path, options, tolerance):
    config = arrays_config(TRAIN, VALID, 0.01, loss=weighted("balanced"), metrics=["auc", "f1"])
    Path("config.yaml").write_text(json.dumps(config))
    options = [*options, "train.dtype=float64", "train.batch_size=40"]
    alone = run(ENGINE, "train", "config.yaml", *options, cwd=tmp_path)
    together = run(ENGINE, "train", "config.yaml", *options, "output=three", "--workers", 3, cwd=tmp_path)
    assert_close_weights("three", "run", tolerance)
    expected = pytest.approx(read_json("run/summary.json")["valid"], rel=0, abs=tolerance)
    assert read_json("three/summary.json")["valid"] == expected
    closing = [
        [line for line in said.splitlines() if line.startswith(("baseline", "  2 "))] for said in (alone, together)
    ]
    assert closing[0] == closing[1] and len(closing[0]) == 2
