"""Input past a limit of size or nesting is refused by name, before it costs time or memory."""

import gzip
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dist_engine as de
from data_sources.using_runs import config_of, loaded
from dist_engine.base import limits
from dist_engine.base.errors import InputError
from dist_engine.base.reading import files_under
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.config.loading import read_document
from dist_engine.train.data.images.files import opened
from dist_engine_launch.backends.ray.files import InputPath

DIGITS = {"type": "digits"}
DOUBLING = "[&a0 [1, 1], " + ", ".join(f"&a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 30)) + "]"


@pytest.fixture(autouse=True)
def with_little_memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(limits, "memory_limit", lambda: 2**23)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"name: {DOUBLING}\n? *a29\n: 1\n", "job.yaml:3: a key must be a word"),
        (f"? {DOUBLING}\n: 1\n", "a key must be a word"),
        (f"a: &a {'x' * 5000}\nb: [{'*a, ' * 100}]", "256 KB"),
    ],
    ids=["alias as a key", "list as a key", "long alias"],
)
def test_aliases_cannot_escape_the_limits(text, message):
    Path("job.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_document("job.yaml")


@pytest.mark.parametrize(
    "override",
    [f"name={DOUBLING}", "a." * 5000 + "b=1", "a." * 20 + "b=" + "[" * 20 + "]" * 20, "name=" + "x" * 300_000],
    ids=["aliases", "deep key", "deep in all", "long"],
)
def test_overrides_have_the_same_limits(override):
    with pytest.raises(InputError, match="a config may") as refusal:
        read_document("digits", [override])
    assert len(str(refusal.value)) < 400


def test_a_dict_that_holds_itself_is_refused():
    config = {}
    config["model"] = config
    with pytest.raises(InputError, match="32 levels deep"):
        read_document(config)


def test_a_run_opens_though_its_stored_config_has_outgrown_the_limit(monkeypatch):
    monkeypatch.setattr("dist_engine.train.config.document.MAX_VALUES", 20)
    Path("job.yaml").write_text("output: run\nmodel: {type: mlp, hidden: []}\ndata: {type: digits}\ntrain: {epochs: 1}")
    de.Trainer("job.yaml").fit(stop_after=1)
    assert de.Trainer("job.yaml").fit(stop_after=2)["resumed_from"] == 1
    assert SavedRun("run").config.model.type == "mlp"


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_json_is_refused_wherever_it_is(depth):
    deep = "[" * depth + "]" * depth
    config = config_of(DIGITS, report={"html": False})
    de.Trainer(config).fit(stop_after=1)
    for name in ("model.json", "metrics.jsonl", "summary.json", "run.json"):
        sound = Path("run", name).read_bytes()
        Path("run", name).write_text(deep)
        with pytest.raises(InputError, match=f"{name}(:1)?: JSON may be 100 levels deep"):
            de.Trainer(config).fit()
        Path("run", name).write_bytes(sound)
    Path("run/run.json").write_text(deep)
    with pytest.raises(ValueError, match="100 levels deep"):
        de.program.load("run/run.json")
    assert de.Trainer(config).fit(overwrite=True, stop_after=1)["steps"] == 1


def test_json_has_a_size_and_may_reach_its_depth(monkeypatch):
    Path("a.json").write_text("[" * 100 + "]" * 100)
    assert limits.read_json(Path("a.json"))
    monkeypatch.setattr(limits, "MAX_JSON_BYTES", 199)
    with pytest.raises(InputError, match="MB at most"):
        limits.read_json(Path("a.json"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"type": "mlp", "hidden": [10**400]}, "an MLP of these sizes would take"),
        ({"type": "mlp", "hidden": [800, 800]}, "training it would take 10 MB"),
        ({"type": "cnn", "channels": [10**6] * 2}, "a CNN of these sizes"),
        ({"type": "resnet", "blocks": 10**9}, "10,000 layers or blocks at most"),
        ({"type": "gpt", "depth": 10**9, "width": 4}, "10,000 layers or blocks at most"),
        ({"type": "gpt", "context": 10**12}, "a GPT of these sizes"),
        ({"type": "text_classifier", "vocabulary": 10**12}, "a text classifier of these sizes"),
    ],
)
def test_absurd_models_are_refused(model, message):
    with pytest.raises(InputError, match=f"model: .*{message}"):
        de.Trainer(config_of(DIGITS | {"images": True}, model=model))


def test_a_first_step_that_does_not_fit_is_refused():
    class Greedy(de.Callback):
        def on_start(self, run):
            np.empty(2**60, np.uint8)

    with pytest.raises(InputError, match=r"step 1 does not fit into memory.*micro_batch_size"):
        de.Trainer(config_of(DIGITS), callbacks=[Greedy()]).fit()


def test_links_may_not_loop_or_multiply():
    Path("pets/cat").mkdir(parents=True)
    Path("pets/cat/up").symlink_to("../..")
    with pytest.raises(InputError, match="cat/up makes a loop"):
        loaded({"type": "images", "train": "pets"})
    with pytest.raises(InputError, match="cat/up makes a loop"):
        InputPath(Path("pets"), is_code=False).files()
    for level in range(30):
        Path(str(level)).mkdir()
        for name in "ab":
            Path(str(level), name).symlink_to(f"../{level + 1}")
    with pytest.raises(InputError, match="more than 100 times"):
        files_under(Path("0"), lambda _: False)
    assert len(files_under(Path("27"), lambda _: False)) == 8


def write_blank_png(path, side, padding=0):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes(side * (1 + side // 8))))
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"") + bytes(padding))


def test_a_bomb_is_told_from_a_large_image():
    for name in ("cat", "dog"):
        Path("pets", name).mkdir(parents=True)
        Image.new("L", (2, 2)).save(f"pets/{name}/0.png")
    with pytest.raises(InputError, match="resize: should give 16,777,216 pixels at most"):
        loaded({"type": "images", "train": "pets", "resize": 10**30})
    write_blank_png("pets/cat/1.png", 8000)
    with pytest.raises(InputError, match=r"1\.png: 8000x8000 pixels in .* a decompression bomb"):
        loaded({"type": "images", "train": "pets"})
    write_blank_png("scan.png", 8000, padding=200_000)
    with opened(Path("scan.png")) as image:
        assert image.width == 8000


def test_files_that_unpack_beyond_the_memory_are_refused():
    np.savez_compressed("a.npz", x=np.zeros((2, 2**20)), y=np.arange(2))
    with pytest.raises(InputError, match=r"a\.npz, once unpacked, would take 16 MB"):
        loaded({"type": "arrays", "train": "a.npz"})
    for side, message in ((2**20, "would take"), (2, "does not hold the 8 bytes")):
        header = struct.pack(">4I", 0x803, side, side, side)
        Path("train-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + bytes(10**5)))
        with pytest.raises(InputError, match=message):
            loaded({"type": "fashion_mnist", "root": "."})
    Path("t.txt").touch()
    os.truncate("t.txt", 2**24)
    with pytest.raises(InputError, match=r"t\.txt would take 16 MB"):
        loaded({"type": "text", "train": "t.txt"})
    with pytest.raises(InputError, match="is a device"):
        loaded({"type": "text", "train": "/dev/zero"})
