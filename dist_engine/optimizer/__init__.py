"""Optimizers and learning-rate schedules."""

from dist_engine.optimizer import lr
from dist_engine.optimizer.methods import SGD, Adam, AdamW, Momentum, RMSProp
from dist_engine.optimizer.optimizer import Optimizer

__all__ = ["SGD", "Adam", "AdamW", "Momentum", "Optimizer", "RMSProp", "lr"]
