"""Batch normalisation over the samples of all workers."""

import itertools
import weakref
from typing import Any, NamedTuple

import numpy as np

from dist_engine.comm import rounds
from dist_engine.comm.job.world import world
from dist_engine.imperative.autograd.py_layer import PyLayer
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.normalization import track
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.batch_normalization import BatchNormBase
from dist_engine_ops.core.arrays import Array, channels_last
from dist_engine_ops.nn.batch_normalization import centred_sums, channel_affine, check_channels, rough_mean

_numbers = itertools.count()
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


class Normalize(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: VarBase, weight: VarBase, bias: VarBase, layer: "SyncBatchNorm") -> VarBase:
        check_channels(x.array, weight.array, bias.array)
        items = x.size // weight.size
        centre = rough_mean(images := channels_last(x.array))
        sums = centred_sums(images, centre, images, centre)
        parts = exchange(Contribution(layer.number, True, items, centre.astype(np.float64), sums))
        ctx.count, mean, variance = layer.observe(parts)
        ctx.layer = layer.number
        ctx.mean = mean.astype(x.dtype)
        ctx.inverse = 1 / np.sqrt(variance + layer.epsilon)
        ctx.save_for_backward(x, weight)
        return VarBase(channel_affine(x.array, ctx.mean, (weight.array * ctx.inverse).astype(x.dtype), bias.array))

    @staticmethod
    def backward(ctx: Any, grad: VarBase) -> tuple[VarBase, ...]:
        x, weight = ctx.saved_tensor()
        zeros = np.zeros_like(ctx.mean)
        scale = weight.array * ctx.inverse
        own = centred_sums(channels_last(grad.array), zeros, channels_last(x.array), ctx.mean)
        parts = exchange(Contribution(ctx.layer, False, 0, zeros, own))
        grad_mean, covariance = np.add.reduce([part.sums for part in parts]) / max(ctx.count, 1)
        slope, shift = (-scale * covariance * ctx.inverse**2).astype(x.dtype), (-scale * grad_mean).astype(x.dtype)
        x_gradient = channel_affine(grad.array, zeros, scale.astype(x.dtype), shift)
        x_gradient += channel_affine(x.array, ctx.mean, slope, zeros)
        return VarBase(x_gradient), VarBase(own[1] * ctx.inverse), VarBase(own[0])


class SyncBatchNorm(BatchNormBase):
    """In training, N workers compute what one would on the whole batch, at the price of two exchanges a layer."""

    ranks = (2, 3, 4, 5)
    number = -1  # The same on every rank, once a DataParallel has wrapped the layer.

    def forward(self, input: VarBase) -> VarBase:
        if not self.training or self.use_global_stats or world().size == 1:
            return super().forward(input)
        if self.data_format not in ("NC", "NCL", "NCHW"):
            raise ValueError(f"SyncBatchNorm takes channels on axis 1, not data_format={self.data_format!r}")
        weight = VarBase(np.ones_like(self._mean.array)) if self.weight is None else self.weight
        bias = VarBase(np.zeros_like(self._mean.array)) if self.bias is None else self.bias
        # Its sums are compiled loops, so it works on the host.
        output: VarBase = Normalize.apply(input.cpu(), weight.cpu(), bias.cpu(), self)
        return output.to(input.place)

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
            if isinstance(sublayer, BatchNormBase):
                sublayer.__class__ = cls
        return layer


def number_layers(model: Layer) -> None:
    for layer in model.sublayers(include_self=True):
        if isinstance(layer, SyncBatchNorm):
            layer.number = next(_numbers)
            _numbered[layer.number] = layer


def follow_without_samples(parts: list[Contribution]) -> None:
    if parts[0].forward and parts[0].layer in _numbered:
        _numbered[parts[0].layer].observe(parts)


rounds.statistics_listeners.append(follow_without_samples)
