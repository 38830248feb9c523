"""Five models with a batch each, written once for dist-engine and for PyTorch."""

from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

NAMES = ("tiny", "mlp", "cnn", "resnet", "gpt")
CLASSES = 10


class Workloads:
    def __init__(self, framework: ModuleType, seed: int) -> None:
        self.framework, self.nn, self.random = framework, framework.nn, np.random.default_rng(seed)
        self.is_torch = framework.__name__ == "torch"
        self.base = self.nn.Module if self.is_torch else self.nn.Layer

    def layer(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        """PyTorch spells 2D as 2d."""
        return getattr(self.nn, name.replace("2D", "2d") if self.is_torch else name)(*arguments, **keywords)

    def labelled(self, *shape: int) -> tuple[Any, Any]:
        return self.random.standard_normal(shape, "float32"), self.random.integers(CLASSES, size=shape[0])

    def dense(self, *widths: int) -> list[Any]:
        hidden = [each for pair in pairwise(widths) for each in (self.nn.Linear(*pair), self.nn.ReLU())]
        return [*hidden, self.nn.Linear(widths[-1], CLASSES)]

    def convolution(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> Any:
        no_bias = {"bias" if self.is_torch else "bias_attr": False}
        filters = self.layer("Conv2D", inputs, outputs, size, stride, size // 2, **no_bias)
        return self.nn.Sequential(filters, self.layer("BatchNorm2D", outputs))

    def module(self, forward: Any, **parts: Any) -> Any:
        made = type("Module", (self.base,), {"forward": forward})()
        for name, part in parts.items():
            setattr(made, name, part)
        return made

    def tiny(self) -> tuple[Any, ...]:
        return self.nn.Sequential(*self.dense(64, 64, 64)), *self.labelled(32, 64)

    def mlp(self) -> tuple[Any, ...]:
        return self.nn.Sequential(*self.dense(784, 1024, 1024)), *self.labelled(128, 784)

    def cnn(self) -> tuple[Any, ...]:
        stages = [(self.convolution(*pair), self.nn.ReLU(), self.layer("MaxPool2D", 2)) for pair in ((1, 32), (32, 64))]
        layers = *stages[0], *stages[1], self.nn.Flatten(), *self.dense(64 * 7 * 7, 128)
        return self.nn.Sequential(*layers), *self.labelled(64, 1, 28, 28)

    def resnet(self) -> tuple[Any, ...]:
        """ResNet-20."""
        nn = self.nn

        def block(inputs: int, outputs: int) -> Any:
            stride = outputs // inputs
            return self.module(
                lambda block, x: nn.functional.relu(block.main(x) + block.shortcut(x)),
                main=nn.Sequential(
                    self.convolution(inputs, outputs, 3, stride), nn.ReLU(), self.convolution(outputs, outputs)
                ),
                shortcut=nn.Identity() if stride == 1 else self.convolution(inputs, outputs, 1, stride),
            )

        blocks = [block(*pair) for pair in pairwise([16] * 4 + [32] * 3 + [64] * 3)]
        head = self.layer("AdaptiveAvgPool2D", 1), nn.Flatten(), *self.dense(64)
        return nn.Sequential(self.convolution(3, 16), nn.ReLU(), *blocks, *head), *self.labelled(32, 3, 32, 32)

    def attend(self, packed: Any, heads: int) -> Any:
        batch, time, width = packed.shape
        parts = [part.reshape([batch, time, heads, -1]) for part in self.framework.chunk(packed, 3, -1)]
        heads_first = (lambda x: x.transpose(1, 2)) if self.is_torch else (lambda x: x)
        mixed = self.nn.functional.scaled_dot_product_attention(*map(heads_first, parts), is_causal=True)
        return heads_first(mixed).reshape([batch, time, width // 3])

    def gpt(self) -> tuple[Any, ...]:
        nn, width, time, vocabulary = self.nn, 256, 128, 256

        def through_block(block: Any, x: Any) -> Any:
            x = x + block.projection(self.attend(block.packed(x), heads=4))
            return x + block.mlp(x)

        def block() -> Any:
            gelu = nn.GELU("tanh" if self.is_torch else True)
            return self.module(
                through_block,
                packed=nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width)),
                projection=nn.Linear(width, width),
                mlp=nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width), gelu, nn.Linear(4 * width, width)),
            )

        model = self.module(
            lambda gpt, ids: gpt.body(gpt.tokens(ids) + gpt.positions.weight).reshape([-1, vocabulary]),
            tokens=nn.Embedding(vocabulary, width),
            positions=nn.Embedding(time, width),
            body=nn.Sequential(*(block() for _ in range(4)), nn.LayerNorm(width), nn.Linear(width, vocabulary)),
        )
        text = self.random.integers(vocabulary, size=(8, time + 1))
        return model, text[:, :-1].copy(), text[:, 1:].reshape(-1)
