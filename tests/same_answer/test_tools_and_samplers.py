"""Normalised weights, clipping and samplers give one worker's answer, in the trainer and in an own loop."""

import shutil
import sys

import numpy as np
import pytest

import dist_engine as de
from dist_engine.inference.saved_run import SavedRun
from jobs import ENGINE, MPIRUN, assert_close_weights, run
from runs import results_of, write_config
from same_answer import tools_and_samplers

REPRODUCIBLE = ["train.reproducible=true", "train.micro_batch_size=3"]


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tools_and_samplers.__file__, tmp_path / "own.py")
    train = {"batch_size": 12, "epochs": 2, "dtype": "float64"}  # An epoch's last batch has one sample.
    path = write_config(tmp_path, model={"type": "own.py:Net"}, train=train, data=None)
    path.write_text(path.read_text().replace("data: null", "data: {type: own.py:data}"))
    return path


class Interruption(de.Callback):
    def after_step(self, run):
        if run.step == 4:
            raise KeyError("interrupted")


@pytest.mark.slow
def test_micro_batches_and_a_resume_change_nothing(config, tmp_path, capsys):
    whole = de.Trainer(config, ["output=whole"])
    whole.fit()
    de.Trainer(config, ["output=divided", "train.micro_batch_size=5"]).fit()
    assert_close_weights("divided", "whole", 1e-12)
    resumed = ["output=resumed", "checkpoint.every_steps=2"]
    with pytest.raises(KeyError, match="interrupted"):
        de.Trainer(config, resumed, callbacks=[Interruption()]).fit()
    de.Trainer(config, resumed).fit()
    assert_close_weights("resumed", "whole", 0)
    np.testing.assert_array_equal(SavedRun(tmp_path / "whole").model.first.weight, whole.model.first.weight)
    assert "warning" not in capsys.readouterr().err


@pytest.mark.cluster
@pytest.mark.processes
@pytest.mark.parametrize("options", [[], ["train.micro_batch_size=4"], REPRODUCIBLE])
def test_the_trainer_on_two_workers(config, tmp_path, options):
    de.Trainer(config, ["output=one", *options]).fit()
    assert "warning" not in run(ENGINE, "train", config, "output=two", *options, "--workers", 2, cwd=tmp_path)
    assert_close_weights("two", "one", 1e-12)
    if options == REPRODUCIBLE:
        assert results_of(tmp_path / "two") == results_of(tmp_path / "one")


@pytest.mark.cluster
@pytest.mark.processes
def test_an_own_loop_on_two_workers(tmp_path):
    output = run(MPIRUN, "-n", 2, sys.executable, tools_and_samplers.__file__, "rank", cwd=tmp_path)
    assert output.lower().count("warning") == output.count("a BatchSampler does not divide the data") == 1
    first, second = (np.load(tmp_path / f"rank{rank}.npz") for rank in range(2))
    for name, expected in tools_and_samplers.results().items():
        np.testing.assert_array_equal(first[name], second[name])
        np.testing.assert_allclose(first[name], expected, rtol=0, atol=1e-12, equal_nan=False)
