"""Fourier transforms and complex numbers."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import MATRIX, TOKENS, image, normal

FIELD, COMPLEX = image(4, 32, 64, 64), MATRIX.complex()

CASES = [
    *(Case(name, f"fw.fft.{name}(x)", x=COMPLEX) for name in ("fft", "ifft")),
    Case("fft", "fw.fft.fft2(x)", x=image(4, 16, 64, 64).complex()),
    *(Case("rfft", "fw.fft.rfft(x)", x=x) for x in (MATRIX, normal(256, 1000), normal(16, 16384))),
    Case("rfft", "fw.fft.rfft(x, None, 1)", x=TOKENS),
    Case("rfft", "fw.fft.rfft2(x)", x=FIELD),
    Case("irfft", "fw.fft.irfft(x)", x=normal(512, 257).complex()),
    Case("irfft", "fw.fft.irfft2(x)", x=image(4, 32, 64, 33).complex()),
    # PyTorch's are views, so they are timed with what reads them.
    Case("as_complex", "fw.as_complex(x) * y", "fw.view_as_complex(x) * y", x=normal(512, 512, 2), y=COMPLEX),
    Case("as_real", "fw.as_real(x) * y", "fw.view_as_real(x) * y", x=COMPLEX, y=normal(512, 512, 2)),
    Case("conjugate", "x.conj() * y", x=COMPLEX, y=COMPLEX),
    Case("", "fw.real(x) * fw.imag(x)", x=COMPLEX),
    Case("", "fw.complex(x, y)", x=MATRIX, y=MATRIX),
    Case("angle", "x.angle()", x=COMPLEX),
]
