"""The weights and the arithmetic of one recurrent step, which the cells and the stacked layers share."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from dist_engine.imperative.functions.elementwise import tanh
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional import linear, relu, sigmoid
from dist_engine.nn.initializer import Uniform
from dist_engine.nn.layers.configured import Configured

State: TypeAlias = Sequence[VarBase]  # The hidden values come first.
ACTIVATIONS = {"tanh": tanh, "relu": relu}


class Weights(NamedTuple):
    """Those of one cell, as `linear` takes them."""

    weight_ih: VarBase
    weight_hh: VarBase
    bias_ih: VarBase | None
    bias_hh: VarBase | None
    weight_ho: VarBase | None


class Gated(Configured):
    gates: int
    state_parts = 1
    proj_size = 0

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        if min(input_size, hidden_size) < 1:
            raise ValueError(f"input_size and hidden_size must be positive, not {input_size} and {hidden_size}")
        if not 0 <= self.proj_size < hidden_size:
            raise ValueError(f"proj_size must be from 0 to {hidden_size - 1}, not {self.proj_size}")
        self.input_size, self.hidden_size = input_size, hidden_size

    def _state_sizes(self) -> list[int]:
        return [self.proj_size or self.hidden_size, self.hidden_size][: self.state_parts]

    def _create_weights(self, suffix: str, input_size: int, attrs: Sequence[Any]) -> None:
        """`attrs` are those of weight_ih, weight_hh, bias_ih and bias_hh."""
        rows = self.gates * self.hidden_size
        shapes = [[rows, input_size], [rows, self._state_sizes()[0]], [rows], [rows]]
        if self.proj_size:
            shapes.append([self.hidden_size, self.proj_size])
        initializer = Uniform(-(self.hidden_size**-0.5), self.hidden_size**-0.5)
        for name, shape, attr in zip(Weights._fields, shapes, [*attrs, attrs[1]], strict=False):
            is_bias = name.startswith("bias")
            left_out = is_bias and attr is False
            parameter = None if left_out else self.create_parameter(shape, attr, None, is_bias, initializer)
            setattr(self, name + suffix, parameter)

    def _read_weights(self, suffix: str) -> Weights:
        weight_ih, weight_hh, bias_ih, bias_hh = (getattr(self, name + suffix) for name in Weights._fields[:4])
        weight_ho = getattr(self, f"weight_ho{suffix}") if self.proj_size else None
        return Weights(weight_ih.T, weight_hh.T, bias_ih, bias_hh, weight_ho)

    def _advance(self, from_input: VarBase, state: State, weights: Weights) -> State:
        hidden, *others = self._step(from_input, linear(state[0], weights.weight_hh, weights.bias_hh), state)
        return hidden if weights.weight_ho is None else linear(hidden, weights.weight_ho), *others

    def _step(self, from_input: VarBase, from_hidden: VarBase, state: State) -> State:
        raise NotImplementedError


def checked_activation(activation: str) -> str:
    if activation not in ACTIVATIONS:
        raise ValueError(f"activation must be 'tanh' or 'relu', not {activation!r}")
    return activation


class SimpleStep(Gated):
    gates = 1
    activation: str

    def _step(self, from_input: VarBase, from_hidden: VarBase, state: State) -> State:
        return (ACTIVATIONS[self.activation](from_input + from_hidden),)


class LSTMStep(Gated):
    """Gates come in the order input, forget, cell, output."""

    gates = 4
    state_parts = 2

    def _step(self, from_input: VarBase, from_hidden: VarBase, state: State) -> State:
        admit, forget, candidate, emit = (from_input + from_hidden).split(4, -1)
        cell = sigmoid(forget) * state[1] + sigmoid(admit) * tanh(candidate)
        return sigmoid(emit) * tanh(cell), cell


class GRUStep(Gated):
    """Gates come in the order reset, update, candidate."""

    gates = 3

    def _step(self, from_input: VarBase, from_hidden: VarBase, state: State) -> State:
        sections = [2 * self.hidden_size, self.hidden_size]
        gates, candidate = from_input.split(sections, -1)
        hidden_gates, recalled = from_hidden.split(sections, -1)
        reset, update = sigmoid(gates + hidden_gates).split(2, -1)
        candidate = tanh(candidate + reset * recalled)
        return (candidate + (state[0] - candidate) * update,)
