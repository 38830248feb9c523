"""Layers, and the functions and initializers behind them."""

from dist_engine.nn import functional, initializer
from dist_engine.nn.clipping import ClipGradByGlobalNorm, ClipGradByValue
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.activations import GELU, LeakyReLU, LogSoftmax, ReLU, Sigmoid, Silu, Softmax, Softplus, Tanh
from dist_engine.nn.layers.batch_normalization import BatchNorm1D, BatchNorm2D
from dist_engine.nn.layers.common import Dropout, Flatten, Identity, Linear
from dist_engine.nn.layers.containers import LayerList, ParameterList, Sequential
from dist_engine.nn.layers.convolution import Conv1D, Conv2D, Conv2DTranspose
from dist_engine.nn.layers.embedding import Embedding
from dist_engine.nn.layers.losses import BCEWithLogitsLoss, CrossEntropyLoss, L1Loss, MSELoss, NLLLoss, SmoothL1Loss
from dist_engine.nn.layers.normalization import GroupNorm, LayerNorm, RMSNorm
from dist_engine.nn.layers.pooling import AdaptiveAvgPool2D, AvgPool2D, MaxPool2D
from dist_engine.nn.layers.recurrent import GRU, LSTM
from dist_engine.nn.layers.transformer import MultiHeadAttention, TransformerEncoder, TransformerEncoderLayer
from dist_engine.nn.sync_batch_norm import SyncBatchNorm

__all__ = [
    "GELU",
    "GRU",
    "LSTM",
    "AdaptiveAvgPool2D",
    "AvgPool2D",
    "BCEWithLogitsLoss",
    "BatchNorm1D",
    "BatchNorm2D",
    "ClipGradByGlobalNorm",
    "ClipGradByValue",
    "Conv1D",
    "Conv2D",
    "Conv2DTranspose",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "Identity",
    "L1Loss",
    "Layer",
    "LayerList",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool2D",
    "MultiHeadAttention",
    "NLLLoss",
    "ParameterList",
    "RMSNorm",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Silu",
    "SmoothL1Loss",
    "Softmax",
    "Softplus",
    "SyncBatchNorm",
    "Tanh",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "functional",
    "initializer",
]
