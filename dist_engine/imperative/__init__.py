"""The imperative engine: variables, the tracer that links them into a graph, and the backward pass over it."""

# VarBase's methods are functions that make VarBases, so these modules refer to each other. Loading this one first
# lets each of the others finish before the class body needs it.
from dist_engine.imperative.varbase import VarBase

__all__ = ["VarBase"]
