"""What a Step owns, it gives back."""

import pytest

import dist_engine as de
from dist_engine.distributed.reducer import Reducer
from jobs import ENGINE, run
from runs import write_config

AFTER_FITTING = """
import copy
import numpy as np
import dist_engine as de

rank = de.distributed.get_rank()
x = de.to_tensor(np.random.default_rng(0).normal(size=(4, 6)), "float32")


def updated(model, rows):
    optimizer = de.optimizer.SGD(0.1, parameters=model.parameters())
    model(rows).square().mean().backward()
    optimizer.step()
    optimizer.clear_grad()
    return np.concatenate([parameter.numpy().ravel() for parameter in model.parameters()])


for case in ("plain", "sharded", "wrapped before"):
    trainer = de.Trainer("config.yaml", [f"distributed.shard_optimizer={case == 'sharded'}".lower()])
    wrapper = de.DataParallel(trainer.model) if case == "wrapped before" else None
    trainer.fit(overwrite=True)
    if wrapper is None and rank == 0:  # Alone, so any collective would wait for ever.
        before = copy.deepcopy(trainer.model)
        np.testing.assert_allclose(updated(trainer.model, x), updated(before, x), atol=1e-6)
    wrapper = wrapper or de.DataParallel(trainer.model)
    expected = updated(copy.deepcopy(trainer.model), x)
    np.testing.assert_allclose(updated(wrapper, x[rank::2]), expected, atol=1e-6)
    print(case, "is averaged")
"""


@pytest.mark.processes
def test_a_fitted_model_trains_alone_and_in_a_users_own_wrapper(tmp_path):
    write_config(tmp_path, train={"max_steps": 2})
    (tmp_path / "script.py").write_text(AFTER_FITTING)
    assert run(ENGINE, "run", "--workers", 2, "script.py", cwd=tmp_path).count("is averaged") == 6


def test_fitting_and_evaluating_leave_the_random_numbers_alone(tmp_path):
    trainer = de.Trainer(write_config(tmp_path))
    de.seed(7)
    expected = de.rand([3]).tolist()
    de.seed(7)
    trainer.fit()
    trainer.evaluate()
    trainer.predict()
    assert de.rand([3]).tolist() == expected


def test_a_run_that_fails_gives_the_model_back_too(tmp_path, monkeypatch):
    monkeypatch.setenv("TROUBLE", "raise 0 2")
    trainer = de.Trainer(write_config(tmp_path, model={"type": "model.py:Net"}))
    with pytest.raises(KeyError):
        trainer.fit()
    assert not any(Reducer.of(parameter) or parameter.grad is not None for parameter in trainer.model.parameters())
