"""Training on data that is larger than memory. docs/large-data.md has the figures and the method."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import files
import sizes
from turns import rates


def rows(folder: Path, torch: str) -> None:
    path = str(files.table(folder, 2))
    print("| Batch | dist-engine | DataLoader, by rows | DataLoader, by ready batches |")
    for batch in ("32", "256", "2048"):
        peers = {by: [torch, "torch_rows", path, batch, by] for by in ("rows", "batches")}
        found = rates({"ours": [sys.executable, "our_rows", path, batch], **peers})
        print(f"| {batch} | {' | '.join(f'{round(rate, -3):,.0f}' for rate in found.values())} |")


def steps(folder: Path, torch: str) -> None:
    paths = files.images(folder)
    sides = {"our_steps": sys.executable, "torch_steps": torch}
    found = rates(
        {f"{side} {form}": [python, side, str(path)] for side, python in sides.items() for form, path in paths.items()}
    )
    print("| From | dist-engine | PyTorch |")
    for form in paths:
        cells = (
            f"{64e3 / found[f'{side} {form}']:.1f} ms ({found[f'{side} memory'] / found[f'{side} {form}']:.2f}x)"
            for side in sides
        )
        print(f"| {form} | {' | '.join(cells)} |")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["sizes", "rows", "steps"])
parser.add_argument("--torch-python", required=True, help="a Python that has torch, pyarrow, h5py and zarr")
parser.add_argument("--gigabytes", nargs="+", type=int, default=[1, 10])
parser.add_argument("--folder", type=Path, help="where to keep the data for another time; it takes 25 GB")
options = parser.parse_args()
sys.stdout.reconfigure(line_buffering=True)
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They choose an older BLAS kernel than NumPy would.
    os.environ.pop(name, None)
with tempfile.TemporaryDirectory() as scratch:
    os.environ["TMPDIR"] = scratch  # For what the sides leave there when they are ended.
    kept = (options.folder or Path(scratch)).absolute()
    kept.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        if part == "sizes":
            sizes.measure(kept, options.gigabytes)
        else:
            {"rows": rows, "steps": steps}[part](kept, options.torch_python)
