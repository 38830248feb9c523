"""Data-parallel neural-network training on CPUs. Use it as `import dist_engine as de`."""

from dist_engine import autograd, models, nn, optimizer, tensor
from dist_engine.imperative.backward import grad
from dist_engine.imperative.debugging import alive_var_names, set_debug_mode
from dist_engine.imperative.modes import enable_grad, is_grad_enabled, no_grad
from dist_engine.imperative.place import Place
from dist_engine.imperative.randomness import seed
from dist_engine.imperative.serialization import load, save
from dist_engine.nn.parameter import ParamAttr
from dist_engine.tensor import *  # noqa: F403 (its __all__ is the list)
from dist_engine_ops.selected_rows import SelectedRows

__all__ = [
    "ParamAttr",
    "Place",
    "SelectedRows",
    "alive_var_names",
    "autograd",
    "enable_grad",
    "grad",
    "is_grad_enabled",
    "load",
    "models",
    "nn",
    "no_grad",
    "optimizer",
    "save",
    "seed",
    "set_debug_mode",
]
__all__ += tensor.__all__
