"""Which model stands for each published file, and what it is built with."""

import ast
import importlib
import inspect
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.zoo.imports import folder_of

CLASSES = 5
NO_WEIGHTS = "none.pdparams"  # For a model that insists on a file of weights.
VISION = {
    "LeNet": 28,
    "alexnet": 224,
    "vgg11": 64,
    "resnet18": 64,
    "resnext50_32x4d": 64,
    "wide_resnet50_2": 64,
    "densenet121": 64,
    "googlenet": 224,
    "inception_v3": 107,
    "mobilenet_v1": 64,
    "mobilenet_v2": 64,
    "mobilenet_v3_small": 64,
    "shufflenet_v2_x0_5": 64,
    "squeezenet1_1": 64,
}

# What a model cannot be built without, by argument and then by model. The wheels hold no configs.
REQUIRED = {"num_classes": CLASSES, "backbone": "ResNet18_vd", "backbone_indices": [0, 1, 2, 3]}
WIDE = {"backbone": "ResNet50_vd"}  # For heads that have its widths written in.
ARGUMENTS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(["DNLNet", "EMANet", "GINet", "GSCNN", "ISANet", "PointRend"], WIDE),
    "cae_base_patch16_224": {
        "pretrained": False,
        "enable_linear_eval": False,
        "model_key": "",
        "model_ema": {},
        "init_values": 0.1,
    },
    "CAE": {"pretrained": NO_WEIGHTS, "init_values": 0.1},
    "DDRNet_23": {"num_classes": CLASSES},
    "MobileSeg_Base": {"inj_type": "AAMSx8", "out_feat_chs": [64, 128, 192]},
    "ViT_small_patch16_224": {"pretrained": NO_WEIGHTS},
    "ESPNetV1": {"num_classes": 19},
    "UniFormer_small": {"pretrained": False},
    "WideResNet": {"depth": 28, "widen_factor": 2, "dropout": 0},
    "DANet": {"backbone_indices": [2, 3]},
    "HRNetW48Contrast": {"backbone": "HRNet_W18_Small_V1", "bb_channels": 240, "drop_prob": 0.1, "proj_dim": 64},
    "KNet": {
        "backbone_indices": [3],
        "kernel_update_head_params": {"num_classes": CLASSES, "in_channels": 256, "conv_kernel_size": 1},
        "kernel_generate_head_params": {
            "head_layer": "FCNKernelHead",
            "num_classes": CLASSES,
            "in_channels": 512,
            "channels": 256,
        },
    },
    "LPSNet": {"depths": [1, 3, 3, 10, 10], "channels": [8, 24, 48, 96, 96], "scale_ratios": [1, 0.25]},
    "LRASPP": {"backbone": "MobileNetV3_small_x1_0_os8"},
    "LinearSegmenter": {"backbone": "ViT_small_patch16_224"},
    "MLATransformer": {"backbone": "SwinTransformer_base_patch4_window7_224", "in_channels": [128, 256, 512, 1024]},
    "MaskFormer": {"backbone": "SwinTransformer_tiny_patch4_window7_224_maskformer"},
    "MobileSeg": {"backbone": "MobileNetV2_x0_25"},
    "OCRNet": {"backbone_indices": [2, 3]},
    "PFPNNet": {**WIDE, "channels": 256},
    "PPLiteSeg": {"backbone": "STDC1"},
    "PPMobileSeg": {"backbone": "MobileSeg_Base"},
    "PortraitNet": {"backbone": "MobileNetV2_x1_0"},
    "STDCSeg": {"backbone": "STDC1"},
    "SegFormer": {"backbone": "MixVisionTransformer_B0", "embedding_dim": 64},
    "SegNeXt": {"backbone": "MSCAN_T", "decoder_cfg": {"ham_channels": 64, "channels": 64}},
    "SegmentationTransformer": {"backbone": "ViT_small_patch16_224", "backbone_indices": [1, 3, 5, 7]},
    "TopFormer": {"backbone": "TopTransformer_Tiny"},
    "UPerNetCAE": {
        "backbone": "CAE",
        "backbone_indices": [3, 5, 7, 11],
        "channels": 768,
        "fpn_channels": 768,
        "head_channels": 768,
        "channels_fpn": [768] * 4,
    },
    "UPerNetViTAdapter": {"backbone": "ViTAdapter_Tiny"},
}
BROKEN = "CAE_"  # These call a class that their file does not have.
SIDES = {
    "UniFormer_small": 224,
    "TNT_small": 224,
    "VGG19Sigmoid": 224,
    "AlexNet": 224,
    "DSNet_tiny": 224,
    "GoogLeNet": 224,
    "LeViT_128S": 224,
    "MixNet_S": 224,
    "VGG11": 224,
    "CAE": 224,
    "UPerNetCAE": 224,
    "AdaFace_IR_18": 112,
    "MobileFaceNet": 112,
    "InceptionV3": 299,
    "InceptionV4": 299,
    "WideResNet": 32,
}


