"""What PaddlePaddle cannot vouch for in convolution, pooling and normalisation of any rank."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine.base.tree import leaves_of
from export.test_programs import check as assert_exports
from operators.test_bfloat16 import assert_is_the_product_of_rounded_operands
from program.replaying import assert_replays, floats

nn, F = de.nn, de.nn.functional
VOLUME, IMAGE = (2, 3, 4, 5), (2, 5, 4)


def unpooled(x):
    return F.max_unpool2d(*F.max_pool2d(x, 3, 2, 1, True), 3, 2, 1, output_size=x.shape)


def volume_layers():
    layers = nn.Conv3D(2, 3, 2, padding=1), nn.BatchNorm(3, "relu"), nn.MaxPool3D(2), nn.Conv3DTranspose(3, 2, 2, 2)
    return nn.Sequential(*layers, nn.InstanceNorm3D(2), nn.AvgPool3D(2, 1), nn.AdaptiveAvgPool3D(2)).eval()


COMPOSED = {
    "unpooling": (lambda: unpooled, IMAGE),
    "adaptive maxima": (lambda: nn.AdaptiveMaxPool3D((2, 2, 3), True), VOLUME),
    "patches": (lambda: nn.Sequential(nn.Unfold(2, paddings=1), nn.Fold((5, 4), 2, paddings=1)), IMAGE),
    "local response": (lambda: nn.LocalResponseNorm(2, 1.0), IMAGE),
    "volumes": (volume_layers, VOLUME),
}


@pytest.mark.parametrize("name", COMPOSED)
def test_a_program_and_its_onnx_form_fit_any_batch(name, tmp_path):
    build, shape = COMPOSED[name]
    assert_replays(build(), [floats(*shape)], tmp_path, batches=(0, 1, 5))
    assert_exports(build(), tmp_path, shape, batches=(1, 3))


@pytest.mark.parametrize("name", ["unpooling", "adaptive maxima", "local response"])
def test_two_derivatives_of_a_composed_function(name):
    build, shape = COMPOSED[name]
    function, x = build(), floats(*shape)(1).astype("float64")[:, :1, :3, :3].detach()
    x.stop_gradient = False
    assert de.autograd.gradcheck(lambda x: next(iter(leaves_of(function(x)))) ** 3, [x], order=2, atol=1e-5)


@pytest.mark.filterwarnings("ignore:this processor has no")
def test_volumes_in_bfloat16():
    assert_is_the_product_of_rounded_operands(
        lambda x, w: F.conv3d(x, w, None, (2, 1, 1), 1), (3, 5, 4, 3, 5), (7, 5, 3, 2, 3)
    )


def test_channels_last_where_paddle_ignores_or_refuses_it():
    x = de.randn([2, 4, 6, 3])
    first = x.transpose([0, 3, 1, 2])
    normal = nn.InstanceNorm2D(3, data_format="NHWC")(x)
    np.testing.assert_allclose(normal.transpose([0, 3, 1, 2]), F.instance_norm(first), atol=1e-6)
    restored = nn.MaxUnPool2D(2, data_format="NHWC")(*F.max_pool2d(x, 2, None, 0, True, False, "NHWC"), x.shape)
    np.testing.assert_array_equal(
        restored.transpose([0, 3, 1, 2]), F.max_unpool2d(*F.max_pool2d(first, 2, 2, 0, True), 2)
    )


def test_a_mask_follows_same_padding_and_never_points_into_it():
    assert F.max_pool1d(de.full([1, 1, 3], -np.inf), 3, 1, "same", True)[1].tolist() == [[[0, 0, 1]]]


X, MASK = de.ones([1, 1, 2, 2]), de.zeros([1, 1, 2, 2], "int32")
MISUSE = [
    (ValueError, "conv3d .* 5 dimensions", lambda: nn.Conv3D(1, 1, 1)(X)),
    (ValueError, "conv1d_transpose .* weight must have 3", lambda: F.conv1d_transpose(X[0], X)),
    (ValueError, "3 spatial axes", lambda: nn.Conv3D(1, 1, (3, 3))),
    (ValueError, "2x2x2 does not fit an image of 1x2x2", lambda: F.max_pool3d(X[None], 2)),
    (ValueError, "adaptive_max_pool2d .* cannot pool", lambda: F.adaptive_max_pool2d(X, 0)),
    (IndexError, "unpool by must lie in the output", lambda: F.max_unpool2d(X, MASK - 1, 2)),
    (IndexError, "from 0 to 15", lambda: F.max_unpool2d(X, MASK + 16, 2)),
    (TypeError, "unpool by must be integers", lambda: F.max_unpool2d(X, X, 2)),
    (ValueError, "max_unpool2d .* alike", lambda: F.max_unpool2d(X, MASK[..., :1], 2)),
    (ValueError, "max_unpool2d .* output_size", lambda: F.max_unpool2d(X, MASK, 2, output_size=[6, 4])),
    (ValueError, "fold.* must have shape", lambda: F.fold(de.ones([1, 4, 3]), 4, 2)),
    (ValueError, "fold.* a whole window", lambda: F.fold(de.ones([1, 5, 1]), 2, 2)),
    (ValueError, "act must be", lambda: nn.BatchNorm(1, "rectifier")),
    (ValueError, "BatchNorm3D takes 5", lambda: nn.BatchNorm3D(1)(X)),
    (ValueError, "use_input_stats", lambda: F.instance_norm(X, use_input_stats=False)),
    (ValueError, "positive size", lambda: F.local_response_norm(X, 0)),
]


@pytest.mark.parametrize(("error", "message", "misuse"), MISUSE, ids=[entry[1] for entry in MISUSE])
def test_misuse_is_named(error, message, misuse):
    with pytest.raises(error, match=message):
        misuse()


LAYOUT_KEEPERS = {
    "group_norm": lambda x: F.group_norm(x, 2),
    "reflection": lambda x: F.pad(x, [1, 2, 0, 1], "reflect"),
    "pixel_shuffle": lambda x: F.pixel_shuffle(x, 2),
    "pixel_unshuffle": lambda x: F.pixel_unshuffle(x, 2),
    "channel_shuffle": lambda x: F.channel_shuffle(x, 2),
}


@pytest.mark.parametrize("name", LAYOUT_KEEPERS)
def test_channels_last_memory_stays_so_and_gives_the_same_result(name):
    first = de.randn([2, 8, 4, 6])
    last = de.to_tensor(np.ascontiguousarray(first.numpy().transpose(0, 2, 3, 1))).transpose([0, 3, 1, 2])
    result = LAYOUT_KEEPERS[name](last).array
    assert result.transpose(0, 2, 3, 1).flags.c_contiguous
    np.testing.assert_array_equal(result, LAYOUT_KEEPERS[name](first).numpy())
