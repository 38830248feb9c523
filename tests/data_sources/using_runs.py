"""Training, evaluating and predicting in this process."""

import csv
from pathlib import Path

import dist_engine as de
from dist_engine.comm.job.world import world
from dist_engine.inference import prediction, scoring
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.config.loading import read_document
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.task.settings import Settings
from dist_engine.train.task.task import load_data


def config_of(data, **others):
    return {"output": "run", "model": {"type": "mlp", "hidden": [8]}, "data": data, "train": {"epochs": 2}, **others}


def loaded(data, **others):
    return load_data(Settings.check(read_document(config_of(data, **others))), Scanner())


def trained(data, **others):
    return de.Trainer(config_of(data, **others), ["train.evaluate_every_steps=1000"]).fit(overwrite=True)


def evaluated(path=None):
    return scoring.evaluate(SavedRun("run"), path and Path(path), (), world())


def predicted(path, *overrides, output="out.csv", **options):
    prediction.predict(SavedRun("run"), Path(path), Path(output), overrides, world(), **options)
    if output.endswith(".csv"):
        with Path(output).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))
    return None
