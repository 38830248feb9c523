"""Fourier transforms of LANES signals side by side, by Cooley and Tukey's method in place.

A tile has a vector for the real parts of each point, and then one for the imaginary parts. Tables give each float of a
signal its place in the tile and a weight, so one loop serves every kind of transform. See tensor/fourier_plans.py.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, intrinsic, loop, subroutine
from dist_engine_ops.loops.instructions import INDEX, Emitter
from dist_engine_ops.loops.interleaving import interleaved, separated
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, aligned, pointer, release
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import filled, load, load_some, multiply_add, store, store_some

Point = tuple[Any, Any]  # Vectors of real and of imaginary parts.
POINT = 2 * LANES


def transposer(inward: bool) -> Callable[..., Any]:
    """Moves LANES floats of LANES signals, which are `step` apart, into or out of a tile."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emitter, (signals, step, tile, places, weights) = Emitter(builder, types.float32, LANES), arguments
        lanes = [INDEX(lane) for lane in range(LANES)]
        outside = [(signals, builder.mul(step, lane)) for lane in lanes]
        inside = [(tile, builder.load(builder.gep(places, [lane]))) for lane in lanes]
        factors = emitter.load(weights, INDEX(0))
        if inward:
            vectors = emitter.transposed([builder.fmul(emitter.load(*at), factors) for at in outside])
        else:
            vectors = [builder.fmul(row, factors) for row in emitter.transposed([emitter.load(*at) for at in inside])]
        for vector, at in zip(vectors, inside if inward else outside, strict=True):
            emitter.store(vector, *at)

    def definition(_: Any, signals: Any, step: Any, tile: Any, places: Any, weights: Any) -> Any:
        return types.none(signals, step, tile, places, weights), generate

    return intrinsic(definition)


transpose_in, transpose_out = transposer(inward=True), transposer(inward=False)


@subroutine
def move(signals: Array, first: int, tile: Pointer, places: Array, weights: Array, inward: bool) -> None:
    """Into or out of the tile. `signals` is [outer, length, inner, parts], and `first` counts over outer and inner."""
    _, length, inner, parts = signals.shape
    if inner == 1 and len(places) >= LANES:
        for row in range(0, len(places), LANES):
            row = min(row, len(places) - LANES)
            start = after(pointer(signals), first * length * parts + row)
            tables = after(pointer(places), row), after(pointer(weights), row)
            if inward:
                transpose_in(start, length * parts, tile, *tables)
            else:
                transpose_out(start, length * parts, tile, *tables)
        return
    lane = 0
    while lane < LANES:  # Over runs of signals that are neighbours in memory.
        outer, column = divmod(first + lane, inner)
        count, lanes = min(LANES - lane, inner - column), after(tile, lane)
        start = after(pointer(signals), (outer * length * inner + column) * parts)
        for row in range(0, len(places), parts):
            at, place, weight = row * inner, places[row], weights[row]
            if parts == 1 and inward:
                store_some(load_some(start, at, count) * weight, lanes, place, count)
            elif parts == 1:
                store_some(load(lanes, place) * weight, start, at, count)
            elif inward:
                real, imag = separated(load_some(start, at, 2 * count), load_some(start, at + LANES, 2 * count - LANES))
                store_some(real * weight, lanes, place, count)
                store_some(imag * weight, lanes, places[row + 1], count)
            else:
                low, high = interleaved(load(lanes, place) * weight, load(lanes, places[row + 1]) * weight)
                store_some(low, start, at, 2 * count)
                store_some(high, start, at + LANES, 2 * count - LANES)
        lane += count


@inlined
def read(tile: Pointer, place: int) -> Point:
    return load(tile, place), load(tile, place + LANES)


@inlined
def write(point: Point, tile: Pointer, place: int) -> None:
    store(point[0], tile, place)
    store(point[1], tile, place + LANES)


@inlined
def butterfly(a: Point, b: Point) -> tuple[Point, Point]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inlined
def turned_butterfly(a: Point, b: Point) -> tuple[Point, Point]:
    """`a - 1j * b` and `a + 1j * b`."""
    return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])


@inlined
def root(roots: Pointer, index: int) -> Point:
    return filled(roots, roots[2 * index]), filled(roots, roots[2 * index + 1])


@inlined
def times(point: Point, roots: Pointer, index: int) -> Point:
    (real, imag), (cosine, sine) = point, root(roots, index)
    return multiply_add(real, cosine, imag * sine * -1), multiply_add(real, sine, imag * cosine)


