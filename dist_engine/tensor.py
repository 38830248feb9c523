"""The tensor class and the functions on it, which the top-level package exports."""

from dist_engine.imperative.functions.arithmetic import (
    add,
    bitwise_and,
    bitwise_or,
    divide,
    equal,
    exp,
    greater_equal,
    greater_than,
    less_equal,
    less_than,
    log,
    multiply,
    neg,
    not_equal,
    pow,
    scale,
    sqrt,
    subtract,
    tanh,
    where,
)
from dist_engine.imperative.functions.conversion import to_tensor
from dist_engine.imperative.functions.creation import full, ones, rand, randn, zeros
from dist_engine.imperative.functions.products import matmul
from dist_engine.imperative.functions.reductions import argmax, mean, sum
from dist_engine.imperative.functions.shapes import concat, flatten, reshape, split, transpose
from dist_engine.imperative.varbase import VarBase

Tensor = VarBase

__all__ = [
    "Tensor",
    "VarBase",
    "add",
    "argmax",
    "bitwise_and",
    "bitwise_or",
    "concat",
    "divide",
    "equal",
    "exp",
    "flatten",
    "full",
    "greater_equal",
    "greater_than",
    "less_equal",
    "less_than",
    "log",
    "matmul",
    "mean",
    "multiply",
    "neg",
    "not_equal",
    "ones",
    "pow",
    "rand",
    "randn",
    "reshape",
    "scale",
    "split",
    "sqrt",
    "subtract",
    "sum",
    "tanh",
    "to_tensor",
    "transpose",
    "where",
    "zeros",
]
