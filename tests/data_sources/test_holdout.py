"""Which samples are held out for validation."""

import re
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dist_engine as de
from data_sources.using_runs import config_of, evaluated, loaded, predicted, trained
from dist_engine.base.errors import InputError
from dist_engine.io.samplers import epoch_order
from dist_engine.train.config.loading import read_document
from dist_engine.train.data.holdout import choose_by_class
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.task.settings import Settings
from dist_engine.train.task.task import load_data

TABLE = {"type": "table", "train": "t.csv", "target": "kind"}
ARRAYS = {"type": "arrays", "train": "a.npz"}
SENTENCES = {"type": "sentences", "train": "s.csv"}
IMAGES = {"type": "images", "train": "pictures", "resize": 2}
BY_GROUP = {"split": "group", "split_by": "key"}
BY_TIME = {"split": "time", "split_by": "key"}
WITH_COLUMNS = pytest.mark.parametrize("data", [TABLE, ARRAYS, SENTENCES], ids=lambda data: data["type"])


def save(keys, labels=None):
    """The same samples as a table, as arrays and as sentences."""
    labels = [row % 2 for row in range(len(keys))] if labels is None else labels
    rows = list(enumerate(zip(keys, labels, strict=True)))
    Path("t.csv").write_text("x,key,kind\n" + "".join(f'{row},"{key}",c{label}\n' for row, (key, label) in rows))
    Path("s.csv").write_text("key,label,text\n" + "".join(f'"{key}",c{label},w{row}\n' for row, (key, label) in rows))
    np.savez("a.npz", x=np.arange(len(keys), dtype=np.float32), y=labels, key=keys)


