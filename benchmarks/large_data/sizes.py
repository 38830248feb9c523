"""Memory and waiting, for whole runs on two workers. Each starts with its files out of the page cache."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import files

import dist_engine as de

ENGINE = str(Path(sys.executable).with_name("dist-engine"))


class Watch(de.Callback):
    def on_start(self, run: Any) -> None:
        self._path = run.output.parent / f"rank-{run.rank}.json"
        self._path.unlink(missing_ok=True)

    def after_step(self, run: Any) -> None:
        if not self._path.exists():
            self._path.write_text(json.dumps({"first_step": time.time()}))

    def on_end(self, run: Any, summary: Any) -> None:
        (peak,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
        self._path.write_text(json.dumps(json.loads(self._path.read_text()) | {"peak": int(peak.split()[1]) / 1024}))


def pointwise() -> de.nn.Layer:
    return de.nn.Conv2D(2, 1, 1)


def launch(config: Path, data: Path, *options: str) -> tuple[float, float, float]:
    """The seconds to the end of its first step and to its own, and the megabytes of the larger worker."""
    for path in data.iterdir() if data.is_dir() else [data]:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    began = time.time()
    done = subprocess.run([ENGINE, "train", str(config), "--workers", "2", *options], capture_output=True, text=True)
    if done.returncode not in (0, 75):
        sys.exit(done.stdout + done.stderr)
    ranks = [json.loads(config.with_name(f"rank-{rank}.json").read_text()) for rank in range(2)]
    return ranks[0]["first_step"] - began, time.time() - began, max(rank["peak"] for rank in ranks)


def measure(folder: Path, gigabytes: list[int]) -> None:
    print("| Data | To step 1 | A resume to its first step | Epoch and evaluation | Peak of a worker | Score |")
    for form in ("Parquet", "HDF5"):
        for size in gigabytes:
            data = (files.table if form == "Parquet" else files.fields)(folder, size)
            config: dict[str, Any] = {"output": str(folder / "run"), "callbacks": [f"{__file__}:Watch"]}
            if form == "Parquet":
                config["model"] = {"type": "mlp", "hidden": [32]}
                config["data"] = {"type": "table", "train": str(data), "target": "label"}
                config["train"] = {"epochs": 1, "batch_size": 2048}
            else:
                config["model"] = {"type": f"{__file__}:pointwise"}
                config["data"] = {"type": "arrays", "train": str(data), "x": "pressure", "y": "velocity"}
                config["train"] = {"epochs": 1, "batch_size": 32}
                config["optimizer"] = {"lr": 0.01}
            shutil.rmtree(folder / "run", ignore_errors=True)
            (path := folder / "config.yaml").write_text(json.dumps(config))
            start, first, first_peak = launch(path, data, "--stop-after", str(250 * size))
            resume, second, second_peak = launch(path, data)
            name, score = list(json.loads((folder / "run/summary.json").read_text())["valid"].items())[-1]
            seconds = f"{start:.1f} s | {resume:.1f} s | {first - start + second - resume:.0f} s"
            print(f"| {form}, {size} GB | {seconds} | {max(first_peak, second_peak):.0f} MB | {name} {score:.3f} |")
