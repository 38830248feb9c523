"""Writes: through views, into bases and by index. Finite differences decide."""

import numpy as np
import pytest

import dist_engine as de
from autograd.variables import leaf


def on_a_view(y, w):
    y[:, 1].multiply_(w[:2])
    return y


def on_a_base(y, w):
    view = y.T[1:]
    y.multiply_(w)
    return view


def seen_by_a_sibling(y, w):
    row, column = y[0], y[::-1, 2]
    row.add_(w * w)
    return column


def on_a_part_of_a_split(y, w):
    first, second = y.split(2)
    first.multiply_(second)
    second.subtract_(w)
    return y, first


def on_a_reshaped_transpose(y, w):
    base = y.T * 1
    base.T.reshape([1, 2, 3])[0, 1].multiply_(w)
    return base


def with_itself(y, w):
    return y.multiply_(y).add_(y[::-1]).multiply_(w)


def on_a_view_of_a_constant(y, w):
    buffer = de.ones([2, 3], "float64")
    other = buffer[:, 0]
    buffer[1].multiply_(w)
    return buffer * y, other


def by_repeated_index(y, w):
    y[[0, 1, 0], [2, 2, 2]] = w
    return y


def by_mask_and_broadcast(y, w):
    y[y > 0] = w[0]
    y[:, :1] = w[None, None, 1:2]
    y[1] += w
    return y


def by_overlapping_copy(y, w):
    y[:, 1:] = y[:, :-1]
    y[0].copy_(w)
    y[1, 0].zero_()
    return y


@pytest.mark.parametrize(
    "write",
    [
        on_a_view,
        on_a_base,
        seen_by_a_sibling,
        on_a_part_of_a_split,
        on_a_reshaped_transpose,
        with_itself,
        on_a_view_of_a_constant,
        by_repeated_index,
        by_mask_and_broadcast,
        by_overlapping_copy,
    ],
)
def test_gradients_of_a_write(write):
    assert de.autograd.gradcheck(lambda x, w: write(x * x * x, w), [leaf(2, 3), leaf(3, seed=1)], order=2)


WRITES = {
    "add_": lambda y: y.add_(1),
    "fill_": lambda y: y.detach().fill_(1),
    "scale_": lambda y: y.reshape([-1])[1:].scale_(2.0),
    "indexed assignment": lambda y: y.T.detach().__setitem__(0, 1),
    "set_value": lambda y: y.set_value(np.ones((2, 2))),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_stale_saved_value_is_refused_with_both_names(name):
    y = leaf(2, 2).exp()
    loss = y.sum()
    WRITES[name](y)
    with pytest.raises(RuntimeError, match=rf"exp\(\[2, 2\]\) saved .* by {name} at .*test_inplace.py"):
        loss.backward()


def test_an_optimizer_step_makes_saved_weights_stale():
    layer = de.nn.Linear(2, 2)
    loss = layer(de.to_tensor([[1.0, 2.0]], stop_gradient=False)).sum()
    loss.backward(retain_graph=True)
    de.optimizer.SGD(0.1, parameters=layer.parameters()).step()
    with pytest.raises(RuntimeError, match="overwritten"):
        loss.backward()


def test_a_trainable_leaf_is_written_only_without_gradient():
    x = leaf(2)
    for target in (x, x[0]):
        with pytest.raises(RuntimeError, match="leaf that needs a gradient"):
            target.zero_()
    with de.no_grad():
        x[0].zero_()
    assert x.is_leaf and not x.stop_gradient and x[0].item() == 0 and x.inplace_version == 1


def test_a_refused_write_changes_nothing():
    x = leaf(1)
    y = x * 2
    with pytest.raises(ValueError, match="read-only"):
        de.Tensor(np.broadcast_to(y.array, (3,))).add_(x)
    with pytest.raises(ValueError, match="does not fit"):
        y.add_(de.ones([3]))
    y.backward()
    assert x.grad.item() == 2 and y.inplace_version == 0
