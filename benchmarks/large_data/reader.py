"""One side of a comparison of speeds. It counts its samples in a file, and negates the count when it has finished."""

import mmap
import os
import signal
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

IMAGE_BATCH = 64


def begin() -> None:
    os.kill(os.getpid(), signal.SIGSTOP)


def count(sizes: Iterable[int]) -> None:
    begin()
    for size in sizes:
        COUNT[0] += size
    COUNT[0] = -COUNT[0]


def our_rows(path: str, batch: str) -> None:
    """The trainer's batches as the model gets them: standardised, shuffled, and as tensors."""
    import dist_engine as de
    from dist_engine.train.step.batches import Batches

    data = {"type": "table", "train": path, "target": "label", "valid_fraction": 0}
    train = {"epochs": 1, "batch_size": int(batch)}
    task = de.Trainer({"model": {"type": "mlp"}, "data": data, "train": train, "output": f"{path}-run"})._task
    count(work.samples for work in Batches(task, 0, 1).after(0))


def torch_rows(path: str, batch: str, by: str) -> None:
    """Each row group is read whole and shuffled by itself. It yields rows for the loader to collate, or batches."""
    import pyarrow.parquet as pq
    import torch

    class Rows(torch.utils.data.IterableDataset):
        def __iter__(self) -> Iterator[Any]:
            for shard in map(pq.ParquetFile, sorted(Path(path).iterdir())):
                for group in np.random.permutation(shard.num_row_groups):
                    *inputs, y = (each.to_numpy() for each in shard.read_row_group(group, use_threads=False).columns)
                    order = np.random.permutation(len(y))
                    x = (np.stack(inputs, 1, dtype=np.float32)[order] - np.float32(0.1)) / np.float32(1.1)
                    pair = torch.from_numpy(x), torch.from_numpy(y[order])
                    yield from zip(*(pair if by == "rows" else (each.split(int(batch)) for each in pair)), strict=True)

    count(len(y) for _, y in torch.utils.data.DataLoader(Rows(), batch_size=int(batch) if by == "rows" else None))


def our_steps(path: str) -> None:
    import dist_engine as de

    class Counting(de.Callback):
        def on_start(self, run: Any) -> None:
            begin()

        def after_step(self, run: Any) -> None:
            COUNT[0] = run.step * IMAGE_BATCH * (-1 if run.step == run.total_steps else 1)

    data = {"type": "arrays", "train": path, "valid_fraction": 0}
    config = {"model": {"type": "cnn"}, "data": data, "report": {"html": False}}
    sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115
    for train, callbacks in (({"max_steps": 3}, []), ({"epochs": 1}, [Counting()])):  # The first loads the kernels.
        keys = {"train": train | {"batch_size": IMAGE_BATCH}, "output": tempfile.mkdtemp(dir=Path(path).parent)}
        de.Trainer(config | keys, callbacks=callbacks).fit()


def torch_steps(path: str) -> None:
    """The same model, on a Dataset that reads a sample by its index."""
    import h5py
    import torch
    import zarr
    from torch import nn

    opened = {".npz": lambda: dict(np.load(path)), ".h5": lambda: h5py.File(path), ".zarr": lambda: zarr.open(path)}
    file = opened[Path(path).suffix]()
    x, y = file["x"], file["y"][:]

    class Images(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(y)

        def __getitem__(self, index: int) -> Any:
            return x[index], y[index]

    def stage(inputs: int, outputs: int) -> list[Any]:
        return [
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.MaxPool2d(2),
            nn.ReLU(),
        ]

    head = nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)
    model = nn.Sequential(*stage(1, 32), *stage(32, 64), *head).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step(batch: Any) -> int:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch[0]), batch[1]).backward()
        optimizer.step()
        return IMAGE_BATCH

    steps = map(step, torch.utils.data.DataLoader(Images(), IMAGE_BATCH, shuffle=True))
    next(steps)
    count(steps)


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with Path(sys.argv[1]).open("r+b") as counter:
        COUNT = memoryview(mmap.mmap(counter.fileno(), 8)).cast("q")
    globals()[sys.argv[2]](*sys.argv[3:])
