"""Finding and decoding image files."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine_ops.core.arrays import Array

# No others are opened, whatever a file holds: Pillow starts an outside program for some.
FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
SUFFIXES = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


def visible_files(folder: Path) -> list[Path]:
    """At any depth, in order of their paths."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not is_hidden(name)]
        found += [Path(parent, name) for name in names if not is_hidden(name)]
    return sorted(found)


def decode(path: Path, size: tuple[int, int], channels: int, header_only: bool = False) -> Array:
    """Bytes [channels, height, width]: upright, scaled to cover `size`, and trimmed to it about the centre."""
    pillow, operations = optional("PIL.Image", "images"), optional("PIL.ImageOps", "images")
    try:
        with pillow.open(path, formats=FORMATS) as image:
            if header_only:
                return np.zeros(0)
            image.draft(None, (2 * max(size),) * 2)  # A large JPEG decodes much faster at a fraction of its size.
            upright = opaque(operations.exif_transpose(image), pillow).convert("L" if channels == 1 else "RGB")
            pixels = np.asarray(operations.fit(upright, size[::-1], pillow.Resampling.BICUBIC))
    except (OSError, ValueError, SyntaxError, EOFError, pillow.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {path}: {error}") from None
    return pixels.reshape(*size, channels).transpose(2, 0, 1)


def opaque(image: Any, pillow: Any) -> Any:
    """With 8 bits a channel, and white where it was transparent."""
    if image.mode == "F":
        raise ValueError("its pixels are floats, which have no fixed range. Save them as arrays.")
    if image.mode.startswith("I"):  # Pillow's own conversion would clip 16 bits to 255.
        return pillow.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        return pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image
