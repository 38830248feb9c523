"""Custom gradients and their checking."""

from dist_engine.imperative.backward import backward
from dist_engine.imperative.gradient_check import gradcheck
from dist_engine.imperative.modes import detect_anomaly
from dist_engine.imperative.py_layer import PyLayer, PyLayerContext

__all__ = ["PyLayer", "PyLayerContext", "backward", "detect_anomaly", "gradcheck"]