def save_pictures(labels):
    for row, label in enumerate(labels):
        Path(f"pictures/c{label}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), row).save(f"pictures/c{label}/{row:03}.png")


def held_labels(data):
    return np.bincount(data.valid.y[data.valid.rows].astype(int).ravel(), minlength=2).tolist()


def frauds():
    """6 in 400, of which a tenth at random holds none."""
    labels = np.zeros(400, int)
    labels[epoch_order(400, 0, 0)[-6:]] = 1
    return labels


@WITH_COLUMNS
def test_a_rare_class_is_on_both_sides_by_default(data):
    save([1] * 400, frauds())
    found = loaded(data)
    assert held_labels(found) == [39, 1]
    assert sorted([*found.train.rows, *found.valid.rows]) == list(range(400))
    assert "held out 40 of 400 samples for validation, by class" in found.notes
    assert loaded(data, seed=7).valid.rows.tolist() == found.valid.rows.tolist()
    at_random = loaded(data | {"split": "random"})
    assert held_labels(at_random) == [40, 0]
    assert any(re.match("the scores say nothing about 'c?1'", note) for note in at_random.notes)


def test_images_and_digits_are_split_by_class():
    save_pictures([0] * 18 + [1] * 2)
    assert held_labels(loaded(IMAGES)) == [1, 1]
    assert loaded(IMAGES | {"split": "random"}).valid.rows.tolist() == sorted(epoch_order(20, 0, 0)[:2])
    digits = loaded({"type": "digits"})
    assert len(digits.valid) == 359 and np.abs(held_labels(digits) - np.bincount(digits.train.y) / 5).max() < 1


@pytest.mark.parametrize("data", [TABLE, ARRAYS, SENTENCES, {"type": "digits"}], ids=lambda data: data["type"])
def test_the_first_revision_holds_out_at_random(data):
    save([1] * 400, frauds())
    Path("s.csv").write_text("".join(f"c{label}\tword\n" for label in frauds()))
    found = load_data(Settings.check(read_document(config_of(data))), Scanner(), revision=1)
    order = epoch_order(len(found.train) + len(found.valid), 0, 0)
    assert found.valid.rows.tolist() == sorted(order[: len(found.valid)])


def test_the_choice_by_class_never_changes():
    """Stored runs depend on it."""
    assert np.flatnonzero(choose_by_class(np.arange(40) ** 2 % 7, 8)).tolist() == [0, 8, 10, 14, 15, 18, 23, 33]


def held_of_each(sizes, count):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return np.bincount(labels[choose_by_class(labels, count)], minlength=len(sizes))


def test_every_class_keeps_a_sample_and_the_count_is_met():
    generator = np.random.default_rng(0)
    for _ in range(200):
        sizes = generator.geometric(generator.uniform(0.02, 0.9), generator.integers(1, 30))
        count = generator.integers(1, sizes.sum() + 1)
        held = held_of_each(sizes, count)
        assert (held < sizes).all() and held.sum() == min(count, (sizes - 1).sum())


def test_many_small_classes_do_not_crowd_out_a_large_one():
    assert held_of_each([1000, 2, 2, 3, 1], 100).tolist() == [97, 1, 1, 1, 0]
    held = held_of_each([2000] + [2] * 4000, 1000)
    assert held.sum() == 1000 and held[0] >= 100
    assert held_of_each([5000] + [2] * 500, 600)[0] >= 440


@pytest.mark.parametrize(
    ("y", "loss", "how"),
    [
        (frauds()[:, None], None, "by class"),
        (frauds() * 1.0, "binary_cross_entropy", "by class"),
        (frauds() * 1.0, {"type": "cross_entropy"}, "by class"),
        (frauds() * 0.5, "binary_cross_entropy", "at random"),
        (frauds() * 1.0, None, "at random"),
        (frauds(), {"type": "mse"}, "at random"),
        (np.stack([frauds()] * 2, 1), None, "at random"),
        (np.arange(400), None, "at random"),
    ],
)
def test_arrays_are_split_by_class_only_where_the_loss_takes_classes(y, loss, how):
    np.savez("a.npz", x=np.zeros(400), y=y)
    assert loaded(ARRAYS, loss=loss).notes[0].endswith(how)
    if how == "at random":
        with pytest.raises(InputError, match=r"data\.split: class cannot be followed"):
            loaded(ARRAYS | {"split": "class"}, loss=loss)


@WITH_COLUMNS
def test_no_group_is_on_both_sides(data):
    keys = np.array([f"Patient {row % 30}" for row in range(300)] + ["giant"] * 100)
    save(keys)
    found = loaded(data | BY_GROUP)
    assert len(found.valid) == 40 and set(keys[found.valid.rows]).isdisjoint(keys[found.train.rows])
    assert "held out 40 of 400 samples for validation, by group: 4 of the 31 values of 'key'" in found.notes
    assert "'key' is not an input" in found.notes and not any("only x and y" in note for note in found.notes)
    save(keys[::-1])
    assert set(keys[::-1][loaded(data | BY_GROUP).valid.rows]) == set(keys[found.valid.rows])


@pytest.mark.parametrize("data", [TABLE, SENTENCES], ids=["table", "sentences"])
@pytest.mark.parametrize("forms", [("{}", "{:04}", "{}.0"), ("2024-01-{:02}", "2024-01-{:02} 00:00:00")])
def test_a_group_is_one_however_it_is_written(data, forms):
    save([form.format(group) for form in forms for group in range(1, 21)])
    assert any("by group: 2 of the 20 values" in note for note in loaded(data | BY_GROUP).notes)


@WITH_COLUMNS
@pytest.mark.parametrize("form", ["%d%m%Y", "%m%d%Y"])
def test_digits_that_end_in_the_year_are_no_times(data, form):
    save([(date(2023, 6, 10) + timedelta(9 * row)).strftime(form) for row in range(40)])
    with pytest.raises(InputError, match="'key' seems to hold dates with the year last"):
        loaded(data | BY_TIME)


def test_the_choice_of_groups_never_changes():
    save(np.arange(20))
    assert loaded(TABLE | BY_GROUP).valid.rows.tolist() == loaded(ARRAYS | BY_GROUP).valid.rows.tolist() == [8, 9]


@pytest.mark.parametrize(("fraction", "held"), [(0.01, 4), (0.99, 16)])
def test_each_side_gets_a_group_however_large_they_are(fraction, held):
    save(["Ann"] * 8 + [" ANN"] * 8 + ["Bo"] * 4)
    assert len(loaded(TABLE | BY_GROUP | {"valid_fraction": fraction}).valid) == held


def input_names(data):
    return [column["name"] for column in data.encoding.inputs["columns"]]


def test_a_group_is_an_input_only_if_asked_for_and_a_time_unless_ignored():
    save([row // 4 for row in range(40)])
    assert input_names(loaded(TABLE | BY_GROUP)) == input_names(loaded(TABLE | BY_TIME | {"ignore": "key"})) == ["x"]
    for keys in (BY_GROUP | {"numeric": "key"}, BY_TIME):
        found = loaded(TABLE | keys)
        assert input_names(found) == ["key", "x"] and any("'key' is an input too" in note for note in found.notes)


@WITH_COLUMNS
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%b %d, %Y", "%Y%m%d", "%Y-%m", "%m.%Y", "%b %Y"])
def test_the_latest_samples_are_held_out_and_equal_times_stay_together(data, form):
    steps = np.random.default_rng(0).permutation(np.arange(60) // 5)
    keys = [(date(2023, 6, 10) + timedelta(31 * step)).strftime(form) for step in steps.tolist()]
    save(keys)
    found = loaded(data | BY_TIME | {"valid_fraction": 0.15})
    assert found.valid.rows.tolist() == np.flatnonzero(steps >= 10).tolist()
    start, end = (keys[steps.tolist().index(step)] for step in (10, 11))
    assert f"held out 10 of 60 samples for validation, by time: 'key' from {start} to {end}" in found.notes


@pytest.mark.parametrize("times", [2**62 - np.arange(20), np.datetime64("2024-01-31") - np.arange(20)])
def test_arrays_of_times_keep_every_digit_and_may_lie_beside_mapped_files(times):
    for name, values in {"x": np.zeros(20), "y": np.zeros(20), "key": times}.items():
        np.save(f"train_{name}.npy", values)
    assert loaded(ARRAYS | BY_TIME | {"train": "train_x.npy"}).valid.rows.tolist() == [0, 1]


def test_scales_and_categories_come_from_the_training_rows():
    rows = "".join(f"{row},{'ab'[row % 2] if row < 18 else 'late'},{10 * row + 0.5}\n" for row in range(20))
    Path("t.csv").write_text("key,town,kind\n" + rows + ",a,\n")  # A row without a target needs no time.
    encoding = loaded(TABLE | BY_TIME).encoding
    key, town = encoding.inputs["columns"]
    assert (key["mean"], town["categories"], encoding.target_mean) == (8.5, ["a", "b"], [85.5])


@WITH_COLUMNS
@pytest.mark.parametrize(
    ("keys", "split", "message"),
    [
        (["a", "b", "", "NA"], BY_GROUP, r"(:4|sample 2) has no 'key', which data.split: group needs.*in 1 more"),
        ([1, 2, np.nan, 4], BY_TIME, r"(:4|sample 2) has no 'key', which data.split: time needs"),
        (["2024-01-01", "2024-01-02", "soon", "2024-01-04"], BY_TIME, r"(:4|sample 2): 'soon'.*a date or a number"),
        (["01/02/2024", "02/01/2024"] * 2, BY_TIME, "could start with the day or the month"),
        ([5] * 4, BY_TIME, "every sample has '5' for 'key'"),
        (["a"] * 4, BY_GROUP, "every sample has 'a' for 'key'"),
        ([1, 2, 3, 4], BY_GROUP | {"split_by": "kye"}, "no column 'kye'|arrays named kye"),
        ([1, 2, 3, 4], {"split": "group"}, "split: group needs split_by"),
        ([1, 2, 3, 4], {"split_by": "key"}, "split_by goes with"),
        ([1, 2, 3, 4], {"split": "class", "split_by": "key"}, "split_by goes with"),
        ([1, 2, 3, 4], BY_TIME | {"valid": "t.csv"}, "split has no effect, as valid is given"),
        ([1, 2, 3, 4], {"split": "random", "valid_fraction": 0}, "split has no effect, as valid_fraction is 0"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(data, keys, split, message):
    save(keys)
    with pytest.raises(InputError, match=message):
        loaded(data | split)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TABLE | {"target": "x", "split": "class"}, "the targets are not one class a sample"),
        (TABLE | BY_GROUP | {"split_by": "Kind"}, "names the target 'Kind'"),
        (ARRAYS | BY_GROUP | {"split_by": "y"}, "names the targets"),
        (SENTENCES | BY_GROUP | {"split_by": "label"}, "names the labels"),
        (SENTENCES | BY_GROUP | {"train": None}, "the sample data has none"),
        (SENTENCES | BY_GROUP | {"train": "plain.tsv"}, "Add a header"),
        (ARRAYS | BY_GROUP | {"train": "odd.npz", "split_by": "short"}, "x has 4 samples and short has 2"),
        (ARRAYS | BY_GROUP | {"train": "odd.npz", "split_by": "wide"}, "one number, date or text for each sample"),
        (ARRAYS | BY_GROUP | {"train": "odd.npz", "split_by": "names"}, r"Save names.astype\(str\)"),
        (IMAGES | {"split": "group"}, "needs split_by"),
        (IMAGES | {"split": "class", "valid": "pictures"}, "split has no effect"),
        ({"type": "digits", "split": "class", "valid_fraction": 0}, "split has no effect"),
        ({"type": "text", "split": "random"}, "unknown key"),
    ],
)
def test_a_split_that_does_not_suit_the_data_is_refused(data, message):
    save(np.arange(30))
    Path("plain.tsv").write_text("a\tone\nb\ttwo\n")
    four = np.arange(4)
    np.savez("odd.npz", x=four, y=four, short=four[:2], wide=np.eye(4), names=four.astype(object))
    with pytest.raises(InputError, match=message):
        loaded(data)


def test_a_run_is_scored_on_its_groups_and_predicts_without_them():
    save([f"shop {row % 7}" for row in range(70)])
    summary = trained(TABLE | BY_GROUP)
    assert evaluated() == summary["valid"] and summary["valid"]["count"] == 10
    Path("new.csv").write_text("x\n3\n")
    assert len(predicted("new.csv")) == 1
    with pytest.raises(InputError, match=r"data\.split was 'group', is 'time'"):
        de.Trainer(config_of(TABLE | {"split": "time", "split_by": "x"})).fit()


@WITH_COLUMNS
def test_accepted_data_is_split_by_the_same_rule(data):
    model = {"type": "text_classifier", "width": 2} if data is SENTENCES else {"type": "mlp", "hidden": [2]}
    config = config_of(data | BY_TIME, model=model)
    save(np.arange(20))
    de.Trainer(config).fit()
    save(np.arange(40) // 5)
    summary = de.Trainer(config, ["train.epochs=4"]).fit(accept_changed_data=True)
    assert summary["resumed_from"] and summary["valid"]["count"] == 5
    assert evaluated() == summary["valid"]
