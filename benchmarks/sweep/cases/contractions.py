"""Einstein summation, and stacks of small products."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import IMAGE, TOKENS, normal

EINSUMS = {
    "bhqd,bhkd->bhqk": (normal(8, 4, 128, 64), normal(8, 4, 128, 64)),
    "bqhd,bkhd->bhqk": (normal(8, 128, 4, 64), normal(8, 128, 4, 64)),
    "bchw,oc->bohw": (IMAGE, normal(64, 64)),
    "btd,btd->bt": (TOKENS, TOKENS),
    "bi,bj->bij": (normal(256, 32), normal(256, 32)),
    "eij,ej->ei": (normal(2048, 16, 16), normal(2048, 16)),
    "bixy,ioxy->boxy": (normal(16, 32, 12, 12).complex(), normal(32, 32, 12, 12).complex()),
    "bmi,mio->bmo": (normal(32, 16, 64).complex(), normal(16, 64, 64).complex()),
}

CASES = [
    *(Case("contract", f"fw.einsum('{equation}', x, y)", x=x, y=y) for equation, (x, y) in EINSUMS.items()),
    *(Case("matmul", "x @ y", x=x, y=x) for x in (normal(16384, 3, 3), normal(4096, 8, 8), normal(256, 32, 32))),
    Case("matmul", "x @ y", x=normal(16384, 3, 3), y=normal(16384, 3, 1)),
    Case("matmul", "x @ y", x=normal(256, 256).complex(), y=normal(256, 256).complex()),
    Case("main_diagonal", "fw.einsum('bii->bi', x)", x=normal(256, 32, 32)),
]
