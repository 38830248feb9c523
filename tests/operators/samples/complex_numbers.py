import numpy as np

from operators.sampling import Call, values


def numbers(*shape):
    return np.asarray(values(*shape) + 1j * values(*shape, low=-0.8))


def transforms(x):
    """At the signal's own length, cut and padded, with lengths of both parities."""
    return [
        Call(x(2, 3), n=None, axis=1, norm="backward"),
        Call(x(4, 1), n=None, axis=0, norm="forward"),
        Call(x(4), n=3, axis=0, norm="ortho"),
        Call(x(2), n=6, axis=0, norm="backward"),
        Call(x(5, 7, 120), n=15, axis=1, norm="backward"),
        Call(x(600, 7), n=None, axis=1, norm="forward"),
        Call(x(19, 281), n=560, axis=1, norm="ortho"),
        Call(x(70, 67), n=33, axis=1, norm="forward"),
        Call(x(3, 24, 5, 13).transpose(0, 3, 1, 2), n=None, axis=2, norm="ortho"),
    ]


SAMPLES = {
    **dict.fromkeys(["conjugate", "as_real", "angle"], (Call(numbers(2, 2).T), Call(numbers()))),
    **dict.fromkeys(["fft", "ifft", "irfft"], transforms(numbers)),
    "rfft": transforms(values),
    "as_complex": [Call(values(2, 3).T), Call(values(2))],
}
