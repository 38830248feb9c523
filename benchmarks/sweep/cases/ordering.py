"""Sorting and searching."""

import numpy as np

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import (
    MATRIX,
    ids,
    image,
    normal,
)

AXES = [(MATRIX, 0), (MATRIX, 1), (normal(32768, 10), 1), (image(4, 21, 64, 64), 1)]
DISTINCT = normal(256, 1000).then(lambda values: values.argsort(1).astype(np.float32))

CASES = [
    *(Case("argmax", f"x.argmax({axis})", x=x) for x, axis in AXES),
    Case("argmin", "x.argmin(1)", x=MATRIX),
    *(Case("argsort", f"x.sort({axis})", f"x.sort(dim={axis}, stable=True).values", x=x) for x, axis in AXES[:3]),
    Case("argsort", "x.argsort(descending=True)", "x.argsort(descending=True, stable=True)", x=normal(131072)),
    Case("argsort", "x.argsort()", "x.argsort(stable=True)", x=ids(10000, 131072)),
    *(Case("argsort", f"x.topk({count})", x=DISTINCT) for count in (5, 100)),
    Case("argsort", "x.topk(2)", x=normal(32768, 8)),
    Case("", "x.median(1, mode='min')", "x.median(1)", x=DISTINCT),
    Case("", "x.quantile(0.9, 1)", x=DISTINCT),
    *(Case("nonzero", "x.nonzero()", x=x.mask()) for x in (MATRIX, normal(262144))),
    Case("unique", "x.unique()", x=ids(10000, 131072)),
    Case("unique", "x.unique(return_inverse=True, return_counts=True)", x=ids(10000, 131072)),
    Case("searchsorted", "fw.searchsorted(bounds, x)", bounds=normal(256).then(np.sort), x=MATRIX),
    Case("searchsorted", "fw.searchsorted(bounds, x)", bounds=normal(2048, 64).then(np.sort), x=normal(2048, 64)),
]
