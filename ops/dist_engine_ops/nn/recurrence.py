"""One direction of one recurrent layer over all its steps, as one operator. `loops/cells.py` has a step's arithmetic.

Inside, sequences are [step, sample, size] in the order in which the steps are taken, or those steps' rows end to end.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, dense, require_one_float_dtype, require_rank, require_shape
from dist_engine_ops.core.precision import rounds
from dist_engine_ops.core.registry import operator
from dist_engine_ops.loops.cells import GATES, GRU, KEPT, KINDS, step, step_gradient
from dist_engine_ops.nn.activations import relu, sigmoid
from dist_engine_ops.tensor.bfloat16 import summed_along
from dist_engine_ops.tensor.elementwise import tanh, where
from dist_engine_ops.tensor.matrices import product
from dist_engine_ops.tensor.products import as_rows, linear, matmul, swap_last_axes
from dist_engine_ops.tensor.shapes import concat, flip, reshape, split_evenly, transpose

Arrays = tuple[Array, ...]
FUNCTIONS = SimpleNamespace(sigmoid=sigmoid, tanh=tanh, relu=relu, where=where)
FEW_FEATURES = 32
WITH_GRADIENT = "x", "hidden", "cell", "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_ho"


class Unrolled(NamedTuple):
    """A list for each, with an entry for each step. The states begin with the initial ones."""

    kept: list[Any]
    unprojected: list[Array]
    hiddens: list[Array]
    cells: list[Array]


def step_rows(x: Array, reverse: bool) -> Array:
    """From [batch, time, size]."""
    steps = transpose(x, order=(1, 0, 2))
    return as_rows(flip(steps, axes=(0,)) if reverse else steps)


def batch_first(rows: Array, length: int, reverse: bool) -> Array:
    steps = reshape(rows, shape=(length, rows.shape[0] // length, rows.shape[1]))
    return transpose(flip(steps, axes=(0,)) if reverse else steps, order=(1, 0, 2))


def parts(matrix: Array, count: int, axis: int) -> Sequence[Array]:
    return split_evenly.all_outputs(matrix, count=count, axis=axis)


def each_step(mask: Array | None, length: int, reverse: bool) -> Sequence[Array | None]:
    return [None] * length if mask is None else parts(step_rows(mask, reverse), length, 0)


def chosen(running: Array | None, new: Array, old: Array) -> Array:
    return new if running is None else where(running, new, old)


def unrolled(
    rows: Array, hidden: Array, cell: Array, weights: Sequence[Any], masks: Sequence[Any], kind: int
) -> Unrolled:
    weight_ih, weight_hh, bias_ih, bias_hh, weight_ho = weights
    history = Unrolled([], [], [hidden], [cell])
    from_inputs, recurrent = linear(rows, swap_last_axes(weight_ih), bias_ih), swap_last_axes(weight_hh)
    for from_input, running in zip(parts(from_inputs, len(masks), 0), masks, strict=True):
        sums = [parts(each, GATES[kind], 1) for each in (from_input, linear(hidden, recurrent, bias_hh))]
        unprojected, new_cell, kept = step(FUNCTIONS, kind, sums[0], sums[1], cell)
        hidden = chosen(running, unprojected if weight_ho is None else linear(unprojected, weight_ho), hidden)
        cell = chosen(running, new_cell, cell)
        values = kept, hidden if weight_ho is None else unprojected, hidden, cell
        for entries, value in zip(history, values, strict=True):
            entries.append(value)
    return history


@operator(extras=["last_hidden", "last_cell"], many_outputs=True, intermediates=Unrolled._fields)
def recurrence(
    x: Array,
    hidden: Array,
    cell: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias_ih: Array | None,
    bias_hh: Array | None,
    weight_ho: Array | None,
    mask: Array | None,
    *,
    kind: str,
    reverse: bool,
) -> Arrays:
    """Each step's hidden values for `x` [batch, time, features], and the last states.

    Where `mask` [batch, time, 1] is false, the output is zero and the states stay.
    """
    weights, masks = (weight_ih, weight_hh, bias_ih, bias_hh, weight_ho), each_step(mask, x.shape[1], reverse)
    kept, *others = unrolled(step_rows(x, reverse), hidden, cell, weights, masks, KINDS[kind])
    return results(*map(np.stack, ([np.concatenate(gates, 1) for gates in kept], *others)), mask=mask, reverse=reverse)


def results(kept: Array, unprojected: Array, hiddens: Array, cells: Array, *, mask: Any, reverse: bool) -> Arrays:
    """The first three are copies, so that users may change them in place."""
    output = (hiddens[:0:-1] if reverse else hiddens[1:]).copy().transpose(1, 0, 2)
    if mask is not None:
        output[~mask[..., 0]] = 0
    return output, hiddens[-1].copy(), cells[-1].copy(), kept, unprojected, hiddens, cells


@recurrence.check
def check_recurrence(x: Array, hidden: Array, cell: Array, *others: Any, kind: str, reverse: bool) -> None:
    weight_ih, weight_hh, bias_ih, bias_hh, weight_ho, mask = others
    require_one_float_dtype(x, hidden, cell, weight_ih, weight_hh, bias_ih, bias_hh, weight_ho)
    require_rank("the input", x, 3)
    require_rank("weight_hh", weight_hh, 2)
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
    (batch, length, features), (width, outputs) = x.shape, weight_hh.shape
    size, rest = divmod(width, GATES[KINDS[kind]])
    if not length or rest or not 0 < outputs <= size or (weight_ho is None and size != outputs):
        raise ValueError(f"there must be a step, and weight_hh must have the {GATES[KINDS[kind]]} gates of a {kind}")
    require_shape("the hidden state", hidden, (batch, outputs))
    require_shape("the cell state", cell, (batch, size))
    require_shape("weight_ih", weight_ih, (width, features))
    require_shape("bias_ih", bias_ih, (width,))
    require_shape("bias_hh", bias_hh, (width,))
    require_shape("weight_ho", weight_ho, (size, outputs))
    require_shape("the mask", mask, (batch, length, 1))
    if mask is not None and mask.dtype != bool:
        raise TypeError(f"the mask must be boolean, not {mask.dtype}")


@recurrence.gradient_of(*WITH_GRADIENT)
def recurrence_gradient(
    grad: Sequence[Array],
    x: Array,
    hidden: Array,
    cell: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias_ih: Array | None,
    bias_hh: Array | None,
    weight_ho: Array | None,
    mask: Array | None,
    kind: str,
    reverse: bool,
) -> tuple[Array | None, ...]:
    """It takes the steps again, since the intermediates have no gradient of their own."""
    number, length, rows = KINDS[kind], x.shape[1], step_rows(x, reverse)
    masks = each_step(mask, length, reverse)
    history = unrolled(rows, hidden, cell, (weight_ih, weight_hh, bias_ih, bias_hh, weight_ho), masks, number)
    output_grads, hidden_grad, cell_grad = parts(step_rows(grad[0], reverse), length, 0), grad[1], grad[2]
    steps = []
    for time, running in reversed(list(enumerate(masks))):
        total = chosen(running, output_grads[time] + hidden_grad, 0)
        of_unprojected = total if weight_ho is None else matmul(total, swap_last_axes(weight_ho))
        saved = history.kept[time], history.cells[time], history.cells[time + 1]
        *gates, of_cell = step_gradient(FUNCTIONS, number, *saved, of_unprojected, chosen(running, cell_grad, 0))
        of_input, of_hidden = (concat(*each, axis=1) for each in gates)
        hidden_grad = chosen(running, matmul(of_hidden, weight_hh), hidden_grad)
        cell_grad = chosen(running, of_cell, cell_grad)
        steps.append((of_input, of_hidden, total, history.hiddens[time], history.unprojected[time]))
    of_input, of_hidden, totals, hiddens, unprojected = (
        concat(*each, axis=0) for each in zip(*steps[::-1], strict=True)
    )
    return (
        batch_first(matmul(of_input, weight_ih), length, reverse),
        hidden_grad,
        cell_grad,
        matmul(swap_last_axes(of_input), rows),
        matmul(swap_last_axes(of_hidden), hiddens),
        of_input,
        of_hidden,
        None if weight_ho is None else matmul(swap_last_axes(unprojected), totals),
    )


def in_steps(x: Array, reverse: bool) -> Array:
    """A view of [batch, time, size]."""
    return x.transpose(1, 0, 2)[::-1] if reverse else x.transpose(1, 0, 2)


def merged(steps: Array) -> Array:
    return steps.reshape(-1, steps.shape[2])


def running_steps(mask: Array | None, x: Array, reverse: bool) -> Array:
    return np.ones(x.shape[1::-1], bool) if mask is None else dense(in_steps(mask, reverse)[..., 0])


def loop_weights(weight_hh: Array, weight_ho: Array | None, axis: int) -> tuple[Array, Array]:
    """For products that sum along this axis."""
    weight = dense(summed_along(weight_hh, axis))
    return weight, weight[:0] if weight_ho is None else dense(summed_along(weight_ho.T, axis))


def weight_gradient(slopes: Array, rows: Array) -> Array:
    """A product's vectors run along its columns, so few features are its rows."""
    return product(rows.T, slopes).T if rows.shape[1] < FEW_FEATURES else product(slopes.T, rows)


