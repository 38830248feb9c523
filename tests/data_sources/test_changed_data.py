"""Noticing that a run's data has changed, and going on with it."""

import errno
import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dist_engine as de
from data_sources.using_runs import config_of, evaluated, loaded, predicted
from dist_engine.base import reading
from dist_engine.base.errors import InputError, RunError
from dist_engine.comm.job.world import world
from dist_engine.train.data import splits
from jobs import ENGINE, read_json, run
from release.stored_runs import PLACEHOLDER, STORED

IMAGES = {"type": "images", "train": "pets", "resize": 4, "valid_fraction": 0.25}
TABLE = {"type": "table", "train": "t.csv", "target": "kind"}
ARRAYS = {"type": "arrays", "train": "a.npz"}
SENTENCES = {"type": "sentences", "train": "s.tsv", "vocabulary": 64}
TEXT = {"type": "text", "train": "t.txt", "context": 4}
MODELS = {"sentences": {"type": "text_classifier", "width": 4}, "text": {"type": "gpt", "width": 4, "depth": 1}}
TRAIN = {"max_steps": 50, "batch_size": 16, "evaluate_every_steps": 2}


def config_for(data):
    model = MODELS.get(data["type"], {"type": "mlp", "hidden": [4]})
    return config_of(data, model=model, train=TRAIN, report={"html": False})


def fit(data, step, *overrides, callbacks=(), **options):
    return de.Trainer(config_for(data), overrides, callbacks=callbacks).fit(stop_after=step, **options)


def write_image(path, seed):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 255, (4, 4, 3), np.uint8)).save(path)


def write_images(seed=0):
    for number in range(8):
        write_image(f"pets/{['cat', 'dog'][number % 2]}/{number}.bmp", seed + number)


def write_table(scale=1, kinds="abc", colours=("red", "blue")):
    rows = (f"{scale * (n % 7 + 0.5)},{colours[n % len(colours)]},{kinds[n % len(kinds)]}\n" for n in range(40))
    Path("t.csv").write_text("size,colour,kind\n" + "".join(rows))


def write_arrays(classes=3, width=2, seed=0):
    np.savez("a.npz", x=np.random.default_rng(seed).random((20, width)), y=np.arange(20) % classes)


def write_sentences(labels="abc"):
    Path("s.tsv").write_text("".join(f"{labels[n % len(labels)]}\tword{n} and more\n" for n in range(30)))


def write_text(text="one two "):
    Path("t.txt").write_text(text * 20)


KINDS = {
    "images": (IMAGES, write_images, {"seed": 9}),
    "table": (TABLE, write_table, {"scale": 2}),
    "fewer_in_table": (TABLE, write_table, {"kinds": "bc", "colours": ["red", "green", "grey"]}),
    "arrays": (ARRAYS, write_arrays, {"classes": 2}),
    "sentences": (SENTENCES, write_sentences, {"labels": "bc"}),
    "text": (TEXT, write_text, {"text": "two one "}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_changed_data_is_refused_until_it_is_accepted(kind):
    data, write, change = KINDS[kind]
    write()
    fit(data, 1)
    description = read_json("run/model.json")
    write()
    assert fit(data, 2, accept_changed_data=True)["resumed_from"] == 1
    assert read_json("run/run.json")["data_changes"] == []
    write(**change)
    with pytest.raises(InputError, match=r"the data has changed.*--accept-changed-data"):
        fit(data, 3)
    assert fit(data, 3, accept_changed_data=True)["resumed_from"] == 2
    summary = fit(data, 4)
    assert summary["resumed_from"] == 3 and evaluated() == summary["valid"]
    assert read_json("run/model.json") == description
    assert [each["step"] for each in read_json("run/run.json")["data_changes"]] == [2]
    write()
    with pytest.raises(InputError, match="the data has changed"):
        fit(data, 5)


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("images", lambda: write_image("pets/bird/0.bmp", 0), "the class 'bird' is not in the training data"),
        ("images", lambda: Path("pets/dog").rename("pets/wolf"), "the class 'wolf' is not in the training data"),
        ("table", lambda: write_table(kinds="abd"), "'d' in column 'kind' is none of the training labels"),
        ("table", lambda: Path("t.csv").write_text("size,kind\n" + "1,a\n2,b\n" * 9), "no column 'colour'"),
        ("arrays", lambda: write_arrays(classes=4), "has label 3, but the model has 3 outputs"),
        ("arrays", lambda: write_arrays(width=3), r"a sample has shape \[3\], and it was trained on \[2\]"),
        ("sentences", lambda: write_sentences("abd"), "the label 'd' is not in the training file"),
    ],
)
def test_what_the_model_cannot_take_is_refused_by_name(kind, change, message):
    data, write, _ = KINDS[kind]
    write()
    fit(data, 1)
    marker = read_json("run/run.json")
    change()
    with pytest.raises(InputError, match="the data has changed"):
        fit(data, 2)
    with pytest.raises(InputError, match=message):
        fit(data, 2, accept_changed_data=True)
    assert read_json("run/run.json") == marker
    assert fit(data, 1, overwrite=True)["resumed_from"] is None


