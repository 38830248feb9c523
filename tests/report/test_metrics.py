"""Built-in metrics, arguments of metrics, and choosing the best weights by any of them."""

import math
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de
from dist_engine.comm.job.world import world
from dist_engine.inference import scoring
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.task.built_in_metrics import AccuracyMetric, AucMetric, F1Metric, UndefinedScoreError
from jobs import metrics_of
from report.scoring import arrays_config, auc_by_pairs, f1_by_definition, frauds, softmax, table_config

OWN = """
import dist_engine as de

def top(outputs, targets, k=1):
    return ((-outputs).argsort(1)[:, :k] == targets[:, None]).any(1).mean()

def auc(outputs, targets):
    return -abs(outputs).mean()

def one_logit(output, y):
    return de.nn.functional.binary_cross_entropy_with_logits(output[:, 0], y.astype("float32"), reduction="none")

def logits(output, y):
    return de.nn.functional.cross_entropy(output, y, reduction="none")

def absolute(output, y):
    return (output[:, 0] - y).abs()

def Sigmoid():
    return de.nn.Sequential(de.nn.Linear(4, 1), de.nn.Sigmoid())
"""
TWO, THREE = np.arange(40) % 2, np.arange(40) % 3


@pytest.fixture(autouse=True)
def own_code(in_folder):
    Path("own.py").write_text(OWN)


def fitted(config, *overrides):
    trainer = de.Trainer(config, overrides)
    scores = trainer.fit()["valid"]
    assert scoring.evaluate(SavedRun("run"), None, [], world()) == pytest.approx(scores, nan_ok=True)
    return scores, trainer.predict()


def test_classes_with_ties_and_ignored_targets():
    random = np.random.default_rng(0)
    logits = random.normal(size=(6, 5))[random.integers(6, size=(20, 3))]
    logits[..., 4] = -9  # A class that is neither true nor predicted.
    y = random.choice([0, 1, 2, 3, -100], (20, 3))
    chances, true = softmax(logits[y >= 0]), y[y >= 0]
    guesses = chances.argmax(1)
    assert AucMetric()(logits, y) == pytest.approx(np.mean([auc_by_pairs(chances[:, n], true == n) for n in range(4)]))
    assert F1Metric()(logits, y) == pytest.approx(
        np.mean([f1_by_definition(guesses == n, true == n) for n in range(4)])
    )
    assert AccuracyMetric()(logits, y) == np.mean(guesses == true)


def test_auc_tells_apart_probabilities_that_round_to_one():
    logits = np.array([[60, 0, 0], [50, 0, 0], [40, 45, 0], [40, 0, 45]], "float32")
    assert AucMetric()(logits[:2, :2], np.array([0, 1])) == 1
    assert AucMetric()(logits[:2], np.array([0, 1])) == 1


@pytest.mark.parametrize("metric", [AucMetric(), F1Metric()])
def test_nan_is_no_prediction(metric):
    with pytest.raises(UndefinedScoreError, match="outputs are NaN"):
        metric(np.array([[0, 1], [np.nan, 0]]), np.array([1, 0]))


@pytest.mark.parametrize(
    ("outputs", "targets", "message"),
    [
        ((4, 3), [0, 1, 2, 3], "target 3 is no class"),
        ((4,), [0, 1, 2, 0], "target 2 is no"),
        ((2, 3), [0] * 4, "no logits"),
    ],
)
def test_arrays_that_are_no_logits_and_classes_are_refused(outputs, targets, message):
    with pytest.raises(ValueError, match=message):
        AucMetric().check(np.zeros(outputs), np.array(targets))


def test_several_labels_are_scored_one_by_one_and_a_mask_as_one():
    y = np.random.default_rng(1).integers(2, size=(40, 3)).astype("float32")
    scores, logits = fitted(arrays_config(y, y, loss="binary_cross_entropy", metrics=["auc", "f1"]))
    columns = list(zip(logits.T, y.T > 0, strict=True))
    assert scores["auc"] == pytest.approx(np.mean([auc_by_pairs(*column) for column in columns]))
    assert scores["f1"] == pytest.approx(np.mean([f1_by_definition(values > 0, true) for values, true in columns]))
    assert AccuracyMetric()(logits, y) == pytest.approx(scores["accuracy"])
    assert AucMetric()(logits, y.reshape(40, 1, 3)) == pytest.approx(auc_by_pairs(logits.ravel(), y.ravel() > 0))


@pytest.mark.parametrize(
    ("loss", "outputs"),
    [("cross_entropy", 2), ("binary_cross_entropy", 1), ("own.py:logits", 2), ("own.py:one_logit", 1)],
)
def test_two_classes_under_each_loss(loss, outputs):
    config = arrays_config(TWO, TWO, loss=loss, metrics=["auc", "f1", "accuracy"])
    scores, logits = fitted(config, f"model.outputs={outputs}")
    margins = logits[:, 0] if outputs == 1 else logits[:, 1] - logits[:, 0]
    assert scores["auc"] == pytest.approx(auc_by_pairs(margins, TWO == 1))
    assert scores["f1"] == pytest.approx(f1_by_definition(margins > 0, TWO == 1))
    assert scores["accuracy"] == np.mean((margins > 0) == TWO)


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [("fraud", "ok", "fraud"), ("spam", "ham", "spam"), ("No", "Yes", "Yes"), ("0", "1", "1")],
)
def test_the_positive_class_is_chosen_and_told_and_can_be_set(rare, common, positive, capsys):
    other = rare if positive == common else common
    valid = [rare] * 20 + [common] * 10  # The training data decides which is rare.
    metrics = [
        "f1",
        {"type": "f1", "positive": other, "name": "other"},
        {"type": "f1", "average": "macro", "name": "m"},
    ]
    config = table_config([rare] * 16 + [common] * 24, valid, 1.5, metrics=metrics)
    scores, logits = fitted(config, "train.max_steps=12")
    assert f"f1 takes {positive!r} as the positive class" in capsys.readouterr().out
    guesses = np.array(SavedRun("run").encoding.classes)[logits.argmax(1)]
    expected = [f1_by_definition(guesses == label, np.array(valid) == label) for label in (positive, other)]
    assert expected[0] != expected[1]
    assert [scores["f1"], scores["other"], scores["m"]] == pytest.approx([*expected, np.mean(expected)])


