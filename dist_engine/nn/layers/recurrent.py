"""LSTM and GRU, unrolled into operators. Inside, the batch leads and a step is [batch, 1, features]."""

from collections.abc import Sequence
from itertools import product
from typing import Any, TypeAlias

from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.functions.arithmetic import where
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.functions.elementwise import tanh
from dist_engine.imperative.functions.shapes import concat
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional import dropout, linear, sigmoid
from dist_engine.nn.initializer import Uniform
from dist_engine.nn.layers.configured import Configured
from dist_engine_ops.nn.sequences import length_mask
from dist_engine_ops.tensor.batch_shapes import filled_after

__all__ = ["GRU", "LSTM"]

State: TypeAlias = Sequence[VarBase]  # The hidden values come first.
SUFFIXES = ("", "_reverse")


def swap_leading(x: VarBase) -> VarBase:
    return x.transpose([1, 0, 2])


class Recurrent(Configured):
    gates: int
    state_parts: int

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
    ) -> None:
        super().__init__()
        if direction not in ("forward", "bidirect", "bidirectional"):
            raise ValueError(f"direction must be 'forward', 'bidirect' or 'bidirectional', not {direction!r}")
        if min(input_size, hidden_size, num_layers) < 1:
            raise ValueError("input_size, hidden_size and num_layers must be positive")
        if dropout and num_layers == 1:
            warn_user(f"dropout={dropout} has no effect: it applies between recurrent layers, and num_layers is 1")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.num_directions = 1 if direction == "forward" else 2
        self.time_major = time_major
        self.dropout = dropout
        rows = self.gates * hidden_size
        initializer = Uniform(-(hidden_size**-0.5), hidden_size**-0.5)
        for layer, suffix in product(range(num_layers), SUFFIXES[: self.num_directions]):
            for name, shape, attr in (
                ("weight_ih", [rows, hidden_size * self.num_directions if layer else input_size], weight_ih_attr),
                ("weight_hh", [rows, hidden_size], weight_hh_attr),
                ("bias_ih", [rows], bias_ih_attr),
                ("bias_hh", [rows], bias_hh_attr),
            ):
                left_out = attr is False and name.startswith("bias")
                parameter = None if left_out else self.create_parameter(shape, attr, default_initializer=initializer)
                setattr(self, f"{name}_l{layer}{suffix}", parameter)

    def _step(self, from_input: VarBase, from_hidden: VarBase, state: State) -> State:
        raise NotImplementedError

    def forward(self, inputs: VarBase, initial_states: Any = None, sequence_length: Any = None) -> tuple[VarBase, Any]:
        """Every step's output, zero past a sequence's length, and the states [layers * directions, batch, size]."""
        x = as_tensor(inputs)
        if x.ndim != 3 or x.shape[2] != self.input_size or not x.shape[0 if self.time_major else 1]:
            raise ValueError(
                f"{type(self).__name__} at {user_line()}: the input must have three dimensions, at least one step "
                f"and {self.input_size} features, not shape {x.shape}"
            )
        x = swap_leading(x) if self.time_major else x
        states = self._first_states(x, initial_states)
        mask = None if sequence_length is None else length_mask(x, as_tensor(sequence_length))
        x = x if mask is None else where(mask, x, 0)  # Or NaN in the padding would reach the weights' gradients.
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, training=self.training) if layer else x
            outputs = []
            for backwards in range(self.num_directions):
                number = layer * self.num_directions + backwards
                output, states[number] = self._sweep(x, states[number], mask, layer, backwards)
                outputs.append(output)
            x = concat(outputs, 2) if len(outputs) > 1 else outputs[0]
        final = tuple(swap_leading(concat(parts, 1)) for parts in zip(*states, strict=True))
        return swap_leading(x) if self.time_major else x, final if self.state_parts > 1 else final[0]

    def _first_states(self, x: VarBase, given: Any) -> list[State]:
        count = self.num_layers * self.num_directions
        if given is None:
            return [[filled_after(x, shape=(None, 1, self.hidden_size), value=0.0)] * self.state_parts] * count
        parts = [as_tensor(part) for part in (given if isinstance(given, list | tuple) else [given])]
        if (found := [part.shape for part in parts]) != [shape := [count, len(x), self.hidden_size]] * self.state_parts:
            raise ValueError(
                f"{type(self).__name__} at {user_line()}: initial_states must be {self.state_parts} of shape {shape}, "
                f"not {found}"
            )
        return list(zip(*(swap_leading(part).split(count, 1) for part in parts), strict=True))

    def _sweep(
        self, x: VarBase, state: State, mask: VarBase | None, layer: int, backwards: int
    ) -> tuple[VarBase, State]:
        weight_ih, weight_hh, bias_ih, bias_hh = (
            getattr(self, f"{name}_l{layer}{SUFFIXES[backwards]}")
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        length = x.shape[1]
        weight_hh = weight_hh.transpose([1, 0])
        # The inputs' share of all steps is one large product.
        steps = linear(x, weight_ih.transpose([1, 0]), bias_ih).split(length, 1)
        masks = mask.split(length, 1) if mask is not None else []
        outputs = {}
        for time in range(length)[:: -1 if backwards else 1]:
            new = self._step(steps[time], linear(state[0], weight_hh, bias_hh), state)
            state = [where(masks[time], *choices) for choices in zip(new, state, strict=True)] if masks else new
            outputs[time] = state[0]
        output = concat([outputs[time] for time in range(length)], 1)
        return output if mask is None else where(mask, output, 0), state


class LSTM(Recurrent):
    """Its states are a pair, the hidden values and the cells. Gates come in the order input, forget, cell, output."""

    gates, state_parts = 4, 2

    def _step(self, from_input: VarBase, from_hidden: VarBase, state: State) -> State:
        admit, forget, candidate, emit = (from_input + from_hidden).split(4, 2)
        cell = sigmoid(forget) * state[1] + sigmoid(admit) * tanh(candidate)
        return sigmoid(emit) * tanh(cell), cell


class GRU(Recurrent):
    """Gates come in the order reset, update, candidate."""

    gates, state_parts = 3, 1

    def _step(self, from_input: VarBase, from_hidden: VarBase, state: State) -> State:
        sections = [2 * self.hidden_size, self.hidden_size]
        (gates, candidate), (hidden_gates, recalled) = from_input.split(sections, 2), from_hidden.split(sections, 2)
        reset, update = sigmoid(gates + hidden_gates).split(2, 2)
        candidate = tanh(candidate + reset * recalled)
        return (candidate + (state[0] - candidate) * update,)
