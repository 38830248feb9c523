"""ResNets as timm saves them."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from dist_engine import nn
from dist_engine.models.published import PixelScaling, Sizes, architecture, require_settings
from dist_engine_ops.core.arrays import Array

# Variants such as resnetblur50 have the same tensors and compute something else, so the name decides.
PLAIN = re.compile(r"resnet\d+")
SUPPORTED: dict[str, tuple[Any, ...]] = {
    "global_pool": ("avg",),
    "output_stride": (32,),
    "act_layer": ("relu",),
    "aa_layer": (None,),
}
IMAGENET = {"input_size": [3, 224, 224], "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


class ResNetLayout:
    changeable: ClassVar[tuple[str, ...]] = ("outputs", "mean", "std")

    def __init__(self, config: Mapping[str, Any]) -> None:
        if not PLAIN.fullmatch(str(config.get("architecture"))):
            raise ValueError(
                f"its architecture is {architecture(config)}, and ResNet loads only timm's plain ResNets, such as "
                "'resnet18' and 'resnet50'"
            )
        require_settings({**config, **(config.get("model_args") or {})}, SUPPORTED)
        self.inputs = {**IMAGENET, **(config.get("pretrained_cfg") or config)}

    def state(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        return {
            name.replace("running_mean", "_mean").replace("running_var", "_variance"): x.T if name == "fc.weight" else x
            for name, x in tensors.items()
        }

    def arguments(self, state: Mapping[str, Array]) -> dict[str, Any]:
        stages = [f"layer{number}" for number in range(1, 5)]
        return {
            "input_shape": [state["conv1.weight"].shape[1], *self.inputs["input_size"][1:]],
            "outputs": len(state["fc.bias"]) if "fc.bias" in state else 1,  # A backbone may come without a head.
            "channels": [len(state[f"{stage}.0.conv1.weight"]) for stage in stages],
            "blocks": [len({name.split(".")[1] for name in state if name.startswith(stage)}) for stage in stages],
            "stem": "imagenet",
            "block": "bottleneck" if "layer1.0.conv3.weight" in state else "basic",
            "mean": self.inputs["mean"],
            "std": self.inputs["std"],
        }

    def for_data(
        self, published: Mapping[str, Any], given: Mapping[str, Any], sizes: Sizes, scaling: PixelScaling | None
    ) -> dict[str, Any]:
        arguments = {**published, **{name: sizes[name]() for name in ("input_shape", "outputs")}, **given}
        if scaling is not None and arguments["mean"]:  # The model does only what is left to do.
            arguments["mean"] = (np.subtract(arguments["mean"], scaling.mean) / scaling.deviation).tolist()
            arguments["std"] = np.divide(arguments["std"], scaling.deviation).tolist()
        return arguments

    def fitted(self, state: Mapping[str, Array], model: Any) -> dict[str, Any]:
        if "fc.bias" in state and len(state["fc.bias"]) == model.fc.bias.size:
            return dict(state)
        inputs, outputs = model.fc.weight.shape
        head = nn.Linear(inputs, outputs, nn.initializer.Normal(std=0.01))
        return {**state, "fc.weight": head.weight, "fc.bias": head.bias}
