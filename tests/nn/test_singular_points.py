"""Points at which a formula divides by zero or overflows. The expected results are PyTorch 2.13's, where it has any."""

import numpy as np
import pytest

import dist_engine as de
from operators.sampling import values

nn, F = de.nn, de.nn.functional
INF = np.inf
SECOND_KEY = np.array([False, True])


def attend(x, mask, **options):
    x = x.reshape([1, 2, 1, 1])
    return F.scaled_dot_product_attention(x, x, x, mask, **options).flatten()


def smoothed(x):
    return F.cross_entropy(x.reshape([2, 2]), [7, 0], ignore_index=7, label_smoothing=0.2)


# The function, its input, its value and the gradient of that value's sum.
POINTS = {
    "std of equals": (de.std, [2, 2, 2], 0, [0, 0, 0]),
    "std of equals whose mean is rounded": (de.std, [1000.1] * 300, 0, [0] * 300),
    "std of one": (lambda x: x.std(unbiased=False), [3], 0, [0]),
    "std by rows": (lambda x: x.std(1), [[1, 1], [1, 3]], [0, 2**0.5], [[0, 0], [-(0.5**0.5), 0.5**0.5]]),
    "std of huge values": (lambda x: x.std(unbiased=False), [1e30, -1e30], 1e30, [0.5, -0.5]),
    "std of tiny values": (lambda x: x.std(unbiased=False), [1e-25, -1e-25], 1e-25, [0.5, -0.5]),
    "standardising equals": (lambda x: ((x - x.mean()) / (x.std() + 0.1))[0], [1, 1], 0, [5, -5]),
    "norm of zeros": (de.norm, [0, 0], 0, [0, 0]),
    "root norm with a zero": (lambda x: x.norm(0.5), [0, 4], 4, [0, 1]),
    "negative norm with a zero": (lambda x: x.norm(-1), [0, 2], 0, [0, 0]),
    "sum norm of unlike sizes": (lambda x: x.norm(1), [1e-30, -1e30], 1e30, [1, -1]),
    "zero to the zero": (lambda x: x[0] ** x[1], [0, 0], 1, [0, 0]),
    "a subnormal to the zero": (lambda x: x ** de.zeros_like(x), [1e-40], [1], [0]),
    "root of a constant power": (lambda x: (1 - x**0).sqrt(), [3], [0], [0]),
    "root of a norm of zeros": (lambda x: x.norm(3).sqrt(), [0, 0], 0, [0, 0]),
    "root of a pooled zero": (lambda x: F.sequence_pool(de.LoDTensor(x, [0, 2]), "max").sqrt(), [-1, 0], [0], [0, INF]),
    "prod with a zero": (de.prod, [0, 2, 3], 0, [6, 0, 0]),
    "max at a tie": (de.max, [3, 3, -INF], 3, [0.5, 0.5, 0]),
    "clip at its bounds": (lambda x: x.clip(0, 1), [0, 1, INF], [0, 1, 1], [1, 1, 0]),
    "root of relu": (lambda x: F.relu(x).sqrt(), [-1, 0], [0, 0], [0, 0]),
    "saturated sigmoid": (F.sigmoid, [-800, 800], [0, 1], [0, 0]),
    "saturated silu": (F.silu, [-800, 800], [0, 800], [0, 1]),
    "saturated softplus": (F.softplus, [-800, 800], [0, 800], [0, 1]),
    "saturated gelu": (lambda x: F.gelu(x, True), [-1e10, 1e10], [0, 1e10], [0, 1]),
    "masked logsumexp": (de.logsumexp, [-INF, 2], 2, [0, 1]),
    "masked cross-entropy": (lambda x: F.cross_entropy(x, np.array(1)), [-INF, 0, 0], np.log(2), [0, -0.5, 0.5]),
    "smoothing beside an ignored row": (smoothed, [-INF, -INF, 0, 0], np.log(2), [0, 0, -0.4, 0.4]),
    "sure logits": (lambda x: F.binary_cross_entropy_with_logits(x, [0, 0.0]), [-1e30, 1e30], 5e29, [0, 0.5]),
    "layer norm of equals": (lambda x: F.layer_norm(x, 2, epsilon=0.01)[0], [3, 3], 0, [5, -5]),
    "pooling only -inf": (lambda x: F.max_pool2d(x[None, None], 2).exp().sum(), [[-INF] * 2] * 2, 0, [[0, 0]] * 2),
    "every key hidden": (lambda x: attend(x, np.zeros(2, bool)), [1, 2], [0, 0], [0, 0]),
    "every key at -inf": (lambda x: attend(x, np.full(2, -INF)), [1, 2], [0, 0], [0, 0]),
    "left padding hidden": (lambda x: attend(x, SECOND_KEY, is_causal=True), [1, 2], [0, 2], [0, 1]),
    "left padding at -inf": (lambda x: attend(x, np.array([-INF, 0]), is_causal=True), [1, 2], [0, 2], [0, 1]),
    "dropout of hidden keys": (lambda x: attend(x, np.full(2, -INF), dropout_p=0.5), [1, 2], [0, 0], [0, 0]),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", POINTS)
def test_value_and_gradient(name, dtype):
    function, point, value, gradient = POINTS[name]
    x = de.to_tensor(point, dtype, stop_gradient=False)
    output = function(x)
    np.testing.assert_allclose(output, value, rtol=1e-5, atol=1e-30)
    for plain in (False, True):
        (found,) = de.grad(output.sum(), x, create_graph=plain)
        np.testing.assert_allclose(found, gradient, rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("name", ["std of equals", "std by rows", "norm of zeros", "left padding at -inf"])
def test_second_derivatives_are_finite(name):
    function, point, *_ = POINTS[name]
    x = de.to_tensor(point, "float32", stop_gradient=False)
    (slope,) = de.grad(function(x).sum(), x, create_graph=True)
    assert np.isfinite(de.grad(slope.square().sum(), x)[0].numpy()).all()


@pytest.mark.parametrize("bad", [np.nan, INF])
@pytest.mark.parametrize("function", [de.std, lambda x: attend(x, np.full(2, -INF))], ids=["std", "attention"])
def test_a_real_fault_is_not_hidden(function, bad):
    x = de.to_tensor([bad, bad], stop_gradient=False)
    output = function(x).sum()
    assert np.isnan(output.item()) and np.isnan(de.grad(output, x)[0].numpy()).all()


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.MultiHeadAttention(4, 2),
        lambda: nn.MultiHeadAttention(4, 2, need_weights=True),
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0), 2),
    ],
)
@pytest.mark.parametrize("additive", [False, True])
def test_left_padding_changes_no_gradient(build, additive):
    layer = build().astype("float64")

    def gradients(x, visible):
        mask = np.where(visible, 0, -INF) if additive else visible
        output = layer(x, src_mask=mask) if isinstance(layer, nn.TransformerEncoder) else layer(x, attn_mask=mask)
        output = output[0] if isinstance(output, tuple) else output
        return de.grad((output[:, -3:] * values(3, 4)).sum(), layer.parameters())

    x = de.to_tensor(values(1, 5, 4))
    padded = gradients(x, np.tri(5, dtype=bool) & (np.arange(5) >= 2))
    for found, expected in zip(padded, gradients(x[:, 2:], np.tri(3, dtype=bool)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize(("limit", "expected"), [(1, [-0.6, 0.8]), (1e32, [-3e30, 4e30])])
def test_clipping_a_gradient_whose_squares_overflow(limit, expected):
    x = de.to_tensor([0.0, 0.0], stop_gradient=False)
    optimizer = de.optimizer.SGD(1.0, [x], grad_clip=nn.ClipGradByGlobalNorm(limit))
    (x * de.to_tensor([3e30, -4e30])).sum().backward()
    optimizer.step()
    np.testing.assert_allclose(x, expected, rtol=1e-6)
