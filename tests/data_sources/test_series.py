import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dist_engine as de
from data_sources.using_runs import config_of, evaluated, loaded, predicted, trained
from dist_engine.base.errors import InputError
from dist_engine.inference.export import export_run
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.data.series.source import Series
from export.running import session_of

SERIES = {"type": "series", "train": "s.csv", "time": "at", "target": "load", "window": 4, "horizon": 2}
HOURS = pd.date_range("2024-01-01", periods=40, freq="h")
BERLIN = pd.date_range("2024-10-26 12:00", periods=40, freq="h", tz="Europe/Berlin")
MODEL = {"type": "forecaster", "hidden": [4]}


def frame_of(times=HOURS, **columns):
    """The load of each row is its number."""
    return pd.DataFrame({"at": times, "load": np.arange(len(times), dtype=float), **columns})


def series(frame, **keys):
    frame.to_csv("s.csv", index=False)
    return loaded(SERIES | keys)


def loads(data, split):
    """Those of each sample's window, then those of its horizon."""
    x, y = split.batch(np.arange(len(split)))
    both = np.concatenate([x[:, :, 0], y], 1) * data.encoding.target_scale[0] + data.encoding.target_mean[0]
    return np.rint(both).astype(int).tolist()


def runs_of(firsts):
    return [list(range(first, first + 6)) for first in firsts]


def test_nothing_of_the_validation_period_reaches_training():
    data = series(frame_of(shift=["a", "b"] * 18 + ["late"] * 4, heat=[1, 3] * 18 + [99] * 4))
    assert loads(data, data.train) == runs_of(range(31)) and loads(data, data.valid) == runs_of([32, 33, 34])
    heat, shift = data.encoding.inputs["columns"]
    assert (data.encoding.target_mean, heat["mean"], shift["categories"]) == ([17.5] * 2, 2, ["a", "b"])
    assert data.train.sample_shape() == [4, 4] and not data.train.y.flags.owndata


@pytest.mark.parametrize(("order", "note"), [(np.arange(40)[::-1], "newest row first"), (np.arange(40) ^ 1, "s.csv:3")])
def test_rows_out_of_order_are_sorted(order, note):
    data = series(frame_of().iloc[order])
    assert note in " ".join(data.notes) and data.fingerprint() == series(frame_of()).fingerprint()


@pytest.mark.parametrize("lose", [lambda frame: frame.drop(6), lambda frame: frame.replace(6.0, np.nan)])
def test_a_missing_step_repeats_the_row_before_and_is_no_target(lose):
    data = series(lose(frame_of()))
    assert loads(data, data.train)[:3] == [[0, 1, 2, 3, 4, 5], [3, 4, 5, 5, 7, 8], [4, 5, 5, 7, 8, 9]]
    assert "s.csv:7" in next(note for note in data.notes if "1 step(s) are missing" in note)


def test_a_long_gap_is_in_no_window_unless_gaps_are_ignored():
    frame = frame_of().drop([7, 8, 9])
    data = series(frame)
    assert loads(data, data.train)[:3] == runs_of([0, 1, 10]) and "1 long gap" in data.notes[0]
    data = series(frame, gaps="ignore")
    assert loads(data, data.train)[2] == [2, 3, 4, 5, 6, 10] and "s.csv:8" in data.notes[0]


