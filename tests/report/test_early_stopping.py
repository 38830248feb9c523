"""Early stopping by config."""

import math

import pytest

import dist_engine as de
from dist_engine.train.config.schema import EarlyStoppingSection
from dist_engine.train.history import Watch
from dist_engine.train.stopping import EarlyStopping
from jobs import metrics_of
from runs import results_of, write_config

OVERFITTING = {"optimizer": {"lr": 0.1}, "train": {"epochs": 30}, "model": {"hidden": [32]}}


@pytest.mark.parametrize(
    ("options", "values", "last"),
    [
        ({"patience": 2}, [3, 2, 2, 1, 1, 1, 0], 5),
        ({"patience": 2, "min_delta": 1}, [9, 8.4, 7.8, 7.2, 7, 0], 4),
        ({"patience": 2}, [1, math.nan, math.inf, 0], 2),
        ({"patience": 1, "metric": "accuracy"}, [0.1, 0.2, 0.15], 2),
        ({"target": 0.9, "metric": "accuracy"}, [0.5, 0.85, 0.9, 1], 2),
        ({"target": 0}, [2, 1, 0, -1], 2),
        ({"patience": 1, "metric": "f1", "mode": "max"}, [1, 2, 3], None),
    ],
)
def test_the_verdict(options, values, last):
    stopping, verdicts = EarlyStopping(EarlyStoppingSection(**options), Watch()), []
    for step, value in enumerate(values):
        stopping.observe(step, {stopping.options.metric: value}, None)
        verdicts.append(stopping.verdict())
    assert next((step for step, verdict in enumerate(verdicts) if verdict), None) == last


def test_an_early_stop_is_a_finished_run_with_the_best_weights_also_when_resumed(tmp_path, capsys):
    config = write_config(tmp_path, early_stopping={"patience": 3, "restore_best": True}, **OVERFITTING)
    trainer = de.Trainer(config)
    summary = trainer.fit()
    best = min((line for line in metrics_of("run") if "valid" in line), key=lambda line: line["valid"]["loss"])
    assert (summary["status"], summary["weights_step"]) == ("finished", best["step"])
    assert summary["steps"] == best["step"] + 3 * 4 < 120
    assert summary["valid"] == best["valid"] == trainer.evaluate()
    assert (tmp_path / "run/model.safetensors").read_bytes() == (tmp_path / "run/best.safetensors").read_bytes()

    for step in (best["step"] + 5, None):
        resumed = de.Trainer(config, ["output=broken"]).fit(stop_after=step)
    assert {**resumed, "resumed_from": None} == summary
    assert results_of(tmp_path / "broken") == results_of(tmp_path / "run")

    again = de.Trainer(config)
    assert again.fit() == summary and again.evaluate() == best["valid"]
    assert "has already finished" in capsys.readouterr().out


def test_without_early_stopping_the_run_goes_on_as_if_it_had_never_ended(tmp_path):
    config = write_config(tmp_path, early_stopping={"patience": 1, "restore_best": True}, **OVERFITTING)
    assert de.Trainer(config).fit()["early_stop"] == "loss has not improved in 1 evaluation"
    for output in ("run", "plain"):
        assert de.Trainer(config, ["early_stopping={}", f"output={output}"]).fit()["steps"] == 120
    assert results_of(tmp_path / "run") == results_of(tmp_path / "plain")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["early_stopping={patience: 1, metric: acuracy}"], "Did you mean 'accuracy'"),
        (["early_stopping.metric=accuracy"], "give patience, target or restore_best"),
        (["early_stopping.patience=1", "data.valid=null", "data.valid_fraction=0"], "needs validation data"),
        (["early_stopping={patience: 1, metric: f1}", "metrics=[own.py:f1]"], "its min or its max"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(tmp_path, overrides, message):
    (tmp_path / "own.py").write_text("def f1(outputs, targets): return 0")
    with pytest.raises(ValueError, match=message):
        de.Trainer(write_config(tmp_path), overrides).fit()
    assert not (tmp_path / "run").exists()