def test_overwriting_after_an_accepted_change_fits_the_data_anew():
    write_table()
    fit(TABLE, 1)
    write_table(kinds="bc")
    fit(TABLE, 2, accept_changed_data=True)
    fit(TABLE, 1, overwrite=True)
    assert read_json("run/model.json")["encoding"]["classes"] == ["b", "c"]
    assert read_json("run/run.json")["data_changes"] == []


def test_scores_on_earlier_validation_data_no_longer_count(capsys):
    write_arrays()
    fit(ARRAYS, 2, "early_stopping={patience: 1, restore_best: true}")
    np.savez("a.npz", x=np.full((20, 2), 1e3), y=np.arange(20) % 3)
    summary = fit(ARRAYS, 4, "early_stopping={patience: 1, restore_best: true}", accept_changed_data=True)
    assert (summary["status"], summary["best"]["step"]) == ("stopped", 4)
    assert "early stopping start afresh" in capsys.readouterr().err
    assert fit(ARRAYS, 5)["best"] == summary["best"]


def test_one_value_in_large_data_is_noticed(monkeypatch):
    monkeypatch.setattr(splits, "FINGERPRINT_BYTES", 64)
    monkeypatch.setattr(splits, "BLOCK_BYTES", 100)
    x = np.zeros((50, 2))
    found = set()
    for row in range(0, 50, 7):
        x[row, 1] = 1
        np.savez("a.npz", x=x, y=np.arange(50) % 2)
        found.add(str(loaded(ARRAYS).identify(world()).content))
    assert len(found) == 8


def test_copied_images_are_not_changed():
    write_images()
    fit(IMAGES, 1)
    shutil.copytree("pets", "copy", copy_function=shutil.copyfile)
    assert fit(IMAGES | {"train": "copy"}, 2)["resumed_from"] == 1


def test_a_run_of_the_first_release_accepts_changed_data(tmp_path):
    shutil.copytree(STORED / "5dbdebf/projects/images", tmp_path, dirs_exist_ok=True)
    config = Path("stopped/config.yaml")
    config.write_text(config.read_text().replace(PLACEHOLDER, str(tmp_path)))
    min(Path("train/cat").iterdir()).unlink()
    with pytest.raises(InputError, match="--accept-changed-data"):
        de.Trainer("config.yaml", ["output=stopped"]).fit()
    assert de.Trainer("config.yaml", ["output=stopped"]).fit(accept_changed_data=True)["resumed_from"]
    assert read_json("stopped/model.json")["format"] == 1


def test_bad_images_are_all_named_and_can_be_skipped(capsys):
    write_images()
    held_out = set(loaded(IMAGES).valid.names())
    Path("pets/cat/0.bmp").write_text("no image")
    os.truncate("pets/dog/1.bmp", 60)
    Path("pets/dog/3.bmp").unlink()
    os.mkfifo("pets/dog/3.bmp")
    with pytest.raises(InputError, match=r"(?s)3 bad image.*skip_bad_images.*0\.bmp.*1\.bmp.*3\.bmp"):
        loaded(IMAGES)
    skipping = IMAGES | {"skip_bad_images": True}
    assert set(loaded(skipping).valid.names()) <= held_out
    fit(skipping, 2)
    assert "skipping 3 bad image(s)" in capsys.readouterr().out
    assert [Path(row["file"]).stem for row in predicted("pets")] == ["2", "4", "6", "5", "7"]


def test_a_failing_file_system_makes_no_image_bad(monkeypatch):
    def stale(path, *arguments, **options):
        if str(path).endswith("2.bmp"):
            raise OSError(errno.ESTALE, "Stale file handle")
        return io.open(path, *arguments, **options)  # noqa: UP020

    write_images()
    monkeypatch.setattr(reading, "RETRY_SECONDS", 0)
    monkeypatch.setattr("builtins.open", stale)
    with pytest.raises(InputError, match=r"cannot read .*2\.bmp: Stale file handle"):
        loaded(IMAGES | {"skip_bad_images": True})


class Spoil(de.Callback):
    def after_step(self, run):
        if run.step == 3:
            Path("pets/cat/2.bmp").write_text("no image")


def test_a_run_goes_on_after_an_image_has_gone_bad():
    write_images()
    fit(IMAGES, 2)
    with pytest.raises(RunError, match=r"2\.bmp.*skip_bad_images=true, and pass --accept-changed-data"):
        fit(IMAGES, 9, callbacks=[Spoil()])
    assert read_json("run/summary.json")["status"] == "failed"
    assert fit(IMAGES, 9, "data.skip_bad_images=true", accept_changed_data=True)["resumed_from"] == 2


@pytest.mark.processes
def test_workers_share_the_checks_and_agree_with_one():
    write_images()
    fit(IMAGES, 1)
    for name in ("cat/0", "cat/2"):
        Path(f"pets/{name}.bmp").write_text("no image")
    options = ["data.skip_bad_images=true", "--accept-changed-data", "--workers", 2, "--stop-after", 2]
    assert "skipping 2 bad image(s)" in run(ENGINE, "train", "run/config.yaml", *options, cwd=Path.cwd(), status=75)
    assert fit(IMAGES, 3, "data.skip_bad_images=true")["resumed_from"] == 2
