import operator

import numpy as np

from parity.awkward import (
    DOUBLES,
    EMPTY,
    EXTREMES,
    FLAGS,
    INTEGERS,
    MATRIX,
    SCALAR,
    SHORTS,
    TIES,
    VECTOR,
    both_ways,
    for_each,
    forward,
)

POSITIVE, COLUMN = np.abs(MATRIX) + 0.1, MATRIX[:, :1]
DIVISORS = np.array([3, -2, 5])


def of_floats(fw, function):
    return [
        *(both_ways(fw, function, x) for x in (POSITIVE, SCALAR, EMPTY, np.abs(DOUBLES))),
        both_ways(fw, lambda x: function(x.T[::-2]), POSITIVE),
        *(forward(fw, function, x) for x in (EXTREMES, MATRIX, SHORTS)),
    ]


def of_two_floats(fw, function):
    pairs = [(POSITIVE, VECTOR), (np.abs(COLUMN), VECTOR), (SCALAR, MATRIX), (SCALAR, SCALAR + 1), (EMPTY, VECTOR)]
    return [
        *(both_ways(fw, function, *pair) for pair in [*pairs, (POSITIVE, DOUBLES), (TIES, TIES[::-1] + 1)]),
        forward(fw, function, EXTREMES, EXTREMES[::-1]),
        forward(fw, function, EXTREMES, EXTREMES),
        forward(fw, function, INTEGERS, np.abs(DIVISORS)),
    ]


def comparison(fw, function):
    pairs = [(TIES, TIES[0]), (EXTREMES, EXTREMES), (INTEGERS, INTEGERS[1]), (FLAGS, FLAGS[0]), (EMPTY, SCALAR)]
    return [forward(fw, function, *pair) for pair in pairs]


def of_bits(fw, function):
    return [forward(fw, function, x, x[1]) for x in (FLAGS, INTEGERS, SHORTS)]


def of_truths(fw, function):
    return [forward(fw, function, x, x[0, ::-1]) for x in (FLAGS, INTEGERS, EXTREMES)]


def classification(fw, function):
    return [forward(fw, function, x) for x in (EXTREMES, SCALAR, EMPTY, INTEGERS)]


def closeness(fw, function):
    return [
        forward(fw, function, MATRIX, MATRIX * (1 + 1e-6)),
        forward(fw, function, MATRIX, MATRIX + 0.01, rtol=0.02),
        forward(fw, function, MATRIX, MATRIX + 0.01, atol=0.02),
        *(forward(fw, function, EXTREMES, EXTREMES, equal_nan=each) for each in (False, True)),
    ]


globals().update(
    **for_each("neg abs sign floor ceil round square reciprocal exp expm1 log log1p sqrt rsqrt", of_floats),
    **for_each("sin cos tanh erf", of_floats),
    **for_each("add subtract multiply divide pow maximum minimum remainder mod", of_two_floats),
    **for_each("equal not_equal less_than less_equal greater_than greater_equal equal_all", comparison),
    **for_each("bitwise_and bitwise_or bitwise_xor", of_bits),
    **for_each("logical_and logical_or logical_xor", of_truths),
    **for_each("isnan isinf isfinite logical_not", classification),
    **for_each("isclose allclose", closeness),
)


def case_floor_divide(fw):
    return [forward(fw, fw.floor_divide, *pair) for pair in [(INTEGERS, DIVISORS), (MATRIX, VECTOR)]]


def case_signs_of_remainders(fw):
    return [forward(fw, fw.remainder, INTEGERS, DIVISORS), both_ways(fw, fw.remainder, MATRIX, VECTOR)]


def case_bitwise_not(fw):
    return [forward(fw, function, x) for x in (FLAGS, SHORTS) for function in (fw.bitwise_not, operator.invert)]


def case_rounding(fw):
    halves = np.array([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5], "float32")
    return [forward(fw, fw.round, halves), forward(fw, fw.round, MATRIX, decimals=2)]


def case_kinks(fw):
    x = np.array([-1, 0, 2], "float32")
    return [both_ways(fw, function, x) for function in (abs, lambda x: x**2, lambda x: x**0, lambda x: x**1)]


