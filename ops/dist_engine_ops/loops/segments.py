"""The maximum of the rows in each segment."""

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop


@loop
def max_rows(rows: Array, values: Array, table: Array) -> None:
    for index in range(len(rows)):
        target, source = table[rows[index]], values[index]
        for column in range(len(source)):
            value = source[column]
            target[column] = value if (value > target[column]) | (value != value) else target[column]
