import numpy as np

from operators.sampling import Call, values

INSIDE = [Call(values(2, 3, low=-0.9, high=0.9)), Call(values())]
ABOVE_ONE = [Call(values(2, 3, low=1.2, high=9))]
IDS = np.array([3, 0, 3, 1, 3])
SEGMENTS = [
    Call(values(5, 2), IDS),
    Call(values(5), IDS.astype("int32"), count=6),
    Call(values(0, 2), IDS[:0], derivatives=1),
    Call(values(60, 3, 25), np.tile(IDS, 12)),
]

SAMPLES = {
    **dict.fromkeys(["tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "atanh", "erfinv", "shape_of"], INSIDE),
    **dict.fromkeys(["log2", "log10", "acosh"], ABOVE_ONE),
    "atan2": [Call(values(4, 1, 3), values(4, 1))],
    **dict.fromkeys(["segment_sum", "segment_max"], SEGMENTS),
    "neighbour_sum": [Call(values(4, 2), IDS, IDS[::-1] + 1, count=6), Call(values(60, 3, 25), IDS, IDS * 2, count=9)],
    "diagonal_view": [Call(values(2, 3, 3))],
}
