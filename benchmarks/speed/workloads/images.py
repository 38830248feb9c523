"""Models of signals, images and volumes."""

from itertools import chain, pairwise
from typing import Any

from workloads.dense import dense_layers
from workloads.kit import Kit, Workload

EXPANSION = 4  # Of a MobileNet block's channels.
NORM_GROUPS = 4


def normalised(kit: Kit, inputs: int, outputs: int, size: int = 3, stride: int = 1, groups: int = 1) -> Any:
    no_bias = {"bias" if kit.is_torch else "bias_attr": False}
    filters = kit.layer("Conv2D", inputs, outputs, size, stride, size // 2, groups=groups, **no_bias)
    return kit.nn.Sequential(filters, kit.layer("BatchNorm2D", outputs))


def pooled_head(kit: Kit, channels: int) -> list[Any]:
    return [kit.layer("AdaptiveAvgPool2D", 1), kit.nn.Flatten(), *dense_layers(kit, channels)]


def cnn(kit: Kit, batch: int, side: int, *channels: int) -> Workload:
    stages = [(normalised(kit, *pair), kit.nn.ReLU(), kit.layer("MaxPool2D", 2)) for pair in pairwise(channels)]
    head = kit.nn.Flatten(), *dense_layers(kit, channels[-1] * (side >> len(stages)) ** 2, 128)
    return kit.classification(kit.nn.Sequential(*chain(*stages), *head), batch, channels[0], side, side)


def resnet(kit: Kit, batch: int, side: int, *channels: int) -> Workload:
    nn = kit.nn

    def block(inputs: int, outputs: int) -> Any:
        stride = 1 if inputs == outputs else 2
        return kit.module(
            lambda block, x: nn.functional.relu(block.main(x) + block.shortcut(x)),
            main=nn.Sequential(
                normalised(kit, inputs, outputs, 3, stride), nn.ReLU(), normalised(kit, outputs, outputs)
            ),
            shortcut=nn.Identity() if stride == 1 else normalised(kit, inputs, outputs, 1, stride),
        )

    blocks = [block(*pair) for pair in pairwise(channels)]
    model = nn.Sequential(normalised(kit, 3, channels[0]), nn.ReLU(), *blocks, *pooled_head(kit, channels[-1]))
    return kit.classification(model, batch, 3, side, side)


def mobile(kit: Kit, batch: int, side: int, *channels: int) -> Workload:
    """Inverted residual blocks, with depthwise convolutions."""

    def block(inputs: int, outputs: int) -> Any:
        wide = EXPANSION * inputs
        widen = normalised(kit, inputs, wide, 1), kit.layer("Silu")
        depthwise = normalised(kit, wide, wide, 3, 1 if inputs == outputs else 2, wide), kit.layer("Silu")
        joined = kit.residual if inputs == outputs else kit.nn.Sequential
        return joined(*widen, *depthwise, normalised(kit, wide, outputs, 1))

    blocks = [block(*pair) for pair in pairwise(channels)]
    model = kit.nn.Sequential(normalised(kit, 3, channels[0]), *blocks, *pooled_head(kit, channels[-1]))
    return kit.classification(model, batch, 3, side, side)


def unet(kit: Kit, batch: int, size: tuple[int, ...], *channels: int) -> Workload:
    nn = kit.nn
    convolution = f"Conv{len(size)}D"

    def stage(inputs: int, outputs: int) -> Any:
        filters = [kit.layer(convolution, count, outputs, 3, 1, 1) for count in (inputs, outputs)]
        return nn.Sequential(*chain(*((each, nn.GroupNorm(NORM_GROUPS, outputs), nn.LeakyReLU()) for each in filters)))

    def level(outer: int, inner: int, *deeper: int) -> Any:
        down = kit.layer(f"MaxPool{len(size)}D", 2), stage(outer, inner), *([level(inner, *deeper)] if deeper else [])
        return kit.module(
            lambda level, x: level.merge(kit.framework.concat([x, level.coarse(x)], 1)),
            coarse=nn.Sequential(*down, kit.layer(f"{convolution}Transpose", inner, outer, 2, 2)),
            merge=stage(2 * outer, outer),
        )

    model = nn.Sequential(stage(1, channels[0]), level(*channels), kit.layer(convolution, channels[0], 1, 1))
    return kit.regression(model, batch, 1, *size)


def signal(kit: Kit, batch: int, length: int, size: int, *channels: int) -> Workload:
    """1-D convolutions, each dilated twice as far as the last."""
    stages = [
        (kit.layer("Conv1D", *pair, size, 1, 2**depth * (size // 2), 2**depth), kit.nn.GELU())
        for depth, pair in enumerate(pairwise(channels))
    ]
    model = kit.nn.Sequential(*chain(*stages), kit.layer("Conv1D", channels[-1], channels[0], 1))
    return kit.regression(model, batch, channels[0], length)


def fourier(kit: Kit, batch: int, side: int, width: int, modes: int, depth: int) -> Workload:
    """A Fourier neural operator. Each layer mixes the channels of the lowest modes, and those of each pixel."""
    framework, nn = kit.framework, kit.nn
    as_complex = framework.view_as_complex if kit.is_torch else framework.as_complex

    def through_layer(layer: Any, x: Any) -> Any:
        spectrum = framework.fft.rfft2(x)
        mixed = framework.zeros_like(spectrum)
        for rows, weight in zip((slice(modes), slice(-modes, None)), as_complex(layer.weights), strict=True):
            mixed[:, :, rows, :modes] = framework.einsum("bixy,ioxy->boxy", spectrum[:, :, rows, :modes], weight)
        return nn.functional.gelu(framework.fft.irfft2(mixed, s=(side, side)) + layer.local(x))

    def layer() -> Any:
        weights = nn.Parameter(kit.tensor(kit.normal(2, width, width, modes, modes, 2) / width**2))
        return kit.module(through_layer, weights=weights, local=kit.layer("Conv2D", width, width, 1))

    layers = [kit.layer("Conv2D", 1, width, 1), *(layer() for _ in range(depth)), kit.layer("Conv2D", width, 1, 1)]
    return kit.regression(nn.Sequential(*layers), batch, 1, side, side)