def test_mae_is_in_the_users_units():
    prices = 5000.5 + 100 * np.arange(30)
    scores, outputs = fitted(table_config(list(prices), list(prices[::2]), metrics=["mae"]))
    assert scores["mae"] == pytest.approx(np.abs(outputs[:, 0] * prices.std() + prices.mean() - prices[::2]).mean())


def test_one_class_gives_nan_and_one_warning(capsys):
    config = table_config(frauds(6, 40), frauds(0, 20), metrics=["auc", "f1"], checkpoint={"best": "auc"})
    summary = de.Trainer(config, ["train.evaluate_every_steps=1"]).fit()
    said = capsys.readouterr()
    assert math.isnan(summary["valid"]["auc"]) and math.isnan(summary["valid"]["f1"]) and summary["best"] is None
    assert said.err.count("auc is NaN, as the scored targets are all of one class") == said.err.count("f1 is NaN") == 1
    assert "the validation data has no 'fraud'" in said.out


def test_probabilities_in_place_of_logits_get_a_warning(capsys):
    config = arrays_config(TWO, TWO, loss="own.py:absolute", metrics=["f1"], model={"type": "own.py:Sigmoid"})
    de.Trainer(config).evaluate()
    assert "move the sigmoid from the model into the loss" in capsys.readouterr().err


def test_a_function_twice_and_one_with_the_name_of_a_built_in():
    metrics = ["own.py:top", {"type": "own.py:top", "k": 3, "name": "top3"}, "own.py:auc"]
    scores, logits = fitted(arrays_config(THREE, THREE, metrics=metrics))
    assert scores["top"] == scores["accuracy"] < scores["top3"] == 1
    assert scores["auc"] == -abs(logits).mean()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["metrics=[mae]"], "mae needs a model that gives quantities. This gives a logit for each class"),
        (["metrics=[auc]", "loss=mse"], "auc needs a model that gives a logit for each class, or"),
        (["metrics=[f1]", "loss=own.py:absolute", "model.outputs=1"], "This gives quantities"),
        (["metrics=[f1]", "loss=own.py:absolute", "model.outputs=2"], "do not line up with its targets"),
        (["metrics=[{type: auc, k: 1}]"], r"metrics\S*k: unknown key"),
        (["metrics=[{type: f1, postive: 1}]"], "Did you mean 'positive'"),
        (["metrics=[{type: f1, positive: 3}]"], "no label '3'. The labels are the numbers from 0 to 2"),
        (["metrics=[{type: f1, average: micro}]"], "average can be macro"),
        (["metrics=[{type: f1, average: macro, positive: 1}]"], "not both"),
        (["metrics=[{type: own.py:top, n: 1}]"], "unknown key"),
        (["metrics=[auc, own.py:auc]"], "already a score named auc"),
        (["metrics=[{type: f1, name: loss}]"], "already a score named loss"),
        (["metrics=[{type: f1, name: 5}]"], "should be a line of text"),
        (["checkpoint.best=auc"], "no score 'auc'. Add it to `metrics`"),
        (["checkpoint.best=auc", "metrics=[own.py:auc]"], "checkpoint.mode: say whether auc is best at its min"),
        (["checkpoint.mode=max"], "loss is best at its min"),
        (["checkpoint={best: null, mode: max}"], "it goes with checkpoint.best"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(overrides, message):
    with pytest.raises(ValueError, match=message):
        de.Trainer(arrays_config(THREE, THREE), overrides).fit()
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("metric", "name", "mode", "choose"),
    [
        ("auc", "auc", None, max),
        ({"type": "auc", "name": "area"}, "area", None, max),
        ("own.py:auc", "auc", "min", min),
    ],
)
def test_any_score_picks_the_best_weights(metric, name, mode, choose):
    early = {"metric": name, "mode": mode, "restore_best": True}
    config = arrays_config(
        THREE, THREE, metrics=[metric], checkpoint={"best": name, "mode": mode}, early_stopping=early
    )
    summary = de.Trainer(config, ["train.evaluate_every_steps=1"]).fit()
    values = {line["step"]: line["valid"][name] for line in metrics_of("run")}
    assert len(set(values.values())) > 1
    assert summary["best"]["step"] == summary["weights_step"] == choose(values, key=values.get)
    assert Path("run/best.safetensors").read_bytes() == Path("run/model.safetensors").read_bytes()


def test_a_metric_that_is_added_on_a_resume_can_pick_the_best_weights():
    config = arrays_config(THREE, THREE, train={"max_steps": 5, "evaluate_every_steps": 1})
    de.Trainer(config).fit(stop_after=2)
    summary = de.Trainer(config, ["metrics=[auc]", "checkpoint.best=auc"]).fit()
    assert summary["best"]["auc"] == max(line["valid"]["auc"] for line in metrics_of("run")[2:])
