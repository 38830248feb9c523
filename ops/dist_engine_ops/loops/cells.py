"""The arithmetic of one recurrent step, for any values that have `+ - *`: arrays, tensors, ONNX values and vectors.

`functions` has the `sigmoid`, `tanh`, `relu` and `where` for those values. This module imports no Numba.

Each kind has two states. The hidden values reach the next step through a product with the weights, and the cells reach
it directly. So a GRU's cells equal its hidden values, and a simple RNN leaves its cells as they are.
"""

from typing import Any

LSTM, GRU, TANH, RELU = range(4)
KINDS = {"lstm": LSTM, "gru": GRU, "tanh": TANH, "relu": RELU}
GATES = (4, 3, 1, 1)  # Of each kind, in its weights.
KEPT = (4, 4, 1, 1)  # The values that it keeps for its gradient.


def step(functions: Any, kind: int, from_input: Any, from_hidden: Any, cell: Any) -> tuple[Any, Any, Any]:
    """The new hidden values, the new cells and the values to keep."""
    if kind >= TANH:
        hidden = (functions.tanh if kind == TANH else functions.relu)(from_input[0] + from_hidden[0])
        return hidden, cell, [hidden]
    if kind == GRU:
        reset, update = (functions.sigmoid(from_input[gate] + from_hidden[gate]) for gate in (0, 1))
        recalled = from_hidden[2]
        candidate = functions.tanh(from_input[2] + reset * recalled)
        hidden = candidate + (cell - candidate) * update
        return hidden, hidden, [reset, update, candidate, recalled]
    admit, forget, emit = (functions.sigmoid(from_input[gate] + from_hidden[gate]) for gate in (0, 1, 3))
    candidate = functions.tanh(from_input[2] + from_hidden[2])
    cell = forget * cell + admit * candidate
    return emit * functions.tanh(cell), cell, [admit, forget, candidate, emit]


def step_gradient(
    functions: Any, kind: int, kept: Any, old_cell: Any, cell: Any, hidden_grad: Any, cell_grad: Any
) -> tuple[Any, Any, Any]:
    """The gradients of `from_input`, of `from_hidden` and of the old cells."""
    if kind >= TANH:
        hidden = kept[0]
        total = hidden_grad * (1 - hidden * hidden) if kind == TANH else functions.where(hidden > 0, hidden_grad, 0)
        of_sums = [total]
        return of_sums, of_sums, cell_grad
    if kind == GRU:
        reset, update, candidate, recalled = kept
        grad = hidden_grad + cell_grad
        of_candidate = grad * (1 - update) * (1 - candidate * candidate)
        of_update = grad * (old_cell - candidate) * update * (1 - update)
        of_recalled = of_candidate * reset
        of_reset = of_recalled * recalled * (1 - reset)
        return [of_reset, of_update, of_candidate], [of_reset, of_update, of_recalled], grad * update
    admit, forget, candidate, emit = kept
    squashed = functions.tanh(cell)
    grad = cell_grad + hidden_grad * emit * (1 - squashed * squashed)
    of_admit = grad * candidate * admit * (1 - admit)
    of_forget = grad * old_cell * forget * (1 - forget)
    of_candidate = grad * admit * (1 - candidate * candidate)
    of_emit = hidden_grad * squashed * emit * (1 - emit)
    of_sums = [of_admit, of_forget, of_candidate, of_emit]
    return of_sums, of_sums, grad * forget
