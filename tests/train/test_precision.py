"""`train.precision: bfloat16`."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine_ops import loops
from jobs import ENGINE, run
from runs import results_of, write_config

pytestmark = pytest.mark.slow


@pytest.fixture
def config(tmp_path):
    return write_config(tmp_path, model={"type": "model.py:Net"}, train={"precision": "bfloat16"})


def test_it_trains_in_bfloat16_and_validates_as_a_saved_run_predicts(config, tmp_path):
    full = de.Trainer(config, ["train.precision=full", f"output={tmp_path}/full"]).fit()
    trainer = de.Trainer(config)
    summary = trainer.fit()
    assert 1e-6 < abs(summary["valid"]["loss"] - full["valid"]["loss"]) < 0.02
    valid = np.load(tmp_path / "valid.npz")
    trainer.model.eval()
    loss = de.nn.functional.cross_entropy(trainer.model(de.to_tensor(valid["x"])), de.to_tensor(valid["y"]))
    assert loss.item() == pytest.approx(summary["valid"]["loss"], abs=1e-6)


def test_a_resume_keeps_the_precision(config):
    de.Trainer(config).fit(stop_after=2)
    with pytest.raises(ValueError, match=r"train\.precision was 'bfloat16', is 'full'"):
        de.Trainer(config, ["train.precision=full"]).fit()


def test_float64_is_refused(config):
    with pytest.raises(ValueError, match="precision: bfloat16 goes with dtype: float32"):
        de.Trainer(config, ["train.dtype=float64"])


def test_a_processor_without_the_instructions_is_warned_of(config, monkeypatch, capsys):
    de.Trainer(config).fit(stop_after=1)  # So that nothing is compiled for the feigned processor.
    capsys.readouterr()
    monkeypatch.setattr(loops.processor, "BFLOAT16", False)
    de.Trainer(config).fit()
    assert capsys.readouterr().err.count("train.precision: this processor has no") == 1


@pytest.mark.processes
def test_reproducible_mode_gives_the_same_bytes_on_any_workers_also_when_resumed(config, tmp_path):
    options = ["train.reproducible=true", "train.micro_batch_size=4"]
    de.Trainer(config, [*options, f"output={tmp_path}/alone"]).fit()
    de.Trainer(config, options).fit(stop_after=5)
    run(ENGINE, "train", config, *options, "--workers", 3, cwd=tmp_path)
    assert results_of(tmp_path / "run") == results_of(tmp_path / "alone")


@pytest.mark.cluster
def test_verify_allows_for_the_rounding(config, tmp_path):
    output = run(ENGINE, "verify", config, "model={type: mlp}", "--steps", 4, cwd=tmp_path)
    assert "train.precision rounds" in output
    assert "ok    1 and 2 workers agree up to rounding" in output
