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
    nn,
    optimizer,
    program,
    regularizer,
    tensor,
)
from dist_engine import paddle_modules as _paddle_modules
from dist_engine.base import file_modules as _file_modules
from dist_engine.distributed.data_parallel import DataParallel
from dist_engine.imperative.core import spellings as _spellings
from dist_engine.imperative.core.backward import grad
from dist_engine.imperative.core.debugging import alive_var_names, set_debug_mode
from dist_engine.imperative.core.dtypes import get_default_dtype, set_default_dtype
from dist_engine.imperative.core.modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from dist_engine.imperative.core.place import CPUPlace, Place, get_device, is_compiled_with_cuda, set_device
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.randomness import seed
from dist_engine.imperative.serialization import load, save
from dist_engine.nn.parameter import ParamAttr, create_parameter
from dist_engine.nn.summary import summary
from dist_engine.paddle_modules import disable_static, in_dynamic_mode
from dist_engine.profiling.profile import profile
from dist_engine.program.concurrency import go
from dist_engine.tensor import *  # noqa: F403 (its __all__ is the list)
from dist_engine.train.callbacks import Callback, RunState
from dist_engine.train.store.checkpoints import Checkpoints
from dist_engine_ops.core.selected_rows import SelectedRows

if TYPE_CHECKING:
    from dist_engine import models
    from dist_engine.inference.loaded_run import load_run
    from dist_engine.train.trainer import Trainer

__all__ = [
    "CPUPlace",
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
    "create_parameter",
    "disable_static",
    "distributed",
    "distribution",
    "enable_grad",
    "fft",
    "geometric",
    "get_default_dtype",
    "get_device",
    "go",
    "grad",
    "in_dynamic_mode",
    "io",
    "is_compiled_with_cuda",
    "is_grad_enabled",
    "linalg",
    "load",
    "load_run",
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
    "set_grad_enabled",
    "summary",
]
__all__ += tensor.__all__

# A tensor or layer that the first release pickled names these modules by the paths that they had then.
for _name in ("graph", "hooks", "place"):
    sys.modules[f"dist_engine.imperative.{_name}"] = sys.modules[f"dist_engine.imperative.core.{_name}"]


def __getattr__(name: str) -> Any:
    # The config schema takes as long to import as the whole engine, and a script with its own loop never needs it.
    if name == "Trainer":
        return importlib.import_module("dist_engine.train.trainer").Trainer
    if name == "load_run":
        return importlib.import_module("dist_engine.inference.loaded_run").load_run
    if name == "models":  # Their settings' annotations are slow to import too, and so is a package's metadata.
        return importlib.import_module("dist_engine.models")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("dist-engine")
    raise AttributeError(f"module 'dist_engine' has no attribute {name!r}")


for _module in (tensor, fft, linalg, geometric, metric, distribution, optimizer, optimizer.lr):
    _spellings.advise(_module, named=True)
for _module in (nn, nn.functional, nn.initializer, nn.utils):
    _spellings.advise(_module, named=True)
for _module in (autograd, distributed, io):
    _spellings.advise(_module)
globals().update({_name: getattr(tensor, _name) for _name in tensor.__all__})
_spellings.advise(sys.modules[__name__])
for _module in _paddle_modules.register():
    _spellings.advise(_module)
tensor.__class__ = _spellings.TensorModule
sys.meta_path += [_file_modules.FileModuleFinder, _spellings.ImportAdvice]
