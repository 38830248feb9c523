"""Every source gives the same bytes on one worker as on three that stop and resume on two."""

import json
import sys
from pathlib import Path

import fsspec
import numpy as np
import pytest
from PIL import Image

from data_sources.large_data import fields, fields_section, frame, table_section, write_fields, write_table
from jobs import ENGINE, run
from runs import results_of

pytestmark = [pytest.mark.processes, pytest.mark.cluster]

SCRIPT = Path(__file__).with_name("each_source.py")
BLOCKS = {"shuffle_mb": 0.005}
DATASET = """
import numpy as np
import dist_engine as de

class Fields(de.io.Dataset):
    block_sizes = [10] * 40

    def __len__(self):
        return 400

    def __getitem__(self, index):
        return np.float32([index / 400, de.io.sample_generator().random()]), np.float32([index % 7, 1])
"""


def sections(bucket):
    table = frame(500)
    tables = {
        form: table_section(write_table(form, table), **BLOCKS) for form in ("parquet", "shards", "csv.gz", "jsonl")
    }
    arrays = {
        form: fields_section(write_fields(form, fields(500), form), **BLOCKS)
        for form in ("h5", "nc", "cdf", "zarr", "npz", "npy")
    }
    fsspec.filesystem("s3").put("shards", f"{bucket}/shards", recursive=True)
    Path("t.txt").write_text(table.to_csv()[:6000])
    Path("own.py").write_text(DATASET)
    table.assign(text=table["shop"] + " " + table["kind"].str[1:]).to_parquet("texts.parquet")
    for row in range(500):
        Image.fromarray(np.random.randint(256, size=(4, 4), dtype=np.uint8)).save(f"{row}.png")
    table.assign(path=[f"{row}.png" for row in range(500)]).to_csv("images.csv")
    return {
        **tables,
        **arrays,
        "store": table_section(f"{bucket}/shards", valid="t.parquet", **BLOCKS),
        "in_memory": table_section("shards"),
        "text": {"type": "text", "train": "t.txt", "context": 8, "shuffle_mb": 0.003},
        "series": {"type": "series", "train": "shards", "time": "row", "target": "size", "window": 4, "horizon": 2},
        "sentences": {"type": "sentences", "train": "texts.parquet", "label": "kind", "vocabulary": 64},
        "images": {"type": "images", "train": "images.csv", "label": "kind", "resize": 4},
        "dataset": {"type": "own.py:Fields"},
    }


def test_each_source_gives_the_same_bytes(bucket, tmp_path):
    train = {"max_steps": 14, "batch_size": 48, "micro_batch_size": 8, "reproducible": True}
    models = {"text": {"type": "gpt", "width": 16, "depth": 1, "heads": 2}, "sentences": {"type": "text_classifier"}}
    configs = {
        name: {"model": models.get(name, {"type": "mlp", "hidden": [8]}), "data": section, "train": train}
        for name, section in sections(bucket).items()
    }
    Path("configs.json").write_text(json.dumps(configs))
    (scratch := tmp_path / "tmp").mkdir()
    run(sys.executable, SCRIPT, "whole", 0, cwd=tmp_path)
    run(ENGINE, "run", "--workers", 3, SCRIPT, "broken", 7, cwd=tmp_path, env={"TMPDIR": str(scratch)})
    run(ENGINE, "run", "--workers", 2, SCRIPT, "broken", 0, cwd=tmp_path, env={"TMPDIR": str(scratch)})
    for name in configs:
        assert json.loads(Path("broken", name, "summary.json").read_text())["resumed_from"] == 7
        assert results_of(Path("broken", name)) == results_of(Path("whole", name)), name
    assert not list(scratch.glob("dist-engine-data-*"))