@pytest.mark.parametrize(
    ("times", "keys", "following"),
    [
        (HOURS, {}, ["2024-01-02 16:00:00", "2024-01-02 17:00:00"]),
        (pd.date_range(end="2024-01-31", periods=40, freq="ME"), {}, ["2024-02-29", "2024-03-31"]),
        (pd.date_range(end="2024-10-01", periods=40, freq="QS"), {}, ["2025-01-01", "2025-04-01"]),
        (pd.date_range(end="2024-11-01", periods=40, freq="MS").strftime("%Y%m"), {}, ["2024-12-01", "2025-01-01"]),
        (pd.bdate_range(end="2024-03-07", periods=40), {}, ["2024-03-08", "2024-03-11"]),
        (np.arange(1981, 2021), {}, ["2021", "2022"]),
        (1_700_000_000 + 60 * np.arange(40), {}, ["2023-11-14 22:53:20+00:00", "2023-11-14 22:54:20+00:00"]),
        (BERLIN, {}, ["2024-10-28 02:00:00+00:00", "2024-10-28 03:00:00+00:00"]),
        (BERLIN.tz_localize(None), {"timezone": "Europe/Berlin"}, ["2024-10-28 03:00:00+01:00"]),
        (
            pd.date_range(end="2024-04-10", periods=40, tz="Europe/Berlin"),
            {"timezone": "Europe/Berlin"},
            ["2024-04-11"],
        ),
    ],
)
def test_steps_follow_the_calendar(times, keys, following):
    data = series(frame_of(times).iloc[::-1], **keys)
    assert loads(data, data.train) == runs_of(range(31))
    source = Series(**{key: SERIES[key] for key in list(SERIES)[1:]}, **keys)
    forecast = source.read(Path("s.csv"), data.encoding, None, labelled=False)
    assert list(map(str, forecast.keys["at"]))[: len(following)] == following


@pytest.mark.parametrize("times", [BERLIN, BERLIN.tz_localize(None)])
def test_typed_times_in_shards_are_those_of_a_csv_file(times):
    Path("shards").mkdir()
    frame_of(times)[:25].to_parquet("shards/1.parquet")
    frame_of(times)[25:].to_parquet("shards/2.parquet")
    data = loaded(SERIES | {"train": "shards", "timezone": "Europe/Berlin"})
    assert np.allclose(
        data.train.x.steps.days, series(frame_of(BERLIN), timezone="Europe/Berlin").train.x.steps.days, 0
    )
    assert not pickle.loads(pickle.dumps(data.train)).y.flags.owndata


def changed(row, text):
    return frame_of([text if number == row else str(time) for number, time in enumerate(HOURS)])


@pytest.mark.parametrize(
    ("frame", "keys", "cause"),
    [
        (changed(5, HOURS[4]), {}, r"s.csv:6 and .*s.csv:7 are the same time.*data.group"),
        (frame_of(BERLIN.tz_localize(None)), {}, "daylight saving, set data.timezone"),
        (changed(5, ""), {}, "s.csv:7 has no 'at'"),
        (changed(5, "soon"), {}, "s.csv:7: 'soon'"),
        (changed(5, "2024-01-01 04:30"), {}, r"s.csv:7 are no whole steps of 1 hour.*gaps: ignore"),
        (changed(5, "2024-01-01 05:00Z"), {}, "s.csv:7 has a zone"),
        (frame_of(site=["a", ""] * 20), {"group": "site"}, "s.csv:3.*names no series"),
        (frame_of().assign(load="high"), {}, "s.csv:2: 'high'"),
        (frame_of(), {"window": 39}, "40 rows of .* give no sample"),
        (frame_of(), {"window": 35}, "36 training rows give no sample"),
        (frame_of(), {"horizon": 5}, "4 rows that are held out give no sample"),
        (frame_of(), {"period": 5}, "does not fit into a window"),
        (frame_of(), {"split": "random"}, "always split by its time"),
        (frame_of(), {"categorical": "load"}, "does not apply to 'load'"),
        (frame_of(), {"timezone": "Mars/Base"}, "should be a time zone"),
        (frame_of(), {"valid": "s.csv"}, "s.csv:6 would be scored, and lies in the training period"),
    ],
)
def test_what_is_refused(frame, keys, cause):
    with pytest.raises(InputError, match=cause):
        series(frame, **keys)


def test_a_validation_file_may_begin_with_the_last_training_window():
    frame_of()[26:].to_csv("valid.csv", index=False)
    data = series(frame_of()[:30], valid="valid.csv")
    assert loads(data, data.valid) == runs_of(range(26, 35))


def test_several_series_share_no_window_and_are_cut_at_one_time():
    parts = [frame_of(site="b"), frame_of(site="a").assign(load=np.arange(100, 140)), frame_of(HOURS[:3], site="c")]
    data = series(pd.concat(parts).sort_values("at"), group="site")
    assert loads(data, data.train) == runs_of([*range(100, 131), *range(31)])
    assert loads(data, data.valid) == runs_of([132, 133, 134, 32, 33, 34])
    assert "left out 1 series with too few rows for a window: 'c'" in data.notes


