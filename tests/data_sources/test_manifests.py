from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from data_sources.using_runs import evaluated, loaded, predicted, trained
from dist_engine.base.errors import InputError

IMAGES = {"type": "images", "train": "set/list.csv", "resize": 4}
LABELS = ["cat"] * 6 + ["dog"] * 6


@pytest.fixture
def frame():
    paths = [f"pictures/{label}/{number:02}.png" for number, label in enumerate(LABELS)]
    for number, path in enumerate(paths):
        Path("set", path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), 20 * number).save(Path("set", path))
    return pd.DataFrame({"path": paths, "label": LABELS, "owner": [f"0{number % 3}" for number in range(12)]})


def listed(frame, **keys):
    frame.to_csv("set/list.csv", index=False)
    return loaded(IMAGES | keys)


def test_a_manifest_in_any_format_gives_what_class_folders_do(frame):
    expected = loaded(IMAGES | {"train": "set/pictures"}).fingerprint()
    assert listed(frame.replace({"/": r"\\"}, regex=True).assign(label=["Cat", *LABELS[1:]])).fingerprint() == expected
    frame.rename(columns={"path": "where", "label": "animal"}).to_parquet("set/list.parquet")
    assert loaded(IMAGES | {"train": "set/list.parquet", "image": "where", "label": "animal"}).fingerprint() == expected
    for label, part in frame.groupby("label"):
        beside = part.assign(path=[Path(path).name for path in part["path"]])
        beside.to_json(f"set/pictures/{label}/list.jsonl", orient="records", lines=True)
    assert loaded(IMAGES | {"train": "set/pictures/*/list.jsonl"}).fingerprint() == expected


def test_whole_groups_are_held_out(frame):
    data = listed(frame, split="group", split_by="owner", valid_fraction=0.3)
    assert len(data.valid) == 4 and frame["owner"][data.valid.rows].nunique() == 1


@pytest.mark.parametrize(
    ("row", "keys", "cause"),
    [
        (["gone.png", "cat"], {}, r"list.csv:14: there is no image .*set/gone.png"),
        (["pictures/cat/00.png", "dog"], {}, r"list.csv:2 and .*list.csv:14 both list"),
        (["", "cat"], {}, "list.csv:14 names no image"),
        (["list.csv", ""], {}, "list.csv:14 has no label"),
        (["memory://a.png", "cat"], {}, "list.csv:14: memory://a.png is at a URL"),
        (None, {"label": "animal"}, "no column 'animal'"),
        (None, {"image": "owner", "skip_bad_images": True}, "nor any other that it lists.*every node must see them"),
        (None, {"train": "memory://pictures"}, "read only from a disk"),
        (None, {"train": "set/pictures", "label": "label"}, "data.label is for a manifest"),
    ],
)
def test_what_is_refused(frame, row, keys, cause):
    if row:
        frame.loc[12] = [*row, "03"]
    with pytest.raises(InputError, match=cause):
        listed(frame, **keys)


def test_predictions_keep_the_manifests_order_and_ids_also_where_images_are_skipped(frame):
    frame.to_csv("set/list.csv", index=False)
    trained(IMAGES | {"train": "set/pictures", "valid": "set/list.csv"})
    assert evaluated() == evaluated("set/pictures")
    by_file = {row["file"]: float(row["probability"]) for row in predicted("set/pictures")}
    frame[::-1].drop(columns="label").to_csv("set/new.csv", index=False)
    Path("set", frame["path"][10]).unlink()
    rows = predicted("set/new.csv", "data.skip_bad_images=true", ids=["owner", "path"])
    assert [[row["path"], row["owner"]] for row in rows] == frame.drop(10)[::-1][["path", "owner"]].to_numpy().tolist()
    np.testing.assert_allclose(
        [float(row["probability"]) for row in rows], [by_file[row["file"]] for row in rows], 1e-5
    )