@dataclass(frozen=True)
class Entry:
    family: str
    file: str
    module: str
    model: str
    side: int  # Of the square input.

    @property
    def label(self) -> str:
        return f"{self.family}/{self.file}"

    @property
    def channels(self) -> int:
        return 1 if self.model == "LeNet" else 3

    def build(self) -> Any:
        return built(getattr(importlib.import_module(self.module), self.model))


def built(make: Any) -> Any:
    required = [each.name for each in inspect.signature(make).parameters.values() if each.default is each.empty]
    arguments = {name: REQUIRED[name] for name in required if name in REQUIRED} | ARGUMENTS.get(make.__name__, {})
    if "backbone" in arguments:
        backbones = importlib.import_module("paddleseg.cvlibs.manager").BACKBONES
        arguments["backbone"] = built(backbones[arguments["backbone"]])
    with tempfile.TemporaryDirectory() as folder:
        if arguments.get("pretrained") == NO_WEIGHTS:
            arguments["pretrained"] = f"{folder}/{NO_WEIGHTS}"
            importlib.import_module("paddle").save({"unused": 0}, arguments["pretrained"])
        return make(**arguments)


def side_of(model: str, usual: int) -> int:
    stated = re.search(r"_(224|256|384)", model)
    return SIDES.get(model, int(stated[1]) if stated else usual)


def classifiers() -> Iterator[Entry]:
    """The first model that the package exports from each file."""
    package = "paddleclas.ppcls.arch.backbone"
    folder = folder_of("paddleclas") / "ppcls/arch/backbone"
    exported: dict[str, str] = {}
    for node in ast.parse((folder / "__init__.py").read_text()).body:
        if isinstance(node, ast.ImportFrom) and node.module:
            exported.setdefault(node.module, node.names[0].name)
    for module, model in sorted(exported.items()):
        yield Entry("paddleclas", module.partition(".")[2], f"{package}.{module}", model, side_of(model, 64))


def registered_in(path: Path) -> list[str]:
    """Functions first, as they hold a published configuration."""
    nodes = [node for node in ast.parse(path.read_text()).body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    nodes.sort(key=lambda node: isinstance(node, ast.ClassDef))
    return [node.name for node in nodes if any("add_component" in ast.unparse(each) for each in node.decorator_list)]


def segmenters() -> Iterator[Entry]:
    folder = folder_of("paddleseg") / "models"
    for path in sorted([*folder.glob("*.py"), *folder.glob("backbones/*.py")]):
        file = ".".join(path.relative_to(folder).with_suffix("").parts)
        for model in [each for each in registered_in(path) if not each.startswith(BROKEN)][:1]:
            yield Entry("paddleseg", file, f"paddleseg.models.{file}", model, side_of(model, 64))


def entries() -> list[Entry]:
    vision = [Entry("vision", model, "paddle.vision.models", model, side) for model, side in VISION.items()]
    return [*vision, *classifiers(), *segmenters()]
