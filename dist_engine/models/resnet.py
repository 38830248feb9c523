"""A residual network of basic blocks, with the layer names of timm's ResNet."""

from collections.abc import Sequence
from typing import Literal

from dist_engine import nn
from dist_engine.imperative.varbase import VarBase
from dist_engine.models.settings import Count


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Layer:
    initializer = nn.initializer.KaimingNormal(mode="fan_out")
    return nn.Conv2D(inputs, outputs, size, stride, size // 2, weight_attr=initializer, bias_attr=False)


class BasicBlock(nn.Layer):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride), nn.BatchNorm2D(outputs)
        self.conv2, self.bn2 = convolution(outputs, outputs, 3), nn.BatchNorm2D(outputs)
        self.downsample: nn.Layer = nn.Identity()
        if stride != 1 or inputs != outputs:
            self.downsample = nn.Sequential(convolution(inputs, outputs, 1, stride), nn.BatchNorm2D(outputs))

    def forward(self, x: VarBase) -> VarBase:
        hidden = nn.functional.relu(self.bn1(self.conv1(x)))
        return nn.functional.relu(self.bn2(self.conv2(hidden)) + self.downsample(x))


class ResNet(nn.Layer):
    """A stage of `blocks` blocks for each width in `channels`; each stage after the first halves the image.

    The "small" stem is one 3x3 convolution. The "imagenet" stem, a 7x7 convolution and max pooling, quarters each side.
    A sample is [channels, height, width], or [height, width] for one channel.
    """

    def __init__(
        self,
        input_shape: Sequence[Count],
        outputs: Count,
        channels: Sequence[Count] = (16, 32, 64),
        blocks: Count | Sequence[Count] = 2,
        stem: Literal["small", "imagenet"] = "small",
    ) -> None:
        super().__init__()
        depths = list(blocks) if isinstance(blocks, Sequence) else [blocks] * len(channels)
        if len(input_shape) not in (2, 3):
            raise ValueError(f"a ResNet takes samples of [channels, height, width], not {list(input_shape)}")
        if not channels or len(depths) != len(channels):
            raise ValueError(f"channels {list(channels)} and blocks {depths} must each have an entry for every stage")
        if stem not in ("small", "imagenet"):
            raise ValueError(f"stem must be 'small' or 'imagenet', not {stem!r}")
        width = channels[0]
        self.conv1 = convolution([1, *input_shape][-3], width, *((3, 1) if stem == "small" else (7, 2)))
        self.bn1 = nn.BatchNorm2D(width)
        self.maxpool = nn.Identity() if stem == "small" else nn.MaxPool2D(3, 2, 1)
        self.stage_names = [f"layer{number + 1}" for number in range(len(channels))]
        for name, wider, depth in zip(self.stage_names, channels, depths, strict=True):
            first = BasicBlock(width, wider, 1 if name == "layer1" else 2)
            self.add_sublayer(name, nn.Sequential(first, *(BasicBlock(wider, wider, 1) for _ in range(depth - 1))))
            width = wider
        self.fc = nn.Linear(width, outputs)

    def forward(self, x: VarBase) -> VarBase:
        x = nn.functional.relu(self.maxpool(self.bn1(self.conv1(x[:, None] if x.ndim == 3 else x))))
        for name in self.stage_names:
            x = getattr(self, name)(x)
        logits: VarBase = self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))
        return logits
