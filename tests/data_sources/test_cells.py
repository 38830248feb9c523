import math

import pytest

from dist_engine.train.data.table.cell_dates import days
from dist_engine.train.data.table.cell_numbers import common_unit, numbers


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("1,234.5", "point", 1234.5),
        ("1.234.567,5", "comma", 1234567.5),
        ("1\u00a0234,5", "comma", 1234.5),
        ("1'234.5", "point", 1234.5),
        ("12,34,567", "point", 1234567),
        ("1,5E-03", "comma", 0.0015),
        ("\u22123", "point", -3),
        ("($1,200.50)", "point", -1200.5),
        ("-$3", "point", -3),
        ("3,5 €", "comma", 3.5),
        ("7-", "point", -7),
        ("12.5%", "point", 12.5),
        ("80 kg", "point", 80),
    ],
)
def test_numbers(text, mark, value):
    assert numbers([text], mark, common_unit([text])).tolist() == [value]


@pytest.mark.parametrize("text", ["1,5", "0,123", "1.2.3", "1_000", "0x10", "1;2", "1-2", "e", "(-3)", "inf", "1 2"])
def test_what_is_no_number(text):
    assert math.isnan(numbers([text], "point", "")[0])


@pytest.mark.parametrize(
    ("text", "order", "value"),
    [
        ("1970-02-03", "month_first", 33),
        ("1970/2/3", "day_first", 33),
        ("03.02.1970", "day_first", 33),
        ("2/3/70", "month_first", 33),
        ("3-Feb-70", "month_first", 33),
        ("February 3, 1970", "day_first", 33),
        ("2/3/1970 6:00 PM", "month_first", 33.75),
        ("1970-02-03 12:00:00 AM", "day_first", 33),
        ("1970-02-03T11:30:00+05:30", "day_first", 33.25),
        ("1970-02-03 06:00:00 UTC", "day_first", 33.25),
    ],
)
def test_dates(text, order, value):
    assert days(text, order) == value


@pytest.mark.parametrize("text", ["31/02/2024", "2024-13-01", "1.2.10", "20240101", "3 Foo 2024", "12:30"])
def test_what_is_no_date(text):
    assert math.isnan(days(text, "day_first"))
