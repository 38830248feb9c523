"""Data-parallel neural-network training on CPUs. Use it as `import dist_engine as de`."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if sys.platform != "linux":
    raise ImportError("dist-engine runs only on Linux, not on macOS or Windows. Use a container or WSL 2.")

from dist_engine import (
    amp,
    autograd,
    distributed,
    distribution,
    fft,
    geometric,
    io,
    linalg,
    metric,
    models,
    nn,
    optimizer,
    program,
    regularizer,
    tensor,
)
from dist_engine.base import file_modules as _file_modules
from dist_engine.distributed.data_parallel import DataParallel
from dist_engine.imperative.core import spellings as _spellings
from dist_engine.imperative.core.backward import grad
from dist_engine.imperative.core.debugging import alive_var_names, set_debug_mode
from dist_engine.imperative.core.dtypes import get_default_dtype, set_default_dtype
from dist_engine.imperative.core.modes import enable_grad, is_grad_enabled, no_grad
from dist_engine.imperative.core.place import Place, set_device
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.randomness import seed
from dist_engine.imperative.serialization import load, save
from dist_engine.nn.parameter import ParamAttr
from dist_engine.profiling.profile import profile
from dist_engine.program.concurrency import go
from dist_engine.tensor import *  # noqa: F403 (its __all__ is the list)
from dist_engine.train.callbacks import Callback, RunState
from dist_engine.train.store.checkpoints import Checkpoints
from dist_engine_ops.core.selected_rows import SelectedRows

if TYPE_CHECKING:
    from dist_engine.train.trainer import Trainer

__all__ = [
    "Callback",
    "Checkpoints",
    "DataParallel",
    "LoDTensor",
    "ParamAttr",
    "Place",
    "RunState",
    "SelectedRows",
    "Trainer",
    "alive_var_names",
    "amp",
    "autograd",
    "distributed",
    "distribution",
    "enable_grad",
    "fft",
    "geometric",
    "get_default_dtype",
    "go",
    "grad",
    "io",
    "is_grad_enabled",
    "linalg",
    "load",
    "metric",
    "models",
    "nn",
    "no_grad",
    "optimizer",
    "profile",
    "program",
    "regularizer",
    "save",
    "seed",
    "set_debug_mode",
    "set_default_dtype",
    "set_device",
]
__all__ += tensor.__all__

# A tensor or layer that the first release pickled names these modules by the paths that they had then.
for _name in ("graph", "hooks", "place"):
    sys.modules[f"dist_engine.imperative.{_name}"] = sys.modules[f"dist_engine.imperative.core.{_name}"]


def __getattr__(name: str) -> Any:
    # The config schema takes as long to import as the whole engine, and a script with its own loop never needs it.
    if name == "Trainer":
        return importlib.import_module("dist_engine.train.trainer").Trainer
    raise AttributeError(f"module 'dist_engine' has no attribute {name!r}")


for _module in (tensor, autograd, distributed, io, nn, nn.functional, optimizer, optimizer.lr, sys.modules[__name__]):
    _spellings.advise(_module)
tensor.__class__ = _spellings.TensorModule
sys.meta_path += [_file_modules.FileModuleFinder, _spellings.ImportAdvice]
