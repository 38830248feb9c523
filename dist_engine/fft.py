"""Fourier transforms. Those over several axes are a transform of one axis at a time."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dist_engine.imperative.core.dtypes import DTypeLike, complex_dtype, default_float, dtype_or, real_dtype
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.conversion import Axes, as_float, as_tensor, axis_of, integers, new_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.tensor import fourier, shapes

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Lengths = dict[int, int | None]  # The signal's length, if it is given, by axis. The last is the one that is halved.
Transform = Callable[[VarBase, Lengths, str], VarBase]


def _along_each(op: Callable[..., VarBase], x: VarBase, lengths: Lengths, norm: str) -> VarBase:
    x = x.astype(complex_dtype(x.dtype))
    for axis, n in reversed(lengths.items()):
        x = op(x, n=n, axis=axis, norm=norm)
    return x


def _fft(x: VarBase, lengths: Lengths, norm: str) -> VarBase:
    return _along_each(fourier.fft, x, lengths, norm)


def _ifft(x: VarBase, lengths: Lengths, norm: str) -> VarBase:
    return _along_each(fourier.ifft, x, lengths, norm)


def _rfft(x: VarBase, lengths: Lengths, norm: str) -> VarBase:
    axis, n = lengths.popitem()
    return _fft(fourier.rfft(x.astype(real_dtype(x.dtype)), n=n, axis=axis, norm=norm), lengths, norm)


def _irfft(x: VarBase, lengths: Lengths, norm: str) -> VarBase:
    axis, n = lengths.popitem()
    return fourier.irfft(_ifft(x, lengths, norm), n=n, axis=axis, norm=norm)


def _hfft(x: VarBase, lengths: Lengths, norm: str) -> VarBase:
    return _irfft(x.conj(), lengths, fourier.OTHER_NORM[norm])


def _ihfft(x: VarBase, lengths: Lengths, norm: str) -> VarBase:
    return _rfft(x, lengths, fourier.OTHER_NORM[norm]).conj()


def _lengths(name: str, rank: int, s: Any, axes: Axes) -> Lengths:
    """Without `axes`, they are the last ones that `s` has lengths for, or all."""
    given = None if s is None else integers(s)
    numbers = range(-(rank if given is None else len(given)), 0) if axes is None else integers(axes)
    chosen = [axis_of(name, axis, rank) for axis in numbers]
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"{name} at {user_line()} needs one or more axes, each once, not {list(numbers)}")
    if given is None:
        return dict.fromkeys(chosen)
    if len(given) != len(chosen) or min(given) < 1:
        raise ValueError(f"{name} at {user_line()} needs a positive length for each of axes {chosen}, not {s}")
    return dict(zip(chosen, given, strict=True))


def _forms(stem: str, transform: Transform, real_input: bool = False) -> list[Callable[..., VarBase]]:
    """The functions over one axis, over two and over any number."""

    def apply(name: str, x: Any, s: Any, axes: Axes, norm: str | None) -> VarBase:
        x = as_float(x)
        if (norm := norm or "backward") not in fourier.OTHER_NORM:
            raise ValueError(f"{name} at {user_line()}: norm must be 'backward', 'forward' or 'ortho', not {norm!r}")
        if real_input and x.is_complex():
            raise TypeError(f"{name} at {user_line()} takes a real tensor, not {x.dtype}")
        return transform(x, _lengths(name, x.ndim, s, axes), norm)

    def over_one(x: Any, n: int | None = None, axis: int = -1, norm: str = "backward") -> VarBase:
        return apply(stem, x, None if n is None else [n], [axis], norm)

    def over_two(x: Any, s: Sequence[int] | None = None, axes: Axes = (-2, -1), norm: str = "backward") -> VarBase:
        if any(each is not None and len(integers(each)) != 2 for each in (s, axes)):
            raise ValueError(f"{stem}2 at {user_line()} takes two lengths and two axes, not {s} and {axes}")
        return apply(f"{stem}2", x, s, axes, norm)

    def over_many(x: Any, s: Sequence[int] | None = None, axes: Axes = None, norm: str = "backward") -> VarBase:
        return apply(f"{stem}n", x, s, axes, norm)

    forms: dict[str, Callable[..., VarBase]] = {stem: over_one, f"{stem}2": over_two, f"{stem}n": over_many}
    for name, form in forms.items():
        form.__name__ = form.__qualname__ = name
    return list(forms.values())


fft, fft2, fftn = _forms("fft", _fft)
ifft, ifft2, ifftn = _forms("ifft", _ifft)
rfft, rfft2, rfftn = _forms("rfft", _rfft, real_input=True)
irfft, irfft2, irfftn = _forms("irfft", _irfft)
hfft, hfft2, hfftn = _forms("hfft", _hfft)
ihfft, ihfft2, ihfftn = _forms("ihfft", _ihfft, real_input=True)


def _frequencies(formula: Callable[..., Any], n: int, d: float, dtype: DTypeLike) -> VarBase:
    if operator.index(n) < 1 or not d:
        raise ValueError(f"{formula.__name__} at {user_line()} needs a positive n and a d other than 0, not {n}, {d}")
    return new_tensor(formula(int(n), float(d)).astype(dtype_or(dtype, default_float())))


def fftfreq(n: int, d: float = 1.0, dtype: DTypeLike = None) -> VarBase:
    """The frequencies of `fft`, in cycles per unit, for `n` samples that are `d` apart."""
    return _frequencies(np.fft.fftfreq, n, d, dtype)


def rfftfreq(n: int, d: float = 1.0, dtype: DTypeLike = None) -> VarBase:
    return _frequencies(np.fft.rfftfreq, n, d, dtype)


def _shifted(name: str, x: VarBase, axes: Axes, direction: int) -> VarBase:
    chosen = tuple(axis_of(name, axis, x.ndim) for axis in (range(x.ndim) if axes is None else integers(axes)))
    shifts = tuple(direction * (x.shape[axis] // 2) for axis in chosen)
    return shapes.roll(x, shifts=shifts, axes=chosen) if chosen else x.clone()


def fftshift(x: VarBase, axes: Axes = None) -> VarBase:
    """Move the zero frequency to the middle."""
    return _shifted("fftshift", as_tensor(x), axes, 1)


def ifftshift(x: VarBase, axes: Axes = None) -> VarBase:
    return _shifted("ifftshift", as_tensor(x), axes, -1)