def case_clip(fw):
    return [
        both_ways(fw, fw.clip, MATRIX, min=0.3, max=0.8),
        both_ways(fw, fw.clip, TIES, min=1, max=3),
        both_ways(fw, fw.clip, TIES, min=2),
        both_ways(fw, fw.clip, SCALAR, max=0.5),
        both_ways(fw, fw.clip, MATRIX),
        both_ways(fw, fw.clip, MATRIX, min=fw.to_tensor(0.3), max=fw.to_tensor([0.8])),
        both_ways(fw, fw.clip, SCALAR, min=fw.to_tensor([0.8])),
        forward(fw, fw.clip, EXTREMES, min=-1, max=0.5),
        forward(fw, fw.clip, SHORTS, min=0, max=5),
        forward(fw, fw.clip, INTEGERS, min=0.5, max=4.5),
    ]


def case_scale(fw):
    return [
        both_ways(fw, fw.scale, MATRIX, scale=2.0, bias=0.5),
        both_ways(fw, fw.scale, MATRIX, scale=2.0, bias=0.5, bias_after_scale=False),
        forward(fw, fw.scale, INTEGERS, scale=2.0, bias=1.0),
    ]


def case_where(fw):
    return [
        both_ways(fw, fw.where, FLAGS, VECTOR, COLUMN),
        both_ways(fw, fw.where, FLAGS, MATRIX, DOUBLES),
        both_ways(fw, lambda flags, x: fw.where(flags, x, 0.0), FLAGS, EXTREMES),
        forward(fw, lambda flags: fw.where(flags, 1, 0), FLAGS),
        forward(fw, lambda flags: fw.where(flags, 1.0, 0.0), FLAGS),
    ]


def case_masked_fill(fw):
    return [
        both_ways(fw, fw.masked_fill, MATRIX, FLAGS[0], value=-np.inf),
        both_ways(fw, fw.masked_fill, VECTOR, FLAGS, value=2),
        forward(fw, fw.masked_fill, MATRIX, FLAGS, SCALAR),
        forward(fw, fw.masked_fill, SHORTS, FLAGS, value=2.7),
    ]


def case_numbers_take_the_tensors_dtype(fw):
    operators = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow, operator.mod]
    operators += [operator.floordiv, operator.lt, operator.eq]
    arrays = [POSITIVE[0], np.abs(DOUBLES[0]), np.array([1, 2, 5], "int32"), np.array([1, 2, 5])]
    numbers = (2, 2.5)
    return [[[apply(x, n), apply(n, x)] for x in map(fw.to_tensor, arrays) for n in numbers] for apply in operators]


def case_mixed_dtypes(fw):
    return [
        forward(fw, lambda x: x * 2, FLAGS),
        forward(fw, lambda x: x * 0.5, FLAGS),
        forward(fw, lambda x: 1 - x, FLAGS),
        forward(fw, lambda x: x + True, MATRIX),
        forward(fw, lambda x: x * np.float64(2), MATRIX),
        forward(fw, lambda x: x * DOUBLES, MATRIX),
        forward(fw, operator.add, MATRIX, np.array(2.0)),
        forward(fw, operator.add, SCALAR, DOUBLES),
        forward(fw, operator.add, SCALAR, np.array(2.0)),
        forward(fw, operator.add, SHORTS, np.array(2)),
        forward(fw, operator.mul, INTEGERS, SCALAR),
        forward(fw, operator.truediv, INTEGERS, DIVISORS),
        forward(fw, operator.add, FLAGS, FLAGS),
    ]


def case_cast(fw):
    dtypes = [fw.bool, fw.uint8, fw.int8, fw.int16, fw.int32, fw.int64, fw.float16, fw.float32, fw.float64]
    return [
        *(forward(fw, fw.cast, POSITIVE, dtype=dtype) for dtype in dtypes),
        forward(fw, fw.cast, MATRIX - 2, dtype="int32"),
        both_ways(fw, fw.cast, MATRIX, dtype="float64"),
        forward(fw, lambda x: x.dtype == fw.float32, MATRIX),
    ]
