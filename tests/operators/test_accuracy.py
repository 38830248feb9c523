"""How close the fast float32 kernels come to float64, and what they do with values that are not finite."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine_ops.nn.attention import attention
from dist_engine_ops.nn.batch_normalization import batch_norm
from dist_engine_ops.nn.convolution import direct, winograd
from dist_engine_ops.nn.convolution.operators import conv2d, method
from dist_engine_ops.nn.softmax import softmax
from dist_engine_ops.nn.windows import Window

WINDOW = Window((3, 3), (1, 1), ((1, 1), (1, 1)))


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def test_winograds_error_is_like_the_direct_sums():
    x, weight = normal(2, 64, 14, 14) + 1, normal(32, 64, 3, 3)
    assert method(WINDOW, 1, x.shape, 32, False) is winograd
    exact = conv2d.kernel(x.astype("float64"), weight.astype("float64"), window=WINDOW, groups=1)
    errors = (
        np.std(module.forward(x, weight, np.zeros(32, "float32"), WINDOW, 1) - exact) for module in (winograd, direct)
    )
    winograd_error, direct_error = errors
    assert 0 < winograd_error < 2 * direct_error


@pytest.mark.parametrize("place", [(0, 0), (4, 7), (5, 12), (12, 12)])
def test_a_nan_spoils_only_the_outputs_whose_window_holds_it(place):
    x, weight = normal(2, 13, 13, 13), normal(12, 13, 3, 3)
    x[1, 12, *place] = np.nan
    expected = conv2d.kernel(x, weight, window=WINDOW, groups=1)
    assert method(WINDOW, 1, x.shape, 12, False) is winograd
    np.testing.assert_array_equal(np.isnan(conv2d(x, weight, window=WINDOW, groups=1)), np.isnan(expected))


@pytest.mark.parametrize(("taps", "groups"), [(2, 1), (5, 1), (7, 1), (3, 16), (3, 48)])
def test_a_nan_in_a_sequence_spoils_only_its_own_windows_and_group(taps, groups):
    x, weight = normal(4, 48, 40), normal(48, 48 // groups, taps)
    x[range(4), 7, [0, 17, 18, 39]] = np.nan
    settings = {"window": Window((taps,), (1,), ((1, 2),), (2,)), "groups": groups}
    spoiled = np.isnan(conv2d.kernel(x, weight, **settings))
    np.testing.assert_array_equal(np.isnan(conv2d(x, weight, **settings)), spoiled)


def test_softmax_is_right_over_the_whole_range_of_the_exponential():
    scores = np.stack([np.linspace(-87, 0, 20_001, dtype="float32"), np.zeros(20_001, "float32")], axis=1)
    np.testing.assert_allclose(softmax(scores, axis=1), softmax.kernel(scores.astype("float64"), axis=1), rtol=4e-7)


def test_softmax_of_values_that_are_not_finite():
    scores = np.zeros((3, 19), "float32")
    scores[:, 17] = -np.inf, np.inf, np.nan
    weights = softmax(scores, axis=1)
    assert (weights[0, 17], weights[0, 0]) == (0, np.float32(1 / 18))
    assert np.isnan(weights[1:]).all()


def test_a_hidden_key_reaches_no_earlier_query():
    query, key, value = normal(3, 1, 40, 2, 8)
    expected = attention(query, key, value, scale=0.3, causal=True)
    key[0, 29] = np.nan
    output = attention(query, key, value, scale=0.3, causal=True)
    np.testing.assert_array_equal(output[0, :29], expected[0, :29])
    assert np.isnan(output[0, 29:]).all()


@pytest.mark.parametrize(("offset", "outlier"), [(1e4, 0), (0, 1e4)])
def test_batch_norms_variance_survives_an_offset_and_an_outlier(offset, outlier):
    x, ones = normal(16, 3, 40, 40) + offset, np.ones(3, "float32")
    x[0, :, 0, 0] += outlier
    _, _, variance = batch_norm.all_outputs(x, ones, ones, epsilon=1e-5)
    (layer := de.nn.SyncBatchNorm(3, momentum=0.0))(de.to_tensor(x))
    for found in (variance, layer._variance.numpy()):
        np.testing.assert_allclose(found, x.astype("float64").var(axis=(0, 2, 3)), rtol=2e-6)


def test_a_bias_gradient_over_many_rows_loses_no_digits():
    layer = de.nn.Linear(1, 1)
    layer(de.ones([2_000_000, 1])).mean().backward()
    assert layer.bias.grad.item() == pytest.approx(1, rel=2e-6)
