"""Making complex tensors and taking them apart."""

from typing import Any

from dist_engine.imperative.core.dtypes import real_dtype
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions.conversion import as_float, as_tensor, promoted, to_tensor
from dist_engine.imperative.functions.registry import public
from dist_engine_ops.tensor import complex_numbers, elementwise, shapes


@public()
def is_complex(x: VarBase) -> bool:
    return x.dtype.kind == "c"


@public()
def as_complex(x: VarBase) -> VarBase:
    """From a last axis of length 2, which holds the real and the imaginary part. The result is a copy."""
    return complex_numbers.as_complex(as_tensor(x))


@public()
def as_real(x: VarBase) -> VarBase:
    return complex_numbers.as_real(as_tensor(x))


def _real_operands(name: str, *values: Any) -> list[VarBase]:
    operands = promoted(*values)
    model = as_float(next(each for each in operands if isinstance(each, VarBase)))
    if is_complex(model):
        raise TypeError(f"{name} at {user_line()} takes real numbers, not {model.dtype}")
    dtype = real_dtype(model.dtype)
    return [each.astype(dtype) if isinstance(each, VarBase) else to_tensor(each, dtype) for each in operands]


@public(method=False)
def complex(real: Any, imag: Any) -> VarBase:
    """The parts broadcast. `real + 1j * imag` would turn an infinite part into NaN."""
    real, imag = _real_operands("complex", real, imag)
    if real.shape != imag.shape:
        real, imag = elementwise.where(True, real, imag), elementwise.where(False, real, imag)
    return as_complex(shapes.stack(real, imag, axis=real.ndim))


@public()
def polar(abs: Any, angle: Any) -> VarBase:
    abs, angle = _real_operands("polar", abs, angle)
    return complex(abs * angle.cos(), abs * angle.sin())


@public()
def real(x: VarBase) -> VarBase:
    x = as_tensor(x)
    return elementwise.cast(x, dtype=real_dtype(x.dtype).name) if is_complex(x) else x


@public()
def imag(x: VarBase) -> VarBase:
    if not is_complex(x := as_tensor(x)):
        raise TypeError(f"imag at {user_line()} takes a complex tensor, not {x.dtype}")
    return as_real(x)[..., 1]


@public()
def conj(x: VarBase) -> VarBase:
    x = as_tensor(x)
    return complex_numbers.conjugate(x) if is_complex(x) else x.clone()


@public()
def angle(x: VarBase) -> VarBase:
    """From -pi to pi."""
    x = as_tensor(x)
    return complex_numbers.angle(x if is_complex(x) else x + 0j)