@recurrence.fast
def recurrence_fast(x: Array, hidden: Array, cell: Array, *others: Any, kind: str, reverse: bool) -> Arrays:
    weight_ih, weight_hh, bias_ih, bias_hh, weight_ho, mask = others
    number, (batch, length, _), size = KINDS[kind], x.shape, cell.shape[1]
    from_input = dense(product(merged(in_steps(x, reverse)), weight_ih.T)).reshape(length, batch, -1)
    kept = from_input if KEPT[number] == GATES[number] else np.empty((length, batch, KEPT[number] * size), x.dtype)
    hiddens, cells = np.empty((length + 1, *hidden.shape), x.dtype), np.empty((length + 1, batch, size), x.dtype)
    hiddens[0], cells[0] = hidden, cell
    unprojected = hiddens[1:] if weight_ho is None else np.empty((length, batch, size), x.dtype)
    biases = tuple([np.zeros(len(weight_hh), x.dtype) if bias is None else dense(bias) for bias in (bias_ih, bias_hh)])
    # A cell takes one step, for which packing its weights would cost more than this product.
    divided = np.arange(batch), dense(product(hiddens[0], weight_hh.T))
    shared = (from_input, kept, unprojected, hiddens, cells), running_steps(mask, x, reverse)
    settings = loop_weights(weight_hh, weight_ho, 1), biases, number, rounds(x) or None
    work = length * batch * weight_hh.size // threads.PRODUCTS_PER_ELEMENT
    threads.by_rows(loops.recurrence.sweep, divided, *shared, *settings, work=work)
    return results(kept, unprojected, hiddens, cells, mask=mask, reverse=reverse)


