"""Layers that pool images, or take them apart into windows."""

from collections.abc import Callable, Sequence
from typing import Any

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.functional.pooling import OutputSize
from dist_engine.nn.functional.windows import Size
from dist_engine.nn.layers.stateless import Stateless

__all__ = [
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool3D",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "Fold",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxUnPool1D",
    "MaxUnPool2D",
    "MaxUnPool3D",
    "Unfold",
]


class Pooling(Stateless):
    """Its settings are its constructor's arguments, which are its function's too."""

    def __init__(self, function: Callable[..., Any], arguments: dict[str, Any]) -> None:
        """`arguments` are the constructor's `locals()`."""
        super().__init__(
            function, **{key: value for key, value in arguments.items() if key not in ("self", "__class__")}
        )


class Unpooling(Pooling):
    def forward(self, x: VarBase, indices: VarBase, output_size: Sequence[int] | None = None) -> VarBase:  # type: ignore[override]
        override = {} if output_size is None else {"output_size": output_size}
        return self._function(x, indices, **self._settings() | override)


class MaxPool1D(Pooling):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(functional.max_pool1d, locals())


class MaxPool2D(Pooling):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(functional.max_pool2d, locals())


class MaxPool3D(Pooling):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(functional.max_pool3d, locals())


class AvgPool1D(Pooling):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Any = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(functional.avg_pool1d, locals())


class AvgPool2D(Pooling):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(functional.avg_pool2d, locals())


class AvgPool3D(Pooling):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(functional.avg_pool3d, locals())


class AdaptiveAvgPool1D(Pooling):
    def __init__(self, output_size: OutputSize) -> None:
        super().__init__(functional.adaptive_avg_pool1d, locals())


class AdaptiveAvgPool2D(Pooling):
    def __init__(self, output_size: OutputSize, data_format: str = "NCHW") -> None:
        super().__init__(functional.adaptive_avg_pool2d, locals())


class AdaptiveAvgPool3D(Pooling):
    def __init__(self, output_size: OutputSize, data_format: str = "NCDHW") -> None:
        super().__init__(functional.adaptive_avg_pool3d, locals())


class AdaptiveMaxPool1D(Pooling):
    def __init__(self, output_size: OutputSize, return_mask: bool = False) -> None:
        super().__init__(functional.adaptive_max_pool1d, locals())


class AdaptiveMaxPool2D(Pooling):
    def __init__(self, output_size: OutputSize, return_mask: bool = False) -> None:
        super().__init__(functional.adaptive_max_pool2d, locals())


class AdaptiveMaxPool3D(Pooling):
    def __init__(self, output_size: OutputSize, return_mask: bool = False) -> None:
        super().__init__(functional.adaptive_max_pool3d, locals())


class MaxUnPool1D(Unpooling):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        data_format: str = "NCL",
        output_size: Sequence[int] | None = None,
    ) -> None:
        super().__init__(functional.max_unpool1d, locals())


class MaxUnPool2D(Unpooling):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        data_format: str = "NCHW",
        output_size: Sequence[int] | None = None,
    ) -> None:
        super().__init__(functional.max_unpool2d, locals())


class MaxUnPool3D(Unpooling):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        data_format: str = "NCDHW",
        output_size: Sequence[int] | None = None,
    ) -> None:
        super().__init__(functional.max_unpool3d, locals())


class Unfold(Pooling):
    def __init__(self, kernel_sizes: Size, dilations: Size = 1, paddings: Size = 0, strides: Size = 1) -> None:
        super().__init__(functional.unfold, locals())


class Fold(Pooling):
    def __init__(
        self, output_sizes: Size, kernel_sizes: Size, dilations: Size = 1, paddings: Size = 0, strides: Size = 1
    ) -> None:
        super().__init__(functional.fold, locals())
