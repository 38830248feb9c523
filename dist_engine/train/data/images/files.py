"""Reading image files."""

import errno
import hashlib
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.limits import within_memory
from dist_engine.base.reading import LASTING, retried
from dist_engine_ops.core.arrays import Array

# No others are opened, whatever a file holds: Pillow starts an outside program for some.
FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
SUFFIXES = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
BITS_PER_SAMPLE, PLANAR_CONFIGURATION, SAMPLE_FORMAT = 258, 284, 339  # TIFF tags.
OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
# For each layout of 16-bit colour, the one by which Pillow reads its low bytes.
LOW_BYTES = {"LA;16B": "RGBA"} | {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, other in OTHER_BYTE_ORDER.items()
}

# An image with more pixels or bytes than these is a decompression bomb if its file is that many times smaller.
LARGE_PIXELS = 50_000_000
LARGE_BYTES = 200_000_000
MAX_EXPANSION = 500
FAULTS_OF_THE_FILE = (None, errno.ENOENT, errno.EACCES, *LASTING)  # Pillow's own OSErrors have no number.
PIECES = 8

Result = TypeVar("Result")
Depth = Literal["integer", "float"]  # Of an image with more than 8 bits a channel.


class BadImageError(InputError):
    """The fault is the file's, and not the file system's or the host's."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"cannot read the image {path}: {cause}")
        self.cause = cause


def read_image(read: Callable[[], Result], path: Path) -> Result:
    """Calls `read`, and again if the file system fails."""

    def attempt() -> Result:
        try:
            if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would block.
                raise BadImageError(path, "it is not a regular file")
            return read()
        except (InputError, MemoryError):
            raise
        except OSError as error:
            if error.errno not in FAULTS_OF_THE_FILE:
                raise
            raise BadImageError(path, error.strerror or str(error)) from None
        except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
            raise BadImageError(path, str(error) or type(error).__name__) from None

    with within_memory(f"the image {path}"):
        return retried(attempt, path)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """A Pillow image, of which only the header has been read. It is for use within `read_image`."""
    with optional("PIL.Image", "images").open(path, formats=FORMATS) as image:
        pixels = image.width * image.height
        unpacked = pixels * len(image.getbands()) * (2 if depth_of(image) else 1)
        is_large = pixels > LARGE_PIXELS or unpacked > LARGE_BYTES
        if is_large and unpacked > MAX_EXPANSION * (size := path.stat().st_size):
            raise BadImageError(path, f"{image.width}x{image.height} pixels in {size:,} bytes are a decompression bomb")
        yield image


def file_checksum(path: Path, most: int) -> int:
    """Of a file with more than `most` bytes, its size and evenly spaced pieces count, from its start to its end."""
    size = path.stat().st_size
    length = most // PIECES
    starts = range(0, size, length) if size <= most else np.linspace(0, size - length, PIECES).astype(int).tolist()
    digest = hashlib.sha256(size.to_bytes(8))
    with path.open("rb") as file:
        for start in starts:
            file.seek(start)
            digest.update(file.read(min(length, size)))
    return int.from_bytes(digest.digest()[:8])


def upright(image: Any) -> Any:
    return optional("PIL.ImageOps", "images").exif_transpose(image)


def layout(image: Any) -> str:
    """Pillow's raw mode: how the file holds a pixel. It is known only until the image is decoded."""
    arguments = image.tile[0][3] if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def depth_of(image: Any) -> Depth | None:
    """None for 8 bits a channel."""
    if image.mode == "F":
        return "float"
    return "integer" if image.mode.startswith("I") or layout(image) in LOW_BYTES else None


def is_cut_to_8_bits(image: Any) -> bool:
    """The rare layouts of 16-bit colour of which Pillow gives only the upper half."""
    if image.format == "PPM":
        decoder, _, _, arguments = image.tile[0]
        return bool(image.mode == "RGB" and decoder != "raw" and arguments[-1] > 255)
    tags = getattr(image, "tag_v2", {})
    is_deep_colour = len(bits := tags.get(BITS_PER_SAMPLE, ())) > 1 and bits[0] > 8
    return is_deep_colour and (layout(image) not in LOW_BYTES or tags.get(PLANAR_CONFIGURATION) == 2)


def is_signed_8_bit(image: Any) -> bool:
    return bool(image.format == "TIFF" and image.mode == "L" and image.tag_v2.get(SAMPLE_FORMAT) == (2,))


def deep_pixels(path: Path, image: Any) -> tuple[Array, Array | None]:
    """The values as stored, [height, width, 1 or 3], and the opacity from 0 to 1 if there is any."""
    if image.mode == "F" or image.mode.startswith("I"):
        is_unsigned = image.format == "TIFF" and image.mode == "I" and image.tag_v2.get(SAMPLE_FORMAT, (1,)) == (1,)
        values = np.asarray(upright(image))[..., None]
        return values.view(np.uint32) if is_unsigned else values, None
    # Pillow keeps the high byte of 16-bit colour. Told that the bytes are in the other order, it gives the low one.
    stored = layout(image)
    with opened(path) as again:
        again.tile = [with_layout(tile, LOW_BYTES[stored]) for tile in again.tile]
        low = np.asarray(upright(again))
    values = 256 * np.asarray(upright(image), np.uint16) + (low[..., [1, 1, 1, 3]] if stored == "LA;16B" else low)
    return values[..., :3], values[..., 3:] / 65535 if image.mode == "RGBA" else None


def with_layout(tile: Any, mode: str) -> Any:
    arguments = (mode, *tile[3][1:]) if isinstance(tile[3], tuple) else mode
    return getattr(tile, "_make", tuple)((*tile[:3], arguments))  # Before Pillow 11, a tile is a plain tuple.
