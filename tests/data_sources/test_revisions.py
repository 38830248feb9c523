"""A run keeps the encoding rules that it began with."""

import json
import shutil
from pathlib import Path

import pytest

import dist_engine as de
from data_sources.using_runs import trained
from dist_engine.inference.saved_run import SavedRun
from release.stored_runs import PLACEHOLDER, STORED


@pytest.fixture
def first_release(tmp_path):
    shutil.copytree(STORED / "5dbdebf/projects/table_classes", tmp_path, dirs_exist_ok=True)
    config = Path("stopped/config.yaml")
    config.write_text(config.read_text().replace(PLACEHOLDER, str(tmp_path)))


def format_of(run):
    return json.loads(Path(run, "model.json").read_text())["format"]


def test_a_new_run_has_the_latest_rules():
    trained({"type": "digits"}, train={"max_steps": 1})
    assert format_of("run") == SavedRun("run").encoding.revision == 2


def test_a_resumed_run_keeps_its_rules_even_without_its_description(first_release):
    Path("stopped/model.json").unlink()
    assert de.Trainer("config.yaml", ["output=stopped"]).fit()["resumed_from"]
    assert format_of("stopped") == SavedRun("stopped").encoding.revision == 1


def test_overwriting_takes_the_latest_rules_and_keeps_the_callers_model(first_release):
    trainer = de.Trainer("config.yaml", ["output=stopped"])
    model = trainer.model
    replaced = trainer.fit(overwrite=True)
    assert format_of("stopped") == 2 and trainer.model is model
    assert replaced["valid"] == de.Trainer("config.yaml", ["output=fresh"]).fit()["valid"]
