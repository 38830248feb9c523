"""The weights of one recurrent cell and its run over time, which the cells and the stacked layers share."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.initializer import Uniform
from dist_engine.nn.layers.configured import Configured
from dist_engine_ops.nn.recurrence import recurrence

State: TypeAlias = Sequence[VarBase]  # The hidden values come first.
WEIGHTS = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_ho"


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
        for name, shape, attr in zip(WEIGHTS, shapes, [*attrs, attrs[1]], strict=False):
            is_bias = name.startswith("bias")
            left_out = is_bias and attr is False
            parameter = None if left_out else self.create_parameter(shape, attr, None, is_bias, initializer)
            setattr(self, name + suffix, parameter)

    @property
    def _kind(self) -> str:
        raise NotImplementedError

    def _sweep(
        self, suffix: str, x: VarBase, state: State, mask: VarBase | None = None, reverse: bool = False
    ) -> tuple[VarBase, State]:
        """The outputs for [batch, time, features], and the last state."""
        weights = [getattr(self, name + suffix) for name in WEIGHTS[:4]]
        weights.append(getattr(self, f"weight_ho{suffix}") if self.proj_size else None)
        results = recurrence.all_outputs(x, state[0], state[-1], *weights, mask, kind=self._kind, reverse=reverse)
        return results[0], results[1 : 1 + self.state_parts]


def checked_activation(activation: str) -> str:
    if activation not in ("tanh", "relu"):
        raise ValueError(f"activation must be 'tanh' or 'relu', not {activation!r}")
    return activation


class SimpleStep(Gated):
    gates = 1
    activation: str

    @property
    def _kind(self) -> str:
        return self.activation


class LSTMStep(Gated):
    """Gates come in the order input, forget, cell, output."""

    gates = 4
    state_parts = 2
    _kind = "lstm"


class GRUStep(Gated):
    """Gates come in the order reset, update, candidate."""

    gates = 3
    _kind = "gru"
