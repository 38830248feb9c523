"""Optimizers and learning-rate schedules."""

from dist_engine.optimizer import lr
from dist_engine.optimizer.adaptive import Adadelta, Adagrad, Adamax, Lamb
from dist_engine.optimizer.lbfgs import LBFGS
from dist_engine.optimizer.methods import SGD, Adam, AdamW, Momentum, RMSProp
from dist_engine.optimizer.optimizer import Optimizer

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "Optimizer",
    "RMSProp",
    "lr",
]
