"""Reductions and running sums."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import IMAGE, MATRIX, POINTS, TOKENS, normal

# All axes, the first, the last, a short one, a long one beside a short one, and the channels or pixels of images.
AXES = [(MATRIX, "[0, 1]"), (MATRIX, 0), (MATRIX, 1), (POINTS, 0), (POINTS, 1), (IMAGE, 1), (IMAGE, "[2, 3]")]
FEWER = [(MATRIX, 0), (MATRIX, 1), (POINTS, 1), (IMAGE, "[2, 3]")]
ONE_AXIS = [(MATRIX, 0), (MATRIX, 1), (POINTS, 1)]
NEAR_ONE = [(x.within(0.9, 1.1), axis) for x, axis in ONE_AXIS]

CASES = [
    *(Case("reduce_sum broadcast_to", f"x.sum({axes})", x=x) for x, axes in [*AXES, (IMAGE, "[0, 2, 3]"), (TOKENS, 1)]),
    *(Case("reduce_mean", f"x.mean({axes})", x=x) for x, axes in FEWER),
    *(Case("reduce_max", f"x.amax({axes})", x=x) for x, axes in AXES),
    *(Case("reduce_max", f"x.max({axis})", f"x.max({axis}).values", x=x) for x, axis in [*ONE_AXIS, (TOKENS, 1)]),
    Case("reduce_min", "x.amin(1)", x=MATRIX),
    *(Case("variance", f"x.var({axes})", x=x) for x, axes in FEWER),
    *(Case("standard_deviation", f"x.std({axes})", x=x) for x, axes in FEWER),
    *(Case("logsumexp", f"x.logsumexp({axes})", x=x) for x, axes in [*ONE_AXIS, (IMAGE, 1)]),
    *(Case("vector_norm", f"x.norm(2, {axes})", x=x) for x, axes in [*ONE_AXIS, (IMAGE, 1)]),
    Case("vector_norm", "x.norm()", x=IMAGE),
    *(Case("vector_norm", f"x.norm({order}, 1)", x=MATRIX) for order in (1, 3)),
    Case("", "F.normalize(x)", x=MATRIX),
    Case("", "F.cosine_similarity(x, y)", x=MATRIX, y=MATRIX),
    Case("", "fw.cdist(x, y)", x=normal(512, 64), y=normal(512, 64)),
    *(Case("reduce_prod", f"x.prod({axis})", x=x) for x, axis in NEAR_ONE),
    *(Case("cumsum", f"x.cumsum({axis})", x=x) for x, axis in [*ONE_AXIS, (IMAGE, 2)]),
    *(Case("cumprod", f"x.cumprod({axis})", x=x) for x, axis in NEAR_ONE[:2]),
    *(Case(f"reduce_{name}", f"x.{name}({axis})", x=x.mask()) for name in ("all", "any") for x, axis in ONE_AXIS),
    Case("reduce_sum", "x.sum(1)", x=MATRIX.mask()),
]
