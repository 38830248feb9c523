"""Singular vectors, eigenvectors and Q have arbitrary signs, so their squares are compared.

PaddlePaddle's gradients of a batch's eigenvalues disagree with finite differences, so single matrices are compared.
"""

import numpy as np

from parity.awkward import CUBE, MATRIX, VECTOR, both_ways, forward
from parity.inputs import uniform

INF = float("inf")
SQUARE, SQUARES = uniform(3, 3) + 2 * np.eye(3, dtype="float32"), uniform(2, 2, 2, seed=5) * 2
POSITIVE = SQUARES @ SQUARES.transpose(0, 2, 1) + np.eye(2, dtype="float32")
TALL, SINGULAR = uniform(4, 2, seed=6), np.array([[1, 2], [2, 4]], "float32")
OBLONG = (SQUARE, MATRIX, CUBE)


def squares_of(fw, factors):
    return fw.concat([factor.square().flatten() for factor in factors])


def case_solve(fw):
    return [
        *(both_ways(fw, fw.linalg.solve, SQUARE, y) for y in (VECTOR, CUBE)),
        *(both_ways(fw, fw.linalg.solve, SQUARES, y) for y in (VECTOR[:2], MATRIX, SINGULAR)),
        both_ways(fw, lambda x, y: x.solve(y, left=False), SQUARE.astype("float64"), MATRIX.astype("float64")),
    ]


def case_triangular_solve(fw):
    options = [{}, {"upper": False}, {"transpose": True}, {"upper": False, "transpose": True}, {"unitriangular": True}]
    return [both_ways(fw, fw.linalg.triangular_solve, SQUARE, CUBE, **each) for each in options]


def case_cholesky(fw):
    return [
        *(both_ways(fw, fw.cholesky, POSITIVE, upper=upper) for upper in (False, True)),
        *(forward(fw, fw.linalg.cholesky, SQUARE, upper=upper) for upper in (False, True)),
        both_ways(fw, fw.linalg.cholesky_solve, CUBE, np.tril(SQUARE)),
        both_ways(fw, fw.linalg.cholesky_solve, CUBE, np.triu(SQUARE), upper=True),
    ]


def case_lstsq(fw):
    return [
        *(forward(fw, fw.linalg.lstsq, TALL, uniform(4, 3), driver=each) for each in (None, "gels", "gelsd", "gelss")),
        forward(fw, fw.linalg.lstsq, MATRIX, SINGULAR, driver="gelsd"),
        forward(fw, fw.linalg.lstsq, CUBE, uniform(2, 3, 1), driver="gelsd"),
        forward(fw, fw.linalg.lstsq, SINGULAR, MATRIX),
        forward(fw, fw.linalg.lstsq, SQUARE, MATRIX.T, rcond=0.7, driver="gelsd"),
    ]


def case_inverses(fw):
    return [
        both_ways(fw, fw.inverse, SQUARE),
        both_ways(fw, fw.linalg.inv, SQUARES),
        *(both_ways(fw, fw.linalg.pinv, x) for x in OBLONG),
        both_ways(fw, fw.linalg.pinv, SQUARE, hermitian=True),
        forward(fw, fw.linalg.pinv, SINGULAR, rcond=1e-5),
    ]


def case_determinants(fw):
    return [
        *(both_ways(fw, function, x) for function in (fw.linalg.det, fw.linalg.slogdet) for x in (SQUARE, SQUARES)),
        forward(fw, fw.linalg.slogdet, SINGULAR),
    ]


def case_qr(fw):
    return [
        *(both_ways(fw, lambda x: squares_of(fw, fw.linalg.qr(x)), x) for x in OBLONG),
        forward(fw, lambda x: x.qr("r").square(), TALL),
        forward(fw, lambda x: squares_of(fw, x.qr("complete")), CUBE),
    ]


