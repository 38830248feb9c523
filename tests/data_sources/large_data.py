"""The same samples in each format. A small `shuffle_mb` makes the trainer treat them as large."""

import gzip
import json
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pandas as pd
import zarr

from dist_engine.train.data.splits import Draw

ROWS = 3000
SMALL = {"shuffle_mb": 0.02}


def frame(rows=ROWS):
    """Sorted by its label. `row` is an input, by which a test can tell the samples apart."""
    noise = np.random.RandomState(0)
    label = np.arange(rows) * 3 // rows
    return pd.DataFrame(
        {
            "row": np.arange(rows) + 0.5,
            "size": (label + noise.normal(0, 0.3, rows)).round(3),
            "shop": noise.choice(["north", "south", "west"], rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(noise.randint(0, 300, rows), "D"),
            "kind": np.array(["ant", "bee", "cat"])[label],
        }
    )


def write_table(form, table=None):
    """Returns what a config names it by."""
    table = frame() if table is None else table
    if form == "parquet":
        table.to_parquet("t.parquet", row_group_size=50)
        return "t.parquet"
    if form == "shards":
        Path("shards").mkdir()
        for number, start in enumerate(range(0, len(table), 250)):
            table[start : start + 250].to_parquet(f"shards/part-{number}.parquet", row_group_size=50, index=False)
        Path("shards/_SUCCESS").touch()
        return "shards"
    if form == "jsonl":
        rows = table.astype({"day": str}).to_dict("records")
        Path("t.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return "t.jsonl"
    with (gzip.open if form == "csv.gz" else open)(f"t.{form}", "wt") as file:
        table.to_csv(file, index=False)
    return f"t.{form}"


def fields(rows=ROWS):
    """The first input of each sample is its number over 1024."""
    x = np.random.RandomState(0).normal(size=(rows, 2, 3)).astype("float32")
    x[:, 0, 0] = np.arange(rows) / 1024
    return {"pressure": x, "velocity": 2 * x[:, 1], "run": np.arange(rows) // 100}


def write_fields(form, arrays=None, name="f"):
    arrays = fields() if arrays is None else arrays
    if form == "h5":
        with h5py.File(f"{name}.h5", "w") as file:
            for key, values in arrays.items():
                file.create_dataset(key, data=values, chunks=(25, *values.shape[1:]), compression="gzip")
    elif form in ("nc", "cdf"):
        with netCDF4.Dataset(f"{name}.{form}", "w", format="NETCDF4" if form == "nc" else "NETCDF3_CLASSIC") as file:
            for key, values in arrays.items():
                axes = [file.createDimension(f"{key}{at}", size) for at, size in enumerate(values.shape)]
                file.createVariable(key, "i4" if values.dtype.kind == "i" else values.dtype, axes)[:] = values
    elif form == "zarr":
        group = zarr.open_group(f"{name}.zarr", mode="w")
        for key, values in arrays.items():
            group.create_array(key, data=values, chunks=(250, *values.shape[1:]))
    elif form == "npz":
        Path(name).mkdir()
        for number in range(12):
            np.savez(f"{name}/{number}.npz", **{key: np.array_split(each, 12)[number] for key, each in arrays.items()})
        return name
    else:
        Path(name).mkdir()
        for key, values in arrays.items():
            np.save(f"{name}/{key}.npy", values)
        return name
    return f"{name}.{form}"


def table_section(files, **keys):
    return {"type": "table", "train": files, "target": "kind", **keys}


def fields_section(files, **keys):
    return {"type": "arrays", "train": files, "x": "pressure", "y": "velocity", **keys}


def epoch_of(split, seed=0, epoch=0, batch=100):
    """Its inputs and its targets, as training gets them."""
    starts = range(0, len(split), batch)
    steps = ((np.arange(start, min(start + batch, len(split))), step) for step, start in enumerate(starts, 1))
    batches = [split.drawn(positions, Draw(seed, epoch, step, range(0))) for positions, step in steps]
    return [np.concatenate(part) for part in zip(*batches, strict=True)]


def all_of(split):
    return split.batch(np.arange(len(split)))
