"""Padding, resizing and patches."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import IMAGE, PHOTO, SIGNAL, VOLUME, image, normal

GRID = normal(8, 28, 28, 2).within(-1, 1)

CASES = [
    *(
        Case("pad", f"F.pad(x, [1, 1, 1, 1], '{mode}')", x=IMAGE)
        for mode in ("constant", "reflect", "replicate", "circular")
    ),
    Case("pad", "F.pad(x, [4, 0])", x=SIGNAL),
    *(
        Case("resize_axis", f"F.interpolate(x, scale_factor=2, mode='{mode}')", x=IMAGE)
        for mode in ("nearest", "bilinear", "bicubic")
    ),
    Case("resize_axis", "F.interpolate(x, [96, 96], mode='bilinear')", x=PHOTO),
    Case(
        "resize_axis",
        "F.interpolate(x, scale_factor=2, mode='linear', data_format='NCW')",
        "F.interpolate(x, scale_factor=2, mode='linear')",
        x=SIGNAL,
    ),
    Case("resize_axis", "F.interpolate(x, scale_factor=2, mode='trilinear')", x=VOLUME),
    Case("unfold", "F.unfold(x, 3, paddings=1)", "F.unfold(x, 3, padding=1)", x=image(8, 16, 28, 28)),
    Case("unfold", "F.unfold(x, 16, 16)", "F.unfold(x, 16, stride=16)", x=PHOTO),
    Case("fold", "F.fold(x, [28, 28], 3, paddings=1)", "F.fold(x, [28, 28], 3, padding=1)", x=normal(8, 144, 784)),
    Case("", "F.pixel_shuffle(x, 2)", x=IMAGE),
    Case("", "F.channel_shuffle(x, 4)", x=IMAGE),
    Case("sample_points spread_points", "F.grid_sample(x, grid, align_corners=True)", x=IMAGE, grid=GRID),
    Case("", "F.grid_sample(x, grid, align_corners=True)", x=PHOTO, grid=normal(8, 128, 128, 2).within(-1, 1)),
]
