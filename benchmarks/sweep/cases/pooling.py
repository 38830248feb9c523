"""Pooling."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import IMAGE, SIGNAL, VOLUME, Built, image

WINNERS = Built("F.max_pool2d(big, 2, return_mask=True)[1]", "F.max_pool2d(big, 2, return_indices=True)[1]")

CASES = [
    Case("max_pool2d max_unpool2d", "F.max_pool2d(x, 2)", x=IMAGE),
    Case("max_pool2d", "F.max_pool2d(x, 3, 2, 1)", x=IMAGE),
    Case(
        "winner_positions", "F.max_pool2d(x, 2, return_mask=True)", "F.max_pool2d(x, 2, return_indices=True)", x=IMAGE
    ),
    Case("checked_positions", "F.max_unpool2d(x, at, 2)", x=image(8, 64, 14, 14), big=IMAGE.constant(), at=WINNERS),
    Case("", "F.max_pool1d(x, 2)", x=SIGNAL),
    Case("", "F.max_pool3d(x, 2)", x=VOLUME),
    Case("", "F.adaptive_max_pool2d(x, 1)", x=IMAGE),
    Case("avg_pool2d span_means spread_means", "F.avg_pool2d(x, 2)", x=IMAGE),
    Case("avg_pool2d", "F.avg_pool2d(x, 3, 1, 1, exclusive=False)", "F.avg_pool2d(x, 3, 1, 1)", x=IMAGE),
    Case("", "F.avg_pool1d(x, 2)", x=SIGNAL),
    Case("", "F.avg_pool3d(x, 2)", x=VOLUME),
    *(Case("adaptive_avg_pool2d", f"F.adaptive_avg_pool2d(x, {size})", x=IMAGE) for size in (1, 6)),
]
UNTIMED = {"pick_winners": "it serves only the second derivative of max pooling"}
