import numpy as np

from dist_engine_ops.nn.sequences import POOL_TYPES
from operators.sampling import Call, values

IDS = np.array([[1, 1, 3], [0, 1, 2]])
KEY = np.array([3141592653, 2718281828, 2**32 - 9], np.uint32)
OFFSETS = np.array([0, 0, 3, 4, 4, 6, 6])


def attention_call(batch, queries, keys, heads, size, value_size, causal, *others, **settings):
    query, key = values(batch, queries, heads, size) * 2, values(batch, keys, heads, size, high=0.9)
    value = values(batch, keys, heads, value_size, high=0.8)
    return Call(query, key, value, *others, scale=0.7, causal=causal, **settings)


def padding(keys, *lengths):
    return np.arange(keys) < np.array(lengths).reshape(-1, 1, 1, 1)


def recurrence_call(kind, batch, length, size, *, outputs=0, biased=True, lengths=None, reverse=False):
    width, x = {"lstm": 4, "gru": 3}.get(kind, 1) * size, values(length, batch, 2).transpose(1, 0, 2)
    states = values(batch, outputs or size, high=0.9), values(size, batch, high=0.8).T
    weights = values(width, 2, high=0.7), values(outputs or size, width).T / size**0.5
    biases = (values(width), values(width, high=0.6)) if biased else (None, None)
    mask = lengths and np.arange(length)[:, None] < np.array(lengths)[:, None, None]
    projection = values(size, outputs) / size**0.5 if outputs else None
    return Call(x, *states, *weights, *biases, projection, mask, kind=kind, reverse=reverse)


SAMPLES = {
    "recurrence": [
        recurrence_call("lstm", 2, 2, 2, outputs=1, lengths=[1, 2]),
        recurrence_call("gru", 1, 2, 1, reverse=True),
        recurrence_call("tanh", 2, 1, 2, biased=False),
        recurrence_call("relu", 3, 3, 19, lengths=[0, 3, 2], reverse=True),
        recurrence_call("lstm", 9, 3, 37, outputs=35, reverse=True),
        recurrence_call("lstm", 1, 2, 16, biased=False),
        recurrence_call("gru", 3, 3, 33, lengths=[2, 3, 0]),
    ],
    "attention": [
        attention_call(1, 3, 3, 2, 2, 2, True),
        attention_call(2, 2, 3, 1, 2, 3, False),
        attention_call(1, 2, 0, 1, 2, 2, False),
        attention_call(3, 70, 150, 5, 3, 4, True),  # Several stripes of queries.
        attention_call(2, 150, 70, 2, 3, 4, True),
        attention_call(2, 140, 60, 2, 37, 19, False),  # Several panels.
        attention_call(1, 131, 131, 1, 16, 40, True),
        Call(*values(3, 2, 2, 3, 1).transpose(0, 4, 3, 2, 1), scale=-1.0, causal=True),
        attention_call(2, 2, 3, 1, 2, 2, False, padding(3, 2, 0), evenly=True),
        attention_call(1, 3, 3, 2, 1, 2, True, np.where(np.tri(3, k=-1), values(3, 3), -np.inf)),
        attention_call(3, 19, 53, 2, 3, 4, False, padding(53, 17, 0, 53)),
        attention_call(2, 135, 40, 2, 3, 4, False, values(2, 135, 1) > -0.5, evenly=True),
        attention_call(2, 2, 2, 2, 1, 2, False, None, KEY, rate=0.4),
        attention_call(2, 21, 37, 3, 3, 4, True, values(3, 1, 37), KEY, rate=0.2, sample_axis=2),
    ],
    "masked_softmax": [
        Call(values(2, 3), axis=0),
        Call(np.where(np.tri(3, k=-1), values(2, 3, 3), -np.inf), axis=2),
        Call(values(3), axis=0),
    ],
    "causal_mask": [Call(values(2, 3))],
    "layer_norm": [
        Call(values(2, 3), values(3), values(3, high=0.5), rank=1, epsilon=1e-2, centred=True),
        Call(values(2, 3), values(3), None, rank=1, epsilon=1e-2, centred=False),
        Call(values(2, 2, 3).transpose(2, 0, 1), None, values(2, 2), rank=2, epsilon=1e-2, centred=True),
        Call(values(3, 2, 131) + 5, values(131), values(131, high=0.5), rank=1, epsilon=1e-5, centred=True),
    ],
    "embedding": [
        Call(values(4, 3), IDS, padding_index=None, sparse=False),
        Call(values(4, 37), IDS.astype(np.uint8), padding_index=1, sparse=False),
        Call(values(4, 3), np.array(2), padding_index=0, sparse=False),
    ],
    "one_hot": [Call(IDS, classes=5)],
    "sequence_pool": [Call(values(6, 2), OFFSETS, pool_type=kind, pad_value=0.5) for kind in POOL_TYPES],
    "length_mask": [Call(values(2, 3, 1), np.array([3, 1]))],
    "positions": [Call(IDS)],
    "split_axis": [Call(values(2, 6, 2), axis=1, parts=2)],
    "filled_after": [Call(values(2, 3), shape=(None, 4), value=1.0)],
}
