"""Matrix products."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import MATRIX, POINTS, TOKENS, normal

PRODUCTS = [(MATRIX, MATRIX), (TOKENS, normal(256, 256)), (normal(32, 128, 64), normal(32, 64, 128))]
PRODUCTS += [(MATRIX, normal(512)), (normal(128, 128), TOKENS), (POINTS, normal(3, 3))]
LINEAR = [(TOKENS, 256, 1024), (normal(64, 1024), 1024, 1024), (normal(4096, 64), 64, 64), (normal(4096, 64), 64, 1)]
LINEAR += [(POINTS, 3, 32)]

CASES = [
    *(Case("matmul", "x @ y", x=x, y=y) for x, y in PRODUCTS),
    *(
        Case("linear", "F.linear(x, w, b)", "F.linear(x, w.T, b)", x=x, w=normal(inputs, outputs), b=normal(outputs))
        for x, inputs, outputs in LINEAR
    ),
]
