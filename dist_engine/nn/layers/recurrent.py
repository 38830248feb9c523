"""Stacked recurrent layers. Inside, the batch leads."""

from itertools import product
from typing import Any

from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.functions.arithmetic import where
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.functions.shapes import concat, stack
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional import dropout
from dist_engine.nn.layers.gates import Gated, GRUStep, LSTMStep, SimpleStep, State, checked_activation
from dist_engine_ops.nn.sequences import length_mask
from dist_engine_ops.tensor.batch_shapes import filled_after

__all__ = ["GRU", "LSTM", "SimpleRNN"]

SUFFIXES = ("", "_reverse")


def swap_leading(x: VarBase) -> VarBase:
    return x.transpose([1, 0, 2])


class Recurrent(Gated):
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
        super().__init__(input_size, hidden_size)
        if direction not in ("forward", "bidirect", "bidirectional"):
            raise ValueError(f"direction must be 'forward', 'bidirect' or 'bidirectional', not {direction!r}")
        if num_layers < 1:
            raise ValueError(f"num_layers must be positive, not {num_layers}")
        if dropout and num_layers == 1:
            warn_user(f"dropout={dropout} has no effect: it applies between recurrent layers, and num_layers is 1")
        self.num_layers = num_layers
        self.num_directions = 1 if direction == "forward" else 2
        self.time_major = time_major
        self.dropout = dropout
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        output_size = self._state_sizes()[0] * self.num_directions
        for layer, suffix in product(range(num_layers), SUFFIXES[: self.num_directions]):
            self._create_weights(f"_l{layer}{suffix}", output_size if layer else input_size, attrs)

    def flatten_parameters(self) -> None:
        """Models call it to lay their weights out for cuDNN. Here the optimizer gives them flat storage."""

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
                suffix = f"_l{layer}{SUFFIXES[backwards]}"
                output, states[number] = self._sweep(suffix, x, states[number], mask, bool(backwards))
                outputs.append(output)
            x = concat(outputs, 2) if len(outputs) > 1 else outputs[0]
        final = tuple(stack(parts) for parts in zip(*states, strict=True))
        return swap_leading(x) if self.time_major else x, final if self.state_parts > 1 else final[0]

    def _first_states(self, x: VarBase, given: Any) -> list[State]:
        count = self.num_layers * self.num_directions
        sizes = self._state_sizes()
        if given is None:
            return [[filled_after(x, shape=(None, size), value=0.0) for size in sizes]] * count
        parts = [as_tensor(part) for part in (given if isinstance(given, list | tuple) else [given])]
        shapes = [[count, len(x), size] for size in sizes]
        if (found := [part.shape for part in parts]) != shapes:
            raise ValueError(
                f"{type(self).__name__} at {user_line()}: initial_states must have the shapes {shapes}, not {found}"
            )
        return list(zip(*(part.unbind(0) for part in parts), strict=True))


class SimpleRNN(Recurrent, SimpleStep):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
    ) -> None:
        self.activation = checked_activation(activation)
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs)


class LSTM(Recurrent, LSTMStep):
    """Its states are a pair, the hidden values and the cells. With `proj_size`, the hidden values have that size."""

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
        proj_size: int = 0,
    ) -> None:
        self.proj_size = proj_size
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs)


class GRU(Recurrent, GRUStep):
    pass
