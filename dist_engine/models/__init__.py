"""Built-in models. The trainer fills `input_shape`, `outputs`, `vocabulary` and `targets` from the data."""

from dist_engine.models.cnn import CNN
from dist_engine.models.forecaster import Forecaster
from dist_engine.models.gpt import GPT
from dist_engine.models.mlp import MLP
from dist_engine.models.resnet import ResNet
from dist_engine.models.text_classifier import TextClassifier

__all__ = ["CNN", "GPT", "MLP", "Forecaster", "ResNet", "TextClassifier"]
