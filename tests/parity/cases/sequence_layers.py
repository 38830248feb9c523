import numpy as np

from parity.inputs import output_and_gradients, uniform, with_fixed_weights
from parity.layer_probes import joined, state_shapes, through

IDS = np.array([[1, 1, 4], [0, 1, 2]])
VISIBLE = np.array([[True, False, True], [False, True, True]])


def case_embedding(fw):
    nn, padded = fw.nn, fw.nn.Embedding(5, 2, padding_idx=-4)
    return [
        through(fw, nn.Embedding(5, 2), IDS),
        padded.weight[1].numpy().copy(),
        through(fw, padded, IDS.astype("int32")),
        output_and_gradients(fw, lambda weight: nn.functional.embedding(fw.to_tensor(3), weight), uniform(4, 2)),
        nn.Embedding(5, 2)(fw.to_tensor(IDS[:0])),
    ]


def sparse_training(fw, make_optimizer, warm_up=0):
    table = with_fixed_weights(fw.nn.Embedding(6, 2, sparse=True))
    optimizer = make_optimizer(table.parameters())
    for ids in [*[[5]] * warm_up, [1, 1, 4], [0, 4], [1]]:
        (table(fw.to_tensor(ids)) ** 2).sum().backward()
        optimizer.step()
        optimizer.clear_grad(False)
    return table.weight


def case_sparse_sgd(fw):
    return sparse_training(fw, lambda parameters: fw.optimizer.SGD(0.1, parameters))


def case_sparse_adam(fw):
    """Paddle's sparse kernel is one step ahead in its bias correction. After the warm-up there is none left."""

    def adam(lazy):
        return lambda parameters: fw.optimizer.Adam(0.01, 0.5, 0.6, parameters=parameters, lazy_mode=lazy)

    return [sparse_training(fw, adam(lazy), warm_up=25)[:5] for lazy in (True, False)]


def case_one_hot(fw):
    one_hot = fw.nn.functional.one_hot
    return [one_hot(fw.to_tensor(IDS[:1]), 6), one_hot(fw.to_tensor([2, 0])), one_hot(fw.to_tensor(1), 2)]


def recur(fw, layer, *arrays, lengths=None, gradients=True):
    """Paddle's gradients are wrong for a backward sweep that starts in padding from a given state."""

    def call(x, *states):
        states = None if not states else states if len(states) > 1 else states[0]
        return joined(fw, layer(x, states, lengths and fw.to_tensor(lengths)))

    return through(fw, layer, *arrays, call=call)[: None if gradients else 1]


def case_lstm(fw):
    LSTM, x, states = fw.nn.LSTM, uniform(3, 2, 2), (uniform(4, 2, 1, seed=1), uniform(4, 2, 1, seed=2))
    return [
        recur(fw, LSTM(2, 2), x, lengths=[2, 0, 1]),
        recur(fw, LSTM(2, 1, 2, "bidirect", time_major=True), x, *states),
        recur(fw, LSTM(2, 1, 1, "bidirect"), x, lengths=[2, 1, 1]),
        recur(fw, LSTM(2, 1, 2, "bidirect", time_major=True), x, *states, lengths=[2, 3], gradients=False),
    ]


def case_gru(fw):
    GRU, x, state = fw.nn.GRU, uniform(3, 3, 2), uniform(4, 3, 1, seed=1)
    return [
        recur(fw, GRU(2, 2, time_major=True), x),
        recur(fw, GRU(2, 1, 4), x, state, lengths=[3, 1, 2]),
        recur(fw, GRU(2, 1, 2, "bidirectional"), x, state),
        recur(fw, GRU(2, 1, 2, "bidirectional"), x, state, lengths=[3, 1, 0], gradients=False),
    ]


def case_recurrent_shapes_and_names(fw):
    layer = fw.nn.LSTM(2, 3, 2, "bidirect")
    output, (hidden, cell) = layer(fw.ones([5, 4, 2]))
    return [output.shape, hidden.shape, cell.shape, [entry for entry in state_shapes(layer) if "cell" not in entry]]


def attend(fw, queries=2, heads=2, mask=None, **options):
    arrays = uniform(1, queries, 2, 2) * 3, uniform(1, 3, heads, 2, seed=1), uniform(1, 3, heads, 2, seed=2)
    mask = None if mask is None else fw.to_tensor(mask)
    function = fw.nn.functional.scaled_dot_product_attention
    return output_and_gradients(fw, lambda *inputs: function(*inputs, mask, **options), *arrays)


def case_attention(fw):
    unbatched = fw.to_tensor(uniform(2, 1, 2))
    return [
        attend(fw),
        attend(fw, 3, is_causal=True),
        attend(fw, 2, is_causal=True, scale=2.0),
        attend(fw, 4, is_causal=True),
        attend(fw, heads=1),
        attend(fw, mask=VISIBLE),
        attend(fw, mask=uniform(1, 2, 1, 3)),
        attend(fw, dropout_p=0.5, training=False),
        fw.nn.functional.scaled_dot_product_attention(unbatched, unbatched, unbatched),
    ]


def case_multi_head_attention(fw):
    layer = fw.nn.MultiHeadAttention(2, 2, kdim=1, vdim=3, need_weights=True)
    arrays = uniform(1, 2, 2), uniform(1, 3, 1), uniform(1, 3, 3)
    plain = with_fixed_weights(fw.nn.MultiHeadAttention(4, 2, bias_attr=False))
    x, masks = fw.to_tensor(uniform(1, 3, 4)), (VISIBLE[:1].astype("int64"), uniform(3, 3), np.zeros((1, 3), bool))
    return [
        through(fw, layer, *arrays, call=lambda *inputs: joined(fw, layer(*inputs, fw.to_tensor(VISIBLE)))),
        [plain(x), *(plain(x, attn_mask=fw.to_tensor(mask)) for mask in masks)],
        state_shapes(layer),
    ]


def case_transformer_encoder(fw):
    nn = fw.nn
    before = nn.TransformerEncoderLayer(4, 2, 3, 0.0, "gelu", normalize_before=True, bias_attr=[False, None])
    encoder = with_fixed_weights(nn.TransformerEncoder(before, 2, nn.LayerNorm(4)))
    after = with_fixed_weights(nn.TransformerEncoderLayer(4, 1, 3, layer_norm_eps=1e-3))
    after.eval()
    return [
        output_and_gradients(fw, after, uniform(2, 2, 4)),
        output_and_gradients(fw, lambda x: encoder(x, fw.to_tensor(VISIBLE[:1])), uniform(1, 3, 4)),
        state_shapes(encoder),
    ]
