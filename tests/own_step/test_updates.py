"""Optimizers, schedules, the weights' average and the first weights, as a config names them."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine.train.config.optimizers import OPTIMIZERS
from jobs import metrics_of, weights_of
from own_step import tasks
from own_step.by_hand import assert_same_state, batches, fresh, state_of, update
from own_step.tasks import config_of, own

O, lr = de.optimizer, de.optimizer.lr  # noqa: E741
SECTIONS = [
    ({"type": "adam", "amsgrad": True}, lambda p: O.Adam(0.01, parameters=p, amsgrad=True)),
    ({"type": "RMSProp", "rho": 0.5, "momentum": 0.3}, lambda p: O.RMSProp(0.01, 0.5, momentum=0.3, parameters=p)),
    ({"type": "adagrad", "eps": 0.1}, lambda p: O.Adagrad(0.01, 0.1, p)),
    ({"type": "adadelta", "weight_decay": 0.1}, lambda p: O.Adadelta(0.01, parameters=p, weight_decay=0.1)),
    ({"type": "adamax", "betas": [0.5, 0.6]}, lambda p: O.Adamax(0.01, 0.5, 0.6, parameters=p)),
    ({"type": "lamb", "weight_decay": 0.2}, lambda p: O.Lamb(0.01, 0.2, parameters=p)),
    (own("Lion", decay=0.5), lambda p: tasks.Lion(0.01, p, 0.5)),
    (
        {"groups": [{"parameters": ["*.bias"], "weight_decay": 0}, {"parameters": ["head"], "lr": 0.1}]},
        lambda p: O.AdamW(
            0.01,
            parameters=[
                {"params": p[1::2], "weight_decay": 0},
                {"params": p[2], "learning_rate": 10},
                {"params": p[0]},
            ],
        ),
    ),
]


def resumed(folder, **keys):
    config = config_of(folder, step=own("squares"), **keys)
    de.Trainer(config).fit(stop_after=3)
    (trainer := de.Trainer(config)).fit()
    return trainer


def test_every_optimizer_of_the_engine_has_a_name():
    assert {name.lower() for name in O.__all__} - {"optimizer", "lr"} == OPTIMIZERS.keys()


@pytest.mark.parametrize(("section", "make"), SECTIONS, ids=lambda each: isinstance(each, dict) and str(each)[-30:])
def test_an_optimizer_takes_its_keys_and_resumes(tmp_path, section, make):
    model = fresh(tasks.Pair)
    optimizer = make(model.parameters())
    for batch in batches(tasks.columns(50, 0)):
        update(optimizer, model, tasks.squares(model, batch).mean())
    assert_same_state(resumed(tmp_path, optimizer=section | {"lr": 0.01}).model, model)


def test_lbfgs_searches_on_each_batch(tmp_path):
    options = {"max_iter": 3, "line_search_fn": "strong_wolfe"}
    model = fresh(tasks.Pair)
    optimizer = O.LBFGS(1.0, parameters=model.parameters(), **options)
    for batch in batches(tasks.columns(50, 0)):

        def closure(batch=batch):
            optimizer.clear_grad()
            (loss := tasks.squares(model, batch).mean()).backward()
            return loss

        optimizer.step(closure)
    trainer = resumed(tmp_path, optimizer={"type": "lbfgs", "lr": 1, **options}, train={"micro_batch_size": 7})
    assert_same_state(trainer.model, model, 1e-8)


def stepped(schedule, steps=6):
    return [(schedule(), schedule.step())[0] for _ in range(steps)]


@pytest.mark.parametrize(
    ("section", "rates"),
    [
        ({"type": "OneCycleLR", "phase_pct": 0.5}, stepped(lr.OneCycleLR(0.1, 6, phase_pct=0.5))),
        ({"type": "NoamDecay", "d_model": 4, "warmup_steps": 2}, stepped(lr.NoamDecay(4, 2, 0.1))),
        ({"type": "ExponentialDecay", "gamma": 0.5, "warmup_steps": 3}, [0.025, 0.05, 0.075, 0.1, 0.05, 0.025]),
        ({"type": "LambdaDecay", "lr_lambda": lambda step: 1 + step % 2}, [0.1, 0.2] * 3),
        ({"type": "MultiplicativeDecay", "lr_lambda": "builtins:float"}, [0.1, 0.1, 0.2, 0.6, 2.4, 12]),
        (own("Halving", every=2), [0.1, 0.1, 0.05, 0.05, 0.025, 0.025]),
        (
            {"type": "ReduceOnPlateau", "mode": "max", "patience": 1, "factor": 0.5, "threshold": 1e9},
            [0.1, 0.1, 0.1, 0.05, 0.05, 0.025],
        ),
    ],
)
def test_a_schedule_takes_its_keys_and_resumes(tmp_path, section, rates):
    resumed(tmp_path, optimizer={"lr": 0.1}, schedule=section, train={"evaluate_every_steps": 1})
    assert [line["lr"] for line in metrics_of(tmp_path)] == pytest.approx(rates)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"optimizer": {"type": "rmsprob"}}, "Did you mean 'rmsprop'"),
        ({"optimizer": {"type": "adagrad", "betas": [0, 0]}}, "betas does not apply to adagrad"),
        ({"optimizer": {"type": "lbfgs", "clip_norm": 1}}, "optimizer: LBFGS takes no grad_clip"),
        ({"optimizer": {"type": own("Lion"), "clip_norm": 1}}, r"optimizer\.clip_norm: .* takes no grad_clip"),
        ({"optimizer": {"type": own("Pair")}}, "must be a subclass of de.optimizer.Optimizer"),
        ({"optimizer": {"type": own("Lion")}, "distributed": {"shard_optimizer": True}}, "Lion has a step of its own"),
        ({"optimizer": {"groups": [{"parameters": ["haed"], "lr": 1}]}}, r"groups\[0\]\.parameters\[0\]: 'haed'"),
        ({"optimizer": {"groups": [{"parameters": ["head"]}]}}, "without which it does nothing"),
        ({"optimizer": {"groups": [{"parameters": ["head"], "rate": 1}]}}, r"groups\[0\]\.rate: unknown key"),
        ({"schedule": {"type": "StepDecay"}}, r"schedule\.step_size: this key is required"),
        ({"schedule": {"type": "StepDecay", "step_size": 1, "factor": 0.1}}, r"schedule\.factor: unknown key"),
        ({"schedule": {"type": "ReduceOnPlateau", "metric": "los"}}, "no score 'los'. Did you mean 'loss'"),
        ({"schedule": {"type": "LinearLR", "metric": "loss"}}, "it goes with ReduceOnPlateau"),
        ({"optimizer": {"type": "adamw", "lr_ratio": print}}, r"optimizer\.lr_ratio: an argument is stored in config"),
        ({"start_from": "/no/such/run"}, "start_from: there is no file or folder"),
    ],
)
def test_what_cannot_take_effect_is_refused(tmp_path, keys, cause):
    with pytest.raises(ValueError, match=cause):
        de.Trainer(config_of(tmp_path, step=own("squares"), **keys))


class Weights(de.Callback):
    def __init__(self):
        self.by_step = []

    def after_step(self, run):
        self.by_step.append(state_of(run.model))


def test_the_average_is_what_is_validated_and_kept_and_training_goes_on_without_it(tmp_path):
    keys = {"step": own("squares"), "optimizer": {"lr": 0.05}}
    de.Trainer(config_of(tmp_path / "plain", **keys), callbacks=[weights := Weights()]).fit()

    def average(steps):
        factors = 0.5 ** np.arange(steps)[::-1]
        stacks = {name: [each[name] for each in weights.by_step[:steps]] for name in weights.by_step[0]}
        return {name: np.average(stack, 0, factors) for name, stack in stacks.items()}

    for steps in (3, 6):  # The second continues a finished run.
        config = config_of(tmp_path / "ema", train={"ema": 0.5, "max_steps": steps, "evaluate_every_steps": 1}, **keys)
        summary = (trainer := de.Trainer(config)).fit()
        assert_same_state(trainer.model, average(steps))
        assert_same_state(trainer.model, weights_of(tmp_path / "ema"), 0)
        assert summary["valid"] == trainer.evaluate()
    trainer.model.set_state_dict(de.load(tmp_path / "ema" / "best.safetensors"))
    assert_same_state(trainer.model, average(summary["best"]["step"]))


def test_a_run_starts_from_the_weights_that_fit_and_resumes_without_them(tmp_path, capsys):
    (first := de.Trainer(config_of(tmp_path / "first", step=own("squares")))).fit()
    keys = {"step": own("squares"), "start_from": str(tmp_path / "first"), "seed": 1}
    assert_same_state(de.Trainer(config_of(tmp_path / "same", **keys)).model, first.model, 0)

    keys = {"phases": [{"step": own("judge_loss")}], "start_from": str(tmp_path / "first" / "best.safetensors")}
    with pytest.raises(ValueError, match="none of its weights has a name and shape that fit"):
        de.Trainer(config_of(tmp_path / "other", "Duel", "points", **keys))

    de.save(first.model.state_dict() | {"head.weight": de.ones([4, 9])}, file := tmp_path / "part.safetensors")
    config = config_of(tmp_path / "second", step=own("squares"), start_from=str(file))
    assert_same_state((second := de.Trainer(config)).model.body, first.model.body, 0)
    second.fit(stop_after=2)
    assert "start_from has no weights that fit 'head.weight'" in capsys.readouterr().err
    file.unlink()
    assert de.Trainer(config).fit()["resumed_from"] == 2


def test_a_plateau_follows_a_built_in_scores_direction_and_asks_for_that_of_another(tmp_path):
    def step(model, batch):
        logits, y = model(batch["left"], batch["right"])["value"], (batch["y"] > 0).astype("float64")
        losses = de.nn.functional.binary_cross_entropy_with_logits(logits, y, reduction="none")
        return {"loss": losses, "outputs": logits, "targets": y, "margin": logits.abs()}

    def rates(name, **keys):
        schedule = {"type": "ReduceOnPlateau", "patience": 0, **keys}
        keys = {"optimizer": {"lr": 0.05}, "metrics": ["auc"], "train": {"evaluate_every_steps": 1}}
        de.Trainer(config_of(tmp_path / name, step=step, schedule=schedule, **keys)).fit()
        return [line["lr"] for line in metrics_of(tmp_path / name)]

    assert (
        rates("known", metric="auc") == rates("max", metric="auc", mode="max") != rates("min", metric="auc", mode="min")
    )
    with pytest.raises(ValueError, match=r"schedule\.mode: say whether margin is best at its min or its max"):
        rates("own", metric="margin")


def test_settings_that_an_optimizers_own_step_may_pass_over_are_named(tmp_path, capsys):
    class Clipped(tasks.Lion):
        def __init__(self, learning_rate, parameters, grad_clip):
            super().__init__(learning_rate, parameters)

    de.Trainer(config_of(tmp_path, step=own("squares"), optimizer={"type": Clipped, "clip_norm": 1})).fit()
    assert "Clipped has a step of its own, so 'clip_norm' will have no effect unless" in capsys.readouterr().err


@pytest.mark.parametrize("key", ["phases.1.optimizer.lr", "phases[1].optimizer.lr"])
def test_an_override_reaches_into_a_phase(tmp_path, key):
    config = config_of(tmp_path, "Duel", "points", phases=tasks.duel_phases())
    assert de.Trainer(config, [f"{key}=0.25"])._task.phases[1].optimizer.lr == 0.25
    with pytest.raises(ValueError, match=r"override .*: phases\[1\]\.optimizer\.lr: "):
        de.Trainer(config, [f"{key}=fast"])
    with pytest.raises(ValueError, match="phases is a list of 2, whose items are numbered from 0"):
        de.Trainer(config, [f"{key.replace('1', '2')}=0.25"])
