"""Tables in several files and formats, typed, in memory and by blocks."""

import bz2
import datetime
import decimal
import lzma
import re
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dist_engine as de
from data_sources.large_data import ROWS, SMALL, all_of, epoch_of, frame, table_section, write_table
from data_sources.using_runs import config_of, evaluated, loaded, predicted, trained
from dist_engine.train.data.table import shards, typed

FORMS = ["parquet", "shards", "csv", "csv.gz", "jsonl"]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(shards, "PART_CHARACTERS", 30_000)


def rows_of(data, x):
    (column,) = (each for each in data.encoding.inputs["columns"] if each["name"] == "row")
    return (x[:, 4 + 1] * column["scale"] + column["mean"]).astype(int)  # After the five inputs of the day.


def columns_of(data):
    return {column["name"]: column for column in data.encoding.inputs["columns"]}


@pytest.mark.parametrize("form", [form for form in FORMS if form != "csv"])
def test_a_small_table_is_the_same_in_every_format(form):
    table = frame(600)
    assert loaded(table_section(write_table(form, table))).fingerprint() == (
        loaded(table_section(write_table("csv", table))).fingerprint()
    )


def test_other_compressions_and_shards_of_text():
    text = Path(write_table("csv", frame(90))).read_bytes()
    header, *lines = text.splitlines(keepends=True)
    Path("parts").mkdir()
    Path("parts/1.csv.bz2").write_bytes(bz2.compress(b"".join([b"A title\n", header, *lines[:30]])))
    Path("parts/2.csv.xz").write_bytes(lzma.compress(b"".join([header.upper(), *lines[30:60], b"Total\n"])))
    with pa.output_stream("parts/3.csv.zst") as file:
        file.write(b"".join([header, *lines[60:]]))
    Path("parts/4.csv").write_bytes(header)
    Path("parts/README.md").touch()
    data = loaded(table_section("parts"))
    assert data.fingerprint() == loaded(table_section("t.csv")).fingerprint() and "README.md" in data.notes[0]
    for name in ("1.csv.bz2", "2.csv.xz", "3.csv.zst"):
        Path(name).write_bytes(Path("parts", name).read_bytes()[:-20])
        with pytest.raises(ValueError, match=rf"{name} is cut short or damaged"):
            loaded(table_section(name))


@pytest.mark.parametrize("form", FORMS)
def test_by_blocks_each_row_is_on_one_side_as_the_whole_table_encodes_it(form):
    section = table_section(write_table(form), **SMALL)
    data = loaded(section)
    (x, y), (valid_x, valid_y) = epoch_of(data.train), all_of(data.valid)
    order = np.concatenate([rows_of(data, x), rows_of(data, valid_x)])
    assert sorted(order) == list(range(ROWS)) and np.abs(np.bincount(valid_y) - 100).max() <= 2
    source = de.train.data.table.source.Table(train=write_table("csv"), target="kind")
    whole_x, whole_y = all_of(source.read(Path("t.csv"), data.encoding, None, labelled=True))
    assert np.array_equal(np.concatenate([x, valid_x]), whole_x[order])
    assert np.array_equal(np.concatenate([y, valid_y]), whole_y[order])
    assert abs(x[:, 5].mean()) < 1e-4  # Fitted on the training rows alone.
    if form in ("parquet", "shards"):
        assert min(np.bincount(batch, minlength=3).min() for batch in y.reshape(-1, 100)) > 5


def test_stored_numbers_never_become_text(monkeypatch):
    frame()[["row", "size", "day"]].to_parquet("t.parquet", row_group_size=100)
    monkeypatch.setattr(typed, "as_texts", None)
    for keys in ({}, SMALL):
        assert len(epoch_of(loaded(table_section("t.parquet", target="size", **keys)).train)[0]) == 2700


def test_parquets_types_mean_what_their_text_does():
    rows = range(40)
    columns = {
        "small": pa.array([row % 5 for row in rows], pa.int8()),
        "gaps": pa.array(
            [None if row % 7 == 0 else -9999.0 if row % 9 == 0 else row / 4 for row in rows], pa.float32()
        ),
        "long": pa.array([2**63 + row for row in rows], pa.uint64()),
        "money": [decimal.Decimal(row) / 100 for row in rows],
        "flag": [row % 3 == 0 for row in rows],
        "store_id": [100 + row % 4 for row in rows],
        "colour": pa.array(["red", "Red ", "blue", None] * 10).dictionary_encode(),
        "day": [datetime.date(2024, 1, 1 + row % 28) for row in rows],
        "at": pa.array([10**9 + 3700 * row for row in rows], pa.timestamp("s", "Asia/Tokyo")),
        "nothing": pa.nulls(40),
        "kind": [float(row % 2) for row in rows],
    }
    pq.write_table(table := pa.table(columns), "t.parquet")
    cells = [["" if value is None else str(value) for value in column.to_pylist()] for column in table.columns]
    Path("t.csv").write_text("\n".join(map(",".join, [columns, *zip(*cells, strict=True)])))
    stored, written = (loaded(table_section(name, missing=[-9999, "-9999.0"])) for name in ("t.parquet", "t.csv"))
    assert columns_of(stored) == columns_of(written) and len(columns_of(stored)) == 9
    assert stored.fingerprint() == written.fingerprint() and stored.encoding.classes == ["0", "1"]


