"""Models with a batch each, written once for dist-engine and for PyTorch."""

from itertools import chain, pairwise
from types import ModuleType
from typing import Any

import numpy as np

MAIN: dict[str, tuple[Any, ...]] = {
    "tiny": ("mlp", 32, 64, 64, 64),
    "mlp": ("mlp", 128, 784, 1024, 1024),
    "cnn": ("cnn", 64, 28, 1, 32, 64),
    "resnet": ("resnet", 32, 32, *[16] * 4, *[32] * 3, *[64] * 3),
    "gpt": ("gpt", 8, 128, 256, 256, 4, 4),
}
# So that kernels are not tuned to the sizes above.
OTHER: dict[str, tuple[Any, ...]] = {
    "MLP 300-777-513-129, batch 37": ("mlp", 37, 300, 777, 513, 129),
    "MLP 2048-2048-2048, batch 16": ("mlp", 16, 2048, 2048, 2048),
    "MLP 100-250-250-250, batch 1000": ("mlp", 1000, 100, 250, 250, 250),
    "CNN 3-10-20-50 on 45x45, batch 23": ("cnn", 23, 45, 3, 10, 20, 50),
    "CNN 3-64-128-256 on 64x64, batch 8": ("cnn", 8, 64, 3, 64, 128, 256),
    "ResNet 8 to 32 wide on 32x32, batch 32": ("resnet", 32, 32, 8, 8, 8, 16, 32),
    "ResNet 12 to 40 wide on 27x27, batch 13": ("resnet", 13, 27, 12, 12, 24, 24, 40, 40),
    "ResNet 64 to 512 wide on 16x16, batch 8": ("resnet", 8, 16, 64, 128, 256, 512, 512),
    "GPT 64 wide, 32 x 16 tokens": ("gpt", 32, 16, 65, 64, 8, 2),
    "GPT 120 wide, 5 x 77 tokens": ("gpt", 5, 77, 1001, 120, 5, 3),
    "GPT 128 wide, 1 x 1024 tokens": ("gpt", 1, 1024, 8000, 128, 2, 2),
}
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

    def named(self, name: str) -> tuple[Any, ...]:
        kind, *sizes = (MAIN | OTHER)[name]
        return getattr(self, kind)(*sizes)

    def mlp(self, batch: int, *widths: int) -> tuple[Any, ...]:
        return self.nn.Sequential(*self.dense(*widths)), *self.labelled(batch, widths[0])

    def cnn(self, batch: int, side: int, *channels: int) -> tuple[Any, ...]:
        stages = [(self.convolution(*pair), self.nn.ReLU(), self.layer("MaxPool2D", 2)) for pair in pairwise(channels)]
        head = self.nn.Flatten(), *self.dense(channels[-1] * (side >> len(stages)) ** 2, 128)
        return self.nn.Sequential(*chain(*stages), *head), *self.labelled(batch, channels[0], side, side)

    def resnet(self, batch: int, side: int, *channels: int) -> tuple[Any, ...]:
        nn = self.nn

        def block(inputs: int, outputs: int) -> Any:
            stride = 1 if inputs == outputs else 2
            return self.module(
                lambda block, x: nn.functional.relu(block.main(x) + block.shortcut(x)),
                main=nn.Sequential(
                    self.convolution(inputs, outputs, 3, stride), nn.ReLU(), self.convolution(outputs, outputs)
                ),
                shortcut=nn.Identity() if stride == 1 else self.convolution(inputs, outputs, 1, stride),
            )

        blocks = [block(*pair) for pair in pairwise(channels)]
        head = self.layer("AdaptiveAvgPool2D", 1), nn.Flatten(), *self.dense(channels[-1])
        model = nn.Sequential(self.convolution(3, channels[0]), nn.ReLU(), *blocks, *head)
        return model, *self.labelled(batch, 3, side, side)

    def attend(self, packed: Any, heads: int) -> Any:
        batch, time, width = packed.shape
        parts = [part.reshape([batch, time, heads, -1]) for part in self.framework.chunk(packed, 3, -1)]
        heads_first = (lambda x: x.transpose(1, 2)) if self.is_torch else (lambda x: x)
        mixed = self.nn.functional.scaled_dot_product_attention(*map(heads_first, parts), is_causal=True)
        return heads_first(mixed).reshape([batch, time, width // 3])

    def gpt(self, batch: int, time: int, vocabulary: int, width: int, heads: int, depth: int) -> tuple[Any, ...]:
        nn = self.nn

        def through_block(block: Any, x: Any) -> Any:
            x = x + block.projection(self.attend(block.packed(x), heads))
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
            body=nn.Sequential(*(block() for _ in range(depth)), nn.LayerNorm(width), nn.Linear(width, vocabulary)),
        )
        text = self.random.integers(vocabulary, size=(batch, time + 1))
        return model, text[:, :-1].copy(), text[:, 1:].reshape(-1)
