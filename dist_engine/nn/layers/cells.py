"""Recurrent cells, and the layers that run a cell over time."""

from functools import partial
from typing import Any

import numpy as np

from dist_engine.base.tree import leaves_of, tree_map
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.arithmetic import where
from dist_engine.imperative.functions.conversion import as_tensor, axis_of, integers
from dist_engine.imperative.functions.shapes import concat, stack
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.configured import Configured
from dist_engine.nn.layers.gates import WEIGHTS, Gated, GRUStep, LSTMStep, SimpleStep, State, checked_activation
from dist_engine_ops.nn.sequences import length_mask
from dist_engine_ops.tensor.batch_shapes import filled_after
from dist_engine_ops.tensor.shapes import unsqueeze

__all__ = ["RNN", "BiRNN", "GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNNCell"]


def with_axis_first(x: VarBase, axis: int) -> VarBase:
    return x.transpose([axis, *(other for other in range(x.ndim) if other != axis)]) if axis else x


def is_shape(value: Any) -> bool:
    return not isinstance(value, dict) and not any(isinstance(item, list | tuple | dict) for item in value)


class RNNCellBase(Layer):
    """A subclass defines `state_shape`, and a `forward(inputs, states)` that returns the output and the new states."""

    @property
    def state_shape(self) -> Any:
        """The shape of one sample's state, or several nested as the states are."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape, or be given its initial states")

    @property
    def state_dtype(self) -> Any:
        """One dtype, or one for each state."""
        return self._dtype

    def get_initial_states(
        self, batch_ref: Any, shape: Any = None, dtype: Any = None, init_value: float = 0.0, batch_dim_idx: int = 0
    ) -> Any:
        """Constant states for as many samples as `batch_ref` has."""
        batch = as_tensor(leaves_of(batch_ref)[0])
        batch = with_axis_first(batch, axis_of("get_initial_states", batch_dim_idx, batch.ndim))
        shapes = self.state_shape if shape is None else shape
        dtypes = self.state_dtype if dtype is None else dtype
        if len(leaves := leaves_of(dtypes)) == 1:
            dtypes = tree_map(lambda _: leaves[0], shapes, is_leaf=is_shape)

        def state(shape: Any, dtype: Any) -> VarBase:
            sizes = integers(shape)
            sizes = sizes[1:] if sizes[:1] == (-1,) else sizes
            return filled_after(batch.astype(dtype), shape=(None, *sizes), value=float(init_value))

        return tree_map(state, shapes, dtypes, is_leaf=is_shape)


class Cell(Gated, RNNCellBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size)
        self._create_weights("", input_size, [weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr])

    @property
    def state_shape(self) -> Any:
        shapes = tuple((size,) for size in self._state_sizes())
        return shapes if self.state_parts > 1 else shapes[0]

    def forward(self, inputs: VarBase, states: Any = None) -> tuple[VarBase, Any]:
        x = as_tensor(inputs)
        if x.ndim < 2 or x.shape[-1] != self.input_size:
            raise ValueError(f"{type(self).__name__} at {user_line()} takes [batch, {self.input_size}], not {x.shape}")
        state = self._checked_state(x, self.get_initial_states(x) if states is None else states)
        leading = x.array.shape[:-1]
        if len(leading) == 1 and all(part.array.shape[:-1] == leading for part in state):
            _, new = self._sweep("", unsqueeze(x, axes=(1,)), state)
        else:
            new = self._broadcast_step(x, state)
        return new[0], new if self.state_parts > 1 else new[0]

    def _checked_state(self, x: VarBase, states: Any) -> State:
        state = [as_tensor(part) for part in (states if isinstance(states, list | tuple) else [states])]
        sizes = self._state_sizes()
        if [part.array.shape[-1:] for part in state] != [(size,) for size in sizes]:
            raise ValueError(
                f"{type(self).__name__} at {user_line()}: the states must have the shapes "
                f"{[[len(x), size] for size in sizes]}, not {[part.shape for part in state]}"
            )
        return state

    def _broadcast_step(self, x: VarBase, state: State) -> State:
        """Inputs and states may have further leading axes, and those broadcast."""
        leading = np.broadcast_shapes(*(part.array.shape[:-1] for part in (x, *state)))
        x, *state = (part.expand([*leading, part.shape[-1]]).flatten(0, -2) for part in (x, *state))
        _, new = self._sweep("", unsqueeze(x, axes=(1,)), state)
        return tuple(part.reshape([*leading, part.shape[-1]]) for part in new)

    def _sweeps_at_once(self, inputs: Any, states: Any, batch: int) -> bool:
        """Whether a call for each step would do nothing that one sweep does not."""
        has_stored_weights = all(name in vars(self) for name in WEIGHTS[:4])  # A computed one may change when read.
        shapes = [leaf.array.shape if isinstance(leaf, VarBase) else None for leaf in leaves_of(states)]
        fits = isinstance(inputs, VarBase) and inputs.array.shape[2:] == (self.input_size,)
        fits = fits and shapes == [(batch, size) for size in self._state_sizes()]
        return self.__only_runs__(Cell.forward) and has_stored_weights and fits

    def _run(self, inputs: VarBase, states: Any, batch_axis: int, backwards: bool) -> tuple[VarBase, Any]:
        output, last = self._sweep("", with_axis_first(inputs, batch_axis), leaves_of(states), None, backwards)
        return with_axis_first(output, batch_axis), last if self.state_parts > 1 else last[0]


class SimpleRNNCell(Cell, SimpleStep):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
    ) -> None:
        self.activation = checked_activation(activation)
        super().__init__(input_size, hidden_size, weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)


class LSTMCell(Cell, LSTMStep):
    """Its states are a pair, the hidden values and the cells."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
    ) -> None:
        self.proj_size = proj_size
        super().__init__(input_size, hidden_size, weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)


