"""The tensor class, its dtypes and every function that is marked `@public`. The top-level package exports them."""

# ruff: noqa: F403
import math
from typing import TYPE_CHECKING, Any

from dist_engine.imperative.core.dtypes import as_dtype
from dist_engine.imperative.varbase import FUNCTIONS, VarBase

Tensor = VarBase

bool = as_dtype("bool")
uint8 = as_dtype("uint8")
int8 = as_dtype("int8")
int16 = as_dtype("int16")
int32 = as_dtype("int32")
int64 = as_dtype("int64")
float16 = as_dtype("float16")
float32 = as_dtype("float32")
float64 = as_dtype("float64")
complex64 = as_dtype("complex64")
complex128 = as_dtype("complex128")

e = math.e
pi = math.pi
inf = math.inf
nan = math.nan
newaxis = None

if TYPE_CHECKING:  # Editors and type checkers cannot read the registry.
    from dist_engine.imperative.functions.arithmetic import *
    from dist_engine.imperative.functions.complex_numbers import *
    from dist_engine.imperative.functions.contractions import *
    from dist_engine.imperative.functions.conversion import to_tensor as to_tensor
    from dist_engine.imperative.functions.creation import *
    from dist_engine.imperative.functions.einsum import *
    from dist_engine.imperative.functions.elementwise import *
    from dist_engine.imperative.functions.indexing import *
    from dist_engine.imperative.functions.linear_algebra import cholesky as cholesky
    from dist_engine.imperative.functions.linear_algebra import cross as cross
    from dist_engine.imperative.functions.linear_algebra import dist as dist
    from dist_engine.imperative.functions.linear_algebra import eigvalsh as eigvalsh
    from dist_engine.imperative.functions.linear_algebra import inverse as inverse
    from dist_engine.imperative.functions.logic import *
    from dist_engine.imperative.functions.methods import *
    from dist_engine.imperative.functions.ordering import *
    from dist_engine.imperative.functions.products import *
    from dist_engine.imperative.functions.reductions import *
    from dist_engine.imperative.functions.sampling import *
    from dist_engine.imperative.functions.scattering import *
    from dist_engine.imperative.functions.shapes import *
    from dist_engine.imperative.functions.slicing import *
    from dist_engine.imperative.functions.statistics import *

    def __getattr__(name: str) -> Any: ...  # For aliases and `__all__`.

else:
    globals().update(FUNCTIONS)
    __all__ = ["Tensor", "VarBase", "bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8"]
    __all__ += ["complex64", "complex128"]
    __all__ += ["e", "inf", "nan", "newaxis", "pi", *sorted(FUNCTIONS)]
