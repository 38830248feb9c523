"""Further modules that PaddlePaddle's model code imports or reaches into. Each holds only what such code uses."""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from dist_engine import distributed, nn
from dist_engine.imperative.core import place
from dist_engine.nn.layers import activations
from dist_engine.nn.parameter import ParamAttr


@dataclass
class InputSpec:
    """It describes an input to `to_static`, which has no use for it here."""

    shape: Any
    dtype: Any = "float32"
    name: str | None = None
    stop_gradient: bool = False


def in_dynamic_mode() -> bool:
    """There is no static mode."""
    return True


def disable_static() -> None:
    """Scripts begin with it, to be sure of the mode that is the only one here."""


def to_static(
    function: Any = None,
    input_spec: Any = None,
    build_strategy: Any = None,
    backend: Any = None,
    full_graph: bool = False,
) -> Any:
    """Nothing is compiled: the function or layer runs as it is, with the same results."""
    return to_static if function is None else function


def not_to_static(func: Callable[..., Any] | None = None) -> Any:
    return to_static(func)


class ConvNormActivation(nn.Sequential):
    """Either of the last two may be None. By default the padding keeps the size, and a norm makes a bias needless."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = 3,
        stride: Any = 1,
        padding: Any = None,
        groups: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = nn.BatchNorm2D,
        activation_layer: Callable[[], nn.Layer] | None = nn.ReLU,
        dilation: int = 1,
        bias: bool | None = None,
    ) -> None:
        padding = dilation * ((kernel_size - 1) // 2) if padding is None else padding
        bias = norm_layer is None if bias is None else bias
        super().__init__(
            nn.Conv2D(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias_attr=bias)
        )
        if norm_layer is not None:
            self.append(norm_layer(out_channels))
        if activation_layer is not None:
            self.append(activation_layer())


MODULES: dict[str, dict[str, Any]] = {
    "base.param_attr": {"ParamAttr": ParamAttr},
    "distributed.parallel": {"ParallelEnv": distributed.ParallelEnv},
    "framework": {"ParamAttr": ParamAttr},
    "device": {name: getattr(place, name) for name in ("get_device", "set_device", "is_compiled_with_cuda")},
    "incubate": {},
    "incubate.nn": {"FusedLinear": nn.Linear},
    "jit": {"to_static": to_static, "not_to_static": not_to_static},
    "nn.layer.activation": {name: getattr(activations, name) for name in activations.__all__},
    "static": {"InputSpec": InputSpec},
    "static.amp": {"fp16_guard": contextlib.nullcontext},  # It marks a part of a static graph.
    "vision": {},
    "vision.ops": {"ConvNormActivation": ConvNormActivation},
}


def register() -> list[ModuleType]:
    modules = []
    for path, members in MODULES.items():
        module = ModuleType(f"dist_engine.{path}")
        vars(module).update(members, __all__=list(members), __path__=[])
        parent, _, name = module.__name__.rpartition(".")
        setattr(sys.modules[parent], name, module)
        sys.modules[module.__name__] = module
        modules.append(module)
    return modules
