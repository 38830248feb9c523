"""The built-in models, by their name in a config."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dist_engine.models.cnn import CNN
from dist_engine.models.forecaster import Forecaster
from dist_engine.models.generation import Predictor
from dist_engine.models.gpt import GPT, CachedGPT
from dist_engine.models.gpt_layout import GPTLayout
from dist_engine.models.mlp import MLP
from dist_engine.models.published import Layout
from dist_engine.models.resnet import ResNet
from dist_engine.models.resnet_layout import ResNetLayout
from dist_engine.models.text_classifier import TextClassifier
from dist_engine.nn.layer import Layer


class Family(NamedTuple):
    constructor: type[Layer]  # Its annotated arguments are the keys of the config's `model` section.
    layout: type[Layout] | None = None  # How its pretrained weights are published, if there are any.
    # Generates text faster than whole forward passes do, given the model and the most tokens that it is to see.
    predictor: Callable[[Any, int | None], Predictor] | None = None


FAMILIES = {
    "mlp": Family(MLP),
    "cnn": Family(CNN),
    "resnet": Family(ResNet, ResNetLayout),
    "gpt": Family(GPT, GPTLayout, CachedGPT),
    "text_classifier": Family(TextClassifier),
    "forecaster": Family(Forecaster),
}