@recurrence.gradient_of(*WITH_GRADIENT, fast=True)
def recurrence_gradient_fast(
    grad: Sequence[Array],
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    weight_ho: Array | None,
    mask: Array | None,
    kept: Array,
    unprojected: Array,
    hiddens: Array,
    cells: Array,
    kind: str,
    reverse: bool,
    needs: Sequence[bool],
) -> tuple[Array | None, ...]:
    number, (batch, length, features) = KINDS[kind], x.shape
    totals, cell_grad = np.empty(hiddens.shape, x.dtype), grad[2].copy()
    totals[0], totals[1:] = 0, in_steps(grad[0], reverse)
    running = running_steps(mask, x, reverse)
    if mask is not None:
        totals[1:][~running] = 0
    totals[-1] += grad[1]
    of_input = np.empty((length, batch, len(weight_hh)), x.dtype)
    of_hidden = np.empty_like(of_input) if number == GRU else of_input
    shared = (totals, dense(kept), dense(cells), of_input, of_hidden), running
    settings = loop_weights(weight_hh, weight_ho, 0), number, rounds(x) or None
    work = length * batch * weight_hh.size // threads.PRODUCTS_PER_ELEMENT
    divided = np.arange(batch), cell_grad
    biases = threads.summed(loops.recurrence.sweep_gradient, divided, *shared, *settings, work=work)
    input_rows, hidden_rows = merged(of_input), merged(of_hidden)
    x_grad = product(input_rows, weight_ih).reshape(length, batch, features) if needs[0] else None
    return (
        None if x_grad is None else (x_grad[::-1] if reverse else x_grad).transpose(1, 0, 2),
        totals[0] + product(of_hidden[0], weight_hh) if needs[1] else None,
        cell_grad,
        weight_gradient(input_rows, in_steps(x, reverse).reshape(length * batch, features)) if needs[3] else None,
        weight_gradient(hidden_rows, merged(hiddens[:-1])) if needs[4] else None,
        biases[: len(weight_hh)],
        biases[len(weight_hh) :] if number == GRU else biases[: len(weight_hh)],
        product(merged(unprojected).T, merged(totals[1:])) if needs[7] else None,
    )
