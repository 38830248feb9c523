"""Embeddings, ragged sequences and recurrent layers."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import MATRIX, Built, ids, normal

TABLE, STEPS = normal(4096, 128), normal(32, 50, 64)
LENGTHS = ids(50, 32).then(lambda lengths: lengths + 1)
PACKED = "nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)"
UNPACKED = f"nn.utils.rnn.pad_packed_sequence(layer({PACKED})[0], batch_first=True, total_length=50)[0]"
RAGGED = {"x": normal(4096, 64), "offsets": Built("list(range(0, 4097, 16))", "fw.arange(0, 4097, 16)")}


def recurrent(ours: str, theirs: str) -> Built:
    return Built(f"nn.{ours}(64, 128)", f"nn.{theirs}(64, 128, batch_first=True)")


CASES = [
    Case("embedding", "F.embedding(at, table)", at=ids(4096, 16, 128), table=TABLE),
    Case("embedding", "F.embedding(at, table)", at=ids(1000, 16384), table=normal(1000, 16)),
    Case("embedding", "F.embedding(at, table, sparse=True)", at=ids(4096, 16, 128), table=TABLE),
    Case("one_hot", "F.one_hot(at, 64)", "F.one_hot(at, 64).float()", at=ids(64, 4096)),
    *(
        Case(
            "sequence_pool",
            f"F.sequence_pool(fw.LoDTensor(x, offsets), '{ours}')",
            f"fw.segment_reduce(x, '{theirs}', offsets=offsets)",
            **RAGGED,
        )
        for ours, theirs in (("average", "mean"), ("max", "max"))
    ),
    *(
        Case("recurrence", "layer(x)[0]", x=STEPS, layer=recurrent(*names))
        for names in (("LSTM", "LSTM"), ("GRU", "GRU"), ("SimpleRNN", "RNN"))
    ),
    Case(
        "length_mask",
        "layer(x, sequence_length=lengths)[0]",
        UNPACKED,
        x=STEPS,
        lengths=LENGTHS,
        layer=recurrent("LSTM", "LSTM"),
    ),
    Case(
        "",
        "cell(x, (h, c))[1]",
        "cell(x, (h, c))",
        x=MATRIX,
        h=normal(512, 128),
        c=normal(512, 128),
        cell=Built("nn.LSTMCell(512, 128)"),
    ),
    Case("", "cell(x, h)[0]", "cell(x, h)", x=MATRIX, h=normal(512, 128), cell=Built("nn.GRUCell(512, 128)")),
]
UNTIMED = {"positions": "it counts the steps for the built-in GPT, and has no public function"}
