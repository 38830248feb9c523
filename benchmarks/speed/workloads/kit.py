"""What the workloads are built from, under one name for both frameworks."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

CLASSES = 10
TORCH_NAMES = {
    **{f"{kind}{rank}D": f"{kind}{rank}d" for kind in ("Conv", "MaxPool") for rank in (1, 2, 3)},
    **{f"Conv{rank}DTranspose": f"ConvTranspose{rank}d" for rank in (2, 3)},
    "BatchNorm2D": "BatchNorm2d",
    "AdaptiveAvgPool2D": "AdaptiveAvgPool2d",
    "Silu": "SiLU",
}


class Workload(NamedTuple):
    """A vector `y` holds classes, and is trained by cross-entropy. Any other is trained by squared error."""

    model: Any
    x: Any
    y: Any


class Kit:
    def __init__(self, framework: ModuleType, seed: int) -> None:
        self.framework = framework
        self.nn = framework.nn
        self.random = np.random.default_rng(seed)
        self.is_torch = framework.__name__ == "torch"
        self.tensor = framework.from_numpy if self.is_torch else framework.to_tensor

    def layer(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self.nn, TORCH_NAMES[name] if self.is_torch else name)(*arguments, **keywords)

    def module(self, forward: Callable[..., Any], **parts: Any) -> Any:
        made = type("Module", (self.nn.Module if self.is_torch else self.nn.Layer,), {"forward": forward})()
        for name, part in parts.items():
            setattr(made, name, part)
        return made

    def residual(self, *layers: Any) -> Any:
        return self.module(lambda block, x: x + block.body(x), body=self.nn.Sequential(*layers))

    def normal(self, *shape: int) -> Any:
        return self.random.standard_normal(shape, "float32")

    def classification(self, model: Any, *shape: int) -> Workload:
        return Workload(model, self.normal(*shape), self.random.integers(CLASSES, size=shape[0]))

    def regression(self, model: Any, *shape: int) -> Workload:
        return Workload(model, x := self.normal(*shape), np.abs(x))
