"""Solutions and factorisations, of one matrix and of stacks of small ones."""

import numpy as np

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import (
    normal,
)


def positive_definite(values: np.ndarray) -> np.ndarray:
    size = values.shape[-1]
    return values @ values.mT / size + np.eye(size, dtype=np.float32)


def spread_out(values: np.ndarray) -> np.ndarray:
    """Near eigenvalues would leave their vectors' gradients to the rounding errors."""
    return values + np.diag(np.arange(values.shape[-1], dtype=np.float32))


SQUARES = [normal(*shape).then(positive_definite) for shape in ((128, 128), (64, 16, 16), (1024, 3, 3))]
TALL = [normal(256, 64), normal(64, 16, 8), normal(1024, 3, 3).then(positive_definite)]
TRIANGULAR = "fw.linalg.triangular_solve(x, y, upper=False)", "fw.linalg.solve_triangular(x, y, upper=False)"
# Vectors have no fixed sign, so their squares are compared.
SQUARED = "[each * each for each in fw.linalg.{}]"

CASES = [
    *(Case("solve", "fw.linalg.solve(x, y)", x=x, y=normal(*x.shape)) for x in SQUARES),
    *(Case("triangular_solve", *TRIANGULAR, x=x, y=normal(*x.shape)) for x in SQUARES),
    *(Case("inverse", "fw.linalg.inv(x)", x=x) for x in SQUARES),
    *(Case("determinant", "fw.linalg.det(x)", x=x) for x in SQUARES[1:]),
    *(Case("log_determinant", "fw.linalg.slogdet(x)[1]", x=x) for x in SQUARES),
    *(Case(name, f"fw.linalg.{name}(x)", x=x) for name in ("cholesky", "matrix_exp") for x in SQUARES),
    *(Case("", "fw.linalg.eigvalsh(x)", x=x) for x in SQUARES),
    Case("eigvalsh", "fw.linalg.eigvalsh(x)", x=normal(256, 8, 8).then(positive_definite).constant()),
    *(Case("eigh", SQUARED.format("eigh(x)"), x=x.then(spread_out)) for x in SQUARES),
    *(Case("qr", SQUARED.format("qr(x)"), x=x) for x in TALL),
    *(Case("svd", SQUARED.format("svd(x, full_matrices=False)"), x=x) for x in TALL),
    *(Case("", "fw.linalg.svdvals(x)", x=x) for x in TALL),
    Case("svdvals", "fw.linalg.svdvals(x)", x=normal(256, 8, 8).constant()),
    *(Case("pseudo_inverse", "fw.linalg.pinv(x)", x=x) for x in TALL),
]
