"""The functions behind the layers."""

from dist_engine.imperative.functions.arithmetic import tanh
from dist_engine.nn.functional.activations import log_softmax, relu, sigmoid, softmax
from dist_engine.nn.functional.common import dropout, linear
from dist_engine.nn.functional.convolution import conv2d
from dist_engine.nn.functional.losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss
from dist_engine.nn.functional.normalization import batch_norm
from dist_engine.nn.functional.pooling import max_pool2d

__all__ = [
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv2d",
    "cross_entropy",
    "dropout",
    "linear",
    "log_softmax",
    "max_pool2d",
    "mse_loss",
    "relu",
    "sigmoid",
    "softmax",
    "tanh",
]