def test_folders_of_partitions_are_columns():
    frame(600).to_parquet("lake [1]", partition_cols=["kind", "shop"])
    Path("lake [1]/_temporary").mkdir()
    Path("lake [1]/_temporary/half.parquet").touch()
    for files in ("lake [1]", "lake [1]/**/*.parquet"):
        data = loaded(table_section(files))
        assert data.encoding.classes == ["ant", "bee", "cat"] and len(columns_of(data)["shop"]["categories"]) == 3


def test_a_rare_label_or_value_outside_the_sample_is_seen(monkeypatch):
    monkeypatch.setattr(de.train.data.table.large, "MOST_SAMPLE_ROWS", 100)
    table = frame().assign(kind=0, rare=0.0, flag="no", same=1)
    table.loc[777, ["rare", "flag"]] = 3.5, "yes"
    table.loc[1234, "kind"] = 1
    table.loc[[5, 2000], "kind"] = None
    data = loaded(table_section(write_table("parquet", table), **SMALL))
    assert data.encoding.classes == ["0", "1"] and len(data.train) + len(data.valid) == ROWS - 2
    assert {"rare", "flag"} < columns_of(data).keys() and "same" not in columns_of(data)
    assert "left out 2 row(s) with no target" in data.notes


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_groups_and_times_stay_on_one_side(form):
    table = frame().assign(customer=[f"c{row % 50}" for row in range(ROWS)])
    section = table_section(write_table(form, table), **SMALL)
    for rule, name in (("group", "customer"), ("time", "day")):
        data = loaded(section | {"split": rule, "split_by": name})
        train, valid = (table[name][rows_of(data, all_of(split)[0])] for split in (data.train, data.valid))
        assert len(valid) == pytest.approx(300, abs=30) and not set(train) & set(valid)
    assert train.max() < valid.min()


def test_text_is_cut_only_between_rows_and_keeps_its_lines():
    table = frame().assign(shop=lambda rows: rows["shop"] + '\n\n"side"')
    text = "Sales\n" + table.to_csv(sep=";", decimal=",", index=False) + "Total;;;;\n"
    Path("t.csv").write_text(text)
    data = loaded(table_section("t.csv", **SMALL))
    x, _ = all_of(data.valid)
    size = columns_of(data)["size"]
    np.testing.assert_allclose(x[:, 6] * size["scale"] + size["mean"], table["size"][rows_of(data, x)], atol=1e-5)
    assert len(data.train) + len(data.valid) == ROWS
    Path("t.csv").write_text(text.replace("\n2900,5;", "\n#REF!;"))
    with pytest.raises(ValueError, match=rf"t\.csv:{3 + 3 * 2900}: '#REF!' in column 'row' is not a number"):
        loaded(table_section("t.csv", **SMALL))


@pytest.mark.parametrize("keys", [{}, SMALL])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda rows: rows.rename(columns={"size": "area"}),
            "has other columns than .*: it lacks 'size' and has 'area'",
        ),
        (lambda rows: rows.astype({"size": str}), None),
        (
            lambda rows: rows.assign(size=np.r_[1, 2, np.inf, np.ones(247)]),
            ", row 3 of the data: 'inf' in column 'size'",
        ),
        (None, " is cut short or damaged"),
    ],
)
def test_a_bad_shard_is_named(change, cause, keys):
    write_table("shards")
    shard = Path("shards/part-7.parquet")
    if change is None:
        shard.write_bytes(shard.read_bytes()[:-100])
    else:
        change(pd.read_parquet(shard)).to_parquet(shard)
    with pytest.raises(ValueError, match=rf"part-7\.parquet ?{cause}" if cause else r"'size' holds text in .*part-7"):
        loaded(table_section("shards", **keys))


