"""Counts, buffers and other state in the trainer, on one worker. Micro-batches divide a batch as workers do."""

import json
import re
from functools import partial

import numpy as np
import pytest

import dist_engine as de
from dist_engine.comm.job.world import world
from dist_engine.inference import scoring
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.task.task import GLOBAL_GENERATOR
from jobs import metrics_of
from runs import results_of, write_config

USERS_CODE = """
import argparse, collections, dataclasses, datetime, itertools, random
import numpy as np
import dist_engine as de

{top}


class Net(de.nn.Layer):
    def __init__(self, input_shape, outputs):
        self.head = de.nn.Linear(6, outputs, de.nn.initializer.Constant(0.1), False)
        {init}

    def forward(self, x):
        {forward}
        return self.head(x)


class Hook(de.Callback):
    def on_start(self, run):
        {on_start}

    def after_step(self, run):
        {after_step}
"""
WEIGHTED = """
def loss(output, y):
    weights = de.to_tensor(np.array([0.1, 0.3, 0.45]))[y]
    return (de.nn.functional.cross_entropy(output, y, reduction="none") * weights).sum(), {count}
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def project(folder, sections=None, **code):
    lines = {name: code.get(name, "pass") for name in ("top", "init", "forward", "on_start", "after_step")}
    (folder / "own.py").write_text(USERS_CODE.format(**lines))
    train = {"batch_size": 50, "epochs": 6, "dtype": "float64"}
    own = {"model": {"type": "own.py:Net"}, "callbacks": ["own.py:Hook"], "train": train}
    return write_config(folder, **own, **(sections or {}))


@pytest.mark.parametrize("division", [[], ["train.micro_batch_size=1"], ["train.reproducible=true"]])
def test_a_fractional_count_weighs_as_numpy_does(tmp_path, division):
    sections = {"loss": "own.py:loss", "optimizer": {"type": "sgd", "lr": 0.5}}
    config = project(tmp_path, sections, top=WEIGHTED.format(count="weights.sum()"))
    trainer = de.Trainer(config, ["schedule={}", *division])
    expected = trainer.model.head.weight.numpy()
    summary = trainer.fit()
    x, y = (np.load("train.npz")[name] for name in "xy")
    shares = np.array([0.1, 0.3, 0.45])[y] / np.array([0.1, 0.3, 0.45])[y].sum()
    for _ in range(6):
        chances = np.exp(x @ expected) / np.exp(x @ expected).sum(1, keepdims=True)
        expected -= 0.5 * x.T @ ((chances - np.eye(3)[y]) * shares[:, None])
    np.testing.assert_allclose(trainer.model.head.weight, expected, atol=1e-9)
    assert summary["valid"]["count"] == pytest.approx(np.array([0.1, 0.3, 0.45])[np.load("valid.npz")["y"]].sum())


@pytest.mark.parametrize("count", ["-1", "weights"])
def test_a_count_that_is_no_count_is_refused(tmp_path, count):
    with pytest.raises(ValueError, match="must be one number that is not negative"):
        de.Trainer(project(tmp_path, {"loss": "own.py:loss"}, top=WEIGHTED.format(count=count)))


def test_assigned_buffers_are_combined_and_a_skipped_step_leaves_them_sound(tmp_path):
    config = project(
        tmp_path,
        init='self.register_buffer("mean", de.zeros([6])); self.register_buffer("seen", de.to_tensor(0))',
        on_start="run.model.spoil = False",
        after_step="run.model.spoil = run.step == 2",
        forward="if self.training: x = x * (np.nan if self.spoil else 1); "
        "self.mean, self.seen = 0.5 * self.mean + 0.5 * x.mean(0), self.seen + len(x)",
    )
    assert de.Trainer(config, ["train.micro_batch_size=16", "train.on_non_finite=skip"]).fit()["skipped_steps"] == 1
    saved = de.load("run/model.safetensors")
    np.testing.assert_allclose(saved["mean"], np.load("train.npz")["x"].astype(float).mean(0) * (1 - 0.5**5))
    assert saved["seen"].item() == 5 * 50


@pytest.mark.parametrize("update", ["x.std(0)", "self.held + (x.mean(0) - self.held) * len(x) / self.seen"])
def test_a_buffer_that_cannot_be_combined_is_named_once(tmp_path, capsys, update):
    init = 'self.register_buffer("held", de.ones([6])); self.register_buffer("seen", de.zeros([]))'
    config = project(tmp_path, init=init, forward=f"if self.training: self.seen += len(x); self.held = {update}")
    de.Trainer(config, ["train.micro_batch_size=10"]).fit()
    assert re.findall(r"the buffer (\w+) is updated by no mean, sum", capsys.readouterr().err) == ["held"]


RARE = "(x[:, 0] > 1.5).astype(x.dtype)"


@pytest.mark.parametrize("size", [1, 4, 16])
@pytest.mark.parametrize(
    "update",
    [
        f"self.held = 0.9 * self.held + 0.1 * {RARE}.mean()",
        f"self.held.add_({RARE}.mean())",
        f"self.held = de.maximum(self.held, {RARE}.max())",
        "self.held = de.maximum(self.held, (x[:, 0] > 0).astype(x.dtype).max())",
        "self.held = 0.9 * self.held + 0.1 * (x[:, 0] > 0).astype(x.dtype).mean()",
    ],
)
def test_a_rate_and_a_flag_are_right_though_some_parts_lack_their_event(tmp_path, capsys, update, size):
    config = project(tmp_path, init='self.register_buffer("held", de.zeros([]))', forward=f"if self.training: {update}")
    whole, divided = de.Trainer(config), de.Trainer(config, [f"train.micro_batch_size={size}", "output=divided"])
    whole.fit()
    divided.fit()
    assert divided.model.held.item() == pytest.approx(whole.model.held.item(), abs=1e-12)
    assert whole.model.held.item() > 0
    assert "no mean" not in capsys.readouterr().err


USED = "de.nn.functional.one_hot(x.argmax(1), 6).astype(x.dtype)"


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize(
    "update",
    [
        "self.held = de.where(used.sum(0) > 0, 0 * self.held, self.held + 1)",
        "self.held = de.where(used.sum(0) > 0, (used * x).sum(0) / used.sum(0).clip(1), self.held)",
        "self.held.add_(x.mean(0)) if (x[:, 0] > 0).any() else None",
    ],
)
def test_a_buffer_with_no_rule_is_named_though_a_part_has_few_samples(tmp_path, capsys, update, size):
    forward = f"if self.training: used = {USED}; {update}"
    config = project(tmp_path, init='self.register_buffer("held", de.zeros([6]))', forward=forward)
    de.Trainer(config, [f"train.micro_batch_size={size}"]).fit()
    assert capsys.readouterr().err.count("the buffer held is updated by no mean") == 1


@pytest.mark.parametrize("stop", [2, 5])
def test_a_buffer_with_no_rule_resumes_as_it_would_have_gone_on(tmp_path, stop):
    """Its update is nearly a sum at first, and later nearly a mean."""
    forward = "if self.training: self.held = 0.5 * self.held + (x * x).sum(0)"
    config = project(tmp_path, init='self.register_buffer("held", de.zeros([6]) + 0.2)', forward=forward)
    de.Trainer(config, ["train.reproducible=true", "output=unbroken"]).fit()
    de.Trainer(config, ["train.reproducible=true"]).fit(stop_after=stop)
    de.Trainer(config, ["train.reproducible=true"]).fit()
    assert results_of(tmp_path / "run") == results_of(tmp_path / "unbroken")


@pytest.mark.parametrize(
    ("code", "warning"),
    [
        ({"init": "self.mix = de.randn([6, 6], 'float64')", "forward": "x = x @ self.mix"}, "not registered 'mix'"),
        ({"init": "self.mix = np.random.default_rng().normal(size=(6, 6))", "forward": "x = x @ self.mix"}, None),
        (
            {"init": "self.blocks = [de.nn.Linear(6, 6).astype('float64')]", "forward": "x = self.blocks[0](x)"},
            r"uses 'blocks\[0\].weight', 'blocks\[0\].bias', which it has not registered",
        ),
        ({"init": "self.scale = 1", "after_step": "run.model.scale += 1", "forward": "x = x * self.scale"}, None),
        (
            {"forward": "x = vars(self).setdefault('late', de.nn.LayerNorm(6).astype('float64'))(x)"},
            None,
        ),
        (
            {"top": "MIX = de.ones([6, 6], 'float64')", "forward": "x = x @ MIX"},
            r"does not hold.*float64\[6, 6\] at .*own.py",
        ),
        (
            {"top": "EXTRA = de.nn.LayerNorm(6).astype('float64')", "forward": "x = EXTRA(x)"},
            "neither trained nor saved",
        ),
    ],
)
def test_what_is_not_registered_is_named_and_a_saved_run_scores_as_it_validated(tmp_path, capsys, code, warning):
    summary = de.Trainer(project(tmp_path, **code)).fit()
    de.seed(99)
    for best, validated in ((False, summary["valid"]), (True, summary["best"])):
        assert scoring.evaluate(SavedRun("run", best), None, [], world())["loss"] == pytest.approx(validated["loss"])
    warnings = [line for line in capsys.readouterr().err.splitlines() if "does not beat the baseline" not in line]
    assert len(warnings) == bool(warning) and all(re.search(warning, line) for line in warnings)


def test_a_model_that_cannot_be_rebuilt_alike_says_so(tmp_path, capsys):
    de.Trainer(
        project(
            tmp_path, init="self.scale = random.SystemRandom().uniform(1, 1e9)", forward="x = (x * self.scale).sin()"
        )
    ).fit()
    assert SavedRun("run").model and "does not give the outputs that it gave in training" in capsys.readouterr().err
    de.Trainer("run/config.yaml")
    assert "does not give the outputs that it gave in training" in capsys.readouterr().err


@pytest.mark.parametrize(
    "code",
    [
        {"init": "self.calls = 0", "forward": "self.calls += self.training; x = x / (1 + self.calls)"},
        {
            "init": "self.own = np.random.default_rng(0)",
            "forward": "x = x * (self.own.random() if self.training else 1)",
        },
        {
            "init": "np.random.seed(0); random.seed(0)",
            "forward": "x = x * (np.random.rand() * random.random()) ** self.training",
        },
        {
            "init": "self.register_buffer('past', de.zeros([0]))",
            "forward": "x = x + len(self.past)",
            "after_step": "run.model.past = de.ones([run.step])",
        },
        {
            "init": "self.drop = de.nn.Dropout()",
            "forward": "x = self.drop(x)",
            "after_step": "run.step == 2 and run.model.drop.eval()",
        },
        {
            "init": "self.wide, self.narrow = de.nn.Dropout(0.1), de.nn.Dropout(0.6); self.drop = self.wide",
            "forward": "x = self.drop(x)",
            "after_step": "run.model.drop = run.model.narrow",
        },
        {
            "init": "self.scales = np.ones(6), np.arange(6.0); self.scale = self.scales[0]",
            "forward": "x = x * self.scale + self.scales[0]",
            "after_step": "run.model.scale = run.model.scales[1]",
        },
        {
            "init": "self.norm = de.nn.LayerNorm(6)",
            "forward": "x = self.norm(x)",
            "on_start": "run.model.norm.weight.stop_gradient = True",
            "after_step": "run.model.norm.weight.stop_gradient &= run.step != 2",
        },
        {
            "on_start": "self.window, self.sums = collections.deque(maxlen=2), {(0, 1): np.zeros(3)}",
            "after_step": "self.window.append(run.loss); self.sums[0, 1] += sum(self.window); "
            "run.model.head.weight.set_value(run.model.head.weight * (1 + self.sums[0, 1] / 50))",
        },
        {"after_step": "if run.step == 2: run.model.head.weight.learning_rate = 0.1"},
        {
            "forward": "x = x * getattr(self.head.weight, 'mask', 1)",
            "after_step": "if run.step == 2: run.model.head.weight.mask = de.arange(6).astype('float64')",
        },
        *(
            {
                "top": top,
                "init": "self.options = Options(heat=1)",
                "forward": "x = x * self.options.heat",
                "after_step": "run.model.options.heat *= 0.9",
            }
            for top in (
                "Options = argparse.Namespace",
                "@dataclasses.dataclass(slots=True)\nclass Options: heat: float",
            )
        ),
        {
            "init": "self.warm = 0.1",
            "forward": "x = x * getattr(self, 'warm', 1)",
            "after_step": "vars(run.model).pop('warm', 0)",
        },
        {
            "on_start": "self.first = run.model.head.weight.numpy()",
            "after_step": "run.model.head.weight.set_value((run.model.head.weight + self.first) / 2)",
        },
        {
            "on_start": "self.by_id = {id(run.model.head.weight): 1.0}",
            "after_step": "self.by_id[id(w := run.model.head.weight)] *= 0.9; w.set_value(w * self.by_id[id(w)])",
        },
    ],
)
def test_a_resumed_run_equals_the_unbroken_one(tmp_path, capsys, code):
    config = project(tmp_path, **code)
    de.Trainer(config).fit()
    for step in (3, 4, None):
        de.Trainer(config, ["output=broken"]).fit(stop_after=step)
    assert results_of(tmp_path / "broken") == results_of(tmp_path / "run")
    warnings = set(re.findall("warning: (?!the model does not beat)(.*)", capsys.readouterr().err))
    assert warnings == ({GLOBAL_GENERATOR} if "np.random" in code.get("forward", "") else set())


def test_a_callbacks_own_state_dict_is_used_and_what_is_lost_is_named(tmp_path, capsys):
    class Declared(de.Callback):
        def __init__(self):
            self.steps = []

        def after_step(self, run):
            self.steps.append(run.step)

        def state_dict(self):
            return {"steps": self.steps}

        def set_state_dict(self, state):
            self.steps = state["steps"]

    code = {"top": "COUNT = [0]", "on_start": "self.log, self.when = [], None"}
    config = project(
        tmp_path, **code, after_step="COUNT[0] += 1; self.log.append(1); self.when = datetime.date.today()"
    )
    for step in (3, None):
        de.Trainer(config, callbacks=[declared := Declared()]).fit(stop_after=step)
    assert declared.steps == [1, 2, 3, 4, 5, 6]
    said = capsys.readouterr().err
    assert "'Hook.log', 'Hook.when' changed during the run" in said and "'own.py.COUNT' changed" in said


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ({"init": "self.rates = itertools.cycle([1, 2])", "after_step": "next(run.model.rates)"}, "rates"),
        ({"top": "class Options: heat = 1", "after_step": "Options.heat += 1"}, "Options.heat"),
        ({"after_step": "run.model.head.register_forward_post_hook(lambda *_: None)"}, "(model).hooks"),
        ({"after_step": "run.model.head.weight.register_hook(lambda _: None)"}, "(model).hooks"),
    ],
)
def test_a_resume_names_what_it_cannot_restore(tmp_path, capsys, code, name):
    config = project(tmp_path, **code)
    for step in (3, None):
        de.Trainer(config).fit(stop_after=step)
    assert capsys.readouterr().err.count(f"'{name}' changed during the run") == 1


@pytest.mark.parametrize(
    "forward",
    [
        "x = x @ dropout(self.square)",
        "x = x @ dropout(self.square.T * 2)",
        "x = x @ dropout(self.square, axis=0)",
        "x = x * dropout(self.tall * 2).sum(0)",
        "x = dropout(x.T).T",
        "x = dropout(x[None].tile([10, 1, 1])).mean(0)",
        "x = dropout(x[:, None].tile([1, 3, 1]).reshape([-1, 6])).reshape([-1, 3, 6]).mean(1)",
    ],
)
def test_dropout_follows_the_sample_on_any_axis_and_is_shared_on_a_weight(tmp_path, forward):
    top = "dropout = de.nn.functional.dropout"
    config = project(
        tmp_path,
        top=top,
        init="self.square, self.tall = self.create_parameter([6, 6]), self.create_parameter([10, 6])",
        forward=f"if self.training: {forward}",
    )
    whole, divided = de.Trainer(config), de.Trainer(config, ["train.micro_batch_size=10", "output=divided"])
    assert whole.fit()["valid"]["loss"] == pytest.approx(divided.fit()["valid"]["loss"], abs=1e-12)


@pytest.mark.parametrize(
    ("code", "warning"),
    [
        (
            {
                "init": "self.register_buffer('usage', de.zeros([6])); self.warm = True",
                "forward": "if self.training: self.usage = self.usage + x.sum(0) if self.warm else x.mean(0)",
                "after_step": "run.model.warm = run.step < 4",
            },
            "the buffer usage is updated by no mean",
        ),
        (
            {"forward": "if self.training: self.head.weight.set_value(0.9 * self.head.weight)"},
            "forward changes 'head.weight'",
        ),
    ],
)
def test_what_depends_on_the_division_of_a_batch_is_named_once(tmp_path, capsys, code, warning):
    de.Trainer(project(tmp_path, **code), ["train.micro_batch_size=10"]).fit()
    assert capsys.readouterr().err.count(warning) == 1


COUNTING_LOSS = """
class Balanced(de.nn.Layer):
    def __init__(self):
        self.register_buffer("seen", de.ones([3], "float64"))
        self.register_buffer("fixed", de.ones([], "float64"))

    def forward(self, output, y):
        self.seen = self.seen + de.nn.functional.one_hot(y, 3).sum(0)
        return de.nn.functional.cross_entropy(output, y, reduction="none") * self.fixed / self.seen[y]

