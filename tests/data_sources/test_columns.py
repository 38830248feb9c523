"""What each column of a table is taken for, and which rows are samples."""

import re
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest

from data_sources.using_runs import evaluated, loaded, predicted, trained
from dist_engine.base.errors import InputError

TABLE = {"type": "table", "train": "t.csv", "target": "kind", "valid_fraction": 0}
DAYS = [date(2024, 1, 1) + timedelta(9 * n) for n in range(12)]


def with_column(name, cells, repeats=4, **keys):
    rows = (f"{cell},{n},{'ab'[n % 2]}\n" for n, cell in enumerate(list(cells) * repeats))
    Path("t.csv").write_text(f"{name},zz,kind\n" + "".join(rows))
    return loaded(TABLE | keys)


def kinds(data):
    return {column["name"]: column["kind"] for column in data.encoding.inputs["columns"]}


def inputs(data):
    return data.train.batch(np.arange(len(data.train)))[0]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", [0.3, 0.1 + 0.2], None),
        ("x", [1.0, 0.99999994, 1.0000001], None),
        ("x", [0, 0.1 + 0.2 - 0.3, -2.22045e-16], None),
        ("x", [1.6e-19, 3.3e-19, 0], "number"),
        ("x", [1_700_000_000.25, 1_700_000_003.5], "number"),
        ("x", [10**12, 10**12 + 1], "number"),
        ("x", ["01234", "20095", "00501"], "category"),
        ("x", ["0.5", "01.5", "2"], "number"),
        *((name, [3, 17, 40], "category") for name in ("store_id", "StoreID", "ZipCode", "postal code", "id_shop")),
        *((name, [3, 17, 40], "number") for name in ("paid", "lines_of_code", "index", "date")),
        ("salary", [45000, 46000], "number"),
    ],
)
def test_kinds_are_decided_and_printed(name, cells, kind):
    data = with_column(name, cells)
    assert kinds(data).get(name) == kind
    lead = f"  {kind}:" if kind else "left out, as it varies only by rounding:"
    assert any(note.startswith(lead) and repr(name) in note for note in data.notes)
    assert kinds(with_column(name, cells, numeric=[name]))[name] == "number"


@pytest.mark.parametrize(
    "written",
    [
        lambda day: (day - date(1899, 12, 30)).days,
        lambda day: f"{day:%Y%m%d}",
        lambda day: (day - date(1970, 1, 1)).days * 86400,
        lambda day: (day - date(1970, 1, 1)).days * 86400_000,
    ],
)
def test_dates_as_numbers_are_dates(written):
    expected = inputs(with_column("order_date", DAYS))
    assert np.array_equal(inputs(with_column("order_date", map(written, DAYS))), expected)
    assert np.array_equal(inputs(with_column("sold", map(written, DAYS), dates=["sold"])), expected)
    Path("t.csv").rename("valid.csv")
    valid = with_column("sold", DAYS, valid="valid.csv", valid_fraction=None).valid
    assert np.array_equal(valid.batch(np.arange(len(valid)))[0], expected)


def test_long_integers_keep_their_last_digit():
    expected = inputs(with_column("ticks", range(12)))
    np.testing.assert_allclose(inputs(with_column("ticks", range(2**62, 2**62 + 12))), expected, atol=1e-6)


def test_a_target_of_rounding_noise_is_not_magnified():
    data = with_column("x", [0.3, 0.1 + 0.2], target="x")
    assert np.abs(data.train.y).max() < 1e-12 and "nothing to learn in target 'x'" in data.notes[0]


def test_categories_beyond_a_thousand_are_kept_or_counted():
    cells = [f"c{n}" for n in range(1200)] * 3 + ["rare", "rarer"]
    data = with_column("x", cells, repeats=1)
    assert data.train.sample_shape() == [1201] and "1,202 categories; the rarest 2, in 2 rows" in data.notes[0]
    assert with_column("x", cells, repeats=1, categorical=["x"]).train.sample_shape() == [1203]


def test_merges_are_named_and_can_be_prevented():
    cells = ["mW", "MW", "kW", "250", "250.0"]
    for keys in ({}, {"target": "x"}):
        assert "'250' = '250.0', 'MW' = 'mW'" in "\n".join(with_column("x", cells, **keys).notes)
    assert with_column("x", cells, spelling="exact").train.sample_shape() == [6]
    assert with_column("x", cells, target="x", spelling="exact").encoding.classes == ["250", "250.0", "kW", "MW", "mW"]


def test_a_class_that_is_wholly_held_out_is_named():
    data = with_column("x", ["p", "q", "r"], repeats=1, target="x", valid_fraction=0.3)
    assert f"cannot learn {data.encoding.classes[data.valid.first_sample()[1][0]]!r}" in "\n".join(data.notes)


def test_a_key_without_effect_is_named():
    notes = with_column("x", [1, 2], ignore=["kind"]).notes
    assert "data.ignore does not apply to the target 'kind'" in notes


