"""Gradients and Jacobians, custom gradients and their checking, and recomputation."""

from dist_engine.imperative.autograd.custom_operator import operator
from dist_engine.imperative.autograd.gradient_check import gradcheck
from dist_engine.imperative.autograd.jacobians import hessian, jacobian
from dist_engine.imperative.autograd.py_layer import PyLayer, PyLayerContext
from dist_engine.imperative.autograd.recompute import recompute
from dist_engine.imperative.core.backward import backward, grad
from dist_engine.imperative.core.modes import detect_anomaly

__all__ = [
    "PyLayer",
    "PyLayerContext",
    "backward",
    "detect_anomaly",
    "grad",
    "gradcheck",
    "hessian",
    "jacobian",
    "operator",
    "recompute",
]
