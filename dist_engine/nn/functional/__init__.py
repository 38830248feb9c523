"""The functions behind the layers."""

# ruff: noqa: F403
from dist_engine.imperative.functions.elementwise import tanh
from dist_engine.nn.functional import (
    activations,
    attention,
    common,
    convolution,
    distances,
    losses,
    normalization,
    patches,
    pooling,
    resampling,
    sequences,
    shuffles,
    warping,
)
from dist_engine.nn.functional.activations import *
from dist_engine.nn.functional.attention import *
from dist_engine.nn.functional.common import *
from dist_engine.nn.functional.convolution import *
from dist_engine.nn.functional.distances import *
from dist_engine.nn.functional.losses import *
from dist_engine.nn.functional.normalization import *
from dist_engine.nn.functional.patches import *
from dist_engine.nn.functional.pooling import *
from dist_engine.nn.functional.resampling import *
from dist_engine.nn.functional.sequences import *
from dist_engine.nn.functional.shuffles import *
from dist_engine.nn.functional.warping import *

__all__ = ["tanh"]
__all__ += activations.__all__
__all__ += attention.__all__
__all__ += common.__all__
__all__ += convolution.__all__
__all__ += losses.__all__
__all__ += normalization.__all__
__all__ += patches.__all__
__all__ += pooling.__all__
__all__ += resampling.__all__
__all__ += sequences.__all__
__all__ += distances.__all__
__all__ += shuffles.__all__
__all__ += warping.__all__
