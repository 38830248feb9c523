"""Looking through a set of images, to choose their tones and to say what a model will not see."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from dist_engine.base.messages import listed
from dist_engine.comm.communicator import Communicator
from dist_engine.train.data.images.files import (
    BadImageError,
    Depth,
    deep_pixels,
    depth_of,
    is_cut_to_8_bits,
    is_signed_8_bit,
    opened,
    read_image,
)
from dist_engine.train.data.images.pixels import WHITE, Tones
from dist_engine_ops.core.arrays import Array

MEASURED = 20_000  # Of more images, evenly spaced ones are measured: the same on any number of workers.
BACKGROUNDS = {"white": WHITE, "black": 0, "grey": 128}  # In order of preference.
FAINT = 1 / 16  # Of the range from black to white.
SET_RANGE = "data.pixel_range sets [black, white]"


@dataclass(slots=True)
class ImageFinding:
    """About one image."""

    row: int
    name: str
    depth: Depth | None
    extremes: tuple[float, float] | None = None  # Of the finite values of a deep image.
    visible: tuple[int, int] | None = None  # The darkest and lightest of an 8-bit image that is partly transparent.
    loss: str = ""
    fault: str = ""  # Why it cannot be read.

    def vanishes_on(self, background: int) -> bool:
        return self.visible is not None and all(abs(each - background) < FAINT * WHITE for each in self.visible)


def survey(files: list[Path], group: Communicator | None = None) -> list[ImageFinding]:
    """Of the images that are not plain 8-bit ones. With a `group`, every rank calls it, and they share the work."""
    stride = -(-len(files) // MEASURED)

    def examined(rows: range) -> list[ImageFinding]:
        findings = (examine(row, files[row], measure=row % stride == 0) for row in rows)
        return [each for each in findings if each.depth or each.visible or each.loss or each.fault]

    if group is None:
        return examined(range(len(files)))
    own = group.agreeing(lambda: examined(range(group.rank, len(files), group.size)))
    return sorted((each for share in group.all_gather_object(own) for each in share), key=lambda each: each.row)


def examine(row: int, path: Path, measure: bool) -> ImageFinding:
    try:
        return read_image(lambda: finding_of(row, path, measure), path)
    except BadImageError as error:
        return ImageFinding(row, path.name, None, fault=error.cause)


def finding_of(row: int, path: Path, measure: bool) -> ImageFinding:
    with opened(path) as image:
        found = ImageFinding(row, f"{path.parent.name}/{path.name}", depth_of(image))
        if is_cut_to_8_bits(image):
            found.loss = "have 16-bit colour in a layout of which only the upper 8 bits are read"
        elif image.format != "MPO" and getattr(image, "is_animated", False):  # A camera's JPEG may hold a preview.
            found.loss = "have several frames, of which only the first is read"
        elif is_signed_8_bit(image):
            found.loss = "have signed 8-bit pixels, of which the negative ones are read as light"
        if measure and found.depth:
            values = deep_pixels(path, image)[0]
            if len(finite := values[np.isfinite(values)]):
                found.extremes = float(finite.min()), float(finite.max())
                if is_flat_above_lowest(finite):
                    found.loss = f"are nearly flat but for their lowest value, which may mean no data. {SET_RANGE}"
            if len(finite) < values.size:
                found.loss = "have pixels that are NaN or infinite, which count as black"
        elif measure and image.has_transparency_data:
            pixels = np.asarray(image.convert("RGBA"))
            if not (opacity := pixels[..., 3]).any():
                found.loss = "are wholly transparent"
            elif opacity.min() < WHITE:
                shown = pixels[opacity > 0][:, :3]
                found.visible = int(shown.min()), int(shown.max())
        elif measure and image.mode == "L" and image.format != "JPEG" and 0 < image.getextrema()[1] < FAINT * WHITE:
            found.loss = "are nearly black, as masks of 0 and 1 are"
    return found


def is_flat_above_lowest(values: Array) -> bool:
    above = values[values > values.min()].astype(np.float64)
    return bool(len(above) and 0 < np.ptp(above) < FAINT * (above.min() - values.min()))


def fitted_tones(
    findings: list[ImageFinding], images: int, given: tuple[float, float] | None
) -> tuple[Tones, list[str]]:
    """For the findings among that many training `images`, with lines that say what was decided."""
    name, background = min(BACKGROUNDS.items(), key=lambda item: sum(each.vanishes_on(item[1]) for each in findings))
    tones = Tones(background=background)
    notes = [f"transparency becomes {name}, as some images would vanish on white"] * (background != WHITE)
    shallow = images - sum(each.depth is not None for each in findings)
    if given:
        tones.fix_range(given)
        notes += ["data.pixel_range is not used: all training images have 8 bits"] * (shallow == images)
    for depth in get_args(Depth):
        deep = [each for each in findings if each.depth == depth]
        if extremes := [each.extremes for each in deep if each.extremes]:
            if not given:
                low, high, has_outliers = common_extremes(extremes)
                tones.ranges[depth] = black_and_white(low, high, depth, beside_8_bits=shallow > 0)
                tones.clip |= has_outliers
            (black, white) = tones.range_of(depth)
            others = f"; {shallow:,} images of 8 bits run from 0 to 255" * (shallow > 0)
            scale = f"{black:.10g} is black and {white:.10g} is white{others}"
            notes.append(f"in {len(deep):,} {depth} images of over 8 bits, {scale}. {SET_RANGE}")
    return tones, notes


def common_extremes(extremes: list[tuple[float, float]]) -> tuple[float, float, bool]:
    """The lowest and highest values, and whether outliers were passed over: a hot pixel must not darken all images."""
    lows, highs = (sorted(side) for side in zip(*extremes, strict=True))
    few = math.ceil(len(extremes) / 100) if len(extremes) >= 20 else 0
    low, high = lows[few], highs[-1 - few]
    if 0 < 4 * (high - low) < highs[-1] - lows[0]:
        return low, high, True
    return lows[0], highs[-1], False


def black_and_white(low: float, high: float, depth: Depth, beside_8_bits: bool) -> list[float]:
    """The range of the fewest bits that hold the values, unless they are negative or fill little of it."""
    full = 1 if depth == "float" and high <= 1 else 2 ** max(math.ceil(high).bit_length(), 8) - 1
    if low >= 0 and (beside_8_bits or low == high or 4 * (high - low) >= full):
        return [0.0, float(full)]
    return [low, high if high > low else 0.0]


def survey_notes(findings: list[ImageFinding], tones: Tones) -> list[str]:
    named: dict[str, list[str]] = {}
    for each in findings:
        for remark in filter(None, (each.loss, tone_remark(each, tones))):
            named.setdefault(remark, []).append(each.name)
    return [f"{len(names):,} image(s), such as {listed(names[:2])}, {remark}" for remark, names in named.items()]


def tone_remark(found: ImageFinding, tones: Tones) -> str:
    if found.vanishes_on(tones.background):
        return "have the colour of the background that shows through them"
    if found.depth is None or found.extremes is None:
        return ""
    (low, high) = found.extremes
    (black, white) = tones.range_of(found.depth)
    scale = f"the scale from {black:.10g} to {white:.10g}. {SET_RANGE}"
    if found.depth not in tones.ranges:
        return f"have {found.depth} pixels of over 8 bits, unlike the training images, and are read on {scale}"
    margin = 0 if tones.clip else (white - black) / 2
    if low < black - margin or high > white + margin:
        return f"{'are clipped to' if tones.clip else 'go far beyond'} {scale}"
    if high < black + FAINT * (white - black):
        return f"are nearly black on {scale}"
    return f"are nearly flat on {scale}" if 0 < high - low < FAINT**2 * (white - black) else ""
