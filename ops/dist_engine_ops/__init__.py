"""Operators: NumPy kernels, their gradient rules, and fast versions of both. This package knows only arrays."""

import importlib
import pkgutil

# Saved programs look operators up by name, so all of them register on import.
for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
