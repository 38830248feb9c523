"""Results that PaddlePaddle lacks or gets wrong, against their definitions and finite differences."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine.imperative import randomness
from operators.sampling import values

nn, F = de.nn, de.nn.functional


def leaf(*shape, **bounds):
    return de.to_tensor(values(*shape, **bounds), stop_gradient=False)


def test_rms_norm():
    x, layer = values(2, 3, 4), nn.RMSNorm([3, 4], 0.1).astype("float64")
    layer.weight.set_value(values(12))
    expected = x / np.sqrt((x * x).mean((1, 2), keepdims=True) + 0.1)
    np.testing.assert_allclose(F.rms_norm(de.to_tensor(x), [3, 4], eps=0.1), expected)
    np.testing.assert_allclose(layer(de.to_tensor(x)), expected * values(12).reshape(3, 4))


def test_layer_norm_keeps_its_precision_far_from_zero():
    x = (values(2, 300) + 1000).astype("float32")
    np.testing.assert_allclose(F.layer_norm(x, 300), F.layer_norm(x.astype("float64"), 300), atol=1e-3)


def test_group_norm_gradient_without_a_weight():
    assert de.autograd.gradcheck(lambda x: F.group_norm(x, 2), [leaf(1, 4, 2)], order=2)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_gradients_with_lengths_and_states(kind):
    layer = kind(1, 2, direction="bidirect").astype("float64")

    def run(x, hidden, layer_weight):
        del layer.weight_hh_l0_reverse
        layer.weight_hh_l0_reverse = layer_weight
        output, state = layer(x, (hidden, hidden * 2) if kind is nn.LSTM else hidden, [2, 1])
        return [output, *state]

    assert de.autograd.gradcheck(run, [leaf(2, 2, 1), leaf(2, 2, 2), leaf(*layer.weight_hh_l0.shape)])


def test_nan_in_padding_reaches_no_recurrent_gradient():
    layer, x = nn.GRU(1, 2, bias_ih_attr=False), de.to_tensor([[[1.0], [np.nan]]])
    layer(x, sequence_length=[1])[0].sum().backward()
    assert len(layer.parameters()) == 3
    assert all(np.isfinite(parameter.grad.numpy()).all() for parameter in layer.parameters())


def test_binary_cross_entropy_slope_at_zero():
    logit = de.to_tensor([0.0], stop_gradient=False)
    F.binary_cross_entropy_with_logits(logit, de.to_tensor([0.2])).backward()
    assert logit.grad.item() == pytest.approx(0.3)


def test_log_probabilities_are_not_clipped():
    assert F.cross_entropy(de.to_tensor([[-200.0, 0]]), de.to_tensor([0])).item() == 200


def test_label_smoothing_leaves_ignored_labels_out():
    x = de.to_tensor(values(3, 4))
    expected = F.cross_entropy(x[::2], [1, 3], label_smoothing=0.1).item()
    assert F.cross_entropy(x, [1, 9, 3], ignore_index=9, label_smoothing=0.1).item() == pytest.approx(expected)


def test_a_soft_label_of_zero_excuses_an_impossible_class():
    logits = de.to_tensor([[0, -np.inf, 0]], stop_gradient=False)
    loss = F.cross_entropy(logits, de.to_tensor([[1.0, 0, 0]]), soft_label=True)
    loss.backward()
    np.testing.assert_allclose([loss.item(), *logits.grad[0]], [np.log(2), -0.5, 0, 0.5], rtol=1e-6)


@pytest.mark.parametrize("columns", [3, 40])
def test_nan_spoils_only_its_own_row(columns):
    x = np.zeros((columns + 1, columns), "float32")
    np.fill_diagonal(x, np.nan)
    for result in (F.softmax(x), F.cross_entropy(x, np.zeros(len(x), int), reduction="none")):
        assert np.isnan(result.numpy()[:-1]).all() and np.isfinite(result.numpy()[-1]).all()


@pytest.mark.parametrize("pool", [F.max_pool2d, F.avg_pool2d])
def test_ceil_mode_adds_no_window_outside_the_image(pool):
    x = de.to_tensor(values(1, 1, 4, 4))
    np.testing.assert_array_equal(pool(x, 1, 2, ceil_mode=True), x[:, :, ::2, ::2])


def test_same_padding_honours_dilation():
    x, weight = leaf(1, 1, 5, 5), leaf(1, 1, 3, 3)
    np.testing.assert_array_equal(*(F.conv2d(x, weight, padding=padding, dilation=2) for padding in ("same", 2)))


def test_attention_applies_a_mask_and_causality_together():
    x, mask = leaf(1, 3, 1, 2), np.array([True, False, True])
    both = F.scaled_dot_product_attention(x, x, x, mask, is_causal=True)
    np.testing.assert_allclose(both, F.scaled_dot_product_attention(x, x, x, mask & np.tri(3, dtype=bool)))


def time_major_gru():
    layer = nn.GRU(4, 4, 2, time_major=True, dropout=0.5)
    return lambda x: layer(x.transpose([1, 0, 2]))[1][1]


def dropped(run, x, first, count):
    randomness.open_batch(samples := randomness.Samples(first, count, step=1), None)
    try:
        return run(x[first : first + count]).numpy()
    finally:
        randomness.close_batch(samples)


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.Dropout(axis=[0, 2]),
        lambda: nn.Dropout(axis=[1, 2]),
        lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0.5),
        time_major_gru,
    ],
)
def test_a_samples_dropout_does_not_depend_on_its_shard(build):
    de.seed(0)
    run, x = build(), de.randn([4, 4, 4])
    whole = dropped(run, x, 0, 4)
    np.testing.assert_allclose(np.concatenate([dropped(run, x, 0, 3), dropped(run, x, 3, 1)]), whole, atol=1e-5)
    assert not np.allclose(run(x), whole)
