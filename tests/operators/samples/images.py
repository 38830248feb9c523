import math

import numpy as np

from dist_engine_ops.nn.average_pooling import window_spans
from dist_engine_ops.nn.pooling import max_pool2d
from dist_engine_ops.nn.windows import Window
from operators.sampling import Call, values

# Input shape, output channels, window and groups.
CONVOLUTIONS = [
    ((1, 2, 4, 3), 2, Window((2, 2), (1, 1), ((1, 0), (0, 1))), 1),
    ((1, 4, 3, 3), 2, Window((2, 2), (2, 1), ((1, 1), (0, 0))), 2),
    ((3, 5, 9, 11), 17, Window((3, 2), (2, 3), ((2, 1), (0, 3)), (2, 1)), 1),
    ((2, 16, 6, 6), 32, Window((1, 1), (2, 2), ((0, 0), (0, 0))), 1),
    ((3, 37, 11, 11), 3, Window((3, 3), (1, 1), ((1, 1), (1, 1))), 1),  # More than one block of rows and of depth.
    # Winograd's method: odd sides, channels that fill no vector, several blocks, and any padding.
    ((3, 13, 13, 11), 35, Window((3, 3), (1, 1), ((1, 1), (1, 1))), 1),
    ((2, 40, 12, 9), 16, Window((3, 3), (1, 1), ((0, 1), (4, 0))), 1),
    # Sequences and volumes.
    ((2, 2, 7), 3, Window((3,), (2,), ((1, 2),), (2,)), 1),
    ((1, 2, 3, 2, 3), 2, Window((2, 1, 2), (2, 1, 1), ((1, 0), (0, 0), (0, 1)), (1, 1, 1)), 2),
    ((2, 3, 6, 5, 7), 5, Window((2, 3, 2), (2, 1, 3), ((1, 2), (1, 0), (0, 1)), (2, 1, 1)), 1),
    ((2, 5, 4, 5, 6), 3, Window((3, 3, 3), (1, 1, 1), ((1, 3), (1, 1), (0, 2)), (2, 1, 1)), 1),  # Winograd's.
    ((2, 25, 43), 26, Window((5,), (1,), ((7, 2),), (2,)), 1),  # Winograd's along one axis.
    ((1, 24, 10, 11), 33, Window((2, 4), (1, 1), ((1, 0), (0, 2)), (2, 1)), 1),
    ((2, 5, 3, 2), 3, Window((1, 1), (1, 1), ((0, 0), (0, 0))), 1),
    # Groups: of one channel, of so few that a vector holds several, and wider.
    ((3, 19, 7, 6), 19, Window((3, 2), (2, 1), ((1, 1), (3, 0)), (1, 2)), 19),
    ((1, 3, 140), 3, Window((5,), (1,), ((2, 2),), (1,)), 3),
    ((2, 14, 5, 4), 21, Window((3, 3), (1, 2), ((1, 1), (1, 1))), 7),
    ((2, 18, 5, 4), 70, Window((2, 3), (1, 2), ((1, 0), (1, 1))), 2),
]
POOLS = [
    ((1, 2, 4, 5), Window((2, 2), (2, 2), ((0, 0), (0, 0)))),
    ((2, 37, 7, 6), Window((3, 2), (2, 1), ((1, 2), (1, 0)))),
    ((2, 2, 5), Window((3,), (2,), ((1, 2),), (1,))),
    ((2, 3, 5, 4, 6), Window((3, 2, 4), (2, 1, 3), ((1, 2), (1, 0), (2, 0)), (1, 1, 1))),
]
CHANNELS = [(5, 3), (2, 3, 2, 2), (3, 2, 4), (4, 5, 9, 7), (3, 600)]
KEY = np.array([123, 456, 2**32 - 5], np.uint32)


def convolution_calls(shape, outputs, window, groups):
    x, weight = values(*shape), values(outputs, shape[1] // groups, *window.size)
    y = values(shape[0], outputs, *window.output_size(shape[2:]), high=0.9)
    return {
        "conv2d": Call(x, weight, values(outputs), window=window, groups=groups),
        "conv2d_transpose": Call(y, weight, values(shape[1]), size=shape[2:], window=window, groups=groups),
        "conv2d_correlation": Call(x, y, window=window, groups=groups),
    }


def pooling_calls(shape, window):
    y, winners = max_pool2d.kernel(values(*shape), window=window)
    spans = window_spans(shape[2:], window, ceil_mode=False, exclusive=True)
    return {
        "avg_pool2d": Call(values(*shape), window=window, ceil_mode=True, exclusive=False),
        "adaptive_avg_pool2d": Call(values(*shape), size=(3, 7, 2)[: window.rank]),
        "span_means": Call(values(*shape), spans=spans),
        "spread_means": Call(y, size=shape[2:], spans=spans),
        "max_pool2d": Call(values(*shape), window=window),
        "max_unpool2d": Call(y, winners, size=shape[2:], window=window),
        "winner_positions": Call(values(*shape).round(1), window=window),
        "checked_positions": Call(winners, count=24),
        "pick_winners": Call(values(*shape), winners, window=window),
    }


def channel_calls(shape):
    first, second, third = (values(shape[1], high=high) for high in (0.5, 0.7, 0.9))
    return {
        "batch_norm": Call(values(*shape) + 2, first, second, epsilon=1e-2),
        "group_norm": Call(values(*shape) + 2, first, second, groups=math.gcd(shape[1], 10), epsilon=1e-2),
        "channel_affine": Call(values(*shape), first, second, third),
    }


def point_calls(shape, points, settings):
    positions = [values(shape[0], *points, low=-2.0, high=length + 0.5) for length in shape[2:]]
    spread = Call(values(*shape[:2], *points), *positions, size=shape[2:], **settings)
    return Call(values(*shape), *positions, **settings), spread


SAMPLES = {"dropout": [Call(values(*shape), KEY, rate=0.4, scale=2.0) for shape in [(3, 40), (2, 3, 2, 2), ()]]}
SAMPLES["pad"] = [
    Call(values(2, 3, 3), widths=((0, 0), (2, 1), (0, 2)), mode=mode, value=0.5)
    for mode in ("constant", "reflect", "edge", "wrap")
]
SAMPLES["pad"].append(Call(values(1, 2, 3).swapaxes(1, 2), widths=((0, 0), (0, 0), (5, 1)), mode="wrap", value=0.0))
POINTS = [
    ((1, 2, 3, 2), (2,), {"orders": (0, 0), "margin": 0, "nearest": False}),
    ((2, 19, 4, 3, 5), (3, 2), {"orders": (0, 1, 0), "margin": 1, "nearest": False}),
    ((2, 1, 3, 4), (1, 3), {"orders": (0, 0), "margin": 1, "nearest": True}),
]
SAMPLES["sample_points"], SAMPLES["spread_points"] = zip(*(point_calls(*case) for case in POINTS), strict=True)
PATCHES = Window((2, 3), (2, 1), ((1, 0), (2, 1)), (2, 1))
SAMPLES["unfold"] = [Call(values(2, 2, 4, 3), window=PATCHES)]
SAMPLES["fold"] = [
    Call(values(1, 12, 8), size=(4, 3), window=PATCHES),
    Call(values(2, 12, 4), size=(6, 4), window=PATCHES._replace(stride=(3, 3))),
]
for found in (
    *(convolution_calls(*case) for case in CONVOLUTIONS),
    *(pooling_calls(*case) for case in POOLS),
    *map(channel_calls, CHANNELS),
):
    for name, call in found.items():
        SAMPLES.setdefault(name, []).append(call)
