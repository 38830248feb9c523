"""`step:` in one process."""

import numpy as np
import pytest

import dist_engine as de
from jobs import metrics_of
from own_step import tasks
from own_step.by_hand import assert_same_state, batches, fresh, tensors, update
from own_step.tasks import config_of, own


@pytest.mark.parametrize(("form", "micro_batch_size"), [("columns", None), ("samples", 5)])
def test_a_weighted_step_is_the_plain_loop_and_its_values_are_exact(tmp_path, form, micro_batch_size):
    train = {"micro_batch_size": micro_batch_size, "log_every_steps": 6, "evaluate_every_steps": 6}
    data = {"type": "pairs", "form": form}
    trainer = de.Trainer(config_of(tmp_path, data=data, step=own("weighted", power=3), train=train))
    summary = trainer.fit()

    model = fresh(tasks.Pair)
    optimizer = de.optimizer.AdamW(1e-3, parameters=model.parameters())
    seen = []
    for batch in batches(tasks.columns(50, 0)):
        error = tasks.errors(model, batch).abs()
        seen.append(np.stack([error.numpy(), batch["y"].numpy()]))
        update(optimizer, model, (batch["weight"] * error**3).sum() / batch["weight"].sum())
    assert_same_state(trainer.model, model)

    error, y = np.concatenate(seen, axis=1)
    (line,) = metrics_of(tmp_path)
    assert (line["error"], line["positive_error"]) == pytest.approx((error.mean(), error[y > 0].mean()), 1e-12)
    valid = tasks.columns(21, 1)
    error = np.abs(tasks.errors(model, tensors(valid)).numpy())
    expected = {"loss": np.average(error**3, weights=valid["weight"]), "count": valid["weight"].sum()}
    expected |= {"error": error.mean(), "positive_error": error[valid["y"] > 0].mean()}
    assert summary["valid"] == pytest.approx(expected, 1e-12) == trainer.evaluate()


def test_graphs_of_varying_size_train_alike_in_micro_batches(tmp_path, capsys):
    def trained(size):
        keys = {"step": own("graph_losses"), "train": {"micro_batch_size": size, "max_steps": 4}}
        (trainer := de.Trainer(config_of(tmp_path / str(size), "GraphNet", "graphs", **keys))).fit()
        return trainer.model

    whole = trained(None)
    assert_same_state(trained(3), whole)
    assert whole.nodes_seen.item() == sum(len(graph.nodes) for graph in tasks.graphs_of(50, 0))
    assert "warning" not in capsys.readouterr().err


def test_a_resumed_step_has_its_own_state_and_its_values_so_far(tmp_path):
    def lines(name, *stops, step):
        for stop in stops:
            de.Trainer(config_of(tmp_path / name, step=step, train={"log_every_steps": 4})).fit(stop_after=stop)
        return [line | {"samples_per_second": 0} for line in metrics_of(tmp_path / name)]

    for name, step in {"state": own("Annealed", start=2.0), "values": own("weighted")}.items():
        assert lines(f"{name} resumed", 3, None, step=step) == lines(name, None, step=step)
    with pytest.raises(ValueError, match=r"step\.start was 2\.0, is 1\.0"):
        lines("state", None, step=own("Annealed", start=1.0))


def test_metrics_take_the_outputs_and_targets_that_a_step_returns(tmp_path):
    trainer = de.Trainer(config_of(tmp_path, step=own("scored"), metrics=[own("largest_error")]))
    valid = trainer.fit()["valid"]
    expected = np.abs(tasks.errors(trainer.model, tensors(tasks.columns(21, 1))).numpy()).max()
    assert valid.keys() == {"loss", "count", "largest_error"}
    assert valid["largest_error"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="metrics: for these, the step's dict must have 'outputs' and 'targets'"):
        de.Trainer(config_of(tmp_path, step=own("squares"), metrics=[own("largest_error")]))


def with_code(folder, code, **keys):
    (folder / "own.py").write_text(f"import numpy as np, dist_engine as de\nfrom own_step.tasks import *\n{code}\n")
    return config_of(folder / "run", **keys)


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ("losses.mean()", r"its loss for 3 samples is one number\. Return one for each sample"),
        ("None", "its loss is None"),
        ("losses.numpy()", r"a NumPy array of shape \[3\], and no tensor"),
        ("[losses, losses]", "its loss is a list"),
        ("losses, losses", "its loss is a pair, and the count .* For several values, return a dict"),
        ("losses.sum(), -1", "not negative"),
        ("losses > 0", "holds bool"),
        ("losses[:2]", r"for 3 samples is a tensor of shape \[2\]"),
        ("losses - losses[:, None]", r"broadcasting \[n\] against \[n, 1\]"),
        ("losses.detach()", "does not depend on the parameters"),
        ("{'total': losses}", r"has the keys \['total'\], and needs 'loss'"),
        ("{'loss': losses, 'size': losses.mean().item()}", "its value 'size' for 3 samples is one number"),
        ("{'loss': losses, 'lr': losses}", "has the key 'lr'"),
        ("losses.sum().backward() or losses", "it calls backward"),
        ("losses.mean(), len(losses)", "does not grow with the samples, as if it were a mean"),
        ("losses, batch['weight']", r"not an array of shape \[3\]\. Use its sum"),
        ("model.clear_gradients() or losses", "it clears gradients"),
        ("model.clear_gradients(True) or losses", "it clears gradients"),
        ("model.train() and losses", r"it calls train\(\) in validation too"),
        ("model.head.bias.set_value(np.ones(1)) or losses", r"it changes 'head\.bias'"),
    ],
)
def test_a_wrong_step_is_refused_by_name_before_anything_is_written(tmp_path, returned, cause):
    code = f"def wrong(model, batch):\n    losses = squares(model, batch)\n    return {returned}"
    with pytest.raises(ValueError, match=f"step: .*{cause}"):
        de.Trainer(with_code(tmp_path, code, step=f"{tmp_path}/own.py:wrong"))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("returned", "warning"),
    [
        ("losses.mean(), 1", "as if it were a mean, so the result may depend on the workers"),
        ("(losses[:, None] - batch['y']).mean(1)", "own.py:7 broadcasts [n, 1] against [n]"),
        ("self.__dict__.update(calls=self.calls + 1) or losses", "each call changes 'self.calls'"),
        ("losses.sum(), 0", "the validation loss is not finite, so it picks no best weights. Its count is 0"),
        ("losses * (1 if model.training else np.nan)", "Look for NaN or infinity in the validation data"),
        ("model.head.weight.square().sum(), 1", None),
        ("losses[:, None] * de.ones([3])", None),
        ("{'loss': losses, 'outputs': losses, 'targets': losses}", None),
    ],
)
def test_a_doubtful_step_gets_one_warning(tmp_path, capsys, returned, warning):
    code = f"""class Step:
    calls = 0
    def __call__(self, model, batch):
        losses = squares(model, batch)
        return {returned}"""
    summary = de.Trainer(with_code(tmp_path, code, step=f"{tmp_path}/own.py:Step")).fit()
    warnings = [line for line in capsys.readouterr().err.splitlines() if line.startswith("warning")]
    assert len(warnings) == bool(warning) and all(warning in line for line in warnings)
    assert list(summary["valid"]) == ["loss", "count"]


