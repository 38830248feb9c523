"""`de.load_run`."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dist_engine as de
from dist_engine.comm.job.world import world
from dist_engine.inference import prediction
from dist_engine.inference.saved_run import SavedRun

X = np.random.default_rng(0).normal(size=(40, 3)).astype("float32")
SHORT = {"max_steps": 4, "batch_size": 16}


class Net(de.nn.Layer):
    def __init__(self, outputs, width=4):
        super().__init__()
        self.layers = de.nn.Sequential(de.nn.Linear(3, width), de.nn.Dropout(0.5), de.nn.Linear(width, outputs))

    def forward(self, x):
        return self.layers(x)


def houses():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "area": generator.uniform(30, 200, 80).round(3),
            "rooms": pd.array(generator.integers(1, 5, 80), "Int64"),
            "town": pd.Categorical(generator.choice(["Oslo", "Lyon", "Graz"], 80)),
            "heating": generator.choice(["gas", "oil, old", "Total"], 80),
            "garden": generator.random(80) < 0.5,
            "zone": generator.integers(1, 4, 80).astype(float),
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(0, 9000, 80), "h"),
        }
    )
    frame["price"] = 1e6 + frame["area"] * 5000
    for at, name in enumerate(["area", "rooms", "town", "heating", "zone", "sold"]):
        frame.loc[[at, at + 20], name] = None
    return frame


@pytest.fixture(scope="module")
def table_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    houses().to_csv(folder / "houses.csv", index=False)
    data = {"type": "table", "train": str(folder / "houses.csv"), "target": "price", "categorical": ["zone"]}
    de.Trainer({"model": {"type": "mlp"}, "data": data, "train": SHORT, "output": folder / "run"}).fit()
    return folder / "run"


def live_run(folder, model):
    pair = X, (X[:, 0] > 0).astype(int)
    trainer = de.Trainer({"model": model, "data": {"train": pair, "valid": pair}, "train": SHORT, "output": folder})
    trainer.fit()
    return trainer


def test_a_frame_gives_what_its_file_gives_in_the_users_units(table_run):
    run = de.load_run(table_run)
    expected = run.predict(table_run.with_name("houses.csv"))
    assert expected.shape == (80, 1) and (expected > 1e6).all() and run.classes is None
    frame = houses()
    other = frame[frame.columns[::-1]].drop(columns="price").rename(columns=str.upper).assign(note=[object()] * 80)
    other.index = other.index[::-1]
    zoned = frame.assign(sold=frame["sold"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    for each in (frame, other, zoned, frame.astype(object), pd.read_csv(table_run.with_name("houses.csv"))):
        np.testing.assert_array_equal(run.predict(each), expected)
    np.testing.assert_allclose(run.predict(frame[3:4]), expected[3:4], rtol=1e-6)
    np.testing.assert_array_equal(run.predict_columns(frame)["prediction"], expected[:, 0])


def test_every_row_of_a_frame_gets_a_prediction(table_run):
    frame = houses()[["heating", "area", "rooms", "town", "garden", "zone", "sold"]][:4].astype(object)
    frame.loc[[1, 3]] = None
    frame.loc[3, "heating"] = "Sum"
    assert len(de.load_run(table_run).predict(frame)) == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.rename(columns={"area": "are"}), "the data has no column 'area'. Did you mean 'are'"),
        (lambda frame: frame.assign(Area=1), "2 columns named 'area'"),
        (lambda frame: frame.assign(area="large"), "the data, row 1 of the data: 'large' in column 'area'"),
        (lambda frame: frame[:0], "no rows"),
        (lambda frame: frame.to_numpy(), "by name, so give a path or a data frame, not ndarray"),
        (lambda frame: "absent.csv", "there is no file or folder absent.csv"),
    ],
)
def test_a_bad_frame_is_refused(table_run, change, message):
    with pytest.raises(ValueError, match=message):
        de.load_run(table_run).predict(change(houses()))


def test_a_live_model_is_passed_as_a_layer_or_as_its_class(tmp_path):
    expected = live_run(tmp_path, {"type": Net, "width": 6}).predict()
    layer = Net(2, 6)
    assert de.load_run(tmp_path, model=layer).model is layer and not layer.training
    for model in (layer, Net):
        np.testing.assert_array_equal(de.load_run(tmp_path, model=model).predict(X), expected)
    with pytest.raises(ValueError, match=r"Net was a live object.* with model="):
        de.load_run(tmp_path)
    with pytest.raises(ValueError, match="fits the run's weights"):
        de.load_run(tmp_path, model=Net(2, 5))


def test_arrays_are_checked_and_may_come_in_any_form(tmp_path):
    expected = live_run(tmp_path, {"type": "mlp", "hidden": [4]}).predict()
    run = de.load_run(tmp_path, best=True)
    for data in (X.tolist(), pd.DataFrame(X), de.to_tensor(X)):
        np.testing.assert_array_equal(run.predict(data), expected)
    bad = {
        r"the data: a sample of x has shape \[2\]": X[:, :2],
        "takes an array of numbers": ["a"],
        "must be one array": [[1], [1, 2]],
        "no samples": X[:0],
        "sample 1 is not finite": [[0, 0, 0], [np.nan, 0, 0]],
    }
    for message, data in bad.items():
        with pytest.raises(ValueError, match=message):
            run.predict(data)


def test_texts_get_the_columns_that_the_command_writes(tmp_path):
    texts = ["good film", "bad film", "text", "quite good"]
    (tmp_path / "train.tsv").write_text("yes\tgood one\nno\tbad one\n" * 10)
    (tmp_path / "new.tsv").write_text("\n".join(["text", *texts]))
    changes = [f"data.train={tmp_path}/train.tsv", "data.vocabulary=99", "train={max_steps: 2}"]
    de.Trainer("text_classifier", [*changes, f"output={tmp_path}/run"]).fit()
    prediction.predict(SavedRun(tmp_path / "run"), tmp_path / "new.tsv", tmp_path / "out.csv", [], world())
    written = list(csv.DictReader(Path(tmp_path / "out.csv").read_text().splitlines()))
    run = de.load_run(tmp_path / "run")
    assert run.classes == ["no", "yes"]
    for data in (texts, np.array(texts), pd.DataFrame({"id": range(4), "Text": texts})):
        columns = run.predict_columns(data)
        assert list(columns["prediction"]) == [row["prediction"] for row in written]
        assert list(map(str, columns["probability"])) == [row["probability"] for row in written]
    with pytest.raises(ValueError, match="sample 1 is NoneType"):
        run.predict(["good", None])
