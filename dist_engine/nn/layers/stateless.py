"""The base of layers that only remember a function's settings."""

from collections.abc import Callable
from typing import Any

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layers.configured import Configured


class Stateless(Configured):
    def __init__(self, function: Callable[..., VarBase], **settings: Any) -> None:
        super().__init__()
        vars(self).update(settings)
        self._function = function
        self._names = tuple(settings)

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._names}

    def __function__(self) -> tuple[Callable[..., VarBase], dict[str, Any]]:
        return self._function, self._settings()

    def forward(self, x: VarBase) -> VarBase:
        return self._function(x, **self._settings()) if self._names else self._function(x)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._settings().items())


class Loss(Stateless):
    def forward(self, input: VarBase, label: VarBase) -> VarBase:  # type: ignore[override]
        return self._function(input, label, **self._settings())


class OfSeveral(Stateless):
    """For a function of several tensors, which keep their names."""

    def forward(self, *inputs: VarBase, **named: VarBase) -> VarBase:
        return self._function(*inputs, **named, **self._settings())
