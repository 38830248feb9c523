"""ONNX forms of NumPy-style indexing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dist_engine.program.onnx.graph import (
    BOOL,
    INT,
    TRANSLATIONS,
    Graph,
    Size,
    UntranslatableError,
    Value,
    numeric,
    translation,
)
from dist_engine.program.onnx.shapes import FIRST, LAST
from dist_engine_ops.tensor.indexing import Pattern
from dist_engine_ops.tensor.lookups import WHOLE


@translation
def nonzero(graph: Graph, x: Value) -> Value:
    found = graph("NonZero", x.to(BOOL) if x.ndim else x.to(BOOL).unsqueeze(0), dtype=INT).transpose([1, 0])
    return found if x.ndim else graph("Slice", found, [0], [0], [1])


def spelled_out(graph: Graph, pattern: Pattern, arrays: Sequence[Value], rank: int) -> tuple[Pattern, list[Any]]:
    """The pattern with its arrays in place and masks as positions; and that with an entry for every axis."""
    items: list[Any] = []
    remaining = iter(arrays)
    for item in pattern if "..." in pattern else (*pattern, "..."):
        item = next(remaining) if item == "array" else item
        if isinstance(item, Value) and item.dtype == BOOL and item.ndim:
            found = graph("NonZero", item, dtype=INT)
            items += [replace(graph("Gather", found, axis), shape=(None,)) for axis in range(item.ndim)]
        elif isinstance(item, bool) or (isinstance(item, Value) and item.dtype == BOOL):
            raise UntranslatableError("an index is a single truth value")
        else:
            items.append(item)
    at = items.index("...")
    given = sum(item is not None for item in items) - 1
    return tuple(items), [*items[:at], *[WHOLE] * (rank - given), *items[at + 1 :]]


def bounds(item: tuple[Any, Any, Any], length: Size) -> tuple[Size, Size, Size]:
    start, stop, step = item
    if isinstance(length, int) and not any(isinstance(each, Value) for each in item):
        kept = range(length)[start:stop:step]
        return (kept.start, kept.stop if kept.stop >= 0 else FIRST, kept.step) if kept else (0, 0, 1)
    forward = not isinstance(step, int) or step > 0
    first, last = (0, LAST) if forward else (-1, FIRST)
    return first if start is None else start, last if stop is None else stop, 1 if step is None else step


def is_integer(item: Any) -> bool:
    return isinstance(item, int) or (isinstance(item, Value) and not item.ndim)


@translation
def get_item(graph: Graph, x: Value, *arrays: Value, pattern: Pattern) -> Value:
    written, items = spelled_out(graph, pattern, arrays, x.ndim)
    existing = enumerate(item for item in items if item is not None)
    cuts = [(*bounds(item, x.size(axis)), axis) for axis, item in existing if type(item) is tuple and item != WHOLE]
    if cuts:
        starts, stops, steps, axes = zip(*cuts, strict=True)
        x = graph("Slice", x, starts, stops, axes, steps)
    x = x.unsqueeze(*(axis for axis, item in enumerate(items) if item is None))
    for axis in reversed([axis for axis, item in enumerate(items) if is_integer(item)]):
        x = graph("Gather", x, graph.value(items.pop(axis), INT), axis=axis)
    indices = {axis: item for axis, item in enumerate(items) if isinstance(item, Value)}
    if len(indices) < 2:
        return graph("Gather", x, *indices.values(), axis=min(indices)) if indices else x
    places = [
        place for place, item in enumerate(each for each in written if not is_integer(each)) if isinstance(item, Value)
    ]
    return gathered_together(graph, x, indices, len(items), places[-1] - places[0] < len(places))


def gathered_together(graph: Graph, x: Value, indices: dict[int, Value], rank: int, adjacent: bool) -> Value:
    """The indices broadcast. Their axes replace the indexed ones if those are adjacent, and else come first."""
    others = [axis for axis in range(rank) if axis not in indices]
    count = max(each.ndim for each in indices.values())
    shape = graph("Shape", sum(indices.values(), graph.value(0, INT)))
    stacked = graph("Concat", *(index.expand(shape).unsqueeze(-1) for index in indices.values()), axis=-1)
    found = graph("GatherND", x.transpose([*indices, *others]), stacked)
    before = count + (min(indices) if adjacent else 0)
    return found.transpose([*range(count, before), *range(count), *range(before, count + len(others))])


def scattered(graph: Graph, x: Value, values: Any, arrays: Sequence[Value], pattern: Pattern, reduction: str) -> Value:
    """Indexing the elements' numbers tells which of them are written."""
    sizes: list[Any] = x.sizes()
    numbers = replace(graph.range(math.prod(sizes)).reshape(sizes), shape=x.shape)
    targets = get_item(graph, numbers, *arrays, pattern=pattern)
    x = x.to(numeric(x.dtype))
    spread = graph.value(values, graph.result.dtype).to(x.dtype).expand(graph("Shape", targets))
    flat = (graph("Reshape", each, [-1]) for each in (x, targets, spread))
    return graph("ScatterElements", *flat, reduction=reduction).reshape(sizes)


