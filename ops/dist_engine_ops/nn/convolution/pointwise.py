"""A convolution whose window is one pixel is a product of the channels-last images as they lie."""

from dist_engine_ops.core.arrays import Array, Shape, channels_first
from dist_engine_ops.nn.windows import Window
from dist_engine_ops.tensor.layouts import channels_last
from dist_engine_ops.tensor.matrices import product


def pays(window: Window, inputs: int) -> bool:
    """The direct loop is faster over a few inputs."""
    return inputs >= 8 and max(*window.size, *window.stride) == 1 and not any(map(any, window.padding))


def pixels(images: Array) -> Array:
    return channels_last(images).reshape(-1, images.shape[1])


def mixed(x: Array, matrix: Array, bias: Array) -> Array:
    return channels_first(product(pixels(x), matrix, bias=bias).reshape(len(x), *x.shape[2:], -1))


def forward(x: Array, weight: Array, bias: Array, window: Window, groups: int) -> Array:
    return mixed(x, weight.reshape(weight.shape[:2]).T, bias)


def transpose(y: Array, weight: Array, bias: Array, size: Shape, window: Window, groups: int) -> Array:
    return mixed(y, weight.reshape(weight.shape[:2]), bias)


def correlation(x: Array, y: Array, window: Window, groups: int) -> Array:
    """The product's vectors run along the wider of the two."""
    inputs, outputs = pixels(x), pixels(y)
    matrix = product(outputs.T, inputs) if x.shape[1] >= y.shape[1] else product(inputs.T, outputs).T
    return matrix.reshape(*matrix.shape, *window.size)
