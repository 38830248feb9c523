import numpy as np

from parity.awkward import (
    CUBE,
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
from parity.inputs import uniform


def reduction(fw, function):
    return [
        *(both_ways(fw, function, CUBE, axis=axis) for axis in (None, -2, [])),
        *(both_ways(fw, function, MATRIX, axis=axis, keepdim=True) for axis in (None, 0)),
        both_ways(fw, lambda x: function(x.T[::-1], axis=0), DOUBLES),
        *(both_ways(fw, function, TIES[:1], axis=axis) for axis in (None, 1)),
        both_ways(fw, function, SCALAR),
        both_ways(fw, function, EMPTY, axis=1),
        forward(fw, function, EXTREMES[:, 1:], axis=0),
    ]


def of_truths(fw, function):
    return [
        *(forward(fw, function, x) for x in (FLAGS, INTEGERS, EXTREMES, SCALAR > 0, EMPTY > 0)),
        *(forward(fw, function, FLAGS, axis=axis, keepdim=True) for axis in (0, -1, [0, 1])),
    ]


def position(fw, function):
    return [
        *(forward(fw, function, x, axis=axis) for x in (TIES, INTEGERS, SCALAR) for axis in (None, 0, -1)),
        forward(fw, function, EXTREMES[0]),
        forward(fw, function, CUBE, keepdim=True),
        forward(fw, function, CUBE, axis=1, keepdim=True, dtype="int32"),
        forward(fw, function, EMPTY, axis=1),
    ]


def sorting(fw, function):
    return [
        *(
            forward(fw, function, x, descending=each, stable=True)
            for x in (TIES, EXTREMES, SHORTS)
            for each in (False, True)
        ),
        *(forward(fw, function, x, axis=0) for x in (CUBE, SCALAR, EMPTY)),
    ]


globals().update(
    **for_each("sum mean prod max min amax amin var std logsumexp norm", reduction),
    **for_each("all any", of_truths),
    **for_each("argmax argmin", position),
    **for_each("sort argsort", sorting),
)


def case_sorted_gradient(fw):
    return both_ways(fw, fw.sort, CUBE, axis=1, descending=True)


def case_further_axes(fw):
    functions = (fw.sum, fw.mean, fw.prod, fw.max, fw.min, fw.var, fw.std, fw.logsumexp)
    return [
        *(
            both_ways(fw, function, x, axis=axis)
            for function in functions
            for x, axis in [(CUBE, [0, 2]), (SCALAR, -1)]
        ),
        *(forward(fw, function, EXTREMES, axis=1) for function in (fw.sum, fw.mean, fw.prod, fw.max, fw.min, fw.var)),
        *(
            forward(fw, function, EMPTY, axis=0)
            for function in (fw.sum, fw.mean, fw.prod, fw.var, fw.logsumexp, fw.norm)
        ),
    ]


def case_reductions_of_integers(fw):
    functions = (fw.sum, fw.prod, fw.max, fw.min, fw.cumsum)
    return [
        *(forward(fw, function, x, axis=1) for function in functions for x in (INTEGERS, SHORTS)),
        forward(fw, fw.sum, FLAGS),
    ]


def case_reductions_to_a_dtype(fw):
    functions = (fw.sum, fw.prod, fw.cumsum)
    return [forward(fw, function, TIES, dtype=dtype) for function in functions for dtype in ("int32", "float64")]


def case_biased_variance(fw):
    return [
        *(both_ways(fw, function, MATRIX, axis=1, unbiased=False) for function in (fw.var, fw.std)),
        both_ways(fw, fw.var, MATRIX, correction=2),
    ]


def case_logsumexp_of_large_values(fw):
    x = np.array([[1000, 1001], [-1000, -np.inf]], "float32")
    return both_ways(fw, fw.logsumexp, x, axis=1)


def case_cumsum(fw):
    return [
        *(both_ways(fw, fw.cumsum, x, axis=axis) for x in (MATRIX, SCALAR, EMPTY) for axis in (None, 0, -1)),
        forward(fw, fw.cumsum, EXTREMES, axis=1),
    ]


def case_norms(fw):
    vector_orders, matrix_orders = (1, 2, 3, 0.5, -1, np.inf, -np.inf), ("fro", 1, -1, np.inf, -np.inf)
    return [
        *(both_ways(fw, fw.norm, MATRIX, p=p, axis=axis) for p in vector_orders for axis in (None, -1)),
        *(both_ways(fw, fw.norm, CUBE, p=p, axis=axes) for p in matrix_orders for axes in ([1, 2], [1, 0])),
        both_ways(fw, fw.norm, CUBE, p=1, axis=[0, 1], keepdim=True),
        forward(fw, fw.norm, MATRIX * FLAGS, p=0, axis=1),
        both_ways(fw, fw.norm, MATRIX, p="fro"),
        both_ways(fw, fw.norm, VECTOR * 0),
    ]


def case_topk(fw):
    return [
        *(forward(fw, fw.topk, x, k=2, largest=each) for x in (TIES, EXTREMES, INTEGERS) for each in (True, False)),
        both_ways(fw, lambda x: fw.topk(x, 2, axis=-2).values, CUBE),
        forward(fw, fw.topk, SCALAR, k=1),
        forward(fw, fw.topk, EMPTY, k=2),
    ]


def case_nonzero(fw):
    return [
        *(forward(fw, fw.nonzero, x) for x in (FLAGS, EXTREMES, VECTOR * 0, EMPTY)),
        forward(fw, fw.nonzero, INTEGERS, as_tuple=True),
    ]


def case_matmul(fw):
    pairs = [
        ((3,), (3,)),
        ((2, 3), (3,)),
        ((3,), (2, 3, 2)),
        ((2, 1, 2, 3), (1, 2, 3, 2)),
        ((0, 3), (3, 2)),
        ((2, 0), (0, 2)),
    ]
    return [
        *(both_ways(fw, fw.matmul, uniform(*left), uniform(*right, seed=1)) for left, right in pairs),
        both_ways(fw, fw.matmul, CUBE, MATRIX, transpose_x=True, transpose_y=True),
        forward(fw, fw.matmul, VECTOR, MATRIX, transpose_x=True, transpose_y=True),
        forward(fw, fw.matmul, INTEGERS, INTEGERS.T),
    ]


def case_other_products(fw):
    return [
        both_ways(fw, fw.bmm, CUBE, uniform(2, 2, 1)),
        both_ways(fw, fw.dot, VECTOR, MATRIX[0]),
        both_ways(fw, fw.dot, MATRIX, TIES),
        forward(fw, fw.dot, SHORTS[0], SHORTS[1]),
        both_ways(fw, fw.outer, MATRIX[:, :2], VECTOR),
    ]


def case_einsum(fw):
    calls = {
        "ij,jk->ik": [(2, 3), (3, 2)],
        "kj,ja": [(2, 3), (3, 4)],
        "bhqd,bhkd->bhqk": [(2, 1, 2, 3), (2, 1, 2, 3)],
        "...ij, ...jk -> ...ik": [(2, 1, 1, 3), (2, 3, 2)],
        "i...->...": [(2, 3, 2)],
        "...ji": [(2, 3, 2)],
        "ii": [(3, 3)],
        "iji->ji": [(2, 3, 2)],
        "ij->": [(2, 3)],
        "i,j": [(2,), (3,)],
        "ij,k->i": [(2, 3), (2,)],
        "ij,ij->i": [(2, 3), (1, 3)],
        ",i->i": [(), (3,)],
        "bi,oij,bj->bo": [(2, 3), (2, 3, 2), (2, 2)],
        "bi,ij->bj": [(0, 3), (3, 2)],
    }
    return {
        equation: both_ways(
            fw,
            lambda *inputs, equation: fw.einsum(equation, *inputs),
            *(uniform(*shape, seed=seed) for seed, shape in enumerate(shapes)),
            equation=equation,
        )
        for equation, shapes in calls.items()
    }
