"""`predict`, `evaluate`, `export` and `load_run` for a model with several inputs and outputs, and the user's reader."""

import csv
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas
import pytest

import dist_engine as de
from dist_engine.comm.job.world import world
from dist_engine.inference import prediction, scoring
from dist_engine.inference.export import METADATA, export_run
from dist_engine.inference.saved_run import SavedRun
from dist_engine.nn import functional as F
from own_step import tasks
from own_step.by_hand import tensors
from own_step.tasks import config_of, own

VALID = tasks.columns(21, 1)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The run, and its model's outputs for the validation data."""
    folder = tmp_path_factory.mktemp("pair")
    (trainer := de.Trainer(config_of(folder, step=own("weighted")))).fit()
    batch = tensors(VALID)
    outputs = {name: each.numpy() for name, each in trainer.model(batch["left"], batch["right"]).items()}
    assert_same(trainer.predict(), outputs)
    return folder, outputs


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, 1e-12, 1e-12)


def predicted(folder, data, output, *overrides, **options):
    prediction.predict(SavedRun(folder), Path(data), output, overrides, world(), **options)
    return output


def test_new_data_gives_the_inputs_by_name_or_in_order(pair):
    folder, outputs = pair
    run = de.load_run(folder)
    left, right = VALID["left"], VALID["right"]
    for data in (VALID, {"right": right, "left": left}, (left, right), list(zip(left, right, strict=True))):
        assert_same(run.predict(data), outputs)
    for data, cause in [
        (left, r"takes 'left', 'right', and the data has 1 array"),
        ({"left": left, "rigth": right}, "and the data has 'left', 'rigth'"),
        ((left, right[:, :, None].repeat(2, 2)), r"a sample of 'right' has shape \[2, 2\]"),
        ((left * np.nan, right), "the output 'value' for sample 0 is not finite"),
    ]:
        with pytest.raises(ValueError, match=cause):
            run.predict(data)


def test_predict_writes_every_output(pair, tmp_path):
    folder, outputs = pair
    np.savez(data := tmp_path / "new.npz", left=VALID["left"], right=VALID["right"], key=np.arange(21), made=2030)
    assert_same(np.load(predicted(folder, data, tmp_path / "out.npz")), outputs)
    rows = list(csv.DictReader(predicted(folder, data, tmp_path / "out.csv", ids=["key"]).read_text().splitlines()))
    assert list(rows[20]) == ["key", "value", "hidden_0", "hidden_1", "hidden_2", "hidden_3"]
    assert list(map(float, rows[20].values())) == pytest.approx([20, outputs["value"][20], *outputs["hidden"][20]])
    with pytest.raises(ValueError, match=r"the outputs 'value', 'hidden'\. Give --output an \.npz"):
        predicted(folder, data, tmp_path / "out.npy")
    with pytest.raises(ValueError, match="Name a function that reads it"):
        predicted(folder, tmp_path / "out.csv", tmp_path / "other.csv")


def test_export_has_every_input_and_output_with_its_name(pair, tmp_path):
    folder, outputs = pair
    file = tmp_path / "pair.onnx"
    assert "its input names are left, right" in export_run(SavedRun(folder), file)
    (text,) = (each.value for each in onnx.load(file).metadata_props if each.key == METADATA)
    names = json.loads(text)
    feed = {f"input_{at}": VALID[name] for at, name in enumerate(names["input_names"])}
    found = onnxruntime.InferenceSession(file).run(None, feed)
    assert_same(dict(zip(names["output_names"], found, strict=True)), outputs)


def test_a_reader_brings_graphs_to_predict_and_evaluate(tmp_path):
    trainer = de.Trainer(config_of(folder := tmp_path / "run", "GraphNet", "graphs", step=own("graph_losses")))
    valid = trainer.fit()["valid"]
    (data := tmp_path / "graphs.txt").write_text("21")
    reader = f"reader={own('read_graphs')}"
    np.testing.assert_array_equal(np.load(predicted(folder, data, tmp_path / "out.npy", reader)), trainer.predict())
    assert scoring.evaluate(SavedRun(folder), data, [reader], world()) == valid
    assert scoring.evaluate(SavedRun(folder), None, [], world()) == valid
    with pytest.raises(ValueError, match="'nodes' is no tensor with a row for each sample"):
        export_run(SavedRun(folder), tmp_path / "graphs.onnx")


def test_a_run_with_a_loss_has_a_reader_too(tmp_path):
    (tmp_path / "own.py").write_text(
        "import numpy as np\n"
        "def read(path, last): table = np.loadtxt(path); return table[:, :last], table[:, last]\n"
        "def data(path): return {'train': read(path, 3), 'valid': read(path, 3)}\n"
    )
    np.savetxt(table := tmp_path / "table.txt", np.column_stack([VALID["left"], VALID["y"]]))
    config = {"model": {"type": "mlp"}, "train": {"epochs": 1}, "output": (folder := tmp_path / "run")}
    config["reader"] = {"type": f"{tmp_path}/own.py:read", "last": 3}
    trainer = de.Trainer(config | {"data": {"type": f"{tmp_path}/own.py:data", "path": str(table)}})
    assert trainer.fit()["valid"] == scoring.evaluate(SavedRun(folder), table, [], world())
    np.testing.assert_array_equal(de.load_run(folder).predict(table), trainer.predict())
    with pytest.raises(ValueError, match="reader: it goes with your own data or arrays"):
        de.Trainer(config | {"data": {"type": "digits"}})


class Conditional(de.nn.Layer):
    def __init__(self):
        super().__init__()
        self.layer = de.nn.Linear(2, 5)

    def forward(self, x, label):
        return self.layer(x) + label[:, None].astype(x.dtype)


