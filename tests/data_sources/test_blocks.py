"""The order by blocks, the decoded blocks on disk, and what is known of targets that are not held."""

import gc
import os
import tempfile
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dist_engine as de
from data_sources.large_data import SMALL, all_of, epoch_of, fields, fields_section, write_fields
from data_sources.using_runs import config_of, evaluated, loaded
from dist_engine.base.errors import RunError
from dist_engine.train.data.blocks.cache import BlockCache
from dist_engine.train.data.blocks.order import BlockOrder
from dist_engine.train.data.blocks.split import window_count
from dist_engine.train.data.scratch import Scratch, prefix
from dist_engine.train.data.target_summary import TargetSummary
from dist_engine.train.data.variables.blocks import ArrayBlocks

STORED_ORDER = [0, 14, 15, 1, 13, 3, 4, 12, 2, 10, 8, 11, 9, 5, 7, 6]


@pytest.fixture(autouse=True)
def scratch_root(tmp_path, monkeypatch):
    (root := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(root))
    return root


@pytest.fixture
def reads(monkeypatch):
    """How often each block has been read, with its inputs or without."""
    counts = Counter()
    read = ArrayBlocks.read

    def counting(self, block, with_inputs):
        counts[block, with_inputs] += 1
        return read(self, block, with_inputs)

    monkeypatch.setattr(ArrayBlocks, "read", counting)
    return counts


def samples_of(order, seed, epoch, positions):
    return [
        int(order.starts[found.blocks[run]] + found.firsts[run] + place)
        for found, picks in order.rounds(seed, epoch, positions)
        for run, place in zip(*np.divmod(picks, order.run_length), strict=True)
    ]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 30), min_size=1, max_size=20).filter(any), *[st.integers(1, 7)] * 4)
def test_an_epoch_has_each_sample_once_however_it_is_asked_for(sizes, windows, run_length, round_runs, batch):
    total = sum(sizes)
    whole = samples_of(BlockOrder(np.array(sizes), windows, run_length, round_runs), 3, 1, range(total))
    assert sorted(whole) == list(range(total))
    order = BlockOrder(np.array(sizes), windows, run_length, round_runs)
    for start in reversed(range(0, total, batch)):
        assert samples_of(order, 3, 1, range(start, min(start + batch, total))) == whole[start : start + batch]


def test_the_order_is_the_one_that_runs_have_stored_and_changes_with_seed_and_epoch():
    order = BlockOrder(np.array([5, 0, 3, 4, 4]), 2, 2, 3)
    assert samples_of(order, 7, 0, range(16)) == STORED_ORDER
    assert STORED_ORDER not in (samples_of(order, 7, 1, range(16)), samples_of(order, 8, 0, range(16)))


def test_batches_of_sorted_data_are_as_mixed_as_those_of_a_full_shuffle():
    sizes = np.full(640, 1000)
    order = BlockOrder(sizes, 20, 100, 80)
    labels = np.array(samples_of(order, 0, 0, range(64_000))) * 10 // sizes.sum()
    shuffled = np.random.permutation(sizes.sum())[:64_000] * 10 // sizes.sum()

    def distance(classes):
        return np.mean([np.abs(np.bincount(each, minlength=10) / 64 - 0.1).sum() for each in classes.reshape(-1, 64)])

    assert distance(labels) < 1.4 * distance(shuffled)


def test_every_window_has_each_label_that_has_a_block_for_each():
    labels = np.tile(np.arange(10), 4)
    order = BlockOrder(np.full(40, 5), 3, 1, 1, labels)
    windows = [order.window(0, epoch, number) for epoch in range(20) for number in range(3)]
    assert all(set(np.bincount(labels[blocks], minlength=10)) == {1, 2} for blocks in windows)
    assert len({frozenset(blocks) for blocks in windows}) == 60 and sorted(np.concatenate(windows[:3])) == list(
        range(40)
    )


def test_large_blocks_get_a_larger_window_if_they_are_sorted():
    row_groups = np.full(400, 2**20)
    assert window_count(np.full(10_000, 2**13), 128, None, is_sorted=True) == 40
    assert [window_count(row_groups, 128, None, is_sorted) for is_sorted in (False, True)] == [50, 25]
    assert window_count(row_groups, 128, 8192, is_sorted=False) == 7
    assert window_count(row_groups[:1], 2**20, None, is_sorted=False) == 1


def test_a_block_is_read_once_an_epoch_and_few_are_on_the_disk(reads, scratch_root):
    train = loaded(fields_section(write_fields("h5"), valid_fraction=0, shuffle_mb=0.01)).train
    reads.clear()
    most = 0
    for step, start in enumerate(range(0, 1500, 10), 1):
        train.drawn(np.arange(start, start + 10), de.train.data.splits.Draw(0, 0, step, range(0)))
        most = max(most, len(list(scratch_root.glob("*/*"))))
    assert set(reads.values()) == {1} and 60 <= len(reads) < 90
    assert 0 < most < 50