loss = Balanced()
"""


def test_buffers_that_a_loss_changes_are_named(tmp_path, capsys):
    de.Trainer(project(tmp_path, {"loss": "own.py:loss"}, top=COUNTING_LOSS)).fit()
    assert "the loss changes its buffers 'seen', which" in capsys.readouterr().err


def test_a_tensor_that_the_constructor_computes_from_a_parameter_is_named(tmp_path, capsys):
    de.Trainer(project(tmp_path, init="self.tied = self.head.weight.T")).fit()
    assert "computes 'tied' from parameters once" in capsys.readouterr().err


def test_a_model_that_gains_a_parameter_in_the_run_is_refused(tmp_path):
    config = project(tmp_path, after_step="run.model.head = de.nn.Linear(6, 3).astype('float64')")
    with pytest.raises(RuntimeError, match=r"has gained 'head\.weight', 'head\.bias' since the run began"):
        de.Trainer(config).fit()


OVERFITTING = {"optimizer": {"lr": 0.1}, "train": {"epochs": 30}, "model": {"hidden": [32]}}


@pytest.mark.parametrize(
    "at_first", [[], ["early_stopping.patience=500"], ["early_stopping={patience: 500, metric: accuracy}"]]
)
def test_restore_best_that_is_added_on_resume_ends_with_the_best_weights(tmp_path, at_first):
    config = write_config(tmp_path, **OVERFITTING)
    de.Trainer(config, at_first).fit(stop_after=100)
    summary = de.Trainer(config, ["early_stopping.restore_best=true"]).fit()
    best = min((line for line in metrics_of("run") if "valid" in line), key=lambda line: line["valid"]["loss"])
    assert (summary["weights_step"], summary["valid"]) == (best["step"], best["valid"]) and best["step"] < 100


def test_a_best_step_whose_weights_are_gone_is_named(tmp_path, capsys):
    config = write_config(tmp_path, **OVERFITTING)
    de.Trainer(config, ["checkpoint.best=null"]).fit(stop_after=100)
    best = min((line for line in metrics_of("run") if "valid" in line), key=lambda line: line["valid"]["loss"])
    summary = de.Trainer(config, ["early_stopping.restore_best=true"]).fit()
    said = capsys.readouterr().err
    assert said.count(f"the best loss so far was at step {best['step']}, whose weights were not kept") == 2
    assert summary["weights_step"] == summary["best"]["step"] >= 100


def test_a_runs_own_config_stands_for_its_weights(tmp_path, capsys):
    config = write_config(tmp_path)
    summary = de.Trainer(config).fit()
    first = results_of(tmp_path / "run")
    assert de.Trainer(config).evaluate() != summary["valid"]
    assert "has not loaded the weights" in capsys.readouterr().err
    trainer = de.Trainer("run/config.yaml")
    assert trainer.evaluate() == summary["valid"]
    trainer.fit(overwrite=True)
    assert results_of(tmp_path / "run") == first


def test_a_trainer_keeps_its_seed_when_another_is_made(tmp_path):
    config = write_config(tmp_path, model={"dropout": 0.5})
    de.Trainer(config, ["output=alone"]).fit()
    trainer = de.Trainer(config)
    de.Trainer(config, ["seed=5"])
    trainer.fit()
    assert results_of(tmp_path / "run") == results_of(tmp_path / "alone")


def test_edits_to_the_users_files_are_seen_by_the_next_trainer(tmp_path):
    def width(folder, own, neighbours):
        folder.mkdir(exist_ok=True)
        (folder / "sizes.py").write_text(f"WIDTH = {neighbours}")
        return de.Trainer(project(folder, top="import sizes", init=f"self.width = {own} + sizes.WIDTH")).model.width

    first, second = tmp_path / "first", tmp_path / "second"
    assert [width(first, 10, 1), width(first, 20, 1), width(first, 20, 2), width(second, 20, 3)] == [11, 21, 22, 23]


def test_settings_that_cannot_take_effect_are_named(tmp_path, capsys, monkeypatch):
    config = write_config(tmp_path, distributed={"workers": 2}, optimizer={"type": "sgd", "nesterov": True})
    with pytest.raises(ValueError, match=r"output: .*is a URL"):
        de.Trainer(config, ["output=s3:/bucket/run"])
    program = de.program.record(de.nn.Linear(1, 1), de.ones([2, 1]))
    for write in (de.Checkpoints, program.save, partial(de.save, {}), partial(de.program.export_onnx, program)):
        with pytest.raises(ValueError, match="is a URL"):
            write("gs:/bucket/file.json")  # As a Path leaves it.
    monkeypatch.setenv("DIST_ENGINE_SUPERVISED", "1")  # As under `dist-engine run --workers 1`.
    de.Trainer(config, ["schedule.factor=0.5"]).fit()
    named = re.findall(r"([\w.]+):? (?:it )?has no effect", capsys.readouterr().err)
    assert named == ["distributed.workers", "optimizer.nesterov", "schedule.factor"]
    assert json.loads((tmp_path / "run/summary.json").read_text())["workers"] == 1


def test_a_second_wrapper_refuses_options_that_the_first_lacks():
    de.DataParallel(layer := de.nn.Linear(2, 2))
    de.DataParallel(layer, overlap=False)
    with pytest.raises(ValueError, match="shard_optimizer and bucket_hook would have no effect"):
        de.DataParallel(layer, shard_optimizer=True, bucket_hook=de.distributed.bfloat16_hook)


def test_logits_with_the_classes_first_are_told_how_to_turn(tmp_path):
    np.savez("masks.npz", x=np.ones((8, 3, 4, 4)), y=np.zeros((8, 4, 4), int))
    config = project(tmp_path, {"data": {"train": "masks.npz", "valid": "masks.npz"}}, forward="return x")
    with pytest.raises(ValueError, match=r"takes the classes last: return logits\.transpose\(\[0, 2, 3, 1\]\)"):
        de.Trainer(config)
