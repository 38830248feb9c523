"""Weights that a layer computes from other parameters: weight normalisation and spectral normalisation.

Such a weight is computed whenever it is read, and never stored. So it cannot be stale, and the layer holds no tensor
that checkpoints, copies or other workers would have to know of.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from dist_engine.imperative import randomness
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.core.place import device_scope
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.functions.conversion import axis_of, to_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.initializer import Assign
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.common import Linear
from dist_engine.nn.layers.convolution import TransposedConvolution
from dist_engine.nn.parameter import ParamAttr, Parameter

AnyLayer = TypeVar("AnyLayer", bound=Layer)

TINY_SQUARE = 1e-12  # Under the root, it keeps the gradient of a row of zeros finite.


def rule_attribute(name: str) -> str:
    return f"_{name}_rule"


class ComputedAttribute:
    """It stands in the class Layer, and Python asks it only if a layer has no attribute of that name.

    A subclass with a property would change the layer's type, and `__getattr__` would slow every lookup.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, layer: Layer | None, kind: type) -> Any:
        if layer is not None and (rule := vars(layer).get(rule_attribute(self.name))):
            return rule.weight(layer)
        with suppress(AttributeError):  # A later base class may have it.
            return getattr(super(Layer, kind if layer is None else layer), self.name)
        raise AttributeError(f"{kind.__name__!r} object has no attribute {self.name!r}")


@dataclass
class WeightRule:
    """How a layer's attribute `name` is computed."""

    name: str

    def __post_init__(self) -> None:
        if self.name not in vars(Layer):
            setattr(Layer, self.name, ComputedAttribute(self.name))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # This may be another process than the one that pickled it.

    def weight(self, layer: Layer) -> VarBase:
        raise NotImplementedError

    def part(self, layer: Layer, suffix: str) -> VarBase:
        tensor: VarBase = getattr(layer, f"{self.name}_{suffix}")
        return tensor


def parameter_of(layer: Layer, name: str, caller: str) -> Parameter:
    if rule_attribute(name) in vars(layer):
        raise RuntimeError(f"{caller}: {type(layer).__name__}.{name} is normalised already")
    if not isinstance(parameter := vars(layer).get(name), Parameter):
        raise ValueError(f"{caller}: {type(layer).__name__} has no parameter named {name!r}")
    return parameter


def successor(layer: Layer, parameter: VarBase, values: VarBase) -> Parameter:
    """A new parameter with the settings of the one that it replaces."""
    attr = ParamAttr(
        initializer=Assign(values.numpy()),
        learning_rate=parameter.learning_rate,
        regularizer=parameter.regularizer,
        trainable=parameter.trainable,
        need_clip=parameter.need_clip,
    )
    with device_scope(parameter.place):
        return layer.create_parameter(values.shape, attr, values.dtype)


def replace_parameter(layer: Layer, old_name: str, new_name: str, parameter: Parameter) -> None:
    setattr(layer, old_name, parameter)  # By this, an optimizer that holds the old one learns that it lacks the new.
    delattr(layer, old_name)
    setattr(layer, new_name, parameter)


@dataclass
class WeightNorm(WeightRule):
    axis: int | None  # Each slice along it has a length of its own. None if the whole weight has one.

    def lengths(self, direction: VarBase) -> VarBase:
        others = [axis for axis in range(direction.ndim) if axis != self.axis]
        squares = direction * direction
        return ((squares.sum(others, keepdim=True) if others else squares) + TINY_SQUARE).sqrt()

    def weight(self, layer: Layer) -> VarBase:
        direction = self.part(layer, "v")
        lengths = self.lengths(direction)
        return direction * (self.part(layer, "g").reshape(lengths.shape) / lengths)


def weight_norm(layer: AnyLayer, name: str = "weight", dim: int | None = 0) -> AnyLayer:
    """Train a weight as a direction `NAME_v` and a length `NAME_g` for each slice along `dim`.

    As in PaddlePaddle, a `dim` of -1 is like None: the whole weight has one length.
    """
    weight = parameter_of(layer, name, "weight_norm")
    rule = WeightNorm(name, None if dim is None or dim == -1 else axis_of("weight_norm", dim, weight.ndim))
    with no_grad():
        lengths = rule.lengths(weight).reshape([] if rule.axis is None else [-1])
    replace_parameter(layer, name, f"{name}_v", successor(layer, weight, weight))
    setattr(layer, f"{name}_g", successor(layer, weight, lengths))
    setattr(layer, rule_attribute(name), rule)
    return layer


def remove_weight_norm(layer: AnyLayer, name: str = "weight") -> AnyLayer:
    """Make the weight a parameter again, with the values that it has now."""
    if not isinstance(rule := vars(layer).get(rule_attribute(name)), WeightNorm):
        raise ValueError(f"remove_weight_norm: {type(layer).__name__}.{name} has no weight_norm")
    replace_parameter(layer, f"{name}_v", name, successor(layer, rule.part(layer, "v"), rule.weight(layer)))
    delattr(layer, f"{name}_g")
    delattr(layer, rule_attribute(name))
    return layer


@dataclass
class SpectralNorm(WeightRule):
    axis: int  # That of the matrix's rows.
    iterations: int
    epsilon: float

    def matrix(self, weight: VarBase) -> VarBase:
        order = [self.axis, *(axis for axis in range(weight.ndim) if axis != self.axis)]
        return weight.transpose(order).reshape([weight.shape[self.axis], -1])

    def unit(self, vector: VarBase) -> VarBase:
        return vector / (vector * vector).sum().sqrt().clip(min=self.epsilon)

    def weight(self, layer: Layer) -> VarBase:
        weight = self.part(layer, "orig")
        # Copies, as the layer may be called again before backward, and then overwrites its own.
        u, v = self.part(layer, "u").clone(), self.part(layer, "v").clone()
        return weight / (u @ (self.matrix(weight) @ v))

    def iterate(self, layer: Layer, inputs: Any) -> None:
        """A hook. The vectors follow from the weight alone, so all workers and micro-batches get the same."""
        # Only recompute's second run has gradients on while its writes are watched. It must see the first run's weight.
        is_recomputing = tracer.grad_enabled and tracer.write_listeners
        if not layer.training or is_recomputing:
            return
        with no_grad():
            matrix = self.matrix(self.part(layer, "orig"))
            u = self.part(layer, "u")
            for _ in range(self.iterations):
                v = self.unit(u @ matrix)
                u = self.unit(matrix @ v)
        self.part(layer, "u").set_value(u)
        self.part(layer, "v").set_value(v)


def spectral_norm(
    layer: AnyLayer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> AnyLayer:
    """Divide a weight, kept as `NAME_orig`, by its largest singular value. Each call in training refines that value.

    `dim` is the axis of the matrix's rows, by default that of the layer's outputs.
    """
    weight = parameter_of(layer, name, "spectral_norm")
    if n_power_iterations < 1:
        raise ValueError(f"spectral_norm: n_power_iterations must be positive, not {n_power_iterations}")
    if dim is None:
        dim = 1 if isinstance(layer, Linear | TransposedConvolution) else 0
    rule = SpectralNorm(name, axis_of("spectral_norm", dim, weight.ndim), n_power_iterations, eps)
    replace_parameter(layer, name, f"{name}_orig", weight)
    for suffix, size in zip("uv", rule.matrix(weight).shape, strict=True):
        values = randomness.generator().standard_normal(size)
        layer.register_buffer(f"{name}_{suffix}", rule.unit(to_tensor(values, weight.dtype, weight.place)))
    setattr(layer, rule_attribute(name), rule)
    layer.register_forward_pre_hook(rule.iterate)
    return layer
