"""Random state: one generator, and the batches under way, by which dropout and noise follow the sample."""

import copy
import hashlib
import math
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape


@dataclass(eq=False)
class Samples:
    """The part of a global batch that is being computed: `count` samples from position `first` on."""

    first: int
    count: int
    step: int | None = None  # Keys masks. None: numbered at its first, so that evaluation batches use up no numbers.
    batch: int = 0  # Keys noise.
    masks: int = 0
    noises: int = 0


@dataclass
class ModelCall:
    """A model's forward pass, in which it can be found out which axis of a random tensor is the batch."""

    batch_axis: Callable[[int, Shape], int | None]  # Given the number of the draw in this call, and its shape.
    rank: int | None  # None on a lone worker.
    noises: int = 0
    masks: int = 0  # Numbered from -1 down, apart from the noises.


@dataclass
class RandomState:
    seed: int
    generator: np.random.Generator
    # False in a run that began before noise followed the sample, so that it goes on as it would have.
    noise_by_sample: bool = True
    open_batches: list[Samples] = field(default_factory=list)  # One for each loader under way, the newest last.
    call: ModelCall | None = None
    loaded_batches: int = 0
    masked_batches: int = 0
    masks: int = 0  # Those drawn outside any batch.


class Loading(threading.local):
    """What this thread is reading for a loader. It may be far ahead of the batch that is being computed."""

    active = False
    key: tuple[int, ...] | None = None
    calls = 0


_state = RandomState(_seed := secrets.randbits(63), np.random.default_rng(_seed))
_loading = Loading()


def seed(seed: int) -> None:
    """Make initialisation, random tensors and dropout repeat."""
    restart(int(seed), noise_by_sample=True)


def restart(seed: int, noise_by_sample: bool) -> None:
    global _state
    _state = RandomState(seed, np.random.default_rng(seed), noise_by_sample)


def state() -> RandomState:
    return _state


def generator() -> np.random.Generator:
    return sample_generator()


def sample_generator() -> np.random.Generator:
    """For augmentation in `__getitem__`. It depends on the seed, the epoch and the sample, not on the worker."""
    if _loading.key is None:
        return _state.generator
    _loading.calls += 1
    return np.random.default_rng([*_loading.key, _loading.calls])


def is_loading() -> bool:
    return _loading.active


def load_with_key(key: tuple[int, ...] | None, load: Callable[[Any], Any], argument: Any) -> Any:
    """`load(argument)`, whose random numbers follow from `key`. With None they come from the generator."""
    outer = _loading.active, _loading.key, _loading.calls
    _loading.active, _loading.key, _loading.calls = True, key, 0
    try:
        return load(argument)
    finally:
        _loading.active, _loading.key, _loading.calls = outer


def open_batch(samples: Samples, previous: Samples | None) -> None:
    """A loader hands out `samples` in place of `previous`."""
    close_batch(previous)
    _state.open_batches.append(samples)
    samples.batch = _state.loaded_batches = _state.loaded_batches + 1
    if not samples.count and previous is not None and previous.step is not None:
        number_for_masks(samples)  # This rank may well skip it, and must keep count with those that draw masks.


def close_batch(samples: Samples | None) -> None:
    if samples in _state.open_batches:
        _state.open_batches.remove(samples)


def number_for_masks(samples: Samples) -> None:
    samples.step = _state.masked_batches = _state.masked_batches + 1


def begin_samples(first: int, count: int, step: int) -> None:
    """Tie all randomness to these samples of this step, so that it needs no saving and no history."""
    _state.open_batches = [Samples(first, count, step, step)]
    _state.generator = np.random.default_rng([_state.seed, step, first])


def first_row(length: int) -> int | None:
    """Where this worker's part begins, on an axis of the global batch that has `length` entries here.

    None if no batch under way has that many samples, or a whole number of entries for each.
    """
    newest_first = _state.open_batches[::-1]
    fitting = [samples for samples in newest_first if samples.count and length % samples.count == 0]
    found = next((samples for samples in fitting if samples.count == length), fitting[0] if fitting else None)
    return None if found is None else found.first * (length // found.count)


def export_state() -> dict[str, Any]:
    counters = {"seed": _state.seed, "batches": _state.masked_batches, "draws": _state.masks}
    if _state.noise_by_sample:
        counters["loaded_batches"] = _state.loaded_batches
    return {**counters, "generator": dict(_state.generator.bit_generator.state)}


def import_state(stored: Mapping[str, Any]) -> None:
    restart(stored["seed"], noise_by_sample="loaded_batches" in stored)
    _state.masked_batches = stored["batches"]
    _state.masks = stored["draws"]
    _state.loaded_batches = stored.get("loaded_batches", 0)
    _state.generator.bit_generator.state = stored["generator"]


def snapshot() -> RandomState:
    return copy.deepcopy(_state)


@contextmanager
def replaying(earlier: RandomState) -> Iterator[None]:
    """Draw again what was drawn after `earlier` was taken, and leave the present state as it is."""
    global _state
    present = _state
    _state = copy.deepcopy(earlier)
    try:
        yield
    finally:
        _state = present


def mask_axis(shape: Shape, may_hold_samples: bool) -> int | None:
    """The axis of the samples in the next tensor that dropout masks. None if they share it, as they do a weight."""
    if not _state.noise_by_sample or not _state.open_batches or _loading.active:
        return 0
    if not may_hold_samples:
        return None
    if (call := _state.call) is None:
        return 0
    call.masks += 1
    return call.batch_axis(-call.masks, shape)


def mask_key(shape: Sequence[int] | None, rank: int) -> Array:
    """The `dropout` operator's key for the next mask over a tensor of `shape`, or over one that the samples share.

    Elements are numbered through the global batch, so a sample gets the same mask on whichever worker it lands.
    Where sample positions are unknown, the rank keys the mask.
    """
    first_element = 0
    identity: tuple[object, ...]
    if _loading.active:
        identity = ("sample", int(sample_generator().integers(2**63)))
    elif not _state.open_batches:
        _state.masks += 1
        identity = ("rank", rank, _state.masks)
    else:
        samples = _state.open_batches[-1]
        if samples.step is None:
            number_for_masks(samples)
        samples.masks += 1
        identity = ("step", samples.step, samples.masks)
        if shape is None:
            identity += (0,)
        elif shape and (first := first_row(shape[0])) is not None:
            first_element = first * math.prod(shape[1:])
        else:
            identity += (samples.first,)
    digest = hashlib.blake2b(repr((_state.seed, identity)).encode(), digest_size=8).digest()
    return np.array([*np.frombuffer(digest, "<u4"), first_element % 2**32], np.uint32)
