import numpy as np

from parity.cases.images import convolve, pool
from parity.inputs import output_and_gradients, uniform
from parity.layer_probes import state_shapes, through

SEQUENCE, IMAGE, VOLUME = uniform(1, 2, 7), uniform(1, 1, 5, 4), uniform(1, 1, 3, 4, 3)


def case_conv3d(fw):
    return [
        convolve(
            fw, fw.nn.functional.conv3d, (1, 2, 3, 2, 3), (2, 2 // options.get("groups", 1), 2, 1, 2), 2, **options
        )
        for options in (
            {"stride": (2, 1, 3), "padding": (1, 0, 2), "dilation": (2, 1, 1)},
            {"stride": 2, "padding": [0, 1, 2, 0, 1, 0], "groups": 2},
            {"stride": 2, "padding": "same"},
        )
    ]


def case_transposed_convolution(fw):
    functional = fw.nn.functional

    def sequence(*inputs):
        return functional.conv1d_transpose(*inputs, 3, [1, 0], 1, 2, 1)

    def volume(*inputs):
        return functional.conv3d_transpose(*inputs, (2, 1, 2), (1, 0, 0), 0, 1, 2, (4, 1, 4))

    return [
        convolve(fw, sequence, (1, 2, 3), (2, 1, 2), 2),
        convolve(fw, volume, (1, 2, 2, 1, 2), (2, 1, 2, 1, 1), 1),
    ]


def case_convolution_layers(fw):
    nn = fw.nn
    read = nn.Conv2D(4, 6, 3, 2, 1, groups=2, bias=False, dtype="float64")
    return [
        through(fw, nn.Conv3D(1, 1, 2, 2, 1, padding_mode="replicate"), VOLUME),
        through(fw, nn.Conv3D(2, 1, (2, 1, 2), data_format="NDHWC"), uniform(1, 2, 2, 3, 2)),
        through(fw, nn.Conv1DTranspose(2, 2, 3, 2, 1, 1, 2, 1, data_format="NLC"), uniform(1, 3, 2)),
        through(fw, nn.Conv3DTranspose(2, 1, 2, (2, 1, 1), 0, 0, (1, 2, 1), 1), uniform(1, 2, 2, 1, 1)),
        [state_shapes(layer(4, 6, 3, groups=2)) for layer in (nn.Conv3D, nn.Conv1DTranspose, nn.Conv3DTranspose)],
        repr([read._kernel_size, read._stride, read._dilation, read._padding, read._bias_attr, read._data_format]),
        repr([read._in_channels, read._out_channels, read._groups, read.bias]),
        read.weight * 0 + 1,
    ]


def case_pooling(fw):
    functional = fw.nn.functional
    return [
        pool(fw, functional.max_pool1d, 2, ceil_mode=True, x=SEQUENCE),
        pool(fw, functional.max_pool3d, (2, 3, 2), 2, (1, 1, 0), x=VOLUME),
        pool(fw, functional.max_pool3d, 2, 1, x=uniform(1, 2, 3, 2, 2), data_format="NDHWC"),
        pool(fw, functional.avg_pool1d, 3, 2, 1, False, x=SEQUENCE),
        pool(fw, functional.avg_pool3d, 2, 2, 0, True, x=VOLUME),
        pool(fw, functional.avg_pool3d, 3, 2, 1, False, False, 5, x=VOLUME),
        pool(fw, functional.adaptive_avg_pool1d, 3, x=SEQUENCE),
        pool(fw, functional.adaptive_avg_pool3d, (2, None, 4), x=VOLUME),
        pool(fw, functional.adaptive_max_pool1d, 9, x=SEQUENCE),
        pool(fw, functional.adaptive_max_pool2d, (3, 2), x=IMAGE),
        pool(fw, functional.adaptive_max_pool3d, (2, 3, None), x=VOLUME),
    ]


def case_pooling_layers_and_masks_with_ties(fw):
    nn = fw.nn
    sequence, image, volume = (fw.to_tensor(np.round(x)) for x in (SEQUENCE, IMAGE, VOLUME))
    return [
        nn.MaxPool1D(3, 2, 1, True)(sequence),
        nn.MaxPool2D(2, return_mask=True, ceil_mode=True)(image),
        nn.MaxPool3D(2, (1, 2, 2), (0, 1, 1), True)(volume),
        nn.AvgPool1D(2, 2, 0, False, True)(sequence),
        nn.AvgPool3D(2, 2, 1, False, False)(volume),
        nn.AdaptiveAvgPool1D(2)(sequence),
        nn.AdaptiveAvgPool3D(1, "NDHWC")(volume),
        nn.AdaptiveMaxPool1D(3, True)(sequence),
        nn.AdaptiveMaxPool2D((2, 3), True)(image),
        nn.AdaptiveMaxPool3D(2, True)(volume),
    ]


def case_unpooling(fw):
    nn, functional = fw.nn, fw.nn.functional

    def restored(x, pooling, unpooling, *arguments, **options):
        return output_and_gradients(fw, lambda x: unpooling(*pooling(x, 2, return_mask=True), *arguments, **options), x)

    return [
        restored(SEQUENCE, functional.max_pool1d, functional.max_unpool1d, 2),
        restored(IMAGE, functional.max_pool2d, functional.max_unpool2d, 2, output_size=[1, 1, 5, 4]),
        restored(VOLUME, functional.max_pool3d, functional.max_unpool3d, 2, output_size=[3, 4, 3]),
        restored(SEQUENCE, functional.max_pool1d, nn.MaxUnPool1D(2, output_size=[1, 2, 7])),
        restored(IMAGE, functional.max_pool2d, nn.MaxUnPool2D(2)),
        restored(uniform(1, 1, 2, 2, 4), functional.max_pool3d, nn.MaxUnPool3D(2)),
        functional.max_unpool2d(*functional.max_pool2d(fw.to_tensor(IMAGE), 3, 1, 1, True), 3, 1, 1),
    ]


def case_patches(fw):
    nn, functional = fw.nn, fw.nn.functional
    return [
        pool(fw, functional.unfold, [2, 1], 2, [1, 0, 0, 2], x=uniform(1, 2, 3, 2)),
        pool(fw, nn.Unfold(2, [2, 1], [0, 1], 3)),
        pool(fw, functional.fold, [3, 2], 2, 1, [0, 0], x=uniform(1, 8, 2)),
        pool(fw, nn.Fold(3, 2, 2, 1, 2), x=uniform(1, 4, 4)),
    ]
