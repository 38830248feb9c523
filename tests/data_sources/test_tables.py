import re
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pytest

from data_sources.using_runs import evaluated, loaded, predicted, trained
from dist_engine.base.errors import InputError

TOWNS = ["Oslo", "Malmö", "Lyon"]
ROWS = [f"{TOWNS[n % 3]},{1000 + 37.5 * n},2024-03-{n + 1:02},{n % 4},{'ab'[n % 2]}" for n in range(30)]
CLEAN = "\n".join(["town,floor_area,sold,rooms,kind", *ROWS, ""])
TABLE = {"type": "table", "train": "t.csv", "target": "kind"}


def table(text, loss=None, **keys):
    Path("t.csv").write_bytes(text.encode(keys.get("encoding", "utf-8")))
    return loaded(TABLE | keys, loss=loss)


def everything(split):
    return split.batch(np.arange(len(split)))


def european(text):
    return re.sub(r"(\d)(\d{3})\.(\d)", r"\1.\2,\3", text.replace(",", ";"))


SAVED_AS = {
    "semicolons, decimal commas and thousands": european,
    "tabs": lambda text: text.replace(",", "\t"),
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank rows": lambda text: text.replace("a\n", "a\n\n,,,,\n  \n"),
    "titles and notes": lambda text: f'kind\n# By "us", today\n\n{text}Total,9,,9,\n\nSource: us, 2024\n',
    "a title above quotes": lambda text: "sep=,\n" + re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "spaces": lambda text: text.replace(",", " , "),
    "letter case": lambda text: (
        text.replace("floor_area", "Floor Area")
        .replace("kind", "KIND")
        .replace("Oslo", "OSLO", 2)
        .replace(",b\n", ",B\n", 1)
    ),
    "currency": lambda text: re.sub(r"(\d)(\d{3}\.\d)", r'"$\1,\2"', text),
    "day first": lambda text: re.sub(r"2024-03-(\d\d)", r"\1/03/2024", text),
    "month first": lambda text: re.sub(r"2024-03-0?(\d+)", r"3/\1/24", text),
    "columns reversed": lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
    "an index, an id and a remark": lambda text: "\n".join(
        f"{n},{line},{n * 7},seen {n} times," if n else f",{line},HouseID,remark,"
        for n, line in enumerate(text.splitlines())
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_data(form):
    clean, saved = table(CLEAN), table(SAVED_AS[form](CLEAN))
    assert saved.fingerprint() == clean.fingerprint() and saved.encoding.classes == ["a", "b"]


def test_parquet_and_a_named_encoding_give_the_clean_data():
    clean = table(CLEAN).fingerprint()
    duckdb.sql("copy (from 't.csv') to 'made.parquet'")
    assert loaded(TABLE | {"train": shutil.move("made.parquet", "t[1].parquet")}).fingerprint() == clean
    assert table(CLEAN, encoding="utf-16").fingerprint() == clean == table(CLEAN, encoding="cp1252").fingerprint()
    with pytest.raises(InputError, match=r"not UTF-8.*data\.encoding"):
        loaded(TABLE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Title\n\n" + CLEAN.replace("1075.0", "1O75"), r"t\.csv:6: '1O75' in column 'floor_area' is not a number"),
        (CLEAN.replace("1075.0", "#DIV/0!"), r"t\.csv:4: '#DIV/0!'"),
        (CLEAN.replace("1075.0", "1e999"), r"t\.csv:4: '1e999'"),
        (CLEAN.replace("1075.0", '"1075,0"'), r"t\.csv:4: '1075,0'"),
        (re.sub(r"\.5,", ".5%,", CLEAN).replace("0.0,", "0%,"), r"t\.csv:4: '1075.0' .* not a number in %"),
        (CLEAN.replace("2024-03-03", "2024-02-30"), r"t\.csv:4: '2024-02-30' in column 'sold' is not a date"),
        (CLEAN.replace("1075.0", "1075,0"), r"t\.csv:4 has more cells"),
        (CLEAN.replace("1075.0,", ""), r"t\.csv:4 has fewer cells"),
        (CLEAN.replace("1075.0", '"1075.0'), r"t\.csv:4 opens a quotation mark"),
        (CLEAN.replace("Lyon", '"Lyon', 1), r"t\.csv:4 opens a quotation mark"),
        (CLEAN.replace("rooms", "Town"), "columns 1 and 4 are both named"),
        (CLEAN.replace("kind", "kinds"), "no column 'kind'. Did you mean 'kinds'"),
        (CLEAN.replace(",b\n", ",a\n"), "has 1 different label"),
        ("", "is empty"),
        ("x,kind\n", "no rows"),
        ("x,kind\n1,a\n1,b\n1,a\n", "no column to predict from"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_what_is_wrong_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        table(text)


@pytest.mark.parametrize(
    ("cells", "key", "means"),
    [
        (["1.234", "850"], "decimal", {"point": 425.617, "comma": 1042}),
        (["1,234", "850"], "decimal", {"point": 1042, "comma": 425.617}),
        (["01/02/1970", "01/01/1970"], "date_order", {"day_first": 15.5, "month_first": 0.5}),
    ],
)
def test_an_ambiguous_cell_needs_its_key(cells, key, means):
    text = f"x;kind\n{cells[0]};a\n{cells[1]};b\n"
    with pytest.raises(InputError, match=rf"t\.csv:2: '{cells[0]}'.*Set data\.{key}"):
        table(text)
    for value, mean in means.items():
        assert table(text, valid_fraction=0, **{key: value}).encoding.inputs["columns"][0]["mean"] == pytest.approx(
            mean
        )


def test_another_column_shows_the_decimal_mark():
    data = table("x;y;kind\n1.234;0,5;a\n850;2;b\n", valid_fraction=0)
    assert data.encoding.inputs["columns"][0]["mean"] == 1042


def test_missing_values_and_targets():
    data = table("x,kind\n1,none\n3,b\nN/A,b\n,none\n-999,b\n100,\n", valid_fraction=0, missing=["n/a", -999])
    assert everything(data.train)[0].tolist() == [[-1, 0], [1, 0], [0, 1], [0, 1], [0, 1]]
    assert data.encoding.classes == ["b", "none"] and re.search(r"no target.*t\.csv:7", data.notes[0])


def test_only_training_rows_are_fitted():
    before = table(CLEAN, target="floor_area")
    row = ROWS[before.valid.rows[0]]
    after = table(CLEAN.replace(row, "Paris,9e9,1999-01-01,99,c"), target="floor_area")
    assert after.encoding == before.encoding and after.train.fingerprint() == before.train.fingerprint()


def test_integer_targets_are_decided_aloud_and_loss_settles_it():
    data = table(CLEAN, target="rooms")
    assert data.encoding.classes == list("0123") and "set loss: mse" in data.notes[-1]
    assert table(CLEAN, "mse", target="rooms").encoding.classes is None
    assert table("x,kind\n1,0.000000\n2,1.000e+00\n3,1.0\n4,1\n").encoding.classes == ["0", "1"]
    counts = "x,kind\n" + "".join(f"{n % 2},{n % 12}\n" for n in range(30))
    assert "quantity. For classes" in table(counts).notes[-1]
    assert table(counts, "cross_entropy").encoding.classes == list(map(str, range(12)))


def test_regression_answers_in_the_users_units():
    x = np.linspace(0, 1, 60)
    y = np.column_stack([1e6 + 1e4 * x, -x])
    np.savetxt("t.csv", np.column_stack([x, y]), delimiter=",", header="x,price,loss", comments="")
    summary = trained(TABLE | {"target": ["price", "loss"]}, optimizer={"lr": 0.03}, train={"epochs": 100})
    got = np.array([[row["prediction_price"], row["prediction_loss"]] for row in predicted("t.csv")], float)
    assert (np.abs(got - y).max(0) < [2e3, 0.2]).all()
    assert evaluated("t.csv")["rmse"] == pytest.approx(np.sqrt(np.mean((got - y) ** 2)), rel=1e-4)
    assert evaluated() == summary["valid"] and summary["valid"]["rmse"] > 1


@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy"])
def test_predict_matches_columns_by_name_and_needs_no_training_file(loss, capsys):
    Path("t.csv").write_text(CLEAN.replace(",a\n", ",=1+1\n").replace(",b\n", ",-2\n"), "utf-8")
    trained(TABLE, loss=loss, optimizer={"lr": 0.1}, train={"epochs": 60})
    expected = predicted("t.csv")
    right = [row["prediction"] == label for row, label in zip(expected, ["'=1+1", "-2"] * 15, strict=True)]
    assert np.mean(right) == evaluated("t.csv")["accuracy"] > 0.7
    Path("t.csv").unlink()
    Path("new.csv").write_text("ROOMS;x;x;Sold;town;floor area\n1;;;2.3.2024;malmö;1037,5\n;;;;Paris;\n", "utf-8")
    with pytest.raises(InputError, match="date_order"):
        predicted("new.csv")
    first, _ = predicted("new.csv", "data.date_order=day_first")
    assert first["prediction"] == expected[1]["prediction"] and float(first["probability"]) == pytest.approx(
        float(expected[1]["probability"])
    )
    assert "'Paris'" in capsys.readouterr().err
    Path("new.csv").write_text("rooms,sold,town\n1,2024-01-01,Oslo\n")
    with pytest.raises(InputError, match="no column 'floor_area'"):
        predicted("new.csv")


def test_evaluate_refuses_changed_data_and_unknown_labels():
    Path("t.csv").write_text(CLEAN, "utf-8")
    trained(TABLE)
    Path("t.csv").write_text(CLEAN.replace(",a\n", ",c\n", 1), "utf-8")
    with pytest.raises(InputError, match="has changed"):
        evaluated()
    with pytest.raises(InputError, match=r"t\.csv:2: 'c'.*none of the training labels"):
        evaluated("t.csv")


def test_a_run_of_format_1_still_predicts():
    shutil.copytree(Path(__file__).with_name("format_1"), "run")
    predicted("run/new.csv", output="out.npy")
    np.testing.assert_allclose(np.load("out.npy")[:, 0], np.loadtxt("run/expected.txt"), atol=1e-5)
