"""Custom gradients, their checking, and recomputation."""

from dist_engine.imperative.backward import backward
from dist_engine.imperative.custom_operator import operator
from dist_engine.imperative.gradient_check import gradcheck
from dist_engine.imperative.modes import detect_anomaly
from dist_engine.imperative.py_layer import PyLayer, PyLayerContext
from dist_engine.imperative.recompute import recompute

__all__ = ["PyLayer", "PyLayerContext", "backward", "detect_anomaly", "gradcheck", "operator", "recompute"]
