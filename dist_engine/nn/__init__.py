"""Layers, and the functions and initializers behind them."""

# ruff: noqa: F403
from dist_engine.nn import functional, initializer, utils
from dist_engine.nn.clipping import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers import (
    activations,
    batch_normalization,
    cells,
    common,
    containers,
    convolution,
    embedding,
    losses,
    normalization,
    pooling,
    recurrent,
    resampling,
    transformer,
)
from dist_engine.nn.layers.activations import *
from dist_engine.nn.layers.batch_normalization import *
from dist_engine.nn.layers.cells import *
from dist_engine.nn.layers.common import *
from dist_engine.nn.layers.containers import *
from dist_engine.nn.layers.convolution import *
from dist_engine.nn.layers.embedding import *
from dist_engine.nn.layers.losses import *
from dist_engine.nn.layers.normalization import *
from dist_engine.nn.layers.pooling import *
from dist_engine.nn.layers.recurrent import *
from dist_engine.nn.layers.resampling import *
from dist_engine.nn.layers.transformer import *
from dist_engine.nn.parameter import Parameter
from dist_engine.nn.sync_batch_norm import SyncBatchNorm

__all__ = [
    "ClipGradByGlobalNorm",
    "ClipGradByNorm",
    "ClipGradByValue",
    "Layer",
    "Parameter",
    "SyncBatchNorm",
    "functional",
    "initializer",
    "utils",
]
__all__ += activations.__all__
__all__ += batch_normalization.__all__
__all__ += cells.__all__
__all__ += common.__all__
__all__ += containers.__all__
__all__ += convolution.__all__
__all__ += embedding.__all__
__all__ += losses.__all__
__all__ += normalization.__all__
__all__ += pooling.__all__
__all__ += recurrent.__all__
__all__ += resampling.__all__
__all__ += transformer.__all__
