"""Batch normalisation over the samples of all workers."""

import itertools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dist_engine.comm import rounds
from dist_engine.comm.job.world import world
from dist_engine.imperative.autograd.py_layer import PyLayerContext
from dist_engine.imperative.core.graph import BufferFor, GradOpNode, OpBase
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import from_format, to_format
from dist_engine.nn.functional.normalization import track
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.batch_normalization import BatchNorm1D, BatchNorm2D, BatchNorm3D, BatchNormBase
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.nn.batch_normalization import check_channels
from dist_engine_ops.nn.channels import PixelRows

_counter = itertools.count()
_numbers: "weakref.WeakKeyDictionary[SyncBatchNorm, int]" = weakref.WeakKeyDictionary()
_numbered: "weakref.WeakValueDictionary[int, SyncBatchNorm]" = weakref.WeakValueDictionary()


class Contribution(NamedTuple):
    """One worker's per-channel sums, in float64: of x around `centre` and of its square, or those of backward."""

    layer: int
    forward: bool
    items: int
    centre: Array
    sums: Array


def exchange(own: Contribution) -> list[Contribution]:
    found: list[Contribution] = rounds.exchange_statistics(world(), own)
    if any((each.layer, each.forward, each.sums.shape) != (own.layer, own.forward, own.sums.shape) for each in found):
        raise RuntimeError(
            "workers that have samples must pass through the same SyncBatchNorm layers in the same order"
        )
    return found


def moments(parts: list[Contribution]) -> tuple[int, Array, Array]:
    """The count, mean and biased variance of all the parts' items."""
    count = sum(part.items for part in parts)
    mean = sum(part.items * part.centre + part.sums[0] for part in parts) / max(count, 1)
    squares = sum(p.sums[1] + (p.centre - mean) * (2 * p.sums[0] + p.items * (p.centre - mean)) for p in parts)
    return count, mean, np.maximum(squares / max(count, 1), 0)


class SumOverWorkers(OpBase):
    """Every worker gets the sum, so its gradient is the same sum."""

    name = "SyncBatchNorm's sum"
    opaque = True

    def __init__(self, layer: int) -> None:
        self.layer = layer

    def of_array(self, own: Array) -> Array:
        parts = exchange(Contribution(self.layer, False, 0, own, own))
        return np.asarray(np.add.reduce([part.sums for part in parts]))

    def __call__(self, own: VarBase) -> VarBase:
        total = VarBase(self.of_array(own.array))
        tracer.py_trace(self, [own], [total])
        return total

    def backward(
        self, node: GradOpNode, grads: Sequence[Any], buffer_for: BufferFor, needs: tuple[bool, ...], traced: bool
    ) -> Sequence[Any]:
        return [self(grads[0]) if traced else self.of_array(grads[0])]


