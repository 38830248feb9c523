"""`phases:` in one process."""

import pytest

import dist_engine as de
from dist_engine.base.errors import RunError
from jobs import metrics_of
from own_step import tasks
from own_step.by_hand import assert_same_state, batches, fresh, state_of, update
from own_step.tasks import config_of, duel_phases, own


def duel(folder, phases=None, **keys):
    return de.Trainer(config_of(folder, "Duel", "points", phases=phases or duel_phases(), **keys))


def by_hand(skipped=None):
    model = fresh(tasks.Duel)
    judge = de.optimizer.AdamW(1e-3, parameters=model.judge.parameters())
    maker = de.optimizer.Momentum(0.1, parameters=model.maker.parameters())
    losses = []
    for step, real in enumerate(batches(tasks.points()["train"]), 1):
        for optimizer, function in [(judge, tasks.judge_loss)] * 2 + [(maker, tasks.maker_loss)]:
            if step != skipped:
                losses.append((loss := function(model, real)["loss"].mean()).item())
                update(optimizer, model, loss)
    return model, losses


def test_phases_are_the_plain_loop_and_each_logs_its_values(tmp_path):
    valid = (trainer := duel(tmp_path)).fit()["valid"]
    model, losses = by_hand()
    assert_same_state(trainer.model, model)
    first = metrics_of(tmp_path)[0]
    judge, maker = sum(losses[:2]) / 2, losses[2]
    assert (first["judge_loss"], first["maker_loss"], first["loss"]) == pytest.approx((judge, maker, judge + maker))
    assert list(valid) == ["loss", "count", "judge_loss", "maker_loss", "size", "maker_loss.size"]
    assert not any(parameter.stop_gradient for parameter in trainer.model.parameters())


def test_a_nan_in_the_last_phase_takes_back_the_whole_step(tmp_path):
    trainer = duel(tmp_path / "skip", callbacks=[own("Poison", step=3)], train={"on_non_finite": "skip"})
    assert trainer.fit()["skipped_steps"] == 1
    assert_same_state(trainer.model, by_hand(skipped=3)[0])

    stopped = duel(tmp_path / "stop", callbacks=[own("Poison", step=3)])
    with pytest.raises(RunError, match=r"at step 3, the loss on rank 0 in maker_loss is not finite.*step 2 is sound"):
        stopped.fit()
    (resumed := duel(tmp_path / "stop", callbacks=[own("Poison", step=0)], train={"on_non_finite": "skip"})).fit()
    assert_same_state(resumed.model, trainer.model, 0)


def test_each_turn_draws_other_noise_and_a_resume_draws_the_same(tmp_path):
    phases = [{"step": own("maker_loss", noise=True), "parameters": ["judge"]}] * 2
    (whole := duel(tmp_path / "whole", phases)).fit()
    first = metrics_of(tmp_path / "whole")[0]
    assert first["size"] != first["maker_loss_2.size"]
    duel(tmp_path / "resumed", phases).fit(stop_after=3)
    (resumed := duel(tmp_path / "resumed", phases)).fit()
    assert_same_state(resumed.model, whole.model, 0)


def test_what_no_phase_trains_or_uses_is_told(tmp_path, capsys):
    phases = [{"step": own("judge_loss"), "parameters": ["judge"], "optimizer": {"type": "sgd"}}]
    trainer = duel(tmp_path, phases, optimizer={"lr": 0.5})
    before = state_of(trainer.model.maker)
    trainer.fit()
    assert_same_state(trainer.model.maker, before, 0)
    told = capsys.readouterr().err
    assert "no phase trains 'maker.weight'" in told
    assert "optimizer has no effect, as every phase has its own" in told


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"parameters": ["jugde"]}, r"phases\[0\]\.parameters\[0\]: 'jugde' matches nothing\. Did you mean 'judge'"),
        ({"parameters": ["judged"]}, "matches only buffers"),
        ({"parameters": []}, "the list is empty"),
        ({"paramters": ["judge"]}, r"phases\[0\]\.paramters: unknown key\. Did you mean 'parameters'"),
        ({"optimizer": {"type": "adam", "rho": 1}}, r"phases\[0\]\.optimizer\.rho: unknown key"),
        ({"optimizer": {"groups": [{"parameters": ["maker"], "lr": 1}]}}, "names no parameter that the optimizer"),
        ({"name": "lr"}, "there is already a value named lr"),
        ({"repeat": 0}, "repeat: should be greater than or equal to 1"),
    ],
)
def test_a_wrong_phase_is_refused(tmp_path, change, cause):
    first, second = duel_phases()
    with pytest.raises(ValueError, match=cause):
        duel(tmp_path, [first | change, second])
