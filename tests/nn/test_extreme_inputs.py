"""Resampling, activations and losses on values at their limits, and on calls that are mistaken."""

import numpy as np
import pytest

import dist_engine as de
from operators.sampling import values
from parity.cases.piecewise_activations import PLAIN

nn, F = de.nn, de.nn.functional
pytestmark = pytest.mark.filterwarnings("error")


def value_and_gradient(function, x):
    x = de.to_tensor(x, "float32", stop_gradient=False)
    output = function(x)
    return output.numpy(), de.grad(output.sum(), x)[0].numpy()


@pytest.mark.parametrize("name", PLAIN.split())
def test_an_activation_is_finite_far_out_and_keeps_nan(name):
    assert np.isfinite(value_and_gradient(getattr(F, name), [-1e38, -1e4, -100, 100, 1e4, 1e38])).all()
    assert getattr(F, name)(de.to_tensor([np.nan])).isnan().all()


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (F.normalize, [[0, 0]]),
        (lambda x: F.cosine_similarity(x, x), [[0, 0]]),
        (lambda x: F.pairwise_distance(x, x, epsilon=0), [[1, 2]]),
        (lambda x: F.cosine_embedding_loss(x, x, [1]), [[0, 0]]),
        (lambda x: F.binary_cross_entropy(x, x.flip(0)), [0, 1]),
        (lambda x: F.kl_div(x, [0.0, 1.0]), [-np.inf, 0]),
        (lambda x: F.kl_div(x, x, log_target=True), [-np.inf, 0]),
        (lambda x: F.sigmoid_focal_loss(x, [0, 1, 0, 1], gamma=0.5), [-1e4, -1e4, 1e4, 1e4]),
    ],
)
def test_zero_vectors_and_certainty_have_finite_gradients(function, x):
    assert all(np.isfinite(each).all() for each in value_and_gradient(function, x))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(("mode", "reach"), [("nearest", 2), ("bilinear", 4), ("bicubic", 8)])
def test_a_bad_pixel_spoils_only_its_neighbourhood(mode, reach, bad):
    image = np.zeros((1, 1, 9, 9), "float32")
    image[..., 4, 4] = bad
    assert (~F.interpolate(image, scale_factor=2, mode=mode).isfinite()).sum() == reach**2


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8", "bool"])
def test_nearest_copies_values_exactly(dtype):
    image = (values(2, 3, 2, 2, low=0.0) * 255).astype(dtype)
    np.testing.assert_array_equal(F.interpolate(image, [4, 6]).numpy(), image.repeat(2, 2).repeat(3, 3), strict=True)


def test_area_takes_a_factor_and_channels_last():
    image = values(1, 4, 2, 3)
    found = F.interpolate(image, scale_factor=0.5, mode="area", data_format="NHWC")
    np.testing.assert_allclose(found.numpy(), image.reshape(1, 2, 1, 4, 3).mean(3))


def test_a_resize_to_the_same_size_is_a_copy():
    image = de.ones([1, 1, 2, 2])
    F.relu_(F.interpolate(image, [2, 2]).scale_(-1))
    assert (image == 1).all()


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize(("padding", "far_out"), [("zeros", 0), ("border", 1), ("reflection", np.nan)])
def test_a_wild_point_of_a_grid_affects_only_itself(mode, padding, far_out):
    grid = [[[[x, 0] for x in (np.nan, np.inf, -np.inf, 1e30, 0)]]]
    output, gradient = value_and_gradient(lambda grid: F.grid_sample(de.ones([1, 1, 3, 3]), grid, mode, padding), grid)
    np.testing.assert_array_equal(output.ravel(), [np.nan, far_out, far_out, padding != "zeros", 1])
    assert np.isfinite(gradient[0, 0, 3:]).all()


def test_an_affine_grid_of_one_pixel_is_its_centre():
    assert F.affine_grid([[[1.0, 0, 0.5], [0, 1, 0]]], [1, 1, 1, 1]).tolist() == [[[[0.5, 0]]]]


IMAGE, ROWS, GRID = de.ones([1, 2, 3, 3]), de.full([3, 2], 0.5), de.zeros([1, 1, 1, 2])
VECTOR = ROWS[:, 0]
REFUSED = [
    ("interpolate.*either size", lambda: F.interpolate(IMAGE)),
    ("interpolate.*either size", lambda: F.interpolate(IMAGE, [2, 2], 2)),
    ("interpolate.*one for each", lambda: F.interpolate(IMAGE, [2])),
    ("interpolate.*finite", lambda: F.interpolate(IMAGE, scale_factor=np.inf)),
    ("interpolate.*cannot resize", lambda: F.interpolate(IMAGE, scale_factor=0.1)),
    ("interpolate.*cannot resize", lambda: F.interpolate(IMAGE[:, :, :0], [2, 2])),
    ("interpolate.*takes 5 dimensions", lambda: F.interpolate(IMAGE, [2, 2], mode="trilinear")),
    ("interpolate.*mode must be", lambda: F.interpolate(IMAGE, [2, 2], mode="lanczos")),
    ("interpolate.*align_corners", lambda: F.interpolate(IMAGE, [2, 2], align_corners=True)),
    ("interpolate.*align_mode", lambda: F.interpolate(IMAGE, None, 2, "bilinear", False, True)),
    ("interpolate.*antialias", lambda: F.interpolate(IMAGE, [2, 2], antialias=True)),
    ("data_format", lambda: F.interpolate(IMAGE, [2, 2], data_format="NCDHW")),
    ("grid_sample.*does not fit", lambda: F.grid_sample(IMAGE, de.zeros([2, 1, 1, 2]))),
    ("grid_sample.*no pixels", lambda: F.grid_sample(IMAGE[:, :, :0], GRID)),
    ("grid_sample.*bicubic", lambda: F.grid_sample(IMAGE, GRID, "bicubic")),
    ("grid_sample.*padding_mode", lambda: F.grid_sample(IMAGE, GRID, padding_mode="wrap")),
    ("affine_grid", lambda: F.affine_grid(de.ones([1, 3, 3]), IMAGE.shape)),
    ("pixel_shuffle", lambda: F.pixel_shuffle(IMAGE, 2)),
    ("pixel_unshuffle", lambda: F.pixel_unshuffle(IMAGE, 2)),
    ("channel_shuffle", lambda: F.channel_shuffle(IMAGE, 0)),
    ("prelu", lambda: nn.PReLU(3)(IMAGE)),
    ("glu", lambda: F.glu(IMAGE)),
    ("maxout", lambda: F.maxout(IMAGE, 3)),
    ("hardtanh", lambda: F.hardtanh(ROWS, 1, 0)),
    ("dropout2d", lambda: F.dropout2d(ROWS)),
    ("bilinear", lambda: nn.Bilinear(2, 3, 1)(ROWS, ROWS)),
    ("apply sigmoid", lambda: F.binary_cross_entropy(ROWS * 3, ROWS)),
    ("binary_cross_entropy.*do not fit", lambda: F.binary_cross_entropy(ROWS[:, :1], VECTOR)),
    ("normalizer", lambda: F.sigmoid_focal_loss(ROWS, ROWS, ROWS[0])),
    ("prior_dist", lambda: F.label_smooth(ROWS, VECTOR)),
    ("dice_loss", lambda: F.dice_loss(ROWS, [0, 1, 0])),
    ("triplet_margin_loss", lambda: F.triplet_margin_loss(ROWS, ROWS, ROWS[:1])),
]


@pytest.mark.parametrize(("message", "call"), REFUSED)
def test_misuse_is_named(message, call):
    with pytest.raises(ValueError, match=message):
        call()
