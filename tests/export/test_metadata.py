"""With the ONNX file and the manual alone, another program gets the answers of `predict`."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from data_sources.using_runs import predicted, trained
from dist_engine.inference.export import export_run
from dist_engine.inference.saved_run import SavedRun
from export import from_the_manual as manual
from export.running import session_of
from release.stored_runs import STORED

TEXTS = [
    "यह दिन है, वह दान",
    "Cafe\u0301 \ufb01ne, ISN'T it?! :-) snake_case",
    "我喜欢GPU、コーヒー\u3000と ｶﾞ",
    "ฉันรักน้ำ\u200bมาก",
    "می\u200cروم שָׁלוֹם",
    "👍🏽 ❤\ufe0f 🇸🇪🇪🇸🇩 👨\u200d👩 €5 C++ a|b \u0301x \U0001fbff",
    "... --",
    "\u200d",
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_rebuilt(file, samples, make_inputs):
    export_run(SavedRun("run"), Path("model.onnx"))
    session = session_of("model.onnx")
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["dist_engine.encoding"])
    (output,) = session.run(None, make_inputs(samples, metadata))
    predicted(file, output="out.npy")
    np.testing.assert_allclose(output, np.load("out.npy"), rtol=0, atol=1e-5)
    expected = [row["prediction"] for row in predicted(file)]
    if metadata["output"] == "quantities":
        expected = pytest.approx(list(map(float, expected)), abs=1e-3)
    assert manual.answers(output, metadata) == expected


def saved_table(name, rows):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return name


@pytest.mark.parametrize(
    ("keys", "loss"),
    [({"target": "kind"}, None), ({"target": "kind"}, "binary_cross_entropy"), ({"spelling": "exact"}, None)],
)
def test_a_table(keys, loss):
    rows = [
        {
            "a_town": ["Oslo", " OSLO.", "Malmo\u0308", "NA", "3.0", "3.000e+00", "3"][n % 7],
            "area": "-" if n % 9 == 0 else f"{n * 3.5}%",
            "order_date": str(45000.25 + 3.5 * n),
            "postcode": ["01234", "20095", "00501"][n % 3],
            "price": str(n * 1.7),
            "sold": "" if n == 5 else f"2024-03-{n % 28 + 1:02}T{n % 24:02}:30" + "+02:00" * (n % 2),
            "ticks": str(2**60 + n),
            "kind": "ab"[n % 2],
        }
        for n in range(40)
    ]
    trained({"type": "table", "train": saved_table("t.csv", rows), "target": "price", **keys}, loss=loss)
    rows[1] |= {"a_town": "Paris", "postcode": "501", "ticks": "n/a"}
    assert_rebuilt(saved_table("new.csv", rows), rows, manual.table_inputs)


def test_sentences():
    Path("s.tsv").write_text("".join(f"{n % 3}\t{text}\n" for n, text in enumerate(TEXTS * 2)), "utf-8")
    trained({"type": "sentences", "train": "s.tsv", "vocabulary": 997}, model={"type": "text_classifier"})
    assert_rebuilt("s.tsv", TEXTS * 2, manual.sentence_inputs)


@pytest.mark.parametrize("keys", [{}, {"channels": 1, "pixel_range": [100, 2000]}])
def test_images(keys):
    generator = np.random.default_rng(0)
    for name in "ab":
        Path("pictures", name).mkdir(parents=True)
        for file, pixels in {
            "large.jpg": generator.integers(256, size=(70, 50, 3), dtype=np.uint8),
            "clear.png": generator.integers(256, size=(9, 14, 4), dtype=np.uint8) | np.uint8([250, 250, 250, 0]),
            "deep.png": generator.integers(4096, size=(12, 12), dtype=np.uint16),
            "float.tif": generator.normal(0, 500, (11, 13)).astype(np.float32),
        }.items():
            Image.fromarray(pixels).save(f"pictures/{name}/{file}")
    trained({"type": "images", "train": "pictures", "resize": [8, 9], "crop": [5, 7], "flip": True, **keys})
    assert_rebuilt("pictures", sorted(Path("pictures").glob("*/*")), manual.image_inputs)


def test_sentences_of_the_first_revision():
    shutil.copytree(STORED / "5dbdebf/projects/sentences/finished", "run")
    Path("new.txt").write_text("\n".join(TEXTS), "utf-8")
    assert_rebuilt("new.txt", TEXTS, manual.sentence_inputs)


def test_a_tokenizer_travels_with_the_model():
    shutil.copytree(STORED / "5dbdebf/projects/text_tokens/finished", "run")
    export_run(SavedRun("run"), Path("model.onnx"))
    stored = session_of("model.onnx").get_modelmeta().custom_metadata_map["dist_engine.tokenizer"]
    assert stored == Path("run/tokenizer.json").read_text("utf-8")
