"""`train.ema`: a moving average of the parameters, which takes their place wherever a run is judged or kept."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from dist_engine.imperative.core.place import moved
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.train.store.stored_model import AVERAGED
from dist_engine_ops.core.arrays import Array


class WeightAverage:
    """With no decay it does nothing. The starting weights have no part in it, so it is sound in a short run too."""

    def __init__(self, model: Layer, decay: float | None) -> None:
        self._decay = decay
        self._parameters = dict(model.named_parameters()) if decay else {}
        self._averages: dict[str, Array] = {}  # Of those that have been trainable.
        self._updates = 0

    def update(self) -> None:
        if self._decay is None:
            return
        self._updates += 1
        weight = (1 - self._decay) / (1 - self._decay**self._updates)
        for name, parameter in self._parameters.items():
            if (average := self._averages.get(name)) is not None:
                average += weight * (parameter.array - average)
            elif not parameter.stop_gradient:
                self._averages[name] = parameter.array.copy()

    def apply(self) -> None:
        for name, average in self._averages.items():
            self._parameters[name].set_value(average)

    @contextmanager
    def applied(self) -> Iterator[None]:
        trained = {name: self._parameters[name].array.copy() for name in self._averages}
        self.apply()
        try:
            yield
        finally:
            for name, value in trained.items():
                self._parameters[name].set_value(value)

    def state_dict(self) -> dict[str, Any]:
        averages = {f"{AVERAGED}{name}": VarBase(average.copy()) for name, average in self._averages.items()}
        return {"updates": self._updates, **averages} if self._updates else {}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        self._updates = state.get("updates", 0)
        self._averages = {
            name: moved(state[key].numpy(), parameter.place)
            for name, parameter in self._parameters.items()
            if (key := f"{AVERAGED}{name}") in state
        }
