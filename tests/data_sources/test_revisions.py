"""A run keeps the encoding rules that it began with."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dist_engine as de
from data_sources.using_runs import config_of, trained
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.config.loading import read_document
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.task.settings import Settings
from dist_engine.train.task.task import load_data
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


def as_first_revision(**data):
    return load_data(Settings.check(read_document(config_of(data | {"valid_fraction": 0}))), Scanner(), revision=1)


def test_the_first_revision_encodes_as_the_first_release_did():
    """The fingerprints are those that the release gives for these files."""
    rows = (
        f"{n % 7},{n % 5:05},{[0.3, 0.1 + 0.2][n % 2]},{45000 + n},{2**60 + 99 * n},{'AaB'[n % 3]}\n" for n in range(30)
    )
    Path("t.csv").write_text("store_id,zip,noise,date,ticks,kind\n" + "".join(rows))
    assert as_first_revision(type="table", train="t.csv", target="kind").fingerprint() == "360ac217"
    Path("s.tsv").write_text("stars\tverdict\n" + 'A\t"दिन\t我爱 👍!"\na\tx\n' * 3, "utf-8")
    assert as_first_revision(type="sentences", train="s.tsv").fingerprint() == "bf3cd298"
    for name in "AaB":
        Path("pictures", name).mkdir(parents=True)
        Image.fromarray(np.full((2, 2), 4095, np.uint16)).save(f"pictures/{name}/0.png")
    data = as_first_revision(type="images", train="pictures", resize=2)
    assert data.encoding.classes == ["A", "B"] and data.train.first_sample()[0].max() == np.float32(15 / 255)