def test_json_lines_as_programs_write_them():
    lines = ['\ufeff{"a": 1, "kind": true}', "", '{"kind": false, "a": "2.5", "b": "x"}\r', '{"a": null, "kind": true}']
    Path("t.jsonl").write_text("\n".join(lines))
    data = loaded(table_section("t.jsonl", valid_fraction=0))
    assert columns_of(data)["a"]["mean"] == 1.75 and columns_of(data)["b"]["categories"] == ["", "x"]
    for line, cause in (('{"a": 1, "ki', "is not JSON"), ("[1, 2]", "is not an object")):
        Path("t.jsonl").write_text("\n".join([*lines, line]))
        with pytest.raises(ValueError, match=rf"t\.jsonl:5 {cause}"):
            loaded(table_section("t.jsonl"))


@pytest.mark.parametrize(
    ("form", "written"), [("shards", "shards"), ("shards", "sh*/*.parquet"), ("csv.gz", "t.csv.gz")]
)
def test_a_store_gives_what_the_disk_gives(form, written, bucket):
    name = write_table(form, frame(750))
    fsspec.filesystem("s3").put(name, f"{bucket}/{name}", recursive=True)
    local, stored = (loaded(table_section(each, **SMALL)) for each in (written, f"{bucket}/{written}"))
    assert stored.fingerprint() == local.fingerprint()
    assert np.array_equal(epoch_of(stored.train)[0], epoch_of(local.train)[0])
    with pytest.raises(ValueError, match=re.escape(f"there is no file or folder {bucket}/other")):
        loaded(table_section(f"{bucket}/other"))


def test_a_saved_run_scores_and_predicts_by_blocks():
    summary = trained(
        table_section(write_table("shards"), valid=write_table("csv.gz"), **SMALL), optimizer={"lr": 0.05}
    )
    assert summary["valid"]["accuracy"] > 0.9 and summary["valid"]["count"] == ROWS
    assert evaluated("shards") == pytest.approx(summary["valid"])
    rows = predicted("shards/*.parquet", ids=["row"])
    assert [float(row["row"]) for row in rows] == frame()["row"].tolist()
    assert np.mean([row["prediction"] for row in rows] == frame()["kind"]) == pytest.approx(
        summary["valid"]["accuracy"]
    )


def test_a_new_shard_is_changed_data_and_keeps_the_encoding():
    config = config_of(table_section(write_table("shards"), **SMALL), train={"max_steps": 4})
    first = de.Trainer(config)
    first.fit(stop_after=2)
    frame(500).assign(size=50.0).to_parquet("shards/part-99.parquet", index=False)
    with pytest.raises(ValueError, match="the data has changed"):
        de.Trainer(config).fit()
    de.Trainer(config).fit(accept_changed_data=True, stop_after=3)
    later = de.Trainer(config)
    assert later.fit()["valid"]["count"] == 350 and columns_of(later._task.data) == columns_of(first._task.data)


def test_sparks_times_lakes_and_zones():
    table = frame(40).assign(until=pd.Series(["9999-12-31", "2020-01-01"] * 20).astype("datetime64[us]"))
    Path("lake").mkdir()
    table.to_parquet("lake/1.parquet", use_deprecated_int96_timestamps=True)
    assert columns_of(loaded(table_section("lake")))["until"]["mean"] > 10**6
    table.assign(day=table["day"].dt.tz_localize("UTC")).to_parquet("lake/2.parquet")
    with pytest.raises(ValueError, match=r"'day' holds times with a zone in .*2\.parquet, and dates in"):
        loaded(table_section("lake"))
    Path("lake/_delta_log").mkdir()
    with pytest.raises(ValueError, match="lake is a Delta, Hudi or Iceberg table"):
        loaded(table_section("lake"))


def test_too_few_blocks_of_data_that_is_sorted_by_any_column_are_named():
    table = frame().sample(frac=1, random_state=0).reset_index(drop=True)
    for rows, is_sorted in ((table, False), (table.sort_values("shop"), True)):
        rows.to_parquet("t.parquet", row_group_size=750, index=False)
        notes = loaded(table_section("t.parquet", **SMALL)).notes
        assert any("the data is sorted, and a window mixes only 1 block" in note for note in notes) == is_sorted


def test_a_quantity_is_known_by_a_value_outside_the_sample(monkeypatch):
    monkeypatch.setattr(de.train.data.table.large, "MOST_SAMPLE_ROWS", 100)
    table = frame().assign(kind=np.arange(ROWS) % 5.0)
    table.loc[1234, "kind"] = 2.5
    assert loaded(table_section(write_table("parquet", table), **SMALL)).encoding.classes is None
