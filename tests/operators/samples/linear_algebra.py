import numpy as np

from operators.sampling import Call, values

SQUARE, SQUARES = values(3, 3) + 2 * np.eye(3), values(2, 2, 2) + 2 * np.eye(2)
POSITIVE = [Call(values(3, 3) / 2 + np.diag([2, 3, 5])), Call(values(2, 2, 2) / 2 + np.diag([2, 4]))]
OBLONG = [values(3, 2), values(2, 3), SQUARES]
SYSTEMS = [(SQUARES[0], values(2, 2, 1)), (SQUARES, values(2, 2))]

SAMPLES = {
    "solve": [Call(*system) for system in SYSTEMS],
    "triangular_solve": [Call(*SYSTEMS[0], lower=True), Call(*SYSTEMS[1], lower=False)],
    **{name: [Call(SQUARE), Call(SQUARES)] for name in ("inverse", "log_determinant")},
    "matrix_exp": [Call(values(2, 2, 2))],
    "determinant": [Call(SQUARE), Call(np.array([[[1.0, 2], [2, 4]], [[0, 1], [1, 0]]]))],
    "pseudo_inverse": [Call(x, rcond=1e-9) for x in OBLONG],
    **dict.fromkeys(["cholesky", "eigh", "eigvalsh"], POSITIVE),
    "qr": [Call(x, complete=False) for x in OBLONG],
    **{name: [Call(x) for x in OBLONG] for name in ("svd", "svdvals")},
}
