"""The base of layers that only remember a function's settings."""

from collections.abc import Callable
from typing import Any

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer


class Stateless(Layer):
    def __init__(self, function: Callable[..., VarBase], **settings: Any) -> None:
        super().__init__()
        self._function, self._settings = function, settings

    def forward(self, x: VarBase) -> VarBase:
        return self._function(x, **self._settings)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._settings.items())


class Loss(Stateless):
    def forward(self, input: VarBase, label: VarBase) -> VarBase:  # type: ignore[override]
        return self._function(input, label, **self._settings)
