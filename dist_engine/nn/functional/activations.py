"""Activation functions."""

from dist_engine.imperative.functions.conversion import as_float, axis_of
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops import activations


def relu(x: VarBase) -> VarBase:
    return activations.relu(as_float(x))


def sigmoid(x: VarBase) -> VarBase:
    return activations.sigmoid(as_float(x))


def softmax(x: VarBase, axis: int = -1) -> VarBase:
    return activations.softmax(as_float(x), axis=axis_of("softmax", axis, x.ndim))


def log_softmax(x: VarBase, axis: int = -1) -> VarBase:
    return activations.log_softmax(as_float(x), axis=axis_of("log_softmax", axis, x.ndim))
