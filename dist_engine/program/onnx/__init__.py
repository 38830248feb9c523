"""Programs as ONNX models. Each module of translations registers its own."""

import importlib
import pkgutil

from dist_engine.program.onnx.model import export_onnx

__all__ = ["export_onnx"]

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