def case_svd(fw):
    return [
        *(both_ways(fw, lambda x: squares_of(fw, fw.linalg.svd(x)), x) for x in OBLONG),
        forward(fw, lambda x: squares_of(fw, fw.linalg.svd(x, full_matrices=True)), CUBE),
        *(both_ways(fw, fw.linalg.svdvals, x) for x in OBLONG),
    ]


def case_eigh(fw):
    return [
        *(both_ways(fw, lambda x, at=at: squares_of(fw, fw.linalg.eigh(x, at)), SQUARE) for at in "LU"),
        forward(fw, fw.eigvalsh, POSITIVE),
        both_ways(fw, fw.linalg.eigvalsh, SQUARE, UPLO="U"),
    ]


def case_products(fw):
    return [
        *(both_ways(fw, fw.linalg.matrix_power, POSITIVE / 3, n=n) for n in (0, 1, 6, -3)),
        *(forward(fw, fw.linalg.matrix_exp, x) for x in (SQUARE, SQUARES * 4)),
        both_ways(fw, lambda *factors: fw.linalg.multi_dot(list(factors)), TALL, MATRIX, SQUARE),
        both_ways(fw, lambda *factors: fw.linalg.multi_dot(list(factors)), VECTOR, SQUARE, VECTOR),
        both_ways(fw, fw.linalg.matmul, MATRIX, VECTOR),
    ]


def case_matrix_rank(fw):
    options = [{}, {"tol": 2.0}, {"atol": 2.0}, {"rtol": 0.7}, {"hermitian": True}, {"atol": 0.1, "rtol": 0.9}]
    return [
        *(forward(fw, fw.linalg.matrix_rank, x, **each) for x in (SQUARE, SINGULAR) for each in options),
        forward(fw, fw.linalg.matrix_rank, POSITIVE, np.array([0.1, 100], "float32")),
    ]


def case_norms(fw):
    orders = ("fro", "nuc", 1, -1, 2, -2, INF, -INF)
    return [
        *(both_ways(fw, fw.linalg.matrix_norm, CUBE, p=p) for p in orders),
        *(both_ways(fw, fw.linalg.norm, CUBE, p=p, axis=[-1, 0], keepdim=True) for p in (None, "nuc", 1)),
        *(both_ways(fw, fw.linalg.norm, MATRIX, p=p) for p in (None, "fro", "nuc", 1, INF)),
        *(both_ways(fw, fw.linalg.vector_norm, CUBE, p=p, axis=[0, 1]) for p in (1, 2.5, -INF)),
        forward(fw, fw.linalg.vector_norm, CUBE, p=0, axis=-1, keepdim=True, dtype="float64"),
        forward(fw, fw.linalg.norm, MATRIX, axis=1, dtype="float64"),
        *(forward(fw, fw.linalg.cond, SQUARES, p=p) for p in (None, *orders)),
        both_ways(fw, fw.linalg.cond, TALL),
    ]


def case_dist(fw):
    return [both_ways(fw, fw.dist, MATRIX, VECTOR, p=p) for p in (2, 1, 3.5, INF, -INF)]


def case_cross(fw):
    return [both_ways(fw, fw.cross, CUBE, CUBE[::-1]), both_ways(fw, fw.linalg.cross, SQUARE, SQUARE.T, axis=-1)]


def case_covariance(fw):
    counts, importances = fw.to_tensor([1, 3, 2]), fw.to_tensor([0.5, 2.0, 1.0])
    options = [{}, {"rowvar": False}, {"ddof": False}, {"fweights": counts}]
    options += [{"aweights": importances}, {"fweights": counts, "aweights": importances}]
    return [
        *(both_ways(fw, fw.linalg.cov, MATRIX, **each) for each in options),
        both_ways(fw, fw.linalg.cov, VECTOR, rowvar=False),
        *(forward(fw, fw.linalg.corrcoef, x, rowvar=False) for x in (TALL, VECTOR)),
    ]