def test_a_run_is_scored_against_the_last_period_and_forecasts_in_the_users_units(capsys):
    days = pd.date_range("2024-01-01", periods=70)
    parts = (
        frame_of(days, site=site, sold=level + (np.arange(70) % 7) ** 2) for site, level in [("b", 500), ("a", 100)]
    )
    frame = pd.concat(parts).assign(note=["x", "y"] * 70)
    frame.to_csv("s.csv", index=False)
    data = SERIES | {"target": ["sold", "load"], "group": "site", "window": 7, "horizon": 3}
    summary = trained(data | {"period": 7}, model=MODEL, optimizer={"lr": 1e-9})
    assert summary["baseline"]["rmse"] == pytest.approx(np.sqrt(7**2 / 2))
    assert "repeats the last period, of 7 rows" in capsys.readouterr().out
    assert "repeats the last period" in Path("run/report.html").read_text()
    assert evaluated() == pytest.approx(summary["valid"]) and evaluated("s.csv")["count"] == 2 * 61

    rows = pd.DataFrame(predicted("s.csv"))
    assert list(rows["site"]) == list("aaabbb") and list(rows["at"][:2]) == ["2024-03-11", "2024-03-12"]
    untrained = [[136, 69] * 3, [536, 69] * 3]
    values = rows[["prediction_sold", "prediction_load"]].astype(float).to_numpy()
    np.testing.assert_allclose(values.reshape(2, 6), untrained, atol=1e-2)
    run = de.load_run("run")
    np.testing.assert_allclose(run.predict(frame), untrained, atol=1e-2)
    assert list(run.predict_columns(frame)["at"]) == list(rows["at"])
    for bad, cause in [(frame[:73], "series 'a' of the data ends with 3 row"), (frame[::2], "are 2 steps apart")]:
        with pytest.raises(InputError, match=cause):
            run.predict(bad)
    with pytest.raises(InputError, match="--id: a forecast is of rows"):
        predicted("s.csv", ids=["note"])


def test_the_exported_metadata_is_enough_to_make_a_window():
    frame = frame_of(pd.date_range("2024-01-01", periods=80, freq="h"), heat=np.arange(80) % 7)
    frame.to_csv("s.csv", index=False)
    trained(SERIES, model=MODEL)
    export_run(SavedRun("run"), Path("model.onnx"))
    session = session_of("model.onnx")
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["dist_engine.encoding"])
    inputs = metadata["inputs"]
    (heat,) = inputs["columns"]
    last = frame[-inputs["window"] :]
    angles = 2 * np.pi * ((last["at"] - pd.Timestamp(0)) / pd.Timedelta(days=1)) / inputs["cycles"][0]
    load = (last["load"] - metadata["target_mean"][0]) / metadata["target_scale"][0]
    x = np.stack([load, np.sin(angles), np.cos(angles), (last["heat"] - heat["mean"]) / heat["scale"]], 1)
    (output,) = session.run(None, {"input_0": x[None].astype(np.float32)})
    forecast = output * metadata["target_scale"] + metadata["target_mean"]
    assert heat["start"] == 3 and forecast == pytest.approx(de.load_run("run").predict(frame), abs=1e-3)


def test_a_series_that_has_grown_is_resumed_only_on_request_and_keeps_its_scales():
    frame_of()[:30].to_csv("s.csv", index=False)
    config = config_of(SERIES, train={"max_steps": 4})
    de.Trainer(config).fit(stop_after=2)
    frame_of().to_csv("s.csv", index=False)
    with pytest.raises(InputError, match="accept"):
        de.Trainer(config).fit()
    assert de.Trainer(config).fit(accept_changed_data=True)["valid"]["count"] == 3
    assert SavedRun("run").encoding.target_mean == [13, 13]


def test_the_shipped_config_beats_the_baseline_on_data_that_it_calls_generated(capsys):
    summary = de.Trainer("forecast", ["train.epochs=1"]).fit()
    assert summary["valid"]["rmse"] < 0.9 * summary["baseline"]["rmse"]
    assert "the data is generated" in capsys.readouterr().out
