import numpy as np

from operators.sampling import Call, values

SQUARE, SQUARES = values(3, 3) + 2 * np.eye(3), values(2, 2, 2) + 2 * np.eye(2)
POSITIVE = [Call(values(3, 3) / 2 + np.diag([2, 3, 5])), Call(values(2, 2, 2) / 2 + np.diag([2, 4]))]
OBLONG = [values(3, 2), values(2, 3), SQUARES]
# Enough for the compiled loop, with rows that it must exchange.
STACK = values(12, 19, 19) / 9 + np.eye(19)
SHUFFLED = STACK[:, np.arange(19) * 7 % 19]
SYSTEMS = [(SQUARES[0], values(2, 2, 1)), (SQUARES, values(2, 2)), (SHUFFLED, values(12, 19, 21))]

SAMPLES = {
    "solve": [Call(*system) for system in SYSTEMS],
    "triangular_solve": [
        Call(*SYSTEMS[0], lower=True),
        Call(*SYSTEMS[1], lower=False),
        *(Call(STACK, values(19, 2), lower=each) for each in (False, True)),
    ],
    **{name: [Call(SQUARE), Call(SQUARES), Call(SHUFFLED)] for name in ("inverse", "log_determinant")},
    "matrix_exp": [Call(values(2, 2, 2))],
    "determinant": [Call(SQUARE), Call(np.array([[[1.0, 2], [2, 4]], [[0, 1], [1, 0]]])), Call(SHUFFLED)],
    "pseudo_inverse": [Call(x, rcond=1e-9) for x in OBLONG],
    **dict.fromkeys(["cholesky", "eigh", "eigvalsh"], POSITIVE),
    "qr": [Call(x, complete=False) for x in OBLONG],
    **{name: [Call(x) for x in OBLONG] for name in ("svd", "svdvals")},
}
