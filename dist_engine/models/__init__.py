"""Built-in models. The trainer fills `input_shape`, `outputs` and `vocabulary` from the data."""

from dist_engine.models.cnn import CNN
from dist_engine.models.mlp import MLP

__all__ = ["CNN", "MLP"]
