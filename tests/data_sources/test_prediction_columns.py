"""`predict` with --probabilities and --id."""

import csv
from pathlib import Path

import duckdb
import numpy as np
import pytest
from PIL import Image

import jobs
from data_sources.using_runs import predicted, trained
from dist_engine.base.errors import InputError

TABLE = {"type": "table", "train": "t.csv", "target": "kind", "ignore": "key"}
IDS = ["007", "123456789012345678901234567890", "", " a ", 'say "x", twice', "two\nlines", "1.50", "-1e5", "NA", "007"]


def save(path, rows, **options):
    with Path(path).open("w", newline="") as file:
        csv.writer(file, **options).writerows(rows)


def train_table(kinds=("cat", "dog", "=eel"), **others):
    save("t.csv", [("key", "x", "kind"), *((row, row, kinds[row % len(kinds)]) for row in range(30))])
    trained(TABLE, **others)


def column(rows, name):
    return [row[name] for row in rows]


def test_probabilities_are_the_softmax_of_the_raw_outputs():
    train_table()
    rows = predicted("t.csv", probabilities=True)
    names = ["probability_=eel", "probability_cat", "probability_dog"]
    assert list(rows[0]) == ["prediction", "probability", *names]
    predicted("t.csv", output="raw.npy")
    odds = np.exp(np.load("raw.npy"))
    found = np.array([column(rows, name) for name in names], float).T
    np.testing.assert_allclose(found, odds / odds.sum(1, keepdims=True), rtol=1e-5)


def test_one_logit_gives_a_probability_for_both_classes():
    train_table(("no", "yes"), loss="binary_cross_entropy")
    rows = predicted("t.csv", probabilities=True)
    predicted("t.csv", output="raw.npy")
    yes = 1 / (1 + np.exp(-np.load("raw.npy").ravel()))
    np.testing.assert_allclose(np.array(column(rows, "probability_yes"), float), yes, rtol=1e-5)
    np.testing.assert_allclose(np.array(column(rows, "probability_no"), float), 1 - yes, rtol=1e-5)


def test_a_tables_ids_are_copied_as_written_and_stay_with_their_rows(capsys):
    train_table()
    samples = [(key, row, f"=A{row}") for row, key in enumerate(IDS)]
    header = ("Key", "x", "new note")
    save("new.csv", [("Orders",), header, *samples[:3], (), ("", "", ""), header, *samples[3:], ("Total", 45, "")])
    rows = predicted("new.csv", ids=["key", "new_note", "x", "key"])
    assert list(rows[0]) == ["key", "new_note", "x", "prediction", "probability"]
    assert column(rows, "key") == IDS and column(rows, "new_note") == [f"'=A{row}" for row in range(10)]
    assert "10 value(s) of 'new_note', such as '=A0', get a leading '" in capsys.readouterr().err
    assert column(rows, "probability") == column(predicted("t.csv")[:10], "probability")
    duckdb.sql("copy (from values (9007199254740993, 1), (null, 2) as t(key, x)) to 'new.parquet'")
    assert column(predicted("new.parquet", ids=["key"]), "key") == ["9007199254740993", ""]


def test_ids_of_sentences():
    Path("s.tsv").write_text("good\tfine\nbad\tawful\n" * 5)
    trained({"type": "sentences", "train": "s.tsv"}, model={"type": "text_classifier", "width": 2})
    save("new.csv", [("key", "text"), *((key, "fine, really") for key in IDS)])
    rows = predicted("new.csv", ids=["key", "text"], probabilities=True)
    assert column(rows, "key") == IDS and set(column(rows, "text")) == {"fine, really"}
    assert list(rows[0])[-2:] == ["probability_bad", "probability_good"]
    save("quoted.tsv", [("text", "key"), ("fine", "007"), ("awful", 'a"b')], delimiter="\t", quoting=csv.QUOTE_ALL)
    assert column(predicted("quoted.tsv", ids=["key"]), "key") == ["007", 'a"b']
    Path("shifted.tsv").write_text("text\tkey\nfine\treally\t1\n")
    for file, message in {"s.tsv": "Add a header", "shifted.tsv": ":2 has more cells than the 2"}.items():
        with pytest.raises(InputError, match=message):
            predicted(file, ids=["key"])


