"""A driver with Ray Datasets. Usage: ray_datasets.py ADDRESS PLACE, a bucket or a hidden folder."""

import contextlib
import io
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import ray

import dist_engine as de

HERE = Path.cwd()


def config_of(data, output="run", model="mlp", **others):
    train = {"max_steps": 6, "batch_size": 8}
    return {"output": output, "model": {"type": model}, "data": data, "train": train, **others}


def houses(factor=2):
    """Each run of it gives other rows, and leaves a line in a file."""
    runs = str(HERE / "runs.txt")

    def priced(batch):
        with Path(runs).open("a") as file:
            file.write("block\n")
        size = batch["id"] + np.random.default_rng().random(len(batch["id"]))
        return {"size": size, "price": factor * size}

    dataset = ray.data.range(60, override_num_blocks=2).map_batches(priced)
    return {"type": "table", "train": dataset, "target": "price"}


def fitted(config, **options):
    """The summary, the notes, and whether the pipeline has run."""
    (HERE / "runs.txt").unlink(missing_ok=True)
    with contextlib.redirect_stderr(io.StringIO()) as notes:
        summary = de.Trainer(config).fit(**options)
    return summary, notes.getvalue(), (HERE / "runs.txt").exists()


def resuming():
    assert fitted(config_of(houses()), stop_after=2)[2]
    (first,) = Path("run.shards").iterdir()
    assert str(first.absolute()) in Path("run/config.yaml").read_text()
    summary, notes, has_run = fitted(config_of(houses()), stop_after=2)
    assert summary["resumed_from"] == 2 and "not run again" in notes and not has_run

    with pytest.raises(ValueError, match="the data has changed"):
        fitted(config_of(houses(factor=3)))
    assert fitted(config_of(houses()))[0]["status"] == "finished"
    assert list(Path("run.shards").iterdir()) == [first]

    summary, _, has_run = fitted(config_of(houses()), overwrite=True, stop_after=2)
    (second,) = Path("run.shards").iterdir()
    assert has_run and second != first and not summary["resumed_from"]
    assert fitted(config_of(houses()), accept_changed_data=True, stop_after=1)[2]
    assert str(next(Path("run.shards").iterdir())) in Path("run/config.yaml").read_text()

    next(Path("run.shards").glob("*/part-*")).unlink()
    with pytest.raises(ValueError, match="the data has changed"):
        fitted(config_of(houses()))

    failing = ray.data.range(4, override_num_blocks=2).map(lambda row: {"price": 1 / int(3 - row["id"])})
    with pytest.raises(ray.exceptions.RayTaskError):
        de.Trainer(config_of(houses() | {"train": failing}, "failing"))
    assert not list(Path("failing.shards").iterdir())


def kinds():
    def columns(batch):
        at = batch["id"]
        image = np.broadcast_to(at[:, None, None], (len(at), 2, 3)).astype("float32")
        return {"at": at, "image": image, "label": at % 2, "text": [f"word {each % 2}" for each in at]}

    dataset = ray.data.range(40, override_num_blocks=2).map_batches(columns)
    arrays = {"type": "arrays", "train": dataset, "valid": dataset.limit(25), "x": "image", "y": "label"}
    trainer = de.Trainer(config_of(arrays | {"shards": "elsewhere"}, "arrays"))
    assert trainer.fit()["valid"]["count"] == 25
    images = np.concatenate([np.load(file)["image"] for file in sorted(Path("elsewhere").glob("train-*/*.npz"))])
    assert images.shape == (40, 2, 3) and images[:, 0, 0].tolist() == list(range(40))
    plain = dataset.drop_columns(["image"])
    series = {"type": "series", "train": plain, "time": "at", "target": "label", "window": 2}
    assert de.Trainer(config_of(series, "series", "forecaster")).fit()["baseline"]["rmse"] == pytest.approx(1)
    sentences = {"type": "sentences", "train": plain, "vocabulary": 9}
    assert de.Trainer(config_of(sentences, "sentences", "text_classifier")).fit()["valid"]["count"] == 4

    for data in (dataset, {"train": dataset}, {"type": "images", "train": dataset}, lambda: {"train": dataset}):
        with pytest.raises(ValueError, match="beside a `type` of table"):
            de.Trainer(config_of(data))
    with pytest.raises(ValueError, match="map_batches"):
        de.load_run("sentences").predict(plain)
    with pytest.raises(ValueError, match=r"data.train: the Ray Dataset has no column 'picture'"):
        de.Trainer(config_of(arrays | {"x": "picture"}))


def in_a_store(bucket):
    assert fitted(config_of(houses(), f"{bucket}/run"), stop_after=2)[2]
    summary, notes, has_run = fitted(config_of(houses(), f"{bucket}/run"))
    assert summary["resumed_from"] == 2 and f"{bucket}/run.shards/train-" in notes and not has_run


def unshared(folder):
    dataset = ray.data.range(4, override_num_blocks=1).map_batches(lambda batch: batch)
    (node,) = [each for each in ray.nodes() if each["Alive"] and "node:__internal_head__" not in each["Resources"]]
    dataset.context.execution_options.label_selector = {"ray.io/node-id": node["NodeID"]}
    with pytest.raises(ValueError, match=r"does not see .*Set data.shards"):
        de.Trainer(config_of({"type": "table", "train": dataset, "target": "id", "shards": folder}))
    assert not list(Path(folder).iterdir())


if __name__ == "__main__":
    address, place = sys.argv[1:]
    store_settings = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "FSSPEC_"))}
    ray.init(address, runtime_env={"env_vars": store_settings})
    ray.data.DataContext.get_current().enable_progress_bars = False
    if "://" not in place:
        unshared(place)
    else:
        resuming()
        kinds()
        in_a_store(place)
