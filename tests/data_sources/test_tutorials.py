"""Follows each tutorial: saves the files that it says to save, and runs its Python and its commands."""

import csv
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de
from dist_engine_launch.cli import main
from jobs import ROOT, read_json

BLOCK = re.compile(r"(?:Save this as `([^`]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def predictions(name):
    return [row["prediction"] for row in csv.DictReader(Path(name).read_text().splitlines())]


def score(run, name):
    return read_json(f"runs/{run}/summary.json")["valid"][name]


def is_noisier_later(name):
    (early_mean, early_noise), (late_mean, late_noise) = np.loadtxt(name, delimiter=",", skiprows=1)
    return [early_mean, late_mean] == pytest.approx([0.75, 0.75], abs=0.15) and late_noise > 3 * early_noise


OUTCOMES = {
    "tables": lambda: float(*predictions("prices.csv")) == pytest.approx(82.5 * 5000, rel=0.1),
    "images": lambda: predictions("labels.csv").count("ellipse") > 90 and score("shapes", "accuracy") >= 0.9,
    "text": lambda: predictions("verdicts.csv") == ["good", "bad"] and score("story", "loss") < 1.5,
    "own-model": lambda: score("mine", "worst_error") < 0.8,
    "own-step": lambda: abs(score("sensor", "covered") - 0.95) < 0.04 and is_noisier_later("new.csv"),
}


@pytest.mark.slow
@pytest.mark.parametrize("page", OUTCOMES)
def test_tutorial(page, monkeypatch):
    for name, language, text in BLOCK.findall((ROOT / "docs" / f"tutorial-{page}.md").read_text()):
        if name:
            Path(name).write_text(text)
        elif language == "python":
            exec(text, {})
        for command in map(shlex.split, text.splitlines() if language == "sh" else ()):
            if command[1] == "train":  # In this process, which saves starting a worker.
                de.Trainer(*command[2:]).fit()
                continue
            monkeypatch.setattr(sys, "argv", command)
            with pytest.raises(SystemExit, match="0"):
                main()
    assert OUTCOMES[page]()