def test_a_key_that_the_batch_lacks_is_shown_beside_those_that_it_has(tmp_path):
    with pytest.raises(KeyError, match=r"batch has the keys \['left', 'right', 'y', 'weight'\]"):
        de.Trainer(config_of(tmp_path, step=lambda model, batch: batch["x"]))


def test_only_one_phase_may_feed_the_metrics(tmp_path):
    with pytest.raises(ValueError, match=r"phases\[1\]\.step: an earlier phase gives 'outputs'"):
        de.Trainer(config_of(tmp_path, phases=[{"step": own("scored")}] * 2, metrics=["mae"]))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"step": own("squares", power=1)}, r"step\.power: unknown key"),
        ({"step": own("Annealed")}, r"called as Annealed\(\): missing a required argument: 'start'"),
        ({"step": own("joined")}, r"called as joined\(model, batch\): too many"),
        ({"step": own("squares"), "loss": "mse"}, "give loss or step, not both"),
        ({"step": {"power": 1}}, "step: should be a name, or a section"),
        ({"data": "graphs"}, "'collate' makes the batch for a `step`"),
    ],
)
def test_a_step_that_cannot_be_called_is_refused(tmp_path, keys, cause):
    with pytest.raises(ValueError, match=cause):
        de.Trainer(config_of(tmp_path, **keys))


@pytest.mark.parametrize(
    ("train", "cause"),
    [
        ("[np.ones(2)] * 40 + [np.ones(3)]", r"sample has shape \[3\] in sample 40 and \[2\] in sample 0.*\"collate\""),
        ("[{'a': 1}, {'a': 2, 'b': 3}]", r"of the samples 0 and 1, only one has sample\['b'\]"),
        ("graphs_of(4, 0)", "in sample 0, sample is a Graph"),
        ("np.ones((5, 2)), np.ones(4)", r"a row for each sample, and have 5 for sample\[0\], 4 for sample\[1\]"),
        ("(x for x in [1])", "draws samples by number"),
        ("[]", "holds no samples"),
        ("7", "it must be a de.io.Dataset"),
    ],
)
def test_samples_that_make_no_batch_are_named(tmp_path, train, cause):
    config = with_code(tmp_path, f"def data(): return {{'train': ({train})}}", step=own("squares"))
    with pytest.raises(ValueError, match=cause):
        de.Trainer(config | {"data": {"type": f"{tmp_path}/own.py:data"}})


def test_a_batch_keeps_its_nesting_and_is_the_steps_to_change(tmp_path):
    code = """
SAMPLES = [({"x": np.full(5, n, "float32"), "ids": [n, 1]}, (n % 2 == 0, f"name {n}", np.uint8(n))) for n in range(4)]
def data(): return {"train": SAMPLES}
def step(model, batch):
    inputs, (even, names, number) = batch
    dtypes = [str(each.dtype) for each in (inputs["x"], inputs["ids"], even, number)]
    assert dtypes == ["float64", "int64", "bool", "int64"]
    assert names == [f"name {n}" for n in number.tolist()] and inputs["x"][:, 0].tolist() == number.tolist()
    inputs["x"] += 1
    return model.head(model.body(inputs["x"])).square()
"""
    phases = [{"step": f"{tmp_path}/own.py:step", "repeat": 2}]
    config = with_code(tmp_path, code, phases=phases) | {"data": {"type": f"{tmp_path}/own.py:data"}}
    assert de.Trainer(config).fit()["steps"] == 6


def test_changed_samples_are_noticed(tmp_path):
    last = "Graph(np.ones((2, 3)), np.zeros((1, 2), int), {})"
    code = "def data(): return {{'train': [*graphs_of(8, 0), " + last + "], 'collate': joined}}"
    data = {"data": {"type": f"{tmp_path}/own.py:data"}}
    keys = {"model": "GraphNet", "step": own("graph_losses")}
    de.Trainer(with_code(tmp_path, code.format(1.0), **keys) | data).fit(stop_after=1)
    changed = with_code(tmp_path, code.format(2.0), **keys) | data
    with pytest.raises(ValueError, match="the data has changed"):
        de.Trainer(changed).fit()
    assert de.Trainer(changed).fit(accept_changed_data=True)["resumed_from"] == 1
