"""A residual network, with the layer names of timm's ResNet."""

import os
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from annotated_types import doc

from dist_engine import nn
from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.functions.conversion import new_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.models.published import Published, loaded
from dist_engine.models.resnet_layout import ResNetLayout
from dist_engine.models.settings import (
    Channels,
    Count,
    InputShape,
    Outputs,
    Positive,
    require_buildable,
)


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Layer:
    initializer = nn.initializer.KaimingNormal(mode="fan_out")
    return nn.Conv2D(inputs, outputs, size, stride, size // 2, weight_attr=initializer, bias_attr=False)


def shortcut(inputs: int, outputs: int, stride: int) -> nn.Layer:
    if stride == 1 and inputs == outputs:
        return nn.Identity()
    return nn.Sequential(convolution(inputs, outputs, 1, stride), nn.BatchNorm2D(outputs))


class BasicBlock(nn.Layer):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = convolution(inputs, outputs, 3, stride)
        self.bn1 = nn.BatchNorm2D(outputs)
        self.conv2 = convolution(outputs, outputs, 3)
        self.bn2 = nn.BatchNorm2D(outputs)
        self.downsample = shortcut(inputs, outputs, stride)
        self.outputs = outputs

    def forward(self, x: VarBase) -> VarBase:
        hidden = nn.functional.relu(self.bn1(self.conv1(x)))
        return nn.functional.relu(self.bn2(self.conv2(hidden)) + self.downsample(x))


class Bottleneck(nn.Layer):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.outputs = 4 * width
        self.conv1 = convolution(inputs, width, 1)
        self.bn1 = nn.BatchNorm2D(width)
        self.conv2 = convolution(width, width, 3, stride)
        self.bn2 = nn.BatchNorm2D(width)
        self.conv3 = convolution(width, self.outputs, 1)
        self.bn3 = nn.BatchNorm2D(self.outputs)
        self.downsample = shortcut(inputs, self.outputs, stride)

    def forward(self, x: VarBase) -> VarBase:
        hidden = nn.functional.relu(self.bn1(self.conv1(x)))
        hidden = nn.functional.relu(self.bn2(self.conv2(hidden)))
        return nn.functional.relu(self.bn3(self.conv3(hidden)) + self.downsample(x))


class Standardize(nn.Layer):
    """An image of one channel is spread over all of them."""

    mean: VarBase
    std: VarBase

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, new_tensor(np.array(values, np.float32).reshape(-1, 1, 1)), persistable=False)

    def forward(self, x: VarBase) -> VarBase:
        return (x - self.mean) / self.std


BLOCKS: dict[str, type[BasicBlock | Bottleneck]] = {"basic": BasicBlock, "bottleneck": Bottleneck}


class ResNet(nn.Layer):
    """A stage of `blocks` blocks for each width in `channels`; each stage after the first halves the image.

    The "small" stem is one 3x3 convolution. The "imagenet" stem, a 7x7 convolution and max pooling, quarters each side.
    A sample is [channels, height, width], or [height, width] for one channel.
    With `mean` and `std`, which have an entry for each channel, the model standardises its input first.
    """

    def __init__(
        self,
        input_shape: InputShape,
        outputs: Outputs,
        channels: Channels = (16, 32, 64),
        blocks: Annotated[
            Count | Sequence[Count], doc("The blocks in each stage: one count, or a count for each.")
        ] = 2,
        stem: Annotated[
            Literal["small", "imagenet"], doc("`small` is one 3x3 convolution; `imagenet` quarters each side.")
        ] = "small",
        block: Annotated[Literal["basic", "bottleneck"], doc("The kind of residual block.")] = "basic",
        mean: Annotated[Sequence[float], doc("For each channel, what the model subtracts from its input.")] = (),
        std: Annotated[Sequence[Positive], doc("For each channel, what the model divides its input by.")] = (),
    ) -> None:
        super().__init__()
        depths = list(blocks) if isinstance(blocks, Sequence) else [blocks] * len(channels)
        if len(input_shape) not in (2, 3):
            raise ValueError(f"a ResNet takes samples of [channels, height, width], not {list(input_shape)}")
        if not channels or len(depths) != len(channels):
            raise ValueError(f"channels {list(channels)} and blocks {depths} must each have an entry for every stage")
        if min(depths) < 1:
            warn_user(f"a ResNet's stage has at least one block, whatever blocks={blocks} says")
        if stem not in ("small", "imagenet"):
            raise ValueError(f"stem must be 'small' or 'imagenet', not {stem!r}")
        if block not in BLOCKS:
            raise ValueError(f"block must be 'basic' or 'bottleneck', not {block!r}")
        stages = sum(9 * wider**2 * depth for wider, depth in zip(channels, depths, strict=True))
        require_buildable("a ResNet", sum(depths), stages + channels[-1] * outputs)
        width = channels[0]
        colours = [1, *input_shape][-3]
        if len(mean) != len(std) or (mean and colours not in (1, len(mean))):
            raise ValueError(f"mean {list(mean)} and std {list(std)} must each have an entry for {colours} channel(s)")
        self.standardize = Standardize(mean, std) if mean else nn.Identity()
        self.conv1 = convolution(len(mean) or colours, width, *((3, 1) if stem == "small" else (7, 2)))
        self.bn1 = nn.BatchNorm2D(width)
        self.maxpool = nn.Identity() if stem == "small" else nn.MaxPool2D(3, 2, 1)
        self.stage_names = [f"layer{number + 1}" for number in range(len(channels))]
        for name, wider, depth in zip(self.stage_names, channels, depths, strict=True):
            first = BLOCKS[block](width, wider, 1 if name == "layer1" else 2)
            width = first.outputs
            self.add_sublayer(name, nn.Sequential(first, *(BLOCKS[block](width, wider, 1) for _ in range(depth - 1))))
        self.fc = nn.Linear(width, outputs)

    @classmethod
    def from_pretrained(
        cls, name_or_folder: str | os.PathLike[str], *, outputs: int | None = None, standardize: bool = False
    ) -> Self:
        """One of timm's ResNets, in eval mode. Another number of `outputs` than it has gives it a new head.

        As in timm it takes standardised images or, with `standardize`, pixels from 0 to 1.
        """
        source = Published(name_or_folder, ResNetLayout)
        changes = {} if standardize else {"mean": (), "std": ()}
        return loaded(cls, source, source.arguments | changes | ({} if outputs is None else {"outputs": outputs}))

    def forward(self, x: VarBase) -> VarBase:
        x = self.standardize(x[:, None] if x.ndim == 3 else x)
        x = nn.functional.relu(self.maxpool(self.bn1(self.conv1(x))))
        for name in self.stage_names:
            x = getattr(self, name)(x)
        logits: VarBase = self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))
        return logits
