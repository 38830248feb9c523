import numpy as np

from parity.inputs import output_and_gradients, uniform
from parity.layer_probes import state_shapes, through


def convolve(fw, function, x_shape, weight_shape, outputs, **options):
    arrays = uniform(*x_shape), uniform(*weight_shape, seed=1), uniform(outputs, seed=2)
    return output_and_gradients(fw, lambda *inputs: function(*inputs, **options), *arrays)


def case_conv2d(fw):
    return [
        convolve(fw, fw.nn.functional.conv2d, (1, 2, 4, 4), (2, 2 // options.get("groups", 1), 2, 3), 2, **options)
        for options in (
            {"stride": (2, 3), "padding": (1, 2), "dilation": (2, 1)},
            {"stride": 2, "padding": [0, 1, 2, 0], "groups": 2},
            {"stride": 2, "padding": [[0, 0], [0, 0], [1, 0], [0, 1]]},
            {"stride": 3, "padding": "SAME"},
            {"padding": "valid", "dilation": (3, 1)},
        )
    ]


def case_conv1d(fw):
    return [
        convolve(fw, fw.nn.functional.conv1d, (2, 2, 5), (2, 2 // options.get("groups", 1), 2), 2, **options)
        for options in (
            {"stride": 2, "padding": 1, "dilation": 2},
            {"stride": [3], "padding": [2, 0], "groups": 2},
            {"padding": "same"},
        )
    ]


def case_conv2d_transpose(fw):
    function = fw.nn.functional.conv2d_transpose
    return [
        convolve(fw, function, (1, 2, 2, 3), (2, 1, 3, 2), options.get("groups", 1), **options)
        for options in (
            {"stride": 2, "padding": 1, "output_padding": (1, 0)},
            {"stride": (1, 3), "padding": [1, 0, 2, 1], "dilation": (1, 2), "groups": 2},
            {"stride": 2, "output_size": (6, 6)},
            {"stride": 2, "padding": "same"},
        )
    ]


def case_convolution_layers(fw):
    nn = fw.nn
    return [
        through(fw, nn.Conv1D(2, 2, 3, 2, 1, padding_mode="circular"), uniform(1, 2, 4)),
        through(fw, nn.Conv1D(2, 1, 2, padding=1, data_format="NLC"), uniform(1, 3, 2)),
        through(fw, nn.Conv2D(1, 1, 3, 2, 1, padding_mode="reflect", bias_attr=False), uniform(1, 1, 3, 4)),
        through(fw, nn.Conv2D(2, 1, 2, 2, [1, 0], data_format="NHWC"), uniform(1, 3, 3, 2)),
        through(fw, nn.Conv2DTranspose(2, 2, 2, 2, 1, 1, groups=2), uniform(1, 2, 2, 2)),
        nn.Conv2DTranspose(1, 3, 2, 2, data_format="NHWC")(fw.ones([1, 2, 2, 1]), [5, 4]).shape,
        [state_shapes(layer(4, 6, 3, groups=2)) for layer in (nn.Conv1D, nn.Conv2D, nn.Conv2DTranspose)],
    ]


def pool(fw, function, *arguments, x=None, **options):
    return output_and_gradients(
        fw, lambda x: function(x, *arguments, **options), uniform(1, 1, 5, 4) if x is None else x
    )


def case_max_pool2d(fw):
    function = fw.nn.functional.max_pool2d
    return [
        pool(fw, function, 2),
        pool(fw, function, (3, 2), (2, 1), [1, 0, 0, 1]),
        pool(fw, function, 2, ceil_mode=True),
        pool(fw, function, 3, 2, 1, ceil_mode=True),
        pool(fw, function, 5, 2, ceil_mode=True),
        pool(fw, function, 3, 2, "same"),
        pool(fw, function, 2, 1, x=np.zeros((1, 1, 3, 3), "float32")),
        pool(fw, function, 2, x=uniform(1, 2, 4, 2), data_format="NHWC"),
    ]


def case_avg_pool2d(fw):
    function = fw.nn.functional.avg_pool2d
    return [
        pool(fw, function, 2),
        pool(fw, function, 3, 2, 1),
        pool(fw, function, 3, 2, 1, exclusive=False),
        pool(fw, function, 3, 2, 1, ceil_mode=True),
        pool(fw, function, 3, 2, 1, ceil_mode=True, exclusive=False),
        pool(fw, function, 2, ceil_mode=True, exclusive=False),
        pool(fw, function, 5, 2, ceil_mode=True),
        pool(fw, function, (2, 3), 3, "same"),
        pool(fw, function, 3, 2, 1, divisor_override=2),
        pool(fw, function, 2, x=uniform(1, 2, 4, 2), data_format="NHWC"),
    ]


def case_adaptive_avg_pool2d(fw):
    function = fw.nn.functional.adaptive_avg_pool2d
    return [
        *(pool(fw, function, size) for size in (1, 3, (None, 1), (7, 2))),
        pool(fw, function, (1, 2), x=uniform(2, 2, 3, 2), data_format="NHWC"),
    ]


def case_pooling_layers(fw):
    nn = fw.nn
    layers = nn.MaxPool2D(2, ceil_mode=True), nn.AvgPool2D(3, 2, 1, False, False), nn.AdaptiveAvgPool2D((2, 1))
    return [[layer(fw.to_tensor(uniform(batch, 2, 3, 4))) for batch in (1, 0)] for layer in layers]


def case_pad(fw):
    function, x = fw.nn.functional.pad, uniform(1, 1, 2, 3)
    return [
        *(pool(fw, function, [2, 1, 0, 1], mode, x=x) for mode in ("constant", "reflect", "replicate", "circular")),
        pool(fw, function, [1, 0, 0, 2], value=7.0, x=uniform(2, 2)),
        pool(fw, function, [1, 0, 0, 2], pad_from_left_axis=False, x=uniform(2, 2)),
        pool(fw, function, [1, 0], x=uniform(2, 2)),
        pool(fw, function, [1, 0], x=x),
        pool(fw, function, [1, 0], "replicate", x=uniform(1, 2, 2)),
        pool(fw, function, [1, 0], data_format="NLC", x=uniform(1, 2, 2)),
        pool(fw, function, [0, 1, 1, 0], "reflect", data_format="NHWC", x=uniform(1, 2, 2, 1)),
        pool(fw, function, [-1, 1, 0, -1], x=x),
        function(fw.to_tensor([[1, 2]]), [0, 1, 1, 0], value=3),
    ]
