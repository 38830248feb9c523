"""Empty batches, dtypes, second derivatives, programs and ONNX for cells and decoders."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine.base.tree import leaves_of
from export.running import assert_same, run, session_of

nn, F = de.nn, de.nn.functional


def lengths_of(x):
    return (x[:, :, 0] > 0).sum(1)


def decode_stepwise(decoder, x):
    cache, outputs = decoder.gen_cache(x), []
    for step in x.split(x.shape[1], 1):
        output, cache = decoder(step, x, cache=cache)
        outputs.append(output)
    return de.concat(outputs, 1)


def decoder():
    return nn.TransformerDecoder(nn.TransformerDecoderLayer(2, 1, 2, 0.0, "gelu", layer_norm_eps=0.1), 1)


LAYERS = {
    "cell": (lambda: nn.GRUCell(2, 1), lambda cell, x: cell(x[:, 0])[1]),
    "time_major": (lambda: nn.RNN(nn.SimpleRNNCell(2, 1), True, True), lambda rnn, x: rnn(x.transpose([1, 0, 2]))),
    "lengths": (
        lambda: nn.BiRNN(nn.LSTMCell(2, 2, proj_size=1), nn.GRUCell(2, 1)),
        lambda rnn, x: rnn(x, None, lengths_of(x)),
    ),
    "projection": (lambda: nn.LSTM(2, 2, 2, proj_size=1), lambda lstm, x: lstm(x)),
    "masked": (
        lambda: nn.SimpleRNN(2, 2),
        lambda rnn, x: rnn(x)[0][..., 0] * F.sequence_mask(lengths_of(x), 2, x.dtype),
    ),
    "cached": (decoder, decode_stepwise),
    "transformer": (
        lambda: nn.Transformer(2, 1, 1, 1, 2, 0.0, "gelu"),
        lambda model, x: model(x, x, None, model.generate_square_subsequent_mask(2)),
    ),
}
each_layer = pytest.mark.parametrize(("build", "call"), LAYERS.values(), ids=LAYERS)


@pytest.fixture(autouse=True)
def seeded():
    de.seed(0)


@each_layer
@pytest.mark.parametrize(("count", "dtype"), [(0, "float32"), (2, "float64")])
def test_dtypes_are_kept_and_an_empty_batch_adds_nothing(build, call, count, dtype):
    layer = build().astype(dtype)
    outputs = leaves_of(call(layer, de.randn([count, 2, 2], dtype)))
    assert {str(output.dtype) for output in outputs} == {dtype}
    sum(output.sum() for output in outputs).backward()
    for gradient in (parameter.grad.numpy() for parameter in layer.parameters()):
        assert np.isfinite(gradient).all() and (count or not gradient.any())


@pytest.mark.parametrize("name", ["time_major", "lengths", "projection", "cached"])
def test_second_derivatives(name):
    build, call = LAYERS[name]
    layer, x = build().astype("float64"), de.to_tensor([[[0.5, -0.3], [-0.2, 0.9]]], stop_gradient=False)
    assert de.autograd.gradcheck(lambda x: leaves_of(call(layer, x))[0], [x], order=2)


@each_layer
def test_a_program_and_its_onnx_fit_another_batch(build, call, tmp_path):
    layer, x = build().eval(), de.randn([5, 2, 2])
    program = de.program.record(lambda x: call(layer, x), x[:2])
    de.program.export_onnx(program, tmp_path / "model.onnx")
    expected = leaves_of(call(layer, x))
    assert_same([output.numpy() for output in leaves_of(program(x))], expected)
    assert_same(run(session_of(tmp_path / "model.onnx"), x), expected)


def test_decoding_with_a_cache_equals_a_causal_mask():
    layer, x = decoder(), de.randn([2, 3, 2])
    np.testing.assert_allclose(decode_stepwise(layer, x), layer(x, x, de.ones([3, 3], "bool").tril()), atol=1e-5)


@pytest.mark.parametrize(("stacked", "cell"), [(nn.LSTM, nn.LSTMCell), (nn.GRU, nn.GRUCell)])
def test_a_stacked_layer_starts_and_computes_as_its_cell(stacked, cell):
    def output(build):
        de.seed(1)
        return build()(de.randn([2, 3, 2]))[0]

    np.testing.assert_allclose(output(lambda: stacked(2, 3)), output(lambda: nn.RNN(cell(2, 3))), atol=1e-6)


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.SimpleRNNCell])
def test_a_cell_with_a_hook_is_called_for_each_step_and_gives_the_same(kind):
    rnn, x, calls = nn.RNN(kind(2, 3), is_reverse=True, time_major=True), de.randn([4, 2, 2]), []
    at_once = rnn(x)
    rnn.cell.register_forward_pre_hook(lambda *_: calls.append(None))
    for got, wanted in zip(leaves_of(rnn(x)), leaves_of(at_once), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-6)
    assert len(calls) == 4


def test_a_fading_gradient_becomes_zero_before_it_is_subnormal():
    layer, x = nn.SimpleRNN(1, 1, bias_ih_attr=False, bias_hh_attr=False), de.zeros([1, 160, 1])
    layer.weight_ih_l0.set_value(np.ones((1, 1), "float32"))
    layer.weight_hh_l0.set_value(np.full((1, 1), 0.5, "float32"))
    x.stop_gradient = False
    slopes = de.grad(layer(x)[1].sum(), x)[0].numpy().ravel()[::-1]
    assert slopes[:100].tolist() == [0.5**step for step in range(100)] and not slopes[101:].any()


def test_a_function_may_stand_in_for_self_attention():
    layer = nn.TransformerDecoderLayer(2, 1, 2)
    del layer.self_attn
    layer.self_attn = lambda query, key, value, mask, cache: query
    assert nn.TransformerDecoder(layer, 1)(de.ones([1, 4, 2]), de.ones([1, 3, 2])).shape == [1, 4, 2]


X = de.ones([1, 3, 2])
MISUSE = [
    (ValueError, r"takes \[batch, 3\]", lambda: nn.GRUCell(3, 2)(X[0])),
    (ValueError, "states must have", lambda: nn.LSTMCell(2, 2)(X[0], X[0])),
    (ValueError, "proj_size", lambda: nn.LSTM(2, 2, proj_size=2)),
    (ValueError, "'tanh' or 'relu'", lambda: nn.SimpleRNN(2, 2, activation="gelu")),
    (ValueError, "at least one step", lambda: nn.RNN(nn.GRUCell(2, 2))(X[:, :0])),
    (ValueError, "sequence_length", lambda: nn.RNN(nn.GRUCell(2, 2))(X, None, [4])),
    (ValueError, "a pair", lambda: nn.BiRNN(nn.GRUCell(2, 2), nn.GRUCell(2, 2))(X, X)),
    (NotImplementedError, "state_shape", lambda: nn.RNN(nn.RNNCellBase())(X)),
    (TypeError, "gen_cache", lambda: nn.MultiHeadAttention(2, 1)(X, cache=(X, X))),
    (ValueError, "needs 3 entries", lambda: nn.TransformerDecoderLayer(2, 1, 2, bias_attr=[None, None])),
    (ValueError, "1 to 3", lambda: nn.Transformer(2, 1, bias_attr=[])),
]


@pytest.mark.parametrize(("error", "message", "misuse"), MISUSE, ids=[entry[1] for entry in MISUSE])
def test_misuse_is_named(error, message, misuse):
    with pytest.raises(error, match=message):
        misuse()
