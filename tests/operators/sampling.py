"""Sample calls for the tests that walk the operator registry. Each module in samples/ has a dict `SAMPLES`."""

import importlib
from pathlib import Path

import numpy as np


def values(*shape, low=-1.0, high=1.0):
    """Repeatable float64 values."""
    return np.random.default_rng([*shape, int(abs(low) * 100), int(abs(high) * 100)]).uniform(low, high, shape)


class Call:
    """Inputs and attributes for one call, and how many derivatives to check."""

    def __init__(self, *inputs, derivatives=2, **attributes):
        self.inputs, self.derivatives, self.attributes = inputs, derivatives, attributes


def all_samples():
    paths = sorted(Path(__file__).with_name("samples").glob("*.py"))
    modules = [importlib.import_module(f"operators.samples.{path.stem}") for path in paths]
    return {name: calls for module in modules for name, calls in module.SAMPLES.items()}
