"""Small inputs for the tensor functions' cases, chosen where implementations tend to differ."""

from functools import partial

import numpy as np

from parity.inputs import output_and_gradients, uniform

MATRIX, CUBE, VECTOR = uniform(2, 3) * 2, uniform(2, 3, 2, seed=1), uniform(3, seed=2)
SCALAR, EMPTY = np.array(0.7, "float32"), np.zeros((0, 3), "float32")
DOUBLES = uniform(2, 3, seed=3).astype("float64")
TIES = np.array([[1, 3, 3], [2, 2, 2]], "float32")
EXTREMES = np.array([[np.inf, -np.inf, 0], [1, np.nan, -2]], "float32")
INTEGERS = np.array([[4, -3, 0], [7, 7, -1]], "int64")
SHORTS = INTEGERS.astype("int32")
FLAGS = np.array([[True, False, True], [False, False, True]])


def both_ways(fw, function, *arrays, **options):
    """The output and the gradients."""
    return output_and_gradients(fw, partial(function, **options), *arrays)


def forward(fw, function, *arrays, **options):
    return function(*map(fw.to_tensor, arrays), **options)


def for_each(names, case):
    """One case for each function that `names` lists, from `case(fw, function)`."""
    return {f"case_{name}": lambda fw, name=name: case(fw, getattr(fw, name)) for name in names.split()}