def test_each_row_gets_one_prediction_or_the_file_is_refused(capsys):
    rows = "average,1.5,a\ngood,2,b\n" * 6
    Path("t.csv").write_text("grade,mass,kind\n" + rows)
    clean = loaded(TABLE).fingerprint()
    Path("t.csv").write_text(f"grade,mass,kind\n,kg,\n{rows}".replace("b\n", "b\ngrade,mass,kind\n", 1))
    assert loaded(TABLE).fingerprint() == clean
    trained(TABLE, optimizer={"lr": 0.1}, train={"epochs": 20})
    assert evaluated("t.csv")["count"] == 12
    for text, note in [
        ("grade,mass\ngood,2\naverage,1.5\n", "^$"),
        ("grade,mass\n,kg\ngood,2\naverage,1.5\n", r"new\.csv:2: it holds units"),
        ("grade,mass\n,-\ngood,2\naverage,1.5\n", r"new\.csv:2: it holds units"),
        ("grade,mass,size\n[text],,[m]\ngood,2,1\naverage,1.5,1\n", r"new\.csv:2: it holds units"),
        ("grade,mass\ngood,2\n\ufeffgrade,mass\naverage,1.5\n", r"comes again, as at .*new\.csv:3"),
        ('grade,mass,remark\ngood,2,"two\nlines"\n,,\naverage,1.5,\n', r"only empty cells .*new\.csv:4"),
        ("grade,mass\ngood,2000\naverage,1.5\n", r"over 100 deviations .*new\.csv:2"),
    ]:
        Path("new.csv").write_text(text, "utf-8")
        capsys.readouterr()
        assert [row["prediction"] for row in predicted("new.csv")] == ["b", "a"], text
        assert re.search(note, capsys.readouterr().err), text
    Path("new.csv").write_text("grade,mass,size\n,,m\ngood,2,1\n")
    with pytest.raises(InputError, match=r"new\.csv:2 has no number"):
        predicted("new.csv")


def test_a_missing_value_in_a_single_column_is_a_sample(capsys):
    Path("t.csv").write_text("x,kind\n" + "1,a\n2,b\n" * 3)
    trained(TABLE)
    Path("new.csv").write_text('x\n1\n""\n\n2\n')
    assert len(predicted("new.csv")) == 3 and "blank lines of new.csv" in capsys.readouterr().err


def notes_of(data):
    return "\n".join(data.notes)


def test_years_of_two_digits_are_shown_as_they_were_read_and_may_come_first():
    cells = [f"{day:%y-%m-%d}" for day in DAYS]
    assert "is read as 2001-01-24 to 2031-03-24. If the year comes first" in notes_of(with_column("x", cells))
    told = with_column("x", cells, date_order="year_first")
    assert f"is read as {DAYS[0]} to {DAYS[-1]}" in notes_of(told)
    np.testing.assert_array_equal(inputs(told), inputs(with_column("x", DAYS)))
    assert kinds(with_column("x", ["98-12-31", "99-01-15"], date_order="year_first"))["x"] == "date"
    assert "two digits" not in notes_of(with_column("x", DAYS))


@pytest.mark.parametrize(("cells", "far"), [(range(40), "-9999"), (range(40), "-3.4028235e38"), (DAYS, "9999-12-31")])
def test_a_value_that_swamps_its_column_is_named(cells, far):
    assert f"scaled by a few values such as '{far}'" in notes_of(with_column("x", [far, *cells]))
    assert "scaled by" not in notes_of(with_column("x", [far, *cells], missing=[far]))


def test_a_value_that_swamps_the_target_is_named():
    assert "target 'x' is scaled by a few values such as -9999" in notes_of(
        with_column("x", [-9999, *range(40)], target="x")
    )


def test_a_last_row_that_holds_the_sum_is_named():
    assert re.search(r"t.csv:22 is taken for a sample.*'x'", notes_of(with_column("x", [*range(20), 190], repeats=1)))
    assert "is taken for a sample" not in notes_of(with_column("x", [*range(20), 170], repeats=1))


def test_a_merge_that_leaves_one_category_is_named():
    assert "spelling: exact" in notes_of(with_column("x", ["AA", "Aa", "aa"]))


def test_a_raised_digit_is_no_part_of_a_number():
    with pytest.raises(InputError, match="'10²' in column 'x' is not a number"):
        with_column("x", ["10²", 3, 4, 5])


def test_a_short_row_among_the_samples_is_named():
    Path("t.csv").write_text("x,zz,kind\n1,2,a\n#7,3\n2,5,b\n")
    assert "1 short row(s) that start with #" in notes_of(loaded(TABLE))


def test_ignoring_the_target_does_not_make_it_classes():
    assert with_column("x", [0.5, 1.5, 2.5], target="x", ignore=["x"]).encoding.classes is None
