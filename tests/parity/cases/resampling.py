import itertools

import numpy as np

from parity.awkward import both_ways, forward
from parity.inputs import uniform

LINE, IMAGE, VOLUME = uniform(1, 2, 5), uniform(1, 1, 3, 4), uniform(1, 1, 2, 3, 2)
ALIGNMENTS = [{}, {"align_corners": True}]


def case_interpolate_to_a_size(fw):
    resize = fw.nn.functional.interpolate
    calls = [("linear", LINE, [3]), ("bilinear", IMAGE, [5, 2]), ("trilinear", VOLUME, [3, 2, 3])]
    return [
        *(
            both_ways(fw, resize, x, size=size, mode=mode, **options)
            for (mode, x, size), options in itertools.product(calls, [*ALIGNMENTS, {"align_mode": 1}])
        ),
        *(both_ways(fw, resize, IMAGE, size=[2, 7], mode="bicubic", **options) for options in ALIGNMENTS),
        *(both_ways(fw, resize, x, size=size, mode="area") for _, x, size in calls),
        *(both_ways(fw, resize, x, size=size) for _, x, size in calls[1:]),
    ]


def case_interpolate_by_a_factor(fw):
    resize = fw.nn.functional.interpolate
    return [
        both_ways(fw, resize, IMAGE, scale_factor=factor, mode=mode, recompute_scale_factor=recompute)
        for mode, factor, recompute in itertools.product(["nearest", "bilinear"], [1.1, [1.2, 0.6]], [None, True])
    ]


def case_antialias(fw):
    return [
        both_ways(fw, fw.nn.functional.interpolate, uniform(1, 1, 2, 7), size=[3, 2], mode=mode, antialias=True, **more)
        for mode, more in itertools.product(["bilinear", "bicubic"], ALIGNMENTS)
    ]


def case_one_pixel(fw):
    calls = [("linear", LINE), ("bilinear", IMAGE), ("bicubic", IMAGE), ("trilinear", VOLUME)]
    return [forward(fw, fw.nn.functional.interpolate, x, size=[1] * (x.ndim - 2), mode=mode) for mode, x in calls]


def case_nearest_rounds_whole_positions(fw):
    resize, numbers = fw.nn.functional.interpolate, np.arange(31).reshape(1, 1, 1, -1)
    return [
        *(forward(fw, resize, numbers, scale_factor=[1, factor]) for factor in (1.1, 2.3, 0.7)),
        forward(fw, resize, numbers[..., :26], size=[1, 22]),
    ]


def case_forms_of_sizes_and_formats(fw):
    F, x = fw.nn.functional, fw.to_tensor(IMAGE)
    return [
        F.interpolate(x, fw.to_tensor([2, 3], "int32")),
        F.interpolate(x, [fw.to_tensor([2]), 3], mode="BILINEAR"),
        F.interpolate(x, scale_factor=fw.to_tensor([1.0, 0.5])),
        F.interpolate(x.astype("float64"), [2, 2], mode="bicubic", data_format="NHWC"),
        F.interpolate(fw.to_tensor(LINE), [3], mode="linear", data_format="NWC"),
        F.upsample(fw.to_tensor(VOLUME), [1, 3, 2], None, "trilinear", True, 0, "NDHWC"),
    ]


def case_grid_sample(fw):
    # Far enough out to be reflected twice.
    inputs = [(uniform(2, 2, 2, 3), uniform(2, 1, 3, 2, seed=1) * 4), (VOLUME, uniform(1, 1, 2, 2, 3, seed=2) * 1.4)]
    return [
        both_ways(fw, fw.nn.functional.grid_sample, *pair, mode=mode, padding_mode=padding, align_corners=corners)
        for pair, mode, padding, corners in itertools.product(
            inputs, ["bilinear", "nearest"], ["zeros", "border", "reflection"], [True, False]
        )
    ]


def case_grid_sample_between_two_pixels(fw):
    across = np.arange(-5, 6, dtype="float32") / 4
    grid = np.stack([across, 0 * across], -1)[None, None]
    return forward(fw, fw.nn.functional.grid_sample, uniform(1, 1, 1, 5), grid, mode="nearest")


def case_affine_grid(fw):
    return [
        both_ways(fw, fw.nn.functional.affine_grid, theta, out_shape=shape, align_corners=corners)
        for theta, shape in [(uniform(2, 2, 3), [2, 1, 2, 3]), (uniform(1, 3, 4), [1, 1, 2, 3, 2])]
        for corners in (True, False)
    ]


def case_shuffles(fw):
    F, x = fw.nn.functional, fw.to_tensor(np.arange(32, dtype="float32").reshape(1, 4, 2, 4))
    return [
        shuffle(x, 2, data_format)
        for shuffle in (F.pixel_shuffle, F.pixel_unshuffle, F.channel_shuffle)
        for data_format in ("NCHW", "NHWC")
    ]


def case_padding(fw):
    nn, F = fw.nn, fw.nn.functional
    sides = fw.to_tensor([1, 0, 0, 2, 0, 0], "int32")
    return [
        both_ways(fw, lambda x: F.pad(x, sides, "circular"), VOLUME),
        both_ways(fw, nn.Pad1D(1, "reflect", data_format="NLC"), LINE),
        both_ways(fw, nn.Pad2D([1, 0, 0, 1], value=0.5), IMAGE),
        both_ways(fw, nn.Pad3D([0, 1, 0, 0, 1, 0], "replicate", data_format="NDHWC"), VOLUME),
        forward(fw, nn.ZeroPad1D([0, 2]), LINE),
        forward(fw, nn.ZeroPad2D(1), IMAGE),
        forward(fw, nn.ZeroPad3D([0, 0, 0, 0, 1, 0]), VOLUME),
        forward(fw, F.zeropad2d, IMAGE, padding=[1, 0, 0, 0], data_format="NHWC"),
    ]


def case_layers(fw):
    nn = fw.nn
    layers = [nn.Upsample(None, [1.5, 1], "bilinear", False, 1), nn.UpsamplingNearest2D(3)]
    layers += [
        nn.UpsamplingBilinear2D(scale_factor=1.5),
        nn.PixelShuffle(2),
        nn.PixelUnshuffle(2),
        nn.ChannelShuffle(2),
    ]
    return [forward(fw, layer, uniform(1, 4, 2, 2)) for layer in layers]
