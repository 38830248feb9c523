"""Tensors on one piece of memory stay tied when it moves, and kept gradients stay as they were."""

import copy
import pickle

import numpy as np
import pytest

import dist_engine as de

pytestmark = pytest.mark.filterwarnings("error")
ALIASES = {
    "detach": lambda x: x.detach(),
    "data": lambda x: x.data,
    "copy": copy.copy,
    "row": lambda x: x[1],
    "element": lambda x: x.detach()[1, 2],
    "transposed": lambda x: x.detach().T,
    "backwards": lambda x: x.detach()[::-1, ::2],
    "flat": de.no_grad(lambda x: x.flatten()[1:]),
}
every_alias = pytest.mark.parametrize("take", ALIASES.values(), ids=ALIASES)


def matrix():
    return de.to_tensor([[1.0, 2, 3], [4, 5, 6]], stop_gradient=False)


def descend(optimizer, *weights):
    sum(weight.square().sum() for weight in weights).backward()
    optimizer.step()
    optimizer.clear_grad()


@every_alias
def test_an_alias_follows_its_parameter_through_every_move(take):
    layer = de.nn.Linear(2, 3)
    alias = take(layer.weight)
    before = alias.numpy()
    optimizer = de.optimizer.SGD(0.25, [layer.weight])
    descend(optimizer, layer.weight)
    de.DataParallel(layer)  # Its bucket holds the bias too, so the weight moves again.
    descend(optimizer, layer.weight)
    np.testing.assert_array_equal(alias, before / 4)
    with de.no_grad():
        alias.fill_(7)
    assert (take(layer.weight) == 7).all()


@every_alias
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_an_alias_that_is_copied_with_its_parameter_stays_tied(take, duplicate):
    weight = matrix()
    alias, twin = duplicate(duplicate((take(weight), weight)))
    descend(de.optimizer.SGD(0.25, [twin]), twin)
    assert alias.tolist() == (take(weight) / 2).tolist()


@every_alias
def test_an_alias_is_converted_with_its_layer(take):
    layer = de.nn.Linear(2, 3)
    alias = take(layer.weight)
    stale = layer.weight.square().sum()
    layer.astype("float64").weight.set_value(matrix())
    assert alias.dtype == de.float64 and alias.tolist() == take(matrix()).tolist()
    with pytest.raises(RuntimeError, match="overwritten"):
        stale.backward()


def test_a_conversion_says_when_it_ends_a_tie():
    layer, table = de.nn.Layer(), de.ones([4])
    layer.register_buffer("alone", de.ones([4])[:2])
    layer.astype("float64")
    layer.register_buffer("shared", table[:2])
    with pytest.warns(UserWarning, match="ends its tie"):
        layer.astype("float64")


def test_a_slice_of_data_is_pickled_alone():
    data = de.zeros([1000, 100])
    assert len(pickle.dumps(data[0])) < 2000


def test_a_graph_from_before_the_move_still_reaches_the_parameter():
    weight = matrix()
    loss, stale = weight.T.square().sum(), weight.square().sum()
    optimizer = de.optimizer.SGD(0.25, [weight])
    loss.backward()
    optimizer.step()
    assert weight.tolist() == (matrix() / 2).tolist()
    with pytest.raises(RuntimeError, match="an optimizer step"):
        stale.backward()


def test_memory_that_cannot_move_is_trained_in_place():
    table, lent, first = matrix().detach(), matrix(), matrix()
    row, second = table[0].requires_grad_(), first.detach().requires_grad_()
    array = np.from_dlpack(lent)
    descend(de.optimizer.SGD(0.125, [row, lent, first, second]), row, lent, first, second)
    assert table[:, 0].tolist() == [0.75, 4] and array[0, 0] == 0.75
    assert first.tolist() == second.tolist() == (matrix() / 2).tolist()


def test_memory_that_can_neither_move_nor_stay_is_refused():
    table = matrix().detach()
    with pytest.raises(RuntimeError, match=r"shared with a larger tensor.*clone"):
        de.optimizer.SGD(0.1, [table[:, 0].requires_grad_()])
    layer = de.nn.Linear(2, 2)
    array = np.from_dlpack(layer.weight)
    with pytest.raises(RuntimeError, match="another library"):
        de.DataParallel(layer)
    del array
    de.DataParallel(layer)


@every_alias
@pytest.mark.parametrize("clear", [de.optimizer.SGD.clear_grad, lambda optimizer: optimizer.clear_grad(True)])
def test_a_kept_gradient_keeps_its_values(take, clear):
    weight = matrix()
    optimizer = de.optimizer.SGD(0.1, [weight])
    kept = []
    for factor in (1, 2, 3):
        (factor * weight * matrix()).sum().backward()
        kept.append(take(weight.grad))
        clear(optimizer)
    assert [each.tolist() for each in kept] == [take(factor * matrix()).tolist() for factor in (1, 2, 3)]


def test_a_gradient_is_the_stored_one_until_it_is_cleared_or_replaced():
    weight = matrix()
    weight.sum().backward()
    early = weight.grad
    optimizer = de.optimizer.SGD(1.0, [weight])
    early.scale_(2)
    weight.grad.data = weight.grad.data + 1
    weight.grad[0] = 0
    optimizer.step()
    assert weight.tolist() == [[1, 2, 3], [1, 2, 3]]
    kept = weight.grad
    weight.grad = de.ones([2, 3])
    kept.scale_(2)
    assert kept[1].tolist() == [6, 6, 6] and (weight.grad == 1).all()


@pytest.mark.parametrize("trained", [False, True])
def test_weights_can_be_swapped_out_and_back_through_data(trained):
    weight = matrix()
    optimizer = de.optimizer.SGD(0.25, [weight if trained else matrix()])
    backup = weight.data
    weight.data = de.ones([2, 3])
    assert (weight == 1).all() and weight.requires_grad and not backup.requires_grad
    weight.data = backup
    weight.data -= 1
    if trained:
        descend(optimizer, weight)
    assert weight.tolist() == ((matrix() - 1) / (2 if trained else 1)).tolist()


def test_data_changes_only_its_own_tensor():
    table = matrix().detach()
    row = table[0]
    row.data = de.zeros([3])
    assert row.tolist() == [0, 0, 0] and table.tolist() == matrix().tolist()
    with pytest.raises(ValueError, match="set_value"):
        row.data = row.astype("float64")
    first, second = de.nn.Linear(2, 2), de.nn.Linear(2, 2)
    with pytest.warns(UserWarning, match="does not tie"):
        first.weight.data = second.weight.data


def test_an_integer_in_a_tensor_selects_a_view():
    x = de.zeros([2, 2])
    x[de.to_tensor(1)][0] = 9
    x.gather(de.to_tensor(0))[0] = 5
    assert x.tolist() == [[0, 0], [9, 0]]


def test_a_program_refuses_a_write_through_an_integer_in_a_tensor():
    def marked(x):
        y = x * 1
        y[x[0].argmax()][0] = 9
        return y

    with pytest.raises(ValueError, match="read-only"):
        de.program.record(marked, de.ones([2, 2]))
