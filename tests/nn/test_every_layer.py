"""What must hold for all layers and models: empty batches, float64, replay at another batch size, and clear errors."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine.imperative.core.tracer import tracer_mode

nn, F, models = de.nn, de.nn.functional, de.models
VOLUME, IMAGE, SERIES, IDS = (2, 3, 4, 4), (4, 6, 6), (3, 4), "ids"
LAYERS = {
    "Linear": (lambda: nn.Linear(4, 2), SERIES),
    "Embedding": (lambda: nn.Embedding(5, 2, 1), IDS),
    "Conv1D": (lambda: nn.Conv1D(3, 2, 3, padding=1, padding_mode="reflect"), SERIES),
    "Conv2D": (lambda: nn.Conv2D(4, 2, 3, 2, groups=2), IMAGE),
    "Conv2DTranspose": (lambda: nn.Conv2DTranspose(4, 2, 3, 2), IMAGE),
    "pooling": (lambda: nn.Sequential(nn.MaxPool2D(2, 1), nn.AvgPool2D(2), nn.AdaptiveAvgPool2D(1)), IMAGE),
    "Conv1DTranspose": (lambda: nn.Conv1DTranspose(3, 2, 3, 2), SERIES),
    "Conv3D": (lambda: nn.Sequential(nn.Conv3D(2, 4, 3, 2, 1), nn.Conv3DTranspose(4, 2, 2, 2, groups=2)), VOLUME),
    "pooling volumes": (lambda: nn.Sequential(nn.MaxPool3D(2, 1), nn.AvgPool3D(1), nn.AdaptiveMaxPool3D(2)), VOLUME),
    "patches": (lambda: nn.Sequential(nn.Unfold(3), nn.Fold(6, 3)), IMAGE),
    "activations": (lambda: nn.Sequential(nn.GELU(), nn.Silu(), nn.Softplus(), nn.Softmax(), nn.LogSoftmax()), SERIES),
    "Dropout": (lambda: nn.Sequential(nn.Dropout(), nn.Dropout(axis=[0, 1])), SERIES),
    "BatchNorm2D": (lambda: nn.BatchNorm2D(4), IMAGE),
    "BatchNorm": (lambda: nn.Sequential(nn.BatchNorm(2, "relu"), nn.BatchNorm3D(2)), VOLUME),
    "InstanceNorm": (lambda: nn.Sequential(nn.InstanceNorm3D(2), nn.LocalResponseNorm(2)), VOLUME),
    "LayerNorm": (lambda: nn.LayerNorm(SERIES), SERIES),
    "RMSNorm": (lambda: nn.RMSNorm(4), SERIES),
    "GroupNorm": (lambda: nn.GroupNorm(2, 4), IMAGE),
    "LSTM": (lambda: nn.LSTM(4, 2, 2, "bidirect"), SERIES),
    "GRU": (lambda: nn.GRU(4, 2), SERIES),
    "MultiHeadAttention": (lambda: nn.MultiHeadAttention(4, 2, need_weights=True), SERIES),
    "TransformerEncoderLayer": (lambda: nn.TransformerEncoderLayer(4, 2, 3), SERIES),
    "ResNet": (lambda: models.ResNet(IMAGE, 3, [2, 4], 1, "imagenet"), IMAGE),
    "GPT": (lambda: models.GPT(5, 4, 4, 2, 1), IDS),
}


def batch(sample, count, dtype="float32"):
    return de.randint(0, 5, [count, 3]) if sample == IDS else de.randn([count, *sample], dtype)


def output_of(layer, x):
    return result[0] if isinstance(result := layer(x), tuple) else result


@pytest.mark.parametrize(("count", "dtype"), [(0, "float32"), (2, "float32"), (2, "float64")])
@pytest.mark.parametrize("name", LAYERS)
def test_dtypes_are_kept_and_an_empty_batch_adds_nothing(name, count, dtype):
    build, sample = LAYERS[name]
    layer, x = build().astype(dtype), batch(sample, count, dtype)
    x.stop_gradient = sample == IDS
    output = output_of(layer, x)
    assert (len(output), output.dtype) == (count, dtype)
    F.mse_loss(output, 1.0).backward()
    for gradient in (parameter.grad.numpy() for parameter in layer.parameters()):
        assert np.isfinite(gradient).all() and (count or not gradient.any())


@pytest.mark.parametrize("name", LAYERS)
def test_the_operator_calls_of_one_batch_fit_another(name):
    build, sample = LAYERS[name]
    layer, x, other, calls = build().eval(), batch(sample, 2), batch(sample, 5), []
    with tracer_mode("recorder", lambda *call: calls.append(call)):
        output = output_of(layer, x)
    replayed = {id(x): other}
    for op, inputs, outputs, attributes in calls:
        results = op.all_outputs(*(replayed.get(id(value), value) for value in inputs), **attributes)
        replayed |= dict(zip(map(id, outputs), results, strict=True))
    np.testing.assert_array_equal(replayed[id(output)], output_of(layer, other))


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, labels: F.cross_entropy(x, labels, de.ones([3]), 1),
        lambda x, labels: F.cross_entropy(x, labels, label_smoothing=0.1),
        F.cross_entropy,
        F.nll_loss,
        lambda x, _: F.binary_cross_entropy_with_logits(x, x.detach(), pos_weight=de.ones([3])),
        lambda x, _: F.l1_loss(x, 0.0) + F.smooth_l1_loss(x, 0.0),
    ],
)
def test_the_mean_loss_of_an_empty_batch_is_zero(loss):
    layer = nn.Linear(2, 3)
    value = loss(layer(de.zeros([0, 2])), de.zeros([0], "int64"))
    value.backward()
    assert (value.item(), value.dtype, layer.bias.grad.tolist()) == (0, "float32", [0, 0, 0])


def attend(query, key, value, mask=None):
    return F.scaled_dot_product_attention(*map(de.ones, (query, key, value)), mask)


X, HEADS = de.ones([1, 2, 4, 4]), [1, 3, 2, 4]
MISUSE = [
    (IndexError, "id 5 is outside", lambda: nn.Embedding(5, 2)([0, 5])),
    (IndexError, "id -1 is outside", lambda: nn.Embedding(5, 2)([-1])),
    (TypeError, "integer", lambda: nn.Embedding(5, 2)([1.0])),
    (ValueError, "padding_idx", lambda: nn.Embedding(5, 2, 5)),
    (TypeError, "max_norm", lambda: nn.Embedding(5, 2, max_norm=1)),
    (IndexError, "id 3 is outside", lambda: F.one_hot([3], 3)),
    (IndexError, "label 4", lambda: F.cross_entropy(X[0, 0], [0, 1, 2, 4], de.ones([4]))),
    (IndexError, "label 4", lambda: F.cross_entropy(X[0, 0], [0, 1, 2, 4], label_smoothing=0.1)),
    (IndexError, "label -1", lambda: F.nll_loss(X[0, 0], [0, 1, 2, -1])),
    (ValueError, "do not fit", lambda: F.cross_entropy(X[0, 0], [0, 1])),
    (ValueError, "4 classes", lambda: F.nll_loss(X[0, 0], [0, 1, 2, 3], de.ones([5]))),
    (ValueError, "reduction", lambda: F.l1_loss(X, X, "max")),
    (ValueError, "normalized_shape", lambda: nn.LayerNorm(3)(X)),
    (ValueError, "weight must have shape", lambda: F.layer_norm(X, 4, de.ones([3]))),
    (TypeError, "dtype", lambda: nn.LayerNorm(4)(X.astype("float64"))),
    (ValueError, "groups", lambda: F.group_norm(X, 3)),
    (ValueError, "key must have shape", lambda: attend(HEADS, [1, 3, 2, 5], HEADS)),
    (ValueError, "value must have shape", lambda: attend(HEADS, HEADS, [1, 4, 2, 4], de.ones([3, 3]))),
    (ValueError, "mask", lambda: attend(HEADS, HEADS, HEADS, de.ones([2, 1, 3, 3]))),
    (ValueError, "heads", lambda: nn.MultiHeadAttention(4, 3)),
    (ValueError, "part of the image", lambda: F.avg_pool2d(X, 2, padding=2)),
    (ValueError, "there must be a window", lambda: F.adaptive_avg_pool2d(X, 0)),
    (ValueError, "stride", lambda: F.avg_pool2d(X, 2, 0, "same")),
    (ValueError, "data_format", lambda: F.avg_pool2d(X, 2, data_format="CHWN")),
    (ValueError, "4 dimensions", lambda: nn.Conv2D(2, 2, 1)(X[0])),
    (ValueError, "output_padding", lambda: nn.Conv2DTranspose(2, 2, 2, 2, output_padding=2)(X)),
    (ValueError, "reflection", lambda: F.pad(X, [4, 0, 0, 0], "reflect")),
    (ValueError, "sequence_length", lambda: nn.LSTM(4, 2)(X[0], None, [5, 1])),
    (ValueError, "initial_states", lambda: nn.LSTM(4, 2)(X[0], de.zeros([1, 2, 2]))),
    (ValueError, "pool_type", lambda: F.sequence_pool(de.LoDTensor([1.0], [0, 1]), "mean")),
    (TypeError, "LoDTensor", lambda: F.sequence_pool(X, "sum")),
    (TypeError, "attribute", lambda: nn.Linear(2, 2, False)),
    (ValueError, "context of 4", lambda: models.GPT(5, 4)(de.zeros([1, 5], "int64"))),
    (ValueError, "every stage", lambda: models.ResNet(IMAGE, 2, [4, 8], [1])),
]


@pytest.mark.parametrize(("error", "message", "misuse"), MISUSE, ids=[entry[1] for entry in MISUSE])
def test_misuse_is_named(error, message, misuse):
    with pytest.raises(error, match=message):
        misuse()
