"""Layers, and the functions and initializers behind them."""

from dist_engine.nn import functional, initializer
from dist_engine.nn.clipping import ClipGradByGlobalNorm, ClipGradByValue
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.activations import ReLU, Sigmoid, Tanh
from dist_engine.nn.layers.batch_normalization import BatchNorm1D, BatchNorm2D
from dist_engine.nn.layers.common import Dropout, Flatten, Identity, Linear
from dist_engine.nn.layers.containers import LayerList, Sequential
from dist_engine.nn.layers.convolution import Conv2D
from dist_engine.nn.layers.losses import CrossEntropyLoss, MSELoss
from dist_engine.nn.layers.pooling import MaxPool2D

__all__ = [
    "BatchNorm1D",
    "BatchNorm2D",
    "ClipGradByGlobalNorm",
    "ClipGradByValue",
    "Conv2D",
    "CrossEntropyLoss",
    "Dropout",
    "Flatten",
    "Identity",
    "Layer",
    "LayerList",
    "Linear",
    "MSELoss",
    "MaxPool2D",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "functional",
    "initializer",
]
