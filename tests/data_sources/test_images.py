import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dist_engine as de
from data_sources.using_runs import config_of, evaluated, loaded, predicted, trained
from dist_engine.base.errors import InputError
from dist_engine.train.data.images import pictures as images
from dist_engine.train.data.images.pixels import decode
from dist_engine.train.step.batches import Batches

IMAGES = {"type": "images", "train": "pets", "resize": 8, "crop": 6, "flip": True}


@pytest.fixture
def pets():
    generator = np.random.default_rng(0)
    for channel, name in enumerate(("cat", "dog")):
        Path("pets", name, ".cache").mkdir(parents=True)
        for number in range(6):
            pixels = generator.integers(0, 60, (10 + number, 12, 3), np.uint8)
            pixels[..., channel] += 190
            Image.fromarray(pixels).save(f"pets/{name}/{number}.{'PNG' if number % 2 else 'jpg'}")
        for junk in ("._0.jpg", ".cache/1.png", "Thumbs.db", "notes.txt"):
            Path("pets", name, junk).write_text("junk")


def test_every_kind_of_image_becomes_upright_rgb():
    grey = np.array([[0, 50, 100], [150, 200, 250]], np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save("turned.png", exif=exif)
    Image.fromarray(grey).convert("P").save("palette.gif")
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.png")
    for name in ("turned.png", "palette.gif", "deep.png"):
        assert decode(Path(name), (2, 3), 3).tolist() == [grey.tolist()] * 3, name
    Image.new("RGBA", (3, 2), (9, 9, 9, 0)).save("clear.png")
    assert (decode(Path("clear.png"), (2, 3), 1) == 255).all()


def test_images_train_and_predict_by_name(pets):
    summary = trained(IMAGES, optimizer={"lr": 0.02}, train={"epochs": 20})
    rows = predicted("pets")
    assert [row["prediction"] for row in rows] == [Path(row["file"]).parent.name for row in rows] and len(rows) == 12
    assert predicted("pets/dog/1.PNG")[0]["prediction"] == "dog"
    assert evaluated() == summary["valid"] and evaluated("pets")["count"] == 12


def test_variation_follows_the_position_and_is_decoded_ahead(pets, monkeypatch):
    task = de.Trainer(config_of(IMAGES))._task

    def global_batch(step, workers):
        shares = [Batches(task, rank, workers).work(step).micro_batches for rank in range(workers)]
        return np.concatenate([part.x.numpy() for share in shares for part in share])

    assert np.array_equal(global_batch(1, 1), global_batch(1, 3))
    assert not np.allclose(global_batch(1, 1).sum(0), global_batch(2, 1).sum(0), atol=0.01)
    batches, threads = Batches(task, 0, 1).after(0), set()
    monkeypatch.setattr(images, "decode", lambda *given: threads.add(threading.current_thread()) or decode(*given))
    assert len(list(batches)) == 2 and threads and threading.current_thread() not in threads


def test_bad_images_and_empty_classes_are_named(pets):
    cut = Path("pets/dog/3.PNG")
    cut.write_bytes(cut.read_bytes()[:150])
    with pytest.raises(InputError, match=r"cannot read the image .*dog/3\.PNG"):
        loaded(IMAGES)
    Path("pets/bird").mkdir()
    with pytest.raises(InputError, match="bird holds no images"):
        loaded(IMAGES)
