"""Pooling layers."""

from typing import Any

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.functional.windows import Size
from dist_engine.nn.layer import Layer


class MaxPool2D(Layer):
    def __init__(self, kernel_size: Size, stride: Size | None = None, padding: Any = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding

    def forward(self, x: VarBase) -> VarBase:
        return functional.max_pool2d(x, self.kernel_size, self.stride, self.padding)
