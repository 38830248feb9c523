"""Operators: NumPy kernels, their gradient rules, and fast versions of both. This package knows only arrays."""

import importlib
import pkgutil

from dist_engine_ops import nn, tensor

# Saved programs look operators up by name, so all of them register on import.
for package in (tensor, nn):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
