import numpy as np

from parity.inputs import output_and_gradients, uniform, with_fixed_weights
from parity.layer_probes import joined, state_shapes, through


def step(fw, cell, *arrays):
    def call(x, *states):
        return joined(fw, cell(x, states if len(states) > 1 else states[0] if states else None))

    return through(fw, cell, *arrays, call=call)


def case_cells(fw):
    nn, x, state = fw.nn, uniform(2, 3), uniform(2, 2, seed=1)
    return [
        step(fw, nn.SimpleRNNCell(3, 2), x),
        step(fw, nn.SimpleRNNCell(3, 2, "relu", bias_ih_attr=False), x, state),
        step(fw, nn.GRUCell(3, 2), x, state),
        step(fw, nn.LSTMCell(3, 2), x),
        step(fw, nn.LSTMCell(3, 2, proj_size=1), x, uniform(2, 1), state),
        [state_shapes(nn.LSTMCell(3, 2, proj_size=1)), nn.LSTMCell(3, 2).state_shape, nn.GRUCell(3, 2).state_shape],
    ]


def over_time(fw, layer, x, states=None, lengths=None):
    return through(fw, layer, x, call=lambda x: joined(fw, layer(x, states, lengths and fw.to_tensor(lengths))))


def case_cells_over_time(fw):
    nn, x = fw.nn, uniform(3, 2, 2)
    states = fw.to_tensor(uniform(3, 1)), (fw.to_tensor(uniform(3, 2)), fw.to_tensor(uniform(3, 2, seed=1)))
    return [
        over_time(fw, nn.RNN(nn.GRUCell(2, 1)), x, lengths=[2, 0, 1]),
        over_time(fw, nn.RNN(nn.LSTMCell(2, 1), True, True), x, lengths=[1, 3]),
        over_time(fw, nn.BiRNN(nn.SimpleRNNCell(2, 1), nn.LSTMCell(2, 2)), x, states, [1, 2, 1]),
        over_time(fw, nn.BiRNN(nn.GRUCell(2, 1), nn.GRUCell(2, 1), time_major=True), x),
    ]


def case_a_users_cell(fw):
    class Averaging(fw.nn.RNNCellBase):
        state_shape = ((2, 2), (1,))

        def forward(self, inputs, states, rate):
            mean = states[0] * (1 - rate) + inputs["image"] * rate
            return {"mean": mean, "total": states[1] + inputs["weight"]}, (mean, states[1] + 1)

    def call(image, weight):
        outputs, states = fw.nn.RNN(Averaging(), is_reverse=True)({"image": image, "weight": weight}, rate=0.25)
        return joined(fw, [outputs["mean"], outputs["total"], states])

    reference = fw.ones([2, 3])
    return [
        output_and_gradients(fw, call, uniform(1, 2, 2, 2), uniform(1, 2, 1)),
        Averaging().get_initial_states(reference, [-1, 2], "int32", 7, batch_dim_idx=1),
        Averaging().get_initial_states([reference], dtype=("float64", "float32"), init_value=0.5),
    ]


def case_simple_rnn(fw):
    nn, x = fw.nn, uniform(3, 2, 2)
    return [
        over_time(fw, nn.SimpleRNN(2, 2), x, lengths=[2, 0, 1]),
        over_time(fw, nn.SimpleRNN(2, 1, 2, "bidirect", True, 0.0, "relu"), x, fw.to_tensor(uniform(4, 2, 1))),
    ]


def case_lstm_with_projection(fw):
    """Paddle's names for these parameters slip, so they are filled in order."""
    layer = fw.nn.LSTM(2, 3, 2, "bidirect", proj_size=2)
    for seed, parameter in enumerate(layer.parameters()):
        parameter.set_value(uniform(*parameter.shape, seed=seed))
    return output_and_gradients(fw, lambda x: joined(fw, layer(x)), uniform(1, 3, 2))


def case_sequence_mask(fw):
    mask, tensor = fw.nn.functional.sequence_mask, fw.to_tensor
    return [
        mask(tensor([2, 0, 3])),
        mask(tensor([[1], [5]], "int32"), 3, "bool"),
        mask(tensor(2), tensor(3), "float32"),
        mask(tensor([-1, 2]), -1),
    ]


def case_attention_caches(fw):
    layer = with_fixed_weights(fw.nn.MultiHeadAttention(4, 2, need_weights=True))
    x, memory = fw.to_tensor(uniform(1, 1, 4)), fw.to_tensor(uniform(1, 2, 4, seed=1))
    empty = layer.gen_cache(memory)
    earlier = layer.gen_cache(*layer.compute_kv(memory, memory))
    return [
        [empty.k.shape, layer.embed_dim, layer.kdim, layer.head_dim],
        joined(fw, layer(x, cache=empty)),
        joined(fw, layer(x, x, x, fw.to_tensor([[True, False, True]]), earlier)),
        joined(fw, layer(x, cache=layer.gen_cache(memory, memory, layer.StaticCache))),
    ]


def case_stacks_with_caches(fw):
    nn, memory = fw.nn, fw.to_tensor(uniform(2, 2, 4, seed=1))
    decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 3, 0.0, normalize_before=True), 2, nn.LayerNorm(4))
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 1, 3, 0.0), 2)
    results = [[len(each) for each in decoder.gen_cache(memory, do_zip=True)]]
    for stack, others in ((with_fixed_weights(decoder), [memory]), (with_fixed_weights(encoder), [])):
        cache = stack.gen_cache(memory)
        for seed in range(2):
            output, cache = stack(fw.to_tensor(uniform(2, 1, 4, seed=seed)), *others, cache=cache)
        results += [output, joined(fw, cache[1])]
    return results


def case_transformer(fw):
    nn = fw.nn
    model = with_fixed_weights(nn.Transformer(4, 2, 1, 2, 3, 0.0, "gelu", bias_attr=[False, None]))
    causal, visible = model.generate_square_subsequent_mask(3), fw.to_tensor(np.array([[True, False]]))
    layer = nn.TransformerDecoderLayer(2, 1, 1, 0.0, "tanh", bias_attr=[None, False, None], layer_norm_eps=1e-3)
    arrays = uniform(1, 2, 4), uniform(1, 3, 4, seed=1)
    return [
        causal,
        output_and_gradients(fw, lambda src, tgt: model(src, tgt, None, causal, visible), *arrays),
        through(fw, layer, uniform(2, 1, 2), uniform(2, 3, 2, seed=1)),
        state_shapes(model),
    ]