@translation
def set_item(graph: Graph, x: Value, value: Any, *arrays: Value, pattern: Pattern) -> Value:
    return scattered(graph, x, value, arrays, pattern, "none")


@translation
def scatter_items(graph: Graph, x: Value, *arrays: Value, pattern: Pattern, shape: tuple[Size, ...]) -> Value:
    zeros = replace(graph.full(shape, 0, x.dtype), shape=graph.result.shape)
    return scattered(graph, zeros, x, arrays, pattern, "add")


@translation
def take_along_axis(graph: Graph, x: Value, indices: Value, *, axis: int, broadcast: bool) -> Value:
    def across(model: Value) -> list[Size]:
        return [1 if other == axis else size for other, size in enumerate(model.sizes())]

    if broadcast:
        x, indices = x.expand(across(indices)), indices.expand(across(x))
    return graph("GatherElements", x, indices, axis=axis)


@translation
def put_along_axis(graph: Graph, x: Value, values: Value, indices: Value, *, axis: int, accumulate: bool) -> Value:
    x = x.to(numeric(x.dtype))
    reduction = "add" if accumulate else "none"
    return graph("ScatterElements", x, indices.to(INT), values.to(x.dtype), axis=axis, reduction=reduction)


@translation
def main_diagonal(graph: Graph, x: Value) -> Value:
    steps = graph.range(x.size(-1))
    return get_item(graph, x, steps, steps, pattern=("...", "array", "array"))


TRANSLATIONS["diagonal_view"] = main_diagonal


def zeros_for_segments(graph: Graph, x: Value, ids: Value, count: "Size | None") -> Value:
    if count is None:
        count = graph.reduce("Max", graph("Concat", ids.to(INT), [-1], axis=0), [0]) + 1
    return graph.full([count, *x.sizes()[1:]], 0, numeric(x.dtype))


def into_rows(graph: Graph, table: Value, ids: Value, x: Value, reduction: str) -> Value:
    positions = ids.to(INT).unsqueeze(*range(1, x.ndim)).expand(x.sizes())
    return graph("ScatterElements", table, positions, x.to(table.dtype), reduction=reduction)


@translation
def segment_sum(graph: Graph, x: Value, ids: Value, *, count: "Size | None") -> Value:
    return into_rows(graph, zeros_for_segments(graph, x, ids, count), ids, x, "add")


@translation
def neighbour_sum(graph: Graph, x: Value, sources: Value, destinations: Value, *, count: "Size") -> Value:
    messages = replace(graph("Gather", x, sources.to(INT), axis=0), shape=(None,) * x.ndim)
    return segment_sum(graph, messages, destinations, count=count)


@translation
def segment_max(graph: Graph, x: Value, ids: Value, *, count: "Size | None") -> Value:
    any_rows = into_rows(graph, zeros_for_segments(graph, x, ids, count), ids, x, "none")
    return into_rows(graph, any_rows, ids, x, "max")
