"""The benchmark's data, written with each library's defaults. All of it is sorted by its label."""

from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

COLUMNS, CLASSES = 30, 10
SHARD_ROWS = 4 * 2**20  # About a gigabyte, in four row groups.
FIELD = (64, 64)
IMAGES, IMAGE = 51_200, (1, 28, 28)


def table(folder: Path, gigabytes: int) -> Path:
    path = folder / f"table-{gigabytes}"
    if not path.exists():
        path.mkdir()
        noise = np.random.default_rng(0)
        for shard in range(gigabytes):
            label = (shard * SHARD_ROWS + np.arange(SHARD_ROWS)) * CLASSES // (gigabytes * SHARD_ROWS)
            columns = {f"c{at}": noise.standard_normal(SHARD_ROWS) + 2 * (label == at) for at in range(COLUMNS)}
            pq.write_table(pa.table(columns | {"label": label}), path / f"part-{shard}.parquet")
    return path


def fields(folder: Path, gigabytes: int) -> Path:
    path = folder / f"fields-{gigabytes}.h5"
    if not path.exists():
        samples = gigabytes * 10**9 // (3 * 4 * int(np.prod(FIELD)))
        noise = np.random.default_rng(0)
        with h5py.File(path, "w") as file:
            pressure = file.create_dataset("pressure", (samples, 2, *FIELD), "f4", chunks=(1, 2, *FIELD))
            velocity = file.create_dataset("velocity", (samples, 1, *FIELD), "f4", chunks=(1, 1, *FIELD))
            for start in range(0, samples, 1000):
                values = noise.standard_normal((min(1000, samples - start), 2, *FIELD), np.float32)
                pressure[start : start + 1000] = values
                velocity[start : start + 1000] = values[:, :1] - values[:, 1:]
    return path


def images(folder: Path) -> dict[str, Path]:
    """The same samples, as an .npz file to hold in memory and in chunks of 64."""
    names = {"memory": "images.npz", "HDF5": "images.h5", "HDF5, gzip": "images-gzip.h5", "Zarr": "images.zarr"}
    paths = {form: folder / name for form, name in names.items()}
    if not paths["memory"].exists():
        x = np.random.default_rng(0).integers(256, size=(IMAGES, *IMAGE)).astype(np.float32) / 255
        arrays = {"x": x, "y": np.arange(IMAGES) * CLASSES // IMAGES}
        group = zarr.open_group(paths["Zarr"], mode="w")
        with h5py.File(paths["HDF5"], "w") as plain, h5py.File(paths["HDF5, gzip"], "w") as packed:
            for name, values in arrays.items():
                chunks = (64, *values.shape[1:]) if name == "x" else (4096,)
                group.create_array(name, data=values, chunks=chunks)
                plain.create_dataset(name, data=values, chunks=chunks)
                packed.create_dataset(name, data=values, chunks=chunks, compression="gzip")
        np.savez(paths["memory"], **arrays)
    return paths
