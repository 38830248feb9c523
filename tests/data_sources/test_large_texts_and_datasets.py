"""Text that is read by blocks, and users' Datasets that are not held or read through."""

import gzip
import json
from functools import lru_cache
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de
from data_sources.large_data import all_of, epoch_of
from data_sources.using_runs import config_of, loaded
from dist_engine.train.data import users_split

TEXT = {"type": "text", "train": "t.txt", "context": 8, "shuffle_mb": 0.004}


def test_bytes_by_blocks_are_the_windows_of_the_whole_text():
    Path("t.txt").write_bytes(np.random.bytes(20_000))
    Path("t.txt.gz").write_bytes(gzip.compress(Path("t.txt").read_bytes()))
    whole = loaded(TEXT | {"shuffle_mb": None, "valid_fraction": 0}).train
    for name in ("t.txt", "t.txt.gz"):
        data = loaded(TEXT | {"train": name})
        (x, y), (valid_x, valid_y) = all_of(data.train), all_of(data.valid)
        assert np.array_equal(np.vstack([x, valid_x]), whole.x) and np.array_equal(np.vstack([y, valid_y]), whole.y)
        assert len(valid_y) == 249 and sorted(map(bytes, epoch_of(data.train)[0])) == sorted(map(bytes, x))


@pytest.mark.parametrize("between", ["\r\n", " "])
def test_a_tokenizer_gets_whole_words_once(between):
    words = [f"wört{number}" for number in range(3000)]
    model = {"type": "WordLevel", "vocab": {word: at for at, word in enumerate(["?", *words])}, "unk_token": "?"}
    Path("tokenizer.json").write_text(json.dumps({"model": model, "pre_tokenizer": {"type": "WhitespaceSplit"}}))
    Path("t.txt").write_bytes(between.join(words).encode("utf-8-sig"))
    data = loaded(TEXT | {"tokenizer": "tokenizer.json"})
    x, y = (np.vstack(each) for each in zip(all_of(data.train), all_of(data.valid), strict=True))
    assert x[0, 0] == 1 and (np.diff(x.ravel()) > 0).all() and (y == x + 1).all() and x.size > 2500
    assert len(data.valid) == pytest.approx(len(x) / 10, rel=0.2)
    with pytest.raises(ValueError, match="utf-16 cannot be cut"):
        loaded(TEXT | {"encoding": "utf-16"})


class Fields(de.io.Dataset):
    def __init__(self, width, block_sizes=None):
        self.width, self.block_sizes = width, block_sizes
        self.read = []
        self.block = lru_cache(users_split.MIXED_BLOCKS)(lambda number: number)

    def __len__(self):
        return 600

    def __getitem__(self, index):
        self.read.append(index)
        self.block(index // 10)
        return np.float32([index, 1]), np.full(self.width, index / 600, "float32") if self.width else index % 3


@pytest.mark.parametrize("width", [0, 4])
def test_a_dataset_is_read_through_once_for_a_run(width, monkeypatch):
    monkeypatch.setattr(users_split, "COMPARED_SAMPLES", 20)
    first, second = Fields(width), Fields(width)
    options = {"train": {"max_steps": 4, "batch_size": 8}}
    trainer = de.Trainer(config_of(first, **options))
    baseline = trainer.fit(stop_after=2)["baseline"]
    assert set(first.read) == set(range(600)) and len(trainer._task.data.train.y) == (0 if width else 600)
    assert de.Trainer(config_of(second, **options)).fit(stop_after=3)["baseline"] == baseline
    assert len(set(second.read)) < 150


@pytest.mark.parametrize("step", [None, lambda model, batch: model(batch[0]).square().sum(1)])
def test_declared_blocks_are_read_together(step):
    dataset = Fields(4, [10] * 60)
    config = config_of({"train": dataset}, model=de.nn.Linear(2, 4), train={"epochs": 1, "batch_size": 20})
    trainer = de.Trainer(config | ({"step": step} if step else {}))
    dataset.read.clear()
    dataset.block.cache_clear()
    trainer.fit()
    assert sorted(dataset.read) == list(range(600)) and np.ptp(dataset.read[:20]) > 400
    assert dataset.block.cache_info().misses < 1.5 * 60
    with pytest.raises(ValueError, match=r"Fields\.block_sizes must be .* add up to its 600 samples"):
        de.Trainer(config_of({"train": Fields(4, [10] * 50)}, output="other"))


def test_masked_samples_are_named():
    with pytest.warns(UserWarning, match="list gives masked arrays"):
        next(iter(de.io.DataLoader([(np.ma.masked_equal([1.0, -9.0], -9), 0)])))
