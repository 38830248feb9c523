"""Moving values to and from the rows of a table that an index names."""

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop
from dist_engine_ops.loops.pointers import after, pointer, row_of
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import choose, filled, load_some, store_some

# TAKE_OUT leaves zeros behind. It goes backwards, so that of equal positions the last gets the entry.
TAKE, TAKE_OUT, PUT, ADD, MAX = range(5)


@loop
def move(values: Array, table: Array, index: Array, action: int) -> None:
    """`values` is [outer, count, inner] and `table` [outer, length, inner]. `index` broadcasts to the first."""
    outer, count, inner = values.shape
    for block in range(outer):
        own, entries = after(pointer(values), block * count * inner), after(pointer(table), block * table[0].size)
        rows = after(pointer(index), min(block, len(index) - 1) * index[0].size)
        if inner == 1 and action == TAKE:
            for at in range(count):
                own[at] = entries[rows[at]]
        elif inner == 1 and action == ADD:
            for at in range(count):
                entries[rows[at]] += own[at]
        elif inner == index.shape[2]:
            for turn in range(count):
                first = (count - 1 - turn if action == TAKE_OUT else turn) * inner
                for column in range(inner):
                    value, entry = after(own, first + column), after(entries, rows[first + column] * inner + column)
                    if action <= TAKE_OUT:
                        value[0] = entry[0]
                    if action == TAKE_OUT:
                        entry[0] = 0
                    elif action == ADD:
                        entry[0] += value[0]
                    elif action == PUT or (action == MAX and (value[0] > entry[0] or value[0] != value[0])):
                        entry[0] = value[0]
        else:
            for turn in range(count):
                at = count - 1 - turn if action == TAKE_OUT else turn
                value, entry = after(own, at * inner), after(entries, rows[at] * inner)
                for column in range(0, inner, LANES):
                    left = inner - column
                    if action <= TAKE_OUT:
                        store_some(load_some(entry, column, left), value, column, left)
                    if action == TAKE:
                        continue
                    new = filled(entry, 0) if action == TAKE_OUT else load_some(value, column, left)
                    if action >= ADD:
                        old = load_some(entry, column, left)
                        new = old + new if action == ADD else choose((new > old) | (new != new), new, old)
                    store_some(new, entry, column, left)


@loop
def add_along_edges(x: Array, result: Array, sources: Array, destinations: Array) -> None:
    width = x.shape[1]
    for edge in range(len(sources)):
        source, target = row_of(x, sources[edge]), row_of(result, destinations[edge])
        for column in range(0, width, LANES):
            left = width - column
            store_some(load_some(target, column, left) + load_some(source, column, left), target, column, left)
