"""Tools that act on a model's parameters."""

from collections.abc import Iterable

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.functions.shapes import concat
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.clipping import clip_grad_norm_, clip_grad_value_
from dist_engine.nn.computed_weights import remove_weight_norm, spectral_norm, weight_norm

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "remove_weight_norm",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]


def parameters_to_vector(parameters: Iterable[VarBase]) -> VarBase:
    """A copy of all the values, end to end. It is a leaf of its own, so no gradient reaches the parameters."""
    vector = concat([parameter.detach().flatten() for parameter in parameters])
    vector.stop_gradient = False
    return vector


def vector_to_parameters(vec: VarBase, parameters: Iterable[VarBase]) -> None:
    """Copy the first values of `vec` into the parameters, in order."""
    vector = as_tensor(vec).detach()
    parameters = list(parameters)
    needed = sum(parameter.size for parameter in parameters)
    if vector.ndim != 1 or vector.size < needed:
        raise ValueError(f"vector_to_parameters at {user_line()} needs a vector of {needed} values, not {vector.shape}")
    start = 0
    for parameter in parameters:
        parameter.set_value(vector.array[start : start + parameter.size].reshape(parameter.array.shape))
        start += parameter.size
