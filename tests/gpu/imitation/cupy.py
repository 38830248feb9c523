"""NumPy under CuPy's name. It shows, with no GPU, that no array crosses between the places unasked."""

import math
import sys
from types import SimpleNamespace

import numpy as np


class ndarray(np.ndarray):
    """Like CuPy's, it has arrays of no dimensions in place of scalars."""

    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)

    def __getitem__(self, index):
        return on_device(super().__getitem__(index))

    def __array_wrap__(self, result, context=None, return_scalar=False):
        return on_device(result)


def on_device(result):
    if isinstance(result, tuple | list):
        return type(result)(map(on_device, result))
    return np.asarray(result).view(ndarray) if isinstance(result, np.ndarray | np.generic) else result


def asnumpy(array):
    return np.array(array, order="C")


def erf(x):
    return on_device(np.vectorize(math.erf, otypes=[x.dtype])(x))


linalg = SimpleNamespace(norm=lambda x, **options: on_device(np.linalg.norm(x, **options)))


def __getattr__(name):
    found = getattr(np, name)
    if name.startswith("_"):
        raise AttributeError(name)

    def function(*arguments, **keywords):
        return on_device(found(*arguments, **keywords))

    function.at = getattr(found, "at", None)
    return function


if __name__ == "cupy":
    sys.modules["cupyx.scipy.special"] = sys.modules[__name__]
