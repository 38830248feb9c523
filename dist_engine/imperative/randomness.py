"""Random state: one generator for initialisation and sampling, and keys for masks that follow the sample."""

import copy
import hashlib
import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array


@dataclass
class Samples:
    """The part of a global batch that is being computed: `count` samples from position `first` on."""

    first: int
    count: int
    step: int | None = None  # None: numbered when it first draws, so that evaluation batches use up no numbers.
    draws: int = 0


@dataclass
class RandomState:
    seed: int
    generator: np.random.Generator
    samples: Samples | None = None
    batches: int = 0
    draws: int = 0


def seeded_state(value: int) -> RandomState:
    return RandomState(value, np.random.default_rng(value))


_state = seeded_state(secrets.randbits(63))


def seed(seed: int) -> None:
    """Make initialisation, random tensors and dropout repeat."""
    global _state
    _state = seeded_state(int(seed))


def current_seed() -> int:
    return _state.seed


def generator() -> np.random.Generator:
    return _state.generator


def set_samples(samples: Samples | None) -> None:
    _state.samples = samples


def begin_samples(samples: Samples, step: int) -> None:
    """Tie all randomness to these samples of this step, so that it needs no saving and no history."""
    samples.step = step
    _state.samples = samples
    _state.generator = np.random.default_rng([_state.seed, step, samples.first])


@contextmanager
def sample_scope() -> Iterator[None]:
    """After the block, randomness goes on from where `begin_samples` interrupted it."""
    state = _state  # The block may seed another.
    samples, generator = state.samples, state.generator
    try:
        yield
    finally:
        state.samples, state.generator = samples, generator


def export_state() -> dict[str, Any]:
    counters = {"seed": _state.seed, "batches": _state.batches, "draws": _state.draws}
    return {**counters, "generator": dict(_state.generator.bit_generator.state)}


def import_state(state: Mapping[str, Any]) -> None:
    seed(state["seed"])
    _state.batches, _state.draws = state["batches"], state["draws"]
    _state.generator.bit_generator.state = state["generator"]


def snapshot() -> RandomState:
    return copy.deepcopy(_state)


@contextmanager
def replaying(state: RandomState) -> Iterator[None]:
    """Draw again what was drawn after `state` was taken, and leave the present state as it is."""
    global _state
    present = _state
    _state = copy.deepcopy(state)
    try:
        yield
    finally:
        _state = present


def mask_key(shape: Sequence[int], rank: int) -> Array:
    """The `dropout` operator's key for the next mask over a tensor of `shape`.

    Elements are numbered through the global batch, so a sample gets the same mask on whichever worker it lands.
    Where sample positions are unknown, the rank keys the mask.
    """
    samples = _state.samples
    first_element = 0
    identity: tuple[object, ...]
    if samples is None:
        _state.draws += 1
        identity = ("rank", rank, _state.draws)
    else:
        if samples.step is None:
            samples.step = _state.batches = _state.batches + 1
        samples.draws += 1
        identity = ("step", samples.step, samples.draws)
        if samples.count and shape and shape[0] % samples.count == 0:
            first_element = samples.first * (math.prod(shape) // samples.count)
        else:
            identity += (samples.first,)
    digest = hashlib.blake2b(repr((_state.seed, identity)).encode(), digest_size=8).digest()
    return np.array([*np.frombuffer(digest, "<u4"), first_element % 2**32], np.uint32)
