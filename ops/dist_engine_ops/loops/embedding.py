"""The dense gradient of a table lookup."""

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop


@loop
def add_rows(rows: Array, values: Array, table: Array) -> None:
    for index in range(len(rows)):
        target, source = table[rows[index]], values[index]
        for column in range(len(source)):
            target[column] += source[column]
