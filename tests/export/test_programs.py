"""Recorded forward passes, run by ONNX Runtime at batch sizes that the recording has not seen."""

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import dist_engine as de
from dist_engine.base.tree import leaves_of
from export.running import assert_same, run, session_of

nn, F = de.nn, de.nn.functional


def written(x):
    y = x.clone()
    y[:, 0] = 2
    y[:, 1:][-1].scale_(3.0)
    y[y < 0] = 0.5
    return y


FUNCTIONS = {
    "sizes_as_numbers": lambda x: (x / len(x) ** 0.5 + len(x), x.reshape([len(x) * 3, -1]), x.reshape([0, -1])),
    "constants": lambda x: (x + de.ones([len(x), 1, 4]), de.arange(len(x)) * 2, de.eye(len(x))),
    "across_the_batch": lambda x: (x.var(0, unbiased=False), x.flip(0), x.roll(2, 0), x.cumsum(0), x.argsort(0)),
    "pairs": lambda x: (x[:, 0] @ x[:, 1].T).tril(),
    "indices": lambda x: (x[de.arange(len(x)), x[:, :, 0].argmax(1)], x[len(x) - 1], x[: len(x) - 1], x[x > 0]),
    "in_place": written,
    "pieces": lambda x: (*de.concat([x, x * 2]).split(2), *x.topk(2), de.stack([x, x], 1).tile([1, 2, 1, 1])),
    "masks": lambda x: ((x > 0) & ~(x > 1), de.where(x > 0, x, 0.0), (x > 0).sum(1), (x > 0).astype("int32") // 2),
    "hidden_keys": lambda x: F.scaled_dot_product_attention(*[x[:, :, None]] * 3, x[:, None, None, :, 0] > 0.5),
    "threads": lambda x: de.go(de.tanh, x).result() + x,
    "outputs_that_are_inputs": lambda x: {"same": x, "einsum": de.einsum("bij,bkj->bik", x, x)},
    "losses": lambda x: (F.cross_entropy(x, x.argmin(2)), F.smooth_l1_loss(x, x * 3), F.one_hot(x.argmax(2), 4)),
}
LAYERS = {
    "lstm": lambda: nn.LSTM(4, 3, 2, direction="bidirect"),
    "gru": lambda: nn.GRU(4, 3),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8),
    "one_dimension": lambda: nn.Sequential(nn.Conv1D(3, 4, 2), nn.BatchNorm1D(4), nn.GroupNorm(2, 4), nn.RMSNorm(3)),
}


def check(function, path, shape=(3, 4), batches=(1, 4, 13)):
    de.program.export_onnx(de.program.record(function, de.randn([2, *shape])), path / "model.onnx")
    session = session_of(path / "model.onnx")
    assert session.get_inputs()[0].shape == ["batch", *shape]
    for batch in batches:
        x = de.randn([batch, *shape])
        assert_same(run(session, x), list(leaves_of(function(x))))
    return session


@pytest.mark.parametrize("name", FUNCTIONS)
def test_tensor_functions(name, tmp_path):
    check(FUNCTIONS[name], tmp_path)


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, tmp_path):
    check(LAYERS[name]().eval(), tmp_path)


def test_image_layers(tmp_path):
    layers = nn.Conv2DTranspose(2, 4, 3, 2, 1, 1, groups=2), nn.MaxPool2D(3, 2, ceil_mode=True), nn.AvgPool2D(3, 1, 1)
    check(nn.Sequential(*layers, nn.AdaptiveAvgPool2D(3), nn.Flatten()), tmp_path, (2, 4, 5))


def test_a_branch_on_the_batch_size_fails_where_it_was_not_recorded(tmp_path):
    session = check(lambda x: x * 2 if x.shape[0] < 10 else x, tmp_path, batches=(1, 9))
    with pytest.raises(InvalidArgument, match="requires batch < 10"):
        run(session, de.randn([10, 3, 4]))


@pytest.mark.parametrize("pool", ["sum", "average", "sqrt", "max", "first", "last"])
def test_ragged_input(pool, tmp_path):
    model, ragged = de.models.TextClassifier(9, 2, 4, pool), de.LoDTensor.from_sequences
    de.program.export_onnx(de.program.record(model, ragged([[1, 2], [3]])), tmp_path / "model.onnx")
    for ids in (ragged([[], [5, 1, 8], [], [2], []]), ragged([[4]]), de.LoDTensor(np.zeros(0, int), [0, 0])):
        assert_same(run(session_of(tmp_path / "model.onnx"), ids), [model(ids)])