def classify(model, batch):
    x, y = batch
    return {"loss": F.cross_entropy(logits := model(x), y, reduction="none"), "outputs": logits, "targets": y}


def test_a_step_on_a_table_predicts_labels_if_its_output_fits_and_gets_targets_if_it_takes_them(tmp_path):
    frame = pandas.DataFrame({"a": VALID["y"], "b": VALID["weight"], "kind": np.where(VALID["y"] > 0, "up", "down")})
    frame.to_csv(table := tmp_path / "table.csv", index=False)
    data = {"type": "table", "train": str(table), "target": "kind", "valid_fraction": 0.3}
    config = {"data": data, "train": {"epochs": 30}, "optimizer": {"lr": 0.05}}
    keys = {"model": {"type": "mlp"}, "step": classify, "metrics": ["auc"], "output": tmp_path / "labels"}
    assert de.Trainer(config | keys).fit()["valid"]["auc"] == 1
    labels = de.load_run(tmp_path / "labels").predict_columns(frame[["b", "a"]])["prediction"]
    assert (labels == frame["kind"]).mean() > 0.9

    keys = {"model": Conditional, "step": lambda model, batch: model(*batch).square(), "output": tmp_path / "given"}
    de.Trainer(config | keys).fit()
    run = de.load_run(tmp_path / "given", model=Conditional)
    frame.assign(kind="up").to_csv(tmp_path / "up.csv", index=False)
    gains = run.predict(tmp_path / "up.csv") - run.predict(table)
    np.testing.assert_allclose(gains[:, 0], frame["kind"] == "down", atol=1e-5)
    with pytest.raises(ValueError, match="takes the targets too"):
        run.predict(frame)


def live_run(folder, model, step, **keys):
    trainer = de.Trainer(config_of(folder) | {"model": model, "step": step, **keys})
    trainer.fit()
    return trainer, de.load_run(folder, model=model)


def test_a_tuple_is_in_the_order_of_forward_whatever_that_of_the_steps_keywords(tmp_path):
    def step(model, batch):
        return model(right=batch["right"], left=batch["left"])["value"].square()

    trainer, run = live_run(tmp_path, tasks.Pair, step)
    assert_same(run.predict((VALID["left"], VALID["right"])), trainer.predict())


def test_inputs_are_not_guessed_from_the_order_of_a_dict(tmp_path):
    class Towers(de.nn.Linear):
        def __init__(self):
            super().__init__(1, 1)

        def forward(self, user, item):
            return (user - item) * self.weight[0]

    data = {"train": {"b": VALID["y"], "a": VALID["weight"]}}
    _, run = live_run(tmp_path, Towers, lambda model, batch: (batch["a"] - batch["b"]) * model.weight[0], data=data)
    assert run.predict({"item": np.ones(1), "user": np.full(1, 2.0)}) == run.model.weight.item()
    with pytest.raises(ValueError, match="the model takes 'user', 'item', and the data has 'b', 'a'"):
        run.predict(data["train"])


class Tempered(de.nn.Linear):
    def __init__(self):
        super().__init__(3, 3)
        self.temperature = 10.0

    def forward(self, x, temperature, noisy=False):
        value = super().forward(x) / temperature + 100 * noisy
        return {"value": value, "weight": self.weight * 1, "by_feature": value.T}


class Cooling(de.Callback):
    def after_step(self, run):
        run.model.temperature = 10.0 - run.step


def test_plain_arguments_are_those_of_validation_with_the_kept_weights_and_are_told(tmp_path, capsys):
    def step(model, batch):
        return model(batch["left"], model.temperature, noisy=model.training)["value"].square()

    trainer, run = live_run(tmp_path, Tempered, step, callbacks=[Cooling()])
    expected = run.model(tensors(VALID)["left"], 4.0)["value"].numpy()
    for outputs in (run.predict(VALID["left"]), trainer.predict()):
        np.testing.assert_allclose(outputs.pop("value"), expected, 1e-12)
        assert outputs == {"weight": None, "by_feature": None}
    assert "the model gets temperature=4.0, as from the step in validation" in capsys.readouterr().err
    assert "temperature=4.0" in export_run(SavedRun(tmp_path, model=Tempered), tmp_path / "model.onnx")
    de.load_run(tmp_path, best=True, model=Tempered).predict(VALID["left"])
    best = json.loads((tmp_path / "summary.json").read_text())["best"]["step"]
    assert best == 4 and "temperature=6.0" in capsys.readouterr().err


def test_outputs_that_collate_has_padded_are_brought_to_one_length(tmp_path):
    def collate(samples):
        return np.stack([np.pad(each, (0, max(map(len, samples)) - len(each))) for each in samples])[..., None]

    samples = [np.ones(1 + row // 8) for row in range(40)]
    data = {"train": samples, "collate": collate}
    _, run = live_run(tmp_path, lambda: de.nn.Linear(1, 2), lambda model, x: (model(x) * x).sum([1, 2]), data=data)
    outputs = run.predict({"samples": samples, "collate": collate})
    token = run.model(de.ones([1], "float64")).numpy()
    assert outputs.shape == (40, 5, 2) and not outputs[:16, 2:].any()
    assert all(np.allclose(output[: len(sample)], token) for output, sample in zip(outputs, samples, strict=True))


def test_evaluate_takes_a_batchs_fields_by_name_from_an_npz_file(pair, tmp_path):
    np.savez(data := tmp_path / "labelled.npz", **VALID)
    run = SavedRun(pair[0])
    assert scoring.evaluate(run, data, [], world()) == scoring.evaluate(run, None, [], world())