@inlined
def radix_4(points: Pointer, step: int, roots: Pointer, turn: int) -> None:
    """Transforms 4 points that are `step` apart, after multiplying point j by root number `j * turn`."""
    a, b, c, d = read(points, 0), read(points, step), read(points, 2 * step), read(points, 3 * step)
    if turn:
        b, c, d = times(b, roots, turn), times(c, roots, 2 * turn), times(d, roots, 3 * turn)
    a, c = butterfly(a, c)
    b, d = butterfly(b, d)
    a, b = butterfly(a, b)
    c, d = turned_butterfly(c, d)
    write(a, points, 0)
    write(c, points, step)
    write(b, points, 2 * step)
    write(d, points, 3 * step)


@inlined
def odd_radix(radix: int, points: Pointer, step: int, roots: Pointer, turn: int, unit: int, spare: Pointer) -> None:
    """Opposite points share their cosines and sines. Root number `unit` is the first of the radix's own."""
    total = first = read(points, 0)
    for j in range(1, radix // 2 + 1):
        a, b = read(points, j * step), read(points, (radix - j) * step)
        if turn:
            a, b = times(a, roots, j * turn), times(b, roots, (radix - j) * turn)
        a, b = butterfly(a, b)
        write(a, spare, 2 * j * POINT)
        write(b, spare, (2 * j + 1) * POINT)
        total = total[0] + a[0], total[1] + a[1]
    write(total, points, 0)
    zero = filled(roots, 0)
    for k in range(1, radix // 2 + 1):
        even, odd, power = first, (zero, zero), 0
        for j in range(1, radix // 2 + 1):
            power += k if power + k < radix else k - radix
            cosine, sine = root(roots, power * unit)
            a, b = read(spare, 2 * j * POINT), read(spare, (2 * j + 1) * POINT)
            even = multiply_add(a[0], cosine, even[0]), multiply_add(a[1], cosine, even[1])
            odd = multiply_add(b[0], sine, odd[0]), multiply_add(b[1], sine, odd[1])
        a, b = turned_butterfly(even, odd)
        write(b, points, k * step)
        write(a, points, (radix - k) * step)


@subroutine
def combine(tile: Pointer, radix: int, span: int, start: int, stop: int, roots: Pointer, length: int) -> None:
    """Between two points of the tile, makes one transform of each `radix` transforms of `span` points."""
    step, unit, spare = span * POINT, length // radix, after(tile, (length + 2) * POINT)
    stride = unit // span
    for group in range(start, stop, radix * span):
        for k in range(span):
            points, turn = after(tile, (group + k) * POINT), k * stride
            if radix == 4:
                radix_4(points, step, roots, turn)
            elif radix == 2:
                a, b = butterfly(read(points, 0), times(read(points, step), roots, turn))
                write(a, points, 0)
                write(b, points, step)
            else:
                odd_radix(radix, points, step, roots, turn, unit, spare)


@subroutine
def mix_opposites(tile: Pointer, places: Array, roots: Pointer) -> None:
    """Between a real signal's spectrum and that of its pairs of numbers, taken as complex ones."""
    for k in range((len(places) + 1) // 2):
        place, opposite = places[k], places[len(places) - 1 - k]
        a, b = read(tile, place), read(tile, opposite)
        even, odd = (a[0] + b[0], a[1] - b[1]), times((a[0] - b[0], a[1] + b[1]), roots, k)
        write((even[0] + odd[0], even[1] + odd[1]), tile, place)
        write((even[0] - odd[0], odd[1] - even[1]), tile, opposite)


@loop
def transform(source: Array, target: Array, plan: Any, start: int, stop: int) -> None:
    """Of the tiles from `start` to `stop`. There must be LANES signals, as the last tile overlaps the one before."""
    reads, read_weights, zeros, passes, roots, opposites, mixing_roots, writes, write_weights = plan
    length = len(roots) // 2
    largest_radix = passes[0, 0]  # `odd_radix` needs room for that many points, after those that the plan places.
    memory = np.empty((length + largest_radix + 3) * POINT + CACHE_LINE, np.float32)
    tile = aligned(pointer(memory))
    for number in range(start, stop):
        first = min(number * LANES, source.shape[0] * source.shape[2] - LANES)
        for place in zeros:
            store(filled(tile, 0), tile, place)
        move(source, first, tile, reads, read_weights, True)
        if target.shape[3] == 1:  # A real signal of odd length has no `opposites`.
            mix_opposites(tile, opposites, pointer(mixing_roots))
        for at in range(len(passes)):
            combine(tile, passes[at, 0], passes[at, 1], passes[at, 2], passes[at, 3], pointer(roots), length)
        if source.shape[3] == 1:
            write(read(tile, 0), tile, length * POINT)  # The spectrum is periodic.
            mix_opposites(tile, opposites, pointer(mixing_roots))
        move(target, first, tile, writes, write_weights, False)
    release(memory)
