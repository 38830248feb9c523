import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.zoo.catalogue import Entry, entries
from benchmarks.zoo.trial import path_of

# Of the outputs and of the gradients. In float32 a rounding error can flip a ReLU, which gradients feel.
TOLERANCES = {"vision": (1e-6, 1e-6), "paddleclas": (1e-3, 1e-2), "paddleseg": (1e-3, 1e-2)}


def run(framework: str, folder: Path, chosen: list[Entry]) -> None:
    if chosen:
        command = [sys.executable, "-m", "benchmarks.zoo.trial", framework, str(folder)]
        subprocess.run([*command, *(each.label for each in chosen)], stdout=subprocess.DEVNULL, check=True)


def distance(ours: Any, theirs: Any, kind: str) -> float:
    """The norm of the difference over the norm of PaddlePaddle's. What one side lacks counts as zeros."""
    names = {name for name in (*ours, *theirs) if name.startswith(kind)}
    error = sum(np.square(ours.get(name, 0) - theirs.get(name, 0), dtype="float64").sum() for name in names)
    size = sum(np.square(theirs.get(name, 0), dtype="float64").sum() for name in names)
    return float(np.sqrt(error / size))


def last_line(results: Any) -> str:
    return str(results["error"]).strip().splitlines()[-1][:200]


def verdict(entry: Entry, folder: Path) -> tuple[list[str], str]:
    """What the entry counts towards, and its line."""
    ours, theirs = (dict(np.load(path_of(folder, framework, entry))) for framework in ("dist_engine", "paddle"))
    counts = ["files"] + ["train on PaddlePaddle"] * ("error" not in theirs)
    if "error" in ours:
        return counts, f"FAILS{', as on PaddlePaddle' * ('error' in theirs)}: {last_line(ours)}"
    if "error" in theirs:
        return [*counts, "train here"], f"trains; PaddlePaddle fails: {last_line(theirs)}"
    distances = [distance(ours, theirs, kind) for kind in ("output", "gradient")]
    agrees = all(np.less(distances, TOLERANCES[entry.family]))
    line = f"{'agrees' if agrees else 'DIFFERS'}: outputs {distances[0]:.0e}, gradients {distances[1]:.0e}"
    return [*counts, "train here"] + ["agree"] * agrees, line


def main() -> None:
    parser = argparse.ArgumentParser(description="Run published PaddlePaddle models on dist-engine.")
    parser.add_argument("--only", default="", help="a regular expression for labels such as paddleseg/unet")
    parser.add_argument("--keep", type=Path, help="a folder for the results; PaddlePaddle's are reused from it")
    options = parser.parse_args()
    chosen = [each for each in entries() if re.search(options.only, each.label)]
    totals = {each.family: Counter[str]() for each in chosen}
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(exist_ok=True)
        run("paddle", folder, [each for each in chosen if not path_of(folder, "paddle", each).exists()])
        run("dist_engine", folder, chosen)
        for entry in chosen:
            counts, line = verdict(entry, folder)
            totals[entry.family].update(counts)
            print(f"{entry.label} ({entry.model}) {line}")
    for family, total in totals.items():
        print(f"{family}: " + ", ".join(f"{count} {what}" for what, count in total.items()))


main()
