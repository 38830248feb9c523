"""LoDTensor, sequence pooling and sparse embedding gradients."""

import pickle

import numpy as np
import pytest

import dist_engine as de
from operators.sampling import values

nn, F = de.nn, de.nn.functional
SEQUENCES = [[], [3, 1, 3], [0], [], [2, 4], []]
POOLS = {
    "sum": lambda rows: rows.sum(0),
    "average": lambda rows: rows.mean(0),
    "sqrt": lambda rows: rows.sum(0) / np.sqrt(len(rows)),
    "max": lambda rows: rows.max(0),
    "first": lambda rows: rows[0],
    "last": lambda rows: rows[-1],
}


def as_lists(ragged):
    return [sequence.tolist() for sequence in ragged]


@pytest.mark.parametrize(
    "index",
    [slice(1, 5), slice(None, None, -2), slice(0), [4, 1, 1, -6], [], np.arange(6) % 2 == 0, de.to_tensor([2, 1])],
)
def test_selecting_sequences(index):
    selected = de.LoDTensor.from_sequences(SEQUENCES)[index]
    expected = [SEQUENCES[number] for number in np.arange(6)[index]]
    assert (len(selected), as_lists(selected)) == (len(expected), expected)
    assert selected.lengths.tolist() == list(map(len, expected)) and selected.values.dtype == "int64"


def test_one_sequence_and_pickling():
    ragged = pickle.loads(pickle.dumps(de.LoDTensor.from_sequences(SEQUENCES)))
    assert ragged[-2].tolist() == [2, 4]
    with pytest.raises(IndexError):
        ragged[[6]]


@pytest.mark.parametrize("offsets", [[1, 3], [0, 2], [0, 4], [0, 2, 1, 3], [[0, 3]], np.zeros(0, int)])
def test_wrong_offsets_are_refused(offsets):
    with pytest.raises(ValueError, match="offsets"):
        de.LoDTensor([5, 6, 7], offsets)


@pytest.mark.parametrize("kind", POOLS)
@pytest.mark.parametrize("sequences", [SEQUENCES, [[], []], []])
def test_sequence_pool(kind, sequences):
    table = de.to_tensor(values(5, 2), "float32", stop_gradient=False)
    pooled = F.sequence_pool(F.embedding(de.LoDTensor.from_sequences(sequences), table), kind.upper(), pad_value=7)
    expected = [POOLS[kind](table.numpy()[ids]) if ids else [7, 7] for ids in sequences]
    np.testing.assert_allclose(pooled, np.array(expected, "float32").reshape(-1, 2), rtol=1e-6, strict=True)
    pooled.sum().backward()
    assert table.grad.numpy().any() == any(sequences)


def test_a_tied_maximum_gives_its_gradient_to_the_first():
    x = de.to_tensor([1.0, 2, 2, 0, np.nan, np.nan], stop_gradient=False)
    F.sequence_pool(de.LoDTensor(x, [0, 3, 6]), "max").backward(de.ones([2]))
    assert x.grad.tolist() == [0, 1, 0, 0, 1, 0]


@pytest.mark.parametrize("ids", [[[1, 4], [0, 1]], np.zeros((0, 2), int)])
def test_a_sparse_gradient_holds_the_dense_ones_rows(ids):
    sparse, dense = nn.Embedding(6, 2, 0, sparse=True), nn.Embedding(6, 2, 0)
    dense.set_state_dict(sparse.state_dict())
    for table in (sparse, dense):
        (table(ids) + 1).square().sum().backward()
    assert sparse.weight.sparse and not dense.weight.sparse
    assert set(sparse.weight.grad.rows) == set(np.ravel(ids)) - {0}
    np.testing.assert_allclose(sparse.weight.grad.to_dense(), dense.weight.grad)


def test_create_graph_gives_a_dense_gradient():
    table = nn.Embedding(3, 1, sparse=True)
    (slope,) = de.grad((table([2, 2]) ** 2).sum(), [table.weight], create_graph=True)
    assert de.grad(slope.sum(), [table.weight])[0].tolist() == [[0], [0], [4]]


@pytest.mark.parametrize(
    "make", [de.optimizer.SGD, lambda *arguments, **options: de.optimizer.Adam(*arguments, lazy_mode=True, **options)]
)
def test_sparse_updates_touch_only_the_rows_used(make):
    sparse, dense = nn.Embedding(5, 2, sparse=True), nn.Embedding(5, 2)
    dense.set_state_dict(sparse.state_dict())
    optimizer = make(0.1, parameters=[sparse.weight, dense.weight])
    for step, ids in enumerate(([1, 1, 3], [0])):
        before = sparse.weight.numpy()
        (sparse(ids) + dense(ids)).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        assert set(np.nonzero(sparse.weight.numpy() != before)[0]) == set(ids)
        assert step or np.allclose(sparse.weight, dense.weight)
