"""Images of any depth reach the model whole, on one scale."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from data_sources.using_runs import evaluated, loaded, predicted, trained
from dist_engine.base.errors import InputError
from dist_engine.train.data.images.pixels import Tones, decode

IMAGES = {"type": "images", "train": "all", "resize": 4, "channels": 1, "valid_fraction": 0}
RAMP = np.linspace(0, 1, 32).reshape(2, 4, 4)


def save(images, suffix="tif", folders="ab", root="all"):
    for number, pixels in enumerate(images):
        folder = Path(root, folders[number * len(folders) // len(images)])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number:02}.{suffix}")


def pixels_of(data):
    return data.train.batch(np.arange(len(data.train)))[0][:, 0]


@pytest.mark.parametrize(
    ("dtype", "suffix", "black", "white"),
    [
        ("uint16", "png", 0, 255),
        ("uint16", "png", 0, 1023),
        ("uint16", "tif", 0, 4095),
        ("uint16", "png", 0, 65535),
        ("uint16", "png", 29000, 31000),
        ("int32", "tif", 0, 255),
        ("int32", "tif", -1024, 3071),
        ("int32", "tif", 2**30, 2**30 + 31),
        ("float32", "tif", 0, 1),
        ("float32", "tif", -1e-6, 1e-6),
    ],
)
def test_every_level_is_kept(dtype, suffix, black, white):
    values = (black + RAMP * (white - black)).astype(dtype)
    save(values, suffix)
    data = loaded(IMAGES)
    np.testing.assert_allclose(pixels_of(data), (values.astype(float) - black) / (white - black), atol=1e-6)
    assert " is black and " in data.notes[0]


@pytest.mark.parametrize(("colour_type", "bands"), [(2, [0, 1, 2]), (4, [0, 0, 0]), (6, [0, 1, 2])])
def test_16_bit_colour_keeps_its_low_bytes(colour_type, bands):
    values = np.random.default_rng(0).integers(4096, size=(4, 4, {2: 3, 4: 2, 6: 4}[colour_type]))
    if colour_type > 2:
        values[..., -1] = 65535
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = b"IHDR" + struct.pack(">2I5B", 4, 4, 16, colour_type, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    Path("deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    found = decode(Path("deep.png"), (4, 4), 3, Tones({"integer": [0, 4095]}))
    np.testing.assert_allclose(found.transpose(1, 2, 0), values[..., bands] * 255 / 4095, atol=1e-4)


def save_tiff(name, values, compressed):
    """Little-endian and unsigned, in one strip. Pillow writes neither 16-bit colour nor unsigned 32 bits."""
    strip = zlib.compress(values.tobytes()) if compressed else values.tobytes()
    height, width, bands = values.shape
    tags = {256: width, 257: height, 258: 8 * values.itemsize, 259: 8 if compressed else 1, 262: 2 if bands > 1 else 1}
    tags |= {273: 8 + 2 + 12 * 9 + 4, 277: bands, 278: height, 279: len(strip)}
    entries = b"".join(struct.pack("<2H2I", tag, 3, 1, value) for tag, value in tags.items())
    Path(name).write_bytes(b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + strip)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(("dtype", "bands", "white"), [("<u2", 3, 4095), ("<u4", 1, 2**32 - 1)])
def test_unsigned_tiffs(dtype, bands, white, compressed):
    values = np.random.default_rng(0).integers(white, size=(4, 4, bands)).astype(dtype)
    save_tiff("deep.tif", values, compressed)
    found = decode(Path("deep.tif"), (4, 4), bands, Tones({"integer": [0, white]}))
    np.testing.assert_allclose(found.transpose(1, 2, 0), values / white * 255, atol=1e-4)


def test_mixed_depths_agree():
    grey = np.arange(0, 256, 17).reshape(4, 4)
    save([grey.astype("uint8"), (grey * 4095 // 255).astype("uint16"), (grey / 255).astype("float32")])
    np.testing.assert_allclose(pixels_of(loaded(IMAGES)), [grey / 255] * 3, atol=1e-6)


def test_a_hot_pixel_does_not_darken_the_rest():
    values = np.tile(RAMP * 1023, (10, 1, 1)).astype("uint16")
    values[3, 0, 0] = 65535
    save(values)
    data = loaded(IMAGES)
    assert pixels_of(data)[1].max() == pixels_of(data)[3].max() == 1
    assert "1 image(s), such as 'a/03.tif', are clipped" in data.notes[1]


def test_the_scale_is_fitted_on_training_images_and_reused(capsys):
    values = (RAMP * 4095).astype("uint16")
    save(values)
    save(values * 16, root="brighter")
    summary = trained(IMAGES | {"valid": "brighter", "valid_fraction": None})
    assert "4095 is white" in (said := capsys.readouterr().out) and "go far beyond" in said
    assert evaluated() == summary["valid"]
    both = predicted("all")
    assert float(predicted("all/a")[0]["probability"]) == pytest.approx(float(both[0]["probability"]))
    rescaled = predicted("brighter", "data.pixel_range=[0, 65520]")
    assert [row["probability"] for row in rescaled] == [row["probability"] for row in both]


def test_what_is_lost_is_named():
    values = RAMP.astype("float32")
    values[0, 1, 1] = np.nan
    save(values)
    Image.new("L", (4, 4)).save("all/b/stack.tif", save_all=True, append_images=[Image.new("L", (4, 4))])
    data = loaded(IMAGES)
    assert pixels_of(data)[0, 1, 1] == 0
    assert "NaN or infinite" in data.notes[1] and "'b/stack.tif', have several frames" in data.notes[2]


def test_white_drawings_get_a_black_background():
    opacity = (RAMP * 255).astype("uint8")
    save(np.stack([np.full_like(opacity, 255), opacity], -1), "png")
    np.testing.assert_allclose(pixels_of(loaded(IMAGES)), opacity / 255, atol=1e-6)


def test_each_folder_is_a_class():
    save([np.zeros((4, 4), "uint8")] * 5, folders=["1", "1.0", "A", "a", "cat"])
    data = loaded(IMAGES)
    assert data.encoding.classes == ["1", "1.0", "A", "a", "cat"] and data.train.y.tolist() == [0, 1, 2, 3, 4]
    save([np.zeros((4, 4), "uint8")] * 2, folders=["Cat", "a"], root="valid")
    with_valid = IMAGES | {"valid": "valid", "valid_fraction": None}
    data = loaded(with_valid)
    assert data.valid.y.tolist() == [4, 3] and "'Cat' = 'cat'" in data.notes[0]
    save([np.zeros((4, 4), "uint8")], folders=["cat"], root="valid")
    with pytest.raises(InputError, match="'Cat' is not in the training data"):
        loaded(with_valid)


def test_a_value_for_no_data_that_flattens_an_image_is_named():
    values = (100 * RAMP).astype("float32")
    values[:, 0, 0] = -9999
    save(values)
    assert any("nearly flat but for their lowest value" in note for note in loaded(IMAGES).notes)


def test_masks_of_zero_and_one_are_named():
    save((RAMP > 0.2).astype("uint8"), "png")
    assert any("2 image(s)" in note and "nearly black" in note for note in loaded(IMAGES).notes)


def test_signed_8_bit_pixels_are_named():
    save((RAMP * 255).astype("uint8"))
    Image.fromarray((RAMP[0] * 255).astype("uint8")).save("all/a/00.tif", tiffinfo={339: 2})
    assert any("1 image(s)" in note and "signed 8-bit" in note for note in loaded(IMAGES).notes)