class Normalize(OpBase):
    name = "SyncBatchNorm"
    opaque = True  # It communicates.

    def __init__(self, layer: "SyncBatchNorm") -> None:
        self.layer = layer
        self.total = SumOverWorkers(number_of(layer))

    def __call__(self, x: VarBase, weight: VarBase, bias: VarBase) -> VarBase:
        check_channels(x.array, weight.array, bias.array)
        images = PixelRows(x.array)
        centres = images.rough_means(1)
        (sums,), (centre,) = images.sums(centres, centres), centres.astype(np.float64)
        parts = exchange(Contribution(self.total.layer, True, x.size // weight.size, centre, sums))
        self.count, mean, variance = self.layer.observe(parts)
        self.mean = mean.astype(x.dtype)
        self.inverse = 1 / np.sqrt(variance + self.layer.epsilon)
        self.saved = PyLayerContext(self.name)
        self.saved.save_for_backward(x, weight)
        output = VarBase(images.affine(np.array([(self.mean, weight.array * self.inverse, bias.array)], x.dtype)))
        tracer.py_trace(self, [x, weight, bias], [output])
        return output

    def backward(
        self, node: GradOpNode, grads: Sequence[Any], buffer_for: BufferFor, needs: tuple[bool, ...], traced: bool
    ) -> Sequence[Any]:
        x, weight = self.saved.saved_tensor()
        if traced:
            return self._recorded_gradients(grads[0], x, weight)
        images = PixelRows(x.array, grads[0])
        scale = weight.array * self.inverse
        (own,) = images.sums(self.mean[None], np.zeros_like(self.mean[None]))
        grad_mean, covariance = self.total.of_array(own) / max(self.count, 1)
        coefficients = self.mean, -scale * covariance * self.inverse**2, -scale * grad_mean, scale
        return images.affine(np.array([coefficients], x.dtype)), own[1] * self.inverse, own[0]

    def _recorded_gradients(self, grad: VarBase, x: VarBase, weight: VarBase) -> tuple[VarBase, ...]:
        """The same in tensor functions, with the statistics taken again, so that it can be differentiated."""
        axes = [0, *range(2, x.ndim)]

        def mean(values: VarBase) -> VarBase:
            return self.total(values.sum(axes, keepdim=True)) / max(self.count, 1)

        centred = x - mean(x)
        inverse = 1 / (mean(centred * centred) + self.layer.epsilon).sqrt()
        normal = centred * inverse
        x_gradient = weight.reshape(inverse.shape) * inverse * (grad - mean(grad) - normal * mean(grad * normal))
        return x_gradient, (grad * normal).sum(axes), grad.sum(axes)


class SyncBatchNorm(BatchNormBase):
    """In training, N workers compute what one would on the whole batch, at the price of two exchanges a layer."""

    ranks = (2, 3, 4, 5)

    def forward(self, input: VarBase) -> VarBase:
        if not self.training or self._uses_running_statistics() or world().size == 1:
            return super().forward(input)
        x = from_format(input, self.data_format)
        weight = VarBase(np.ones_like(self._mean.array)) if self.weight is None else self.weight
        bias = VarBase(np.zeros_like(self._mean.array)) if self.bias is None else self.bias
        # Its sums are compiled loops, so it works on the host.
        return to_format(Normalize(self)(x.cpu(), weight.cpu(), bias.cpu()).to(x.place), self.data_format)

    def observe(self, parts: list[Contribution]) -> tuple[int, Array, Array]:
        count, mean, variance = moments(parts)
        if count:
            track(self._mean, mean.astype(self._mean.dtype), self.momentum)
            track(self._variance, variance.astype(self._mean.dtype), self.momentum)
        return count, mean, variance

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """Turn every BatchNorm in `layer` into a SyncBatchNorm, in place, with its parameters and statistics."""
        for sublayer in layer.sublayers(include_self=True):
            if isinstance(sublayer, BatchNormBase) and not isinstance(sublayer, cls):
                sublayer.__class__ = synchronised(type(sublayer), cls)
        return layer


def synchronised(kind: type[BatchNormBase], base: type[SyncBatchNorm]) -> type[SyncBatchNorm]:
    """Any other class keeps its own methods, and its `super().forward` reaches SyncBatchNorm's."""
    if kind in (BatchNorm1D, BatchNorm2D, BatchNorm3D) or issubclass(base, kind):
        return base

    def reduced(layer: Layer, protocol: int) -> Any:  # Pickle could not find this class by its name.
        return new_synchronised, (kind, base), vars(layer)

    return type(f"Sync{kind.__name__}", (kind, base), {"__reduce_ex__": reduced})


def new_synchronised(kind: type[BatchNormBase], base: type[SyncBatchNorm]) -> SyncBatchNorm:
    return Layer.__new__(synchronised(kind, base))


def number_layers(model: Layer, only_new: bool = False) -> None:
    """The numbers are the same on every rank, as DataParallel gives them."""
    for layer in model.sublayers(include_self=True):
        if isinstance(layer, SyncBatchNorm) and not (only_new and layer in _numbers):
            _numbers[layer] = next(_counter)
            _numbered[_numbers[layer]] = layer


def number_of(layer: SyncBatchNorm) -> int:
    return _numbers.get(layer, -1)


def follow_without_samples(parts: list[Contribution]) -> None:
    if parts[0].forward and parts[0].layer in _numbered:
        _numbered[parts[0].layer].observe(parts)


rounds.statistics_listeners.append(follow_without_samples)
