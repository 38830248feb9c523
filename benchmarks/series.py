"""Forecasts of public series against the baseline: `python benchmarks/series.py FOLDER`.

FOLDER is made by `pip install --no-deps --target FOLDER statsmodels vega_datasets`. Their files are read as they are.
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import numpy as np

import dist_engine as de

SEEDS = range(3)
SERIES = {
    "statsmodels/datasets/co2/co2.csv": {"time": "date", "target": "co2", "window": 104, "horizon": 13},
    "statsmodels/datasets/sunspots/sunspots.csv": {"time": "year", "target": "sunactivity", "window": 22, "horizon": 3},
    "vega_datasets/_data/seattle-weather.csv": {"time": "date", "target": "temp_max", "window": 14, "horizon": 7},
    "vega_datasets/_data/us-employment.csv": {"time": "month", "target": "nonfarm", "window": 12, "horizon": 3},
    "vega_datasets/_data/stocks.csv": {
        "time": "date",
        "target": "price",
        "group": "symbol",
        "window": 12,
        "horizon": 3,
    },
}


def summary_of(model, data, seed):
    with tempfile.TemporaryDirectory() as output, contextlib.redirect_stdout(io.StringIO()):
        config = {
            "output": output,
            "seed": seed,
            "model": {"type": model},
            "data": {"type": "series", "valid_fraction": 0.2, **data},
            "optimizer": {"type": "adam", "lr": 1e-3},
            "schedule": {"type": "cosine"},
            "train": {"max_steps": 500, "batch_size": 64, "evaluate_every_steps": 500},
        }
        return de.Trainer(config).fit()


for file, keys in SERIES.items():
    cells = [Path(file).name]
    for model in ("forecaster", "mlp"):
        summaries = [summary_of(model, {"train": Path(sys.argv[1], file), **keys}, seed) for seed in SEEDS]
        errors = [summary["valid"]["rmse"] for summary in summaries]
        cells.append(f"{model} {np.mean(errors):.4g} ({min(errors):.4g} to {max(errors):.4g})")
    print(*cells, f"baseline {summaries[0]['baseline']['rmse']:.4g}", sep="; ", flush=True)