class GRUCell(Cell, GRUStep):
    pass


def updated_where(running: VarBase, new: VarBase, old: VarBase) -> VarBase:
    return as_tensor(where(running.unsqueeze(range(1, new.ndim)), new, old))


def unroll(
    cell: Any, inputs: Any, states: Any, lengths: Any, options: dict[str, Any], *, time_major: bool, backwards: bool
) -> tuple[Any, Any]:
    """Inputs, outputs and states may each be several tensors, nested in lists, tuples and dicts."""
    time_axis = 0 if time_major else 1
    tensors = [as_tensor(leaf) for leaf in leaves_of(inputs)]
    first = tensors[0]
    if first.ndim < 2 or not first.shape[time_axis] or any(each.shape[:2] != first.shape[:2] for each in tensors):
        raise ValueError(
            f"RNN at {user_line()}: the inputs must agree in their samples and steps, and have at least one step. "
            f"Their shapes are {[each.shape for each in tensors]}"
        )
    if states is None:
        states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1 - time_axis)
    batch = first.array.shape[1 - time_axis]
    if lengths is None and not options and isinstance(cell, Cell) and cell._sweeps_at_once(inputs, states, batch):
        return cell._run(first, states, 1 - time_axis, backwards)
    running = []
    if lengths is not None:
        running = length_mask(with_axis_first(first, 1 - time_axis), as_tensor(lengths)).squeeze(2).unbind(1)
    # One split has one gradient, where an index for each step would have one of the whole input's size.
    steps = tree_map(lambda x: iter(as_tensor(x).unbind(time_axis)[:: -1 if backwards else 1]), inputs)
    outputs = {}
    for time in range(first.shape[time_axis])[:: -1 if backwards else 1]:
        outputs[time], new = cell(tree_map(next, steps), states, **options)
        states = tree_map(partial(updated_where, running[time]), new, states) if running else new
    return tree_map(lambda *parts: stack(parts, time_axis), *(outputs[time] for time in sorted(outputs))), states


class RNN(Configured):
    """Runs a cell over time. Past a sequence's length the states stay, but the outputs are not set to zero."""

    def __init__(self, cell: Layer, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell = cell
        self.is_reverse = is_reverse
        self.time_major = time_major

    def forward(
        self, inputs: Any, initial_states: Any = None, sequence_length: Any = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        """Every step's output, and the final states. Other keywords go to the cell."""
        run = partial(unroll, time_major=self.time_major, backwards=self.is_reverse)
        return run(self.cell, inputs, initial_states, sequence_length, kwargs)


class BiRNN(Configured):
    """Runs one cell forwards and one backwards, and joins their outputs on the last axis. States come as a pair."""

    def __init__(self, cell_fw: Layer, cell_bw: Layer, time_major: bool = False) -> None:
        super().__init__()
        self.cell_fw, self.cell_bw = cell_fw, cell_bw
        self.time_major = time_major

    def forward(
        self, inputs: Any, initial_states: Any = None, sequence_length: Any = None, **kwargs: Any
    ) -> tuple[Any, tuple[Any, Any]]:
        first = (None, None) if initial_states is None else initial_states
        if len(first) != 2:
            raise ValueError(f"BiRNN at {user_line()}: initial_states must be a pair, one for each cell")
        run = partial(unroll, lengths=sequence_length, options=kwargs, time_major=self.time_major)
        outputs_fw, states_fw = run(self.cell_fw, inputs, first[0], backwards=False)
        outputs_bw, states_bw = run(self.cell_bw, inputs, first[1], backwards=True)
        return tree_map(lambda *pair: concat(pair, -1), outputs_fw, outputs_bw), (states_fw, states_bw)
