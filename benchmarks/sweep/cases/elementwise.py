"""Arithmetic, comparisons and functions of one element."""

import numpy as np

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import (
    IMAGE,
    MATRIX,
    POINTS,
    TOKENS,
    ids,
    image,
    normal,
)

POSITIVE, UNIT = IMAGE.within(0.5, 2), IMAGE.within(-0.9, 0.9)
ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
OPERANDS = [(IMAGE, IMAGE), (IMAGE, normal(64, 1, 1)), (IMAGE, image(8, 64, 1, 1)), (IMAGE, image(8, 1, 28, 28))]
OPERANDS += [(TOKENS, normal(256)), (TOKENS, normal(8, 128, 1)), (POINTS, normal(3)), (POINTS, normal(65536, 1))]
COMPARISONS = {"equal": "==", "not_equal": "!=", "less_than": "<", "less_equal": "<="}
ON_ANY = "exp expm1 tanh sin cos atan sinh cosh asinh erf sign floor ceil isnan isinf isfinite"

CASES = [
    *(Case(name, f"x {sign} y", x=x, y=y.within(0.5, 2)) for name, sign in ARITHMETIC.items() for x, y in OPERANDS),
    *(Case(name, f"x {sign} 0.3", x=IMAGE) for name, sign in ARITHMETIC.items()),
    Case("add", "x + y", x=IMAGE, y=normal(8, 64, 28, 28)),
    Case("multiply", "x * y", x=MATRIX.complex(), y=MATRIX.complex()),
    Case("negative", "-x", x=IMAGE),
    Case("remainder", "x % 0.7", x=IMAGE),
    Case("floor_divide", "x // 0.7", x=IMAGE.constant()),
    Case("floor_divide remainder", "x // 7, x % 7", x=ids(1000, 512, 512)),
    *(Case(name, f"fw.{name}(x, y)", x=IMAGE, y=IMAGE) for name in ("maximum", "minimum", "atan2")),
    *(Case("power", f"x ** {exponent}", x=IMAGE) for exponent in (2, 3)),
    *(Case("power", f"x ** {exponent}", x=POSITIVE) for exponent in (0.5, 1.7, -1)),
    Case("power", "x ** y", x=POSITIVE, y=IMAGE),
    *(Case(name, f"x.{name}()", x=IMAGE) for name in ON_ANY.split()),
    *(Case(name, f"x.{name}()", x=POSITIVE) for name in ("log", "log2", "log10", "log1p", "sqrt", "rsqrt")),
    *(Case(name, f"x.{name}()", x=UNIT) for name in ("tan", "asin", "acos", "atanh", "erfinv")),
    Case("acosh", "x.acosh()", x=IMAGE.within(1.1, 3)),
    Case("absolute", "x.abs()", x=IMAGE),
    Case("absolute", "x.abs()", x=MATRIX.complex()),
    Case("round_to_even", "x.round()", x=IMAGE),
    Case("", "x.square()", x=IMAGE),
    Case("", "x.reciprocal()", x=POSITIVE),
    Case("lerp", "fw.lerp(x, y, 0.3)", x=IMAGE, y=IMAGE),
    Case("", "fw.logaddexp(x, y)", x=IMAGE, y=IMAGE),
    Case("clip", "x.clip(-1, 1)", x=IMAGE),
    Case("clip", "x.clip(min=0)", x=IMAGE),
    Case("where", "fw.where(mask, x, y)", mask=IMAGE.mask(), x=IMAGE, y=IMAGE),
    Case("where", "x.masked_fill(mask, -1e4)", x=normal(8, 4, 128, 128), mask=normal(8, 1, 1, 128).mask(0.2)),
    Case("cast", "x.astype('float64')", "x.double()", x=IMAGE),
    Case("cast", "x.astype('float32')", "x.float()", x=IMAGE.mask()),
    *(Case(name, f"x {sign} y", x=IMAGE, y=IMAGE) for name, sign in COMPARISONS.items()),
    Case("less_than", "x > 0", x=IMAGE),
    *(Case(f"bitwise_{name}", f"x.bitwise_{name}(y)", x=IMAGE.mask(), y=IMAGE.mask()) for name in ("and", "or", "xor")),
    Case("bitwise_not", "~x", x=IMAGE.mask()),
    Case("isclose", "fw.isclose(x, y)", x=IMAGE, y=IMAGE),
    Case(
        "equal_all",
        "fw.equal_all(x, y)",
        "fw.tensor(fw.equal(x, y))",
        x=IMAGE.then(np.zeros_like),
        y=IMAGE.then(np.zeros_like),
    ),
]