def test_ids_of_arrays():
    big = 2**62 + np.arange(4)
    others = {"big": big[:, None], "name": np.array([b"007", b"", b"@a", b"b"]), "short": big[:2]}
    np.savez("a.npz", x=np.eye(4), y=np.arange(4) % 2, **others)
    trained({"type": "arrays", "train": "a.npz"})
    rows = predicted("a.npz", ids=["big", "name"], probabilities=True)
    assert list(rows[0])[-2:] == ["probability_0", "probability_1"]
    assert column(rows, "big") == list(map(str, big)) and column(rows, "name") == ["007", "", "'@a", "b"]
    np.save("new_x.npy", np.eye(4))
    np.save("new_big.npy", big)
    assert column(predicted("new_x.npy", ids=["big"]), "big") == list(map(str, big))
    for name, message in {"short": "has 4 samples, and 2 values of 'short'", "none": "arrays named none"}.items():
        with pytest.raises(InputError, match=message):
            predicted("a.npz", ids=[name])


def test_what_cannot_be_written_is_refused_and_replaces_nothing():
    train_table((0.5, 1.5, 2.25))
    Path("new.csv").write_text("x,Prediction,key,twice,twice\n1,2,3,4,5\n")
    Path("out.csv").write_text("kept")
    refused = {
        "predicts quantities": {"probabilities": True},
        "--id: new.csv has no column 'kye'. Did you mean 'key'": {"ids": ["kye"]},
        "has a column 'Prediction' of its own": {"ids": ["Prediction"]},
        "both named 'twice'": {"ids": ["twice"]},
        "--id adds columns to a .csv": {"ids": ["key"], "output": "out.npy"},
        "--probabilities adds columns to a .csv": {"probabilities": True, "output": "out.npy"},
    }
    for message, options in refused.items():
        with pytest.raises(InputError, match=message):
            predicted("new.csv", **options)
    assert Path("out.csv").read_text() == "kept" and not Path("out.npy").exists()


def test_images_have_probabilities_and_no_ids():
    for name in ("a/0", "a/1", "b/0", "b/1"):
        Path("pictures", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2)).save(f"pictures/{name}.png")
    trained({"type": "images", "train": "pictures", "resize": 2})
    assert list(predicted("pictures", probabilities=True)[0])[2:] == ["probability_a", "probability_b", "file"]
    with pytest.raises(InputError, match="pictures has no columns"):
        predicted("pictures", ids=["key"])


def test_tokens_get_no_probabilities():
    Path("story.txt").write_text("once upon a time\n")
    trained({"type": "text", "train": "story.txt"}, model={"type": "gpt", "width": 4, "heads": 1, "context": 4})
    with pytest.raises(InputError, match="predicts tokens"):
        predicted("story.txt", probabilities=True)


@pytest.mark.cluster
def test_the_command_writes_the_same_rows_on_three_workers(tmp_path):
    train_table(train={"epochs": 1, "batch_size": 4})
    save("new.csv", [("key", "x"), *((key, row) for row, key in enumerate(IDS))])
    alone = predicted("new.csv", ids=["key", "x"], probabilities=True)
    command = [jobs.MPIRUN, "-n", 3, jobs.ENGINE, "predict", "run", "new.csv", "--output", "three.csv"]
    jobs.run(*command, "--probabilities", "--id", "key", "--id", "x", cwd=tmp_path)
    with Path("three.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == list(alone[0]) and column(rows, "key") == IDS
    chances = [np.array(column(each, "probability_cat"), float) for each in (rows, alone)]
    np.testing.assert_allclose(*chances, rtol=1e-5)
    assert "no column 'nothing'" in jobs.run(*command, "--id", "nothing", cwd=tmp_path, status=2)
