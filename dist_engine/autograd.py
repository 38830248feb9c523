"""Custom gradients, their checking, and recomputation."""

from dist_engine.imperative.autograd.custom_operator import operator
from dist_engine.imperative.autograd.gradient_check import gradcheck
from dist_engine.imperative.autograd.py_layer import PyLayer, PyLayerContext
from dist_engine.imperative.autograd.recompute import recompute
from dist_engine.imperative.core.backward import backward
from dist_engine.imperative.core.modes import detect_anomaly

__all__ = ["PyLayer", "PyLayerContext", "backward", "detect_anomaly", "gradcheck", "operator", "recompute"]
