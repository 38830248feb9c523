"""Convolutions."""

import re

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import (
    IMAGE,
    PHOTO,
    SIGNAL,
    VOLUME,
    Input,
    filters,
    image,
    normal,
)


def convolution(operators: str, function: str, x: Input, shape: tuple[int, ...], options: str = "") -> Case:
    ours = f"F.{function}(x, w, b, {options})".replace(", )", ")")
    theirs = re.sub(r"conv(\dd)_transpose", r"conv_transpose\1", ours)
    return Case(operators, ours, theirs, x=x, w=filters(*shape), b=normal(shape["transpose" in function]))


CASES = [
    convolution("conv2d conv2d_correlation", "conv2d", IMAGE, (64, 64, 3, 3), "padding=1"),
    convolution("conv2d", "conv2d", IMAGE, (128, 64, 3, 3), "stride=2, padding=1"),
    convolution("conv2d", "conv2d", IMAGE, (64, 64, 3, 3), "padding=2, dilation=2"),
    convolution("conv2d", "conv2d", IMAGE, (128, 64, 1, 1)),
    convolution("conv2d", "conv2d", IMAGE, (2, 64, 1, 1)),
    convolution("conv2d", "conv2d", image(8, 256, 7, 7), (256, 256, 3, 3), "padding=1"),
    convolution("conv2d", "conv2d", PHOTO.constant(), (32, 3, 7, 7), "stride=2, padding=3"),
    convolution("conv2d", "conv2d", PHOTO.constant(), (192, 3, 16, 16), "stride=16"),
    convolution("conv2d", "conv2d", IMAGE, (64, 1, 3, 3), "padding=1, groups=64"),
    convolution("conv2d", "conv2d", IMAGE, (64, 1, 3, 3), "stride=2, padding=1, groups=64"),
    convolution("conv2d", "conv2d", IMAGE, (64, 1, 7, 7), "padding=3, groups=64"),
    convolution("conv2d", "conv2d", IMAGE, (64, 16, 3, 3), "padding=1, groups=4"),
    convolution("conv2d", "conv2d", IMAGE, (64, 4, 3, 3), "padding=1, groups=16"),
    convolution("conv2d_transpose", "conv2d_transpose", IMAGE, (64, 32, 2, 2), "stride=2"),
    convolution("conv2d_transpose", "conv2d_transpose", IMAGE, (64, 32, 4, 4), "stride=2, padding=1"),
    convolution("", "conv1d", SIGNAL, (64, 32, 5), "padding=2"),
    convolution("", "conv1d", SIGNAL, (32, 1, 15), "padding=7, groups=32"),
    convolution("", "conv1d_transpose", SIGNAL, (32, 32, 4), "stride=2, padding=1"),
    convolution("", "conv3d", VOLUME, (16, 16, 3, 3, 3), "padding=1"),
    convolution("", "conv3d_transpose", VOLUME, (16, 8, 2, 2, 2), "stride=2"),
]
