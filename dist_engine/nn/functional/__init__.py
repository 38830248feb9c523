"""The functions behind the layers."""

from dist_engine.imperative.functions.elementwise import tanh
from dist_engine.nn.functional.activations import gelu, leaky_relu, log_softmax, relu, sigmoid, silu, softmax, softplus
from dist_engine.nn.functional.attention import scaled_dot_product_attention
from dist_engine.nn.functional.common import dropout, linear, pad
from dist_engine.nn.functional.convolution import conv1d, conv2d, conv2d_transpose
from dist_engine.nn.functional.losses import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    l1_loss,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
)
from dist_engine.nn.functional.normalization import batch_norm, group_norm, layer_norm, rms_norm
from dist_engine.nn.functional.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d
from dist_engine.nn.functional.sequences import embedding, one_hot, sequence_pool

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv2d_transpose",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "group_norm",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "one_hot",
    "pad",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "sequence_pool",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "tanh",
]
