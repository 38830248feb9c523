"""Tensors that a model makes from nothing, such as `zeros([batch, 4])`, at every size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dist_engine.program.descriptions import OpDesc, VarDesc
from dist_engine.program.formulas import NoFormulaError, Sizes, generalized
from dist_engine.program.operators import ramp
from dist_engine_ops.core.arrays import Array


def all_same(arrays: Sequence[Array]) -> bool:
    return all(array is arrays[0] or np.array_equal(array, arrays[0], equal_nan=True) for array in arrays)


class Recipe:
    """The weights and ops that give the variable `described`, whose values at the sizes `runs` were `arrays`."""

    def __init__(self, described: VarDesc, arrays: Sequence[Array], runs: Sequence[Sizes]) -> None:
        self.vars: list[VarDesc] = [replace(described, persistable=False, trainable=False)]
        self.ops: list[OpDesc] = []
        self.weights: dict[str, Array] = {}
        self._described, self._arrays, self._runs = described, arrays, runs
        if all_same(arrays):
            self.vars = [described]
            self.weights = {described.name: arrays[0]}
        elif None in described.shape or not (self._repeated() or self._ramp() or self._identity()):
            raise NoFormulaError([list(array.shape) for array in arrays], runs)

    def _repeated(self) -> bool:
        """The same along every axis whose length varies."""
        name, shape = self._described.name, self._described.shape
        index = tuple(slice(None if isinstance(size, int) else 1) for size in shape)
        part = self._arrays[0][index]
        if not part.size or not all(all_same([array, np.broadcast_to(part, array.shape)]) for array in self._arrays):
            return False
        self.weights[f"{name}.part"] = part
        self.vars.append(VarDesc(f"{name}.part", part.dtype.name, part.shape, persistable=True))
        self.ops.append(OpDesc("broadcast_to", (f"{name}.part",), (name,), {"shape": shape}))
        return True

    def _ramp(self) -> bool:
        """Evenly spaced, or filled with a number that follows the size."""
        name = self._described.name
        dtype = self._described.dtype
        lines = []
        for array in self._arrays:
            start, second = np.resize(array, 2).tolist()
            lines.append((start, second - start))
            made = ramp.kernel(shape=array.shape, start=start, step=second - start, dtype=dtype)
            if not np.allclose(made, array, rtol=1e-6 * (array.dtype.kind in "fc"), atol=0):
                return False
        start, step = generalized(lines, self._runs)
        attributes = {"shape": self._described.shape, "start": start, "step": step, "dtype": dtype}
        self.ops.append(OpDesc(ramp.name, (), (name,), attributes))
        return True

    def _identity(self) -> bool:
        if not all(array.ndim == 2 and np.array_equal(array, np.eye(*array.shape)) for array in self._arrays):
            return False
        name, (height, width) = self._described.name, self._described.shape
        rows, columns = VarDesc(f"{name}.rows", "int64", (height, 1)), VarDesc(f"{name}.columns", "int64", (width,))
        diagonal = VarDesc(f"{name}.diagonal", "bool", (height, width))
        self.vars += [rows, columns, diagonal]
        for numbers in (rows, columns):
            attributes = {"shape": numbers.shape, "start": 0, "step": 1, "dtype": "int64"}
            self.ops.append(OpDesc(ramp.name, (), (numbers.name,), attributes))
        self.ops.append(OpDesc("equal", (rows.name, columns.name), (diagonal.name,)))
        self.ops.append(OpDesc("cast", (diagonal.name,), (name,), {"dtype": self._described.dtype}))
        return True
