"""A plain convolutional network."""

import math
from itertools import pairwise

from dist_engine import nn
from dist_engine.imperative.varbase import VarBase
from dist_engine.models.mlp import MLP
from dist_engine.models.settings import Channels, DropoutRate, Hidden, InputShape, Outputs, require_buildable


def stage(inputs: int, outputs: int) -> nn.Layer:
    # Pooling and ReLU commute, and in this order ReLU has a quarter of the work.
    convolution = nn.Conv2D(inputs, outputs, 3, padding=1, bias_attr=False)
    return nn.Sequential(convolution, nn.BatchNorm2D(outputs), nn.MaxPool2D(2), nn.ReLU())


class CNN(nn.Layer):
    """For each width in `channels` a 3x3 convolution, BatchNorm, 2x2 max pooling and ReLU; then dropout and an MLP.

    A sample is [channels, height, width], or [height, width] for one channel.
    """

    def __init__(
        self,
        input_shape: InputShape,
        outputs: Outputs,
        channels: Channels = (32, 64),
        hidden: Hidden = (128,),
        dropout: DropoutRate = 0.0,
    ) -> None:
        super().__init__()
        if len(input_shape) not in (2, 3):
            raise ValueError(f"a CNN takes samples of [channels, height, width], not {list(input_shape)}")
        depth, height, width = [1, *input_shape][-3:]
        if min(height, width) >> len(channels) == 0:
            raise ValueError(f"images of height {height} and width {width} cannot be halved {len(channels)} times")
        depths = [depth, *channels]
        require_buildable("a CNN", len(channels), 9 * sum(map(math.prod, pairwise(depths))))
        self.stages = nn.Sequential(*(stage(*pair) for pair in pairwise(depths)))
        self.dropout = nn.Dropout(dropout)
        features = [depths[-1], height >> len(channels), width >> len(channels)]
        self.classifier = MLP(features, outputs, hidden, dropout if len(hidden) else 0.0)

    def forward(self, x: VarBase) -> VarBase:
        logits: VarBase = self.classifier(self.dropout(self.stages(x[:, None] if x.ndim == 3 else x)))
        return logits
