"""The baseline, the scores of each class, and the statement that a model has overfitted."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de
from dist_engine.train.data import splits
from dist_engine.train.report import page
from dist_engine.train.report.layers import LayerSummary
from dist_engine.train.report.overfitting import overfitting_of
from dist_engine.train.report.records import scalars_of
from report.scoring import arrays_config, frauds, report_text, table_config

OWN = """
import dist_engine as de

def logits(output, y):
    return de.nn.functional.cross_entropy(output, y, reduction="none")

def notes_its_calls(outputs, targets):
    with open("calls", "a") as file:
        return file.write("x")
"""


def baseline_in(screen):
    return {
        name: float(value) for name, value in re.findall(r"(\w+) (\S+)  ", re.search("^baseline .*", screen, re.M)[0])
    }


def test_a_model_that_never_finds_a_fraud_is_not_just_finished(capsys):
    config = table_config(frauds(4, 300), frauds(2, 100), 0, metrics=["f1"], train={"max_steps": 30})
    summary = de.Trainer(config).fit()
    said, report = capsys.readouterr(), report_text()
    assert re.search(r"warning: the model does not beat the baseline by .*accuracy \(0.98 against 0.98\)", said.err)
    assert "The model does not beat the baseline" in report and "Finished" not in report
    assert "0.98 validation accuracy baseline 0.98" in report and f"{summary['best']['step']} best step" in report
    for text in (report, " ".join(said.out.split())):
        assert "fraud - 0.000 0.000 2 ok 0.980 1.000 0.990 98" in text
        assert "model never predicts 'fraud'" in text and "always predicts 'ok'" in text
        assert f"was at step {summary['best']['step']};" in text


def test_a_model_that_has_learned_is_finished(capsys):
    de.Trainer(table_config(frauds(30, 100), frauds(15, 50), 4, metrics=["auc"], train={"epochs": 20})).fit()
    assert " Finished. " in report_text() and not re.search("beat|overfit|never|uncertain", report_text())
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize("weights", [[1, 1, 1], [1, 9, 2]])
def test_the_baseline_of_classes(weights, capsys, monkeypatch):
    monkeypatch.setattr(splits, "TARGET_VALUES", 7)
    train, valid = np.repeat([0, 1, 2, -100], [4, 6, 10, 30]), np.repeat([0, 1, 2, -100], [5, 3, 2, 4])
    loss = {"type": "cross_entropy", "class_weights": weights}
    de.Trainer(arrays_config(train, valid, 0, loss=loss, metrics=["auc", "f1"])).fit()
    shares = np.multiply([4, 6, 10], weights) / np.dot([4, 6, 10], weights)
    loss = np.average(-np.log(shares), weights=np.multiply([5, 3, 2], weights))
    expected = {"loss": loss, "accuracy": 0.2, "auc": 0.5, "f1": 2 * 2 / (2 + 10) / 3}
    assert baseline_in(capsys.readouterr().out) == pytest.approx(expected, abs=1e-4)


def test_the_baseline_of_several_labels(capsys):
    train, valid = np.array([[1, 0], [1, 0], [1, 1], [0, 0.0]]), np.array([[1, 1], [0, 1], [1, 0.0]])
    de.Trainer(arrays_config(train, valid, loss="binary_cross_entropy", metrics=["f1"])).fit()
    expected = {"loss": -(math.log(0.75) + math.log(0.25)) / 2, "accuracy": 0.5, "f1": 0.4}
    assert baseline_in(capsys.readouterr().out) == pytest.approx(expected, abs=1e-4)
    assert "y[1]" in report_text()


def test_the_baseline_of_quantities_is_in_the_users_units(capsys):
    train, valid = 100.5 + np.arange(30) ** 2, 200.5 + 9 * np.arange(10)
    de.Trainer(table_config(list(train), list(valid), metrics=["mae"])).fit()
    errors = valid - train.mean()
    expected = {"loss": np.mean(errors**2) / train.var(), "rmse": np.mean(errors**2) ** 0.5, "mae": abs(errors).mean()}
    assert baseline_in(capsys.readouterr().out) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("outputs", "is_judged"), [(2, True), (5, False)])
def test_with_a_loss_of_the_users_only_a_classifier_is_judged_and_their_code_is_not_run(outputs, is_judged, capsys):
    Path("own.py").write_text(OWN)
    own = {"loss": "own.py:logits", "metrics": ["own.py:notes_its_calls"]}
    de.Trainer(arrays_config([0, 1] * 8, [0] * 9, **own), [f"model.outputs={outputs}", "train.max_steps=1"]).fit()
    assert ("does not beat the baseline by accuracy" in capsys.readouterr().err) == is_judged
    assert Path("calls").read_text() == "x"


def test_a_model_that_memorises_noise_has_overfitted(capsys):
    y = np.arange(40) % 2
    config = arrays_config(y, y, 0, train={"epochs": 60, "batch_size": 40, "evaluate_every_steps": 6})
    de.Trainer(config, ["model.hidden=[64]"]).fit()
    assert "training has overfitted: the validation loss rose" in capsys.readouterr().out
    assert "Training has overfitted" in report_text()


@pytest.mark.parametrize(
    ("training", "validation", "least", "most"),
    [
        (lambda t: np.exp(-4 * t), lambda t: np.exp(-4 * t) + 0.2, 0, 0),
        (lambda t: np.exp(-4 * t), lambda t: 1 + 0 * t, 0, 4),
        (lambda t: np.exp(-9 * t), lambda t: np.exp(-9 * t) + 0.02 + 0.02 * t, 0, 0),
        (lambda t: np.exp(-9 * t) + t, lambda t: np.exp(-9 * t) + t + 0.1, 0, 0),
        (lambda t: np.exp(-4 * t), lambda t: np.exp(-9 * t) + 0.2 + 3 * (t == 1), 0, 0),
        (lambda t: np.exp(-4 * t), lambda t: np.exp(-9 * t) + 0.2 + t, 175, 200),
    ],
    ids=["healthy", "flat", "slight rise near zero", "diverging", "one spike", "overfitting"],
)
def test_overfitting_is_told_from_noise(training, validation, least, most):
    random = np.random.default_rng(0)
    alarms = 0
    for evaluations in [10, 15, 30, 100] * 50:
        steps = np.arange(1, evaluations + 1)
        curves = [curve(steps / evaluations) * random.lognormal(0, 0.1, len(steps)) for curve in (training, validation)]
        alarms += overfitting_of(*(np.stack([steps, curve], 1) for curve in curves)) is not None
    assert least <= alarms <= most


def test_named_values_have_one_chart_each_and_stay_text():
    name = '<kl> "valid'
    records = [
        {"step": 1, "loss": 1, name: 2},
        {"step": 2, "loss": 1, name: 3, "valid": {"loss": 1, name: 4, "count": 1}},
    ]
    loss, named = filter(None, page.curves([json.dumps(record) for record in records]))
    assert "<b>&lt;kl&gt; &quot;valid</b>" in named and named.count("<polyline") == loss.count("<polyline") == 2
    assert scalars_of(records[1]) == {"train/loss": 1, f"train/{name}": 3, "valid/loss": 1, f"valid/{name}": 4}


def test_the_summary_is_shown_once_for_a_step_that_calls_only_sublayers():
    model, lines = de.nn.Sequential(de.nn.Linear(2, 3)), []
    summary = LayerSummary(model, lines.append, ends_with_forward=False)
    with summary.listening():
        model[0](de.ones([5, 2]))
        summary.show()
        summary.show()
    assert len(lines) == 2 and "[5, 3]" in lines[1]