def test_a_block_that_is_given_up_as_the_background_reaches_it_is_not_read(monkeypatch, scratch_root):
    scratch, decoded, finished = Scratch(), [], threading.Event()
    cache = BlockCache(scratch, "blocks", lambda block: decoded.append(block) or [np.zeros(1)])
    make = scratch.make

    def overtaken(name, write, wait):
        if name == "blocks-1":
            cache.want([2])
        make(name, write, wait)
        if name == "blocks-2":
            finished.set()

    monkeypatch.setattr(scratch, "make", overtaken)
    cache.want([1])
    assert finished.wait(60) and decoded == [2]
    cache.clear()


def test_a_resume_scans_nothing_and_reads_only_where_it_is(reads):
    config = config_of(fields_section(write_fields("h5"), shuffle_mb=0.01), train={"epochs": 1, "batch_size": 30})
    de.Trainer(config).fit(stop_after=40)
    assert sum(count for (_, with_inputs), count in reads.items() if not with_inputs) == 120
    reads.clear()
    assert de.Trainer(config).fit(stop_after=42)["resumed_from"] == 40
    assert all(with_inputs for _, with_inputs in reads) and 0 < len(reads) < 45
    reads.clear()
    assert evaluated()["count"] == 300 and all(with_inputs for _, with_inputs in reads)
    Path("run/scans.safetensors").write_bytes(b"damaged")
    assert de.Trainer(config).fit()["status"] == "finished"


def test_overwriting_scans_anew_and_changed_data_is_refused_or_accepted():
    arrays = fields()
    config = config_of(fields_section(write_fields("h5", arrays), **SMALL), train={"max_steps": 4})
    first = de.Trainer(config).fit(stop_after=2)
    arrays["velocity"][1::25] += 100  # No comparison reads these samples.
    write_fields("h5", arrays)
    assert de.Trainer(config).fit(overwrite=True, stop_after=2)["baseline"]["rmse"] > 3 * first["baseline"]["rmse"]
    write_fields("h5", fields(3100))
    with pytest.raises(ValueError, match="the data has changed"):
        de.Trainer(config).fit()
    assert de.Trainer(config).fit(accept_changed_data=True)["valid"]["count"] == 310


@pytest.mark.parametrize(
    ("form", "file"), [("npz", "f/7.npz"), ("h5", "f.h5"), ("cdf", "f.cdf"), ("zarr", "f.zarr/pressure/c/5/0/0")]
)
def test_a_file_that_goes_bad_in_a_run_is_named(form, file):
    train = loaded(fields_section(write_fields(form), **SMALL)).train
    train.first_sample()  # It is open now.
    Path(file).unlink() if form == "zarr" else os.truncate(file, Path(file).stat().st_size // 2)
    with pytest.raises(RunError, match=rf"{file.replace('zarr/', 'zarr.*')}.*the same command resumes"):
        epoch_of(train)


def test_scratch_goes_with_its_last_user_or_with_the_next_job(scratch_root):
    (scratch_root / f"{prefix()}killed").mkdir()
    first, second = Scratch("job"), Scratch("job")
    first.make("file", lambda file: file.write(b"first"))
    second.make("file", lambda file: file.write(b"second"))
    assert [path.name for path in scratch_root.iterdir()] == [f"{prefix()}job"]
    del first
    gc.collect()
    assert second.path("file").read_bytes() == b"first"
    del second
    assert not list(scratch_root.iterdir())


def test_a_full_disk_is_named_and_leaves_no_half_file(scratch_root):
    def write(file):
        with Path("/dev/full").open("wb", buffering=0) as full:
            full.write(b"x")

    scratch = Scratch()
    with pytest.raises(ValueError, match=r"cannot write to .*tmp: No space left on device. Set TMPDIR"):
        scratch.make("file", write)
    assert not list(scratch_root.glob("*/*"))


def test_summaries_of_parts_add_up():
    y = np.random.normal(1e6, 1, (50, 3))
    rows = np.arange(50)
    total = TargetSummary.of(y[:7], rows[:7]) + TargetSummary.of(y[7:], rows[7:])
    np.testing.assert_allclose([total.mean, total.squares], [y.mean(0), 50 * y.var(0)])
    assert total.highest == (y.max(1).argmax(), y.max()) and total.not_class == (0, y[0, 0])
    labels = TargetSummary.of(np.array([1, -100, 0]), rows) + TargetSummary.of(np.array([4, 1]), rows[3:])
    assert labels.counts.tolist() == [1, 2, 0, 0, 1] and labels.not_class is None and not labels.is_zero_or_one


def test_the_baseline_and_class_weights_of_large_data_are_exact():
    arrays = fields() | {"velocity": (np.arange(3000) % 7 == 0).astype(int)}
    section = fields_section(write_fields("h5", arrays), **SMALL)
    loss = {"type": "cross_entropy", "class_weights": "balanced"}
    trainer = de.Trainer(config_of(section, loss=loss, train={"max_steps": 1}))
    data = trainer._task.data
    assert trainer.fit()["baseline"]["accuracy"] == pytest.approx(1 - all_of(data.valid)[1].mean())
    np.testing.assert_allclose(data.encoding.class_weights[0], len(data.train) / 2 / np.bincount(all_of(data.train)[1]))
