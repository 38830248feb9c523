"""Activation layers."""

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.layer import Layer


class ReLU(Layer):
    def forward(self, x: VarBase) -> VarBase:
        return functional.relu(x)


class Tanh(Layer):
    def forward(self, x: VarBase) -> VarBase:
        return functional.tanh(x)


class Sigmoid(Layer):
    def forward(self, x: VarBase) -> VarBase:
        return functional.sigmoid(x)
