"""Batches of Fourier transforms in single precision, and the tables by which loops/fourier.py computes them."""

import math
from functools import lru_cache

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array, channels_first, is_channels_last
from dist_engine_ops.tensor.layouts import channels_last, contiguous, is_large, run_divided

MOST_POINTS = 4096  # A longer tile would not stay in the second-level cache.
CACHED_POINTS = 128  # So many stay in the first.
LARGEST_RADIX = 127  # The work and the rounding error of a point grow with it.


def batched(name: str, x: Array, n: int, axis: int, factor: float, paired: float = 1) -> Array | None:
    """NumPy's transform of that name, with `factor` in place of a norm. None if the loop does not suit it.

    The frequencies of a half spectrum that stand for two are also multiplied by `paired`.
    """
    if not is_large(x) or x.dtype != (np.float32 if name == "rfft" else np.complex64):
        return None
    signals, lanes = x.size // x.shape[axis], loops.processor.LANES
    if signals < lanes or (tables := plan(name, n, x.shape[axis], factor, paired)) is None:
        return None
    if moved := is_channels_last(x):
        x, axis = channels_last(x), [0, *range(2, x.ndim), 1].index(axis)
    if math.prod(x.shape[axis:]) * x.itemsize < 4 * lanes:  # Such short rows would move one number at a time.
        return None
    shape = (*x.shape[:axis], n // 2 + 1 if name == "rfft" else n, *x.shape[axis + 1 :])
    result = np.empty(shape, np.float32 if name == "irfft" else np.complex64)
    arguments = as_floats(contiguous(x), axis), as_floats(result, axis), tables
    run_divided(loops.fourier.transform, -(-signals // lanes), arguments, work=signals * n * n.bit_length())
    return channels_first(result) if moved else result


def as_floats(x: Array, axis: int) -> Array:
    return x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1, 1).view(np.float32)


@lru_cache(maxsize=256)
def plan(name: str, n: int, given: int, factor: float, paired: float) -> tuple[Array, ...] | None:
    """The tables of `loops.fourier.transform`, for an input of length `given`.

    A real signal of even length is transformed as half as many complex numbers. Two signals never share a transform,
    as one's NaN or size would spoil the other.
    """
    halved = name in ("rfft", "irfft") and n % 2 == 0
    length = n // 2 if halved else n
    if not 1 < length <= MOST_POINTS or (radices := factors(length))[0] > LARGEST_RADIX:
        return None
    # After the points come the highest frequency of a halved transform, a vector of zeros, and one that nothing reads.
    places = np.arange(2 * length + 4).reshape(-1, 2) * loops.processor.LANES
    zero, unread = places[-1]
    # Points enter in the order of their reversed digits. An inverse transform is the forward one, read backwards.
    order = np.append(np.arange(length).reshape(radices[::-1]).T, length)
    reads, writes = places[order[:-1]], places[np.arange(length) * (-1 if name in ("ifft", "irfft") else 1) % length]
    read_weights, write_weights = np.ones(n), np.full(n, factor)
    is_real = multiplicities(n) == 1  # The frequencies that have no imaginary part.
    if name == "rfft":
        reads, writes = reads.reshape(n, -1)[:, :1], places[: n // 2 + 1].copy()
        writes[is_real, 1] = zero
        write_weights = np.where(is_real, 1, paired) * (factor / 2 if halved else factor)
    elif name == "irfft":
        reads, writes = places[order[: n // 2 + 1]], writes.reshape(n, -1)[:, :1]
        reads[is_real, 1] = unread
        read_weights = np.where(is_real, 1, paired if halved else 2 * paired)
    spectrum = places[order] if name == "irfft" else places[:-1]
    mixing_roots = -1j * roots_of_unity(n)
    return (
        *by_floats(reads[:given], read_weights[:given]),
        np.setdiff1d(places, reads[:given]),
        np.array(passes(radices, 0)),
        roots_of_unity(length).view(np.float32),
        spectrum[: length + 1 if halved else 0, 0].copy(),
        (mixing_roots.conj() if name == "irfft" else mixing_roots).view(np.float32),
        *by_floats(writes, write_weights),
    )


def by_floats(places: Array, weights: Array) -> tuple[Array, Array]:
    return places.flatten(), weights.repeat(places.shape[1]).astype(np.float32)


def roots_of_unity(n: int) -> Array:
    return np.exp(-2j * np.pi * np.arange(n) / n).astype(np.complex64)


def multiplicities(n: int) -> Array:
    """How many of a real signal's `n` frequencies each element of the half spectrum stands for."""
    counts = np.ones(n // 2 + 1)
    counts[1 : (n + 1) // 2] = 2
    return counts


def factors(length: int) -> list[int]:
    """Fours and primes, the largest first."""
    found = []
    for radix in (4, *range(2, length + 1)):
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return sorted(found, reverse=True)


def passes(radices: list[int], start: int) -> list[tuple[int, int, int, int]]:
    """The radix, span, start and stop of each. A part that fits the cache is finished before the next is begun."""
    length = math.prod(radices)
    if length <= CACHED_POINTS:
        return [(radix, math.prod(radices[:at]), start, start + length) for at, radix in enumerate(radices)]
    span = length // radices[-1]
    parts = [each for first in range(start, start + length, span) for each in passes(radices[:-1], first)]
    return [*parts, (radices[-1], span, start, start + length)]
