"""The functions and call forms that model code uses beyond the basic ones."""

import itertools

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

SHARES, TALL = np.abs(uniform(2, 3, seed=4)), uniform(5, 2, seed=5)


def with_vector(fw, function):
    return [both_ways(fw, function, MATRIX, VECTOR), forward(fw, function, DOUBLES, DOUBLES)]


def joined(fw, function):
    return [both_ways(fw, lambda *parts: function(list(parts)), x, x + 1) for x in (SCALAR, VECTOR, MATRIX)]


globals().update(
    for_each(
        "log2 log10 tan asin acos atan sinh cosh asinh atanh erfinv sigmoid logit deg2rad rad2deg",
        lambda fw, f: [*(both_ways(fw, f, x) for x in (SHARES, SCALAR)), forward(fw, f, EMPTY)],
    )
    | for_each("acosh", lambda fw, f: both_ways(fw, f, MATRIX + 3.5))
    | for_each(
        "trunc frac nan_to_num count_nonzero nansum nanmean is_tensor is_floating_point shape assign",
        lambda fw, f: [forward(fw, f, x) for x in (MATRIX, EXTREMES, SCALAR)],
    )
    | for_each("atan2 logaddexp kron inner mul div sub eq ne lt le gt ge", with_vector)
    | for_each("mm mv", lambda fw, f: both_ways(fw, f, MATRIX, VECTOR))
    | for_each("hstack vstack add_n", joined)
    | for_each("empty standard_normal", lambda fw, f: f([2, 0]))
)


def case_constants(fw):
    numbers = [fw.e, fw.pi, fw.inf, fw.nan, float(fw.finfo(fw.float32).max), fw.iinfo(fw.int32).min]
    return [*numbers, fw.newaxis, forward(fw, fw.empty_like, EMPTY)]


def case_sizes_as_tensors(fw):
    x = fw.to_tensor(CUBE)
    sizes = fw.shape(x)
    batch, height, width = sizes
    return [
        x.reshape([0, height * width]),
        x.reshape([batch, -1]),
        x[:, : height - 1, width - 1],
        x / width**0.5,
        fw.zeros([batch, 1]),
        fw.full(sizes[1:], 2.0),
        fw.arange(batch),
        fw.eye(batch, height),
        fw.linspace(0, 1, height),
        fw.logspace(0, 2, 3, 2),
        x[0, 0].expand((batch, -1)),
        x[0, 0].tile(sizes[:2]),
        x.split([height - 1, -1], 1),
    ]


def case_loose_sizes(fw):
    x = fw.to_tensor(CUBE)
    return [
        *(method(4, -1) for method in (x.reshape, x.view)),
        *(method(2, 1) for method in (x[0].repeat, x.new_ones, x.new_zeros, fw.zeros, fw.ones)),
        *(method(0, -1) for method in (x.transpose, x.swapaxes)),
        x.permute(1, 2, 0),
        *(list(make(2, 3).shape) for make in (fw.rand, fw.randn, fw.empty, x.new_empty)),
        x[0, 0].expand(2, 2),
        [x.size(1), x.size(dim=-1), list(x.size()), x.shape.numel(), x.dim(), x.ndimension(), x.element_size()],
    ]


def case_methods(fw):
    x = fw.to_tensor(MATRIX, stop_gradient=False)
    before = x.gradient()
    (+x.mT.contiguous()).sum().backward()
    return [
        [before, x.gradient(), x.T.is_contiguous(), x.T.contiguous().is_contiguous()],
        [x.bool(), x.int(), x.long(), x.half(), x.double().float(), x.type_as(fw.to_tensor(SHORTS))],
        [x.new_full([2], 3), x.new_full([2], 3, dtype="int32")],
    ]


def case_rearranging(fw):
    return [
        both_ways(fw, fw.view, CUBE, shape_or_dtype=[3, -1]),
        forward(fw, fw.view_as, MATRIX, MATRIX.T),
        both_ways(fw, fw.unflatten, CUBE.reshape(2, 6), axis=-1, shape=[-1, 2]),
        both_ways(fw, fw.permute, CUBE, dims=[2, 0, 1]),
        forward(fw, fw.swapaxes, CUBE, perm=[2, 0, 1]),
        both_ways(fw, fw.moveaxis, CUBE, source=[0, 1], destination=[-1, 0]),
        forward(fw, fw.matrix_transpose, CUBE),
        forward(fw, fw.reverse, MATRIX, axis=[0]),
        *(both_ways(fw, fw.rot90, MATRIX, k=k, axes=[1, 0]) for k in (-1, 0, 1, 2)),
        forward(fw, fw.unstack, CUBE, axis=-1, num=2),
        forward(fw, lambda *parts: fw.cat(parts, 1), MATRIX, TIES),
        forward(fw, lambda *parts: fw.broadcast_tensors(parts), VECTOR, MATRIX[:, :1]),
        *(forward(fw, fw.meshgrid, VECTOR, MATRIX[:, 0], SCALAR, indexing=each) for each in ("ij", "xy")),
        forward(fw, lambda *lines: fw.meshgrid(list(lines)), *INTEGERS),
    ]


def case_slices(fw):
    return [
        both_ways(fw, fw.slice, CUBE, axes=[1, -1], starts=[-2, 0], ends=[99, -1]),
        both_ways(fw, fw.strided_slice, CUBE, axes=[0, 1], starts=[0, 9], ends=[2, -9], strides=[2, -2]),
        both_ways(fw, fw.narrow, CUBE, dim=1, start=-2, length=2),
        both_ways(fw, lambda x: fw.diff(x, 2, prepend=x), MATRIX),
        forward(fw, fw.diff, FLAGS, axis=0),
        forward(fw, lambda x: x.unfold(0, 2, 2), TALL),
    ]


def case_diagonals(fw):
    functions = (fw.diag, fw.diagonal, fw.trace, fw.diag_embed)
    return [
        *(both_ways(fw, function, MATRIX, offset=offset) for function in functions[:3] for offset in (-1, 1)),
        forward(fw, fw.diag_embed, MATRIX, offset=-1),
        *(forward(fw, lambda x, f=function: f(x, 0, -1, 1), CUBE) for function in functions[1:]),
        both_ways(fw, fw.diag, VECTOR, offset=1, padding_value=2),
        forward(fw, fw.diagflat, SHORTS[:, :1], offset=-1),
        *(fw.to_tensor(TALL).fill_diagonal_(9, *options) for options in ((), (1,), (0, True))),
        fw.zeros([2, 2, 2]).fill_diagonal_(1),
        fw.tril_indices(3, 2, -1),
        fw.triu_indices(3, dtype="int32"),
    ]


def case_arithmetic(fw):
    return [
        both_ways(fw, fw.clamp, MATRIX, min=0.0),
        both_ways(fw, fw.lerp, MATRIX, VECTOR, weight=0.3),
        both_ways(fw, fw.logit, MATRIX, eps=0.2),
        both_ways(fw, fw.nan_to_num, EXTREMES, nan=1.0, posinf=2.0, neginf=3.0),
        *(both_ways(fw, fw.softmax, x) for x in (MATRIX, CUBE)),
        *(both_ways(fw, fw.cumprod, x, dim=dim) for x, dim in ((CUBE, 1), (TIES - 1, -1), (MATRIX, None), (SHORTS, 0))),
        both_ways(fw, fw.addmm, VECTOR[:2], MATRIX, TIES.T, beta=0.5, alpha=2.0),
        *(both_ways(fw, fw.tensordot, CUBE, CUBE, axes=axes) for axes in (1, [0, 1], [[2, 1], [0]])),
        both_ways(fw, fw.tensordot, MATRIX, TIES[:1], axes=[0]),
        *(both_ways(fw, fw.cdist, CUBE, TALL[:2], p=p) for p in (1.0, 2.0, 3.0, np.inf)),
        both_ways(fw, fw.cdist, CUBE, TALL[:2], compute_mode="use_mm_for_euclid_dist"),
        forward(fw, fw.where, FLAGS),
        [fw.assign(3), fw.assign([1.5]), fw.assign(MATRIX, fw.zeros([1]))],
    ]


def case_ranks(fw):
    return [
        *(
            forward(fw, fw.median, x, axis=axis, keepdim=axis == 0, mode=mode)
            for x, axis, mode in itertools.product((TALL, EXTREMES), (None, 0, 1), ("avg", "min"))
        ),
        *(both_ways(fw, fw.median, x) for x in (MATRIX, SHORTS, SCALAR)),
        *(
            both_ways(fw, fw.quantile, TALL, q=[0.3, 0.5], axis=0, interpolation=each)
            for each in ("linear", "lower", "higher", "nearest", "midpoint")
        ),
        both_ways(fw, fw.quantile, CUBE, q=0.4, axis=[0, -1], keepdim=True),
        *(forward(fw, fw.kthvalue, TALL, k=2, axis=axis, keepdim=axis == 0) for axis in (None, 0)),
    ]


def case_counts(fw):
    details = {"return_index": True, "return_inverse": True, "return_counts": True}
    bounds, numbers = np.array([1, 2, 2, 3], "float32"), np.array([1, 3, 1])
    return [
        forward(fw, fw.unique, INTEGERS),
        *(forward(fw, fw.unique, TIES, axis=axis, dtype="int32", **details) for axis in (None, 1)),
        *(forward(fw, fw.searchsorted, x, TIES, right=right) for x in (bounds, TIES) for right in (False, True)),
        forward(fw, lambda x: fw.searchsorted(x, x, side="right", sorter=x.argsort()), MATRIX),
        forward(fw, fw.bucketize, TIES, bounds, out_int32=True),
        *(forward(fw, fw.bincount, numbers, minlength=least) for least in (0, 6)),
        *(forward(fw, fw.bincount, numbers, weights) for weights in (VECTOR, SHORTS[0])),
        *(forward(fw, fw.histogram, x, bins=3) for x in (MATRIX, INTEGERS, SCALAR)),
        forward(fw, lambda x, weight: fw.histogram(x, 2, -1, 2, weight, True), MATRIX, TIES),
    ]


def in_place(fw, name, x, *others):
    """PaddlePaddle has some of these as methods only, and for a few only the plain function."""
    target = fw.to_tensor(x)
    others = [fw.to_tensor(each) if isinstance(each, np.ndarray) else each for each in others]
    if function := getattr(fw, name, None) or getattr(fw.Tensor, name, None):
        return [function(target, *others) is target, target]
    return [True, getattr(fw, name[:-1])(target, *others)]


ROW = SHARES[:1, :2]
IN_PLACE = {
    "abs neg sign exp expm1 log log2 log10 log1p sqrt rsqrt square reciprocal sin cos tan asin acos atan sinh cosh "
    "tanh asinh atanh erf erfinv sigmoid logit floor ceil round trunc frac nan_to_num tril triu t flatten squeeze": [
        ROW
    ],
    "acosh": [ROW + 1],
    "add subtract sub multiply mul divide div remainder mod equal not_equal less_than less_equal greater_than "
    "greater_equal eq ne lt le gt ge maximum minimum": [ROW, ROW[:, ::-1].copy()],
    "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor": [*FLAGS],
    "logical_not bitwise_not": [FLAGS[0]],
    "floor_divide": [*SHORTS[:, :2]],
    "pow scale clip clamp": [ROW, 0.5],
    "cumsum cumprod unsqueeze": [ROW, 1],
    "reshape": [ROW, [2, 1]],
    "transpose swapaxes": [ROW, [1, 0]],
    "cast": [ROW, "float64"],
    "lerp": [ROW, -ROW, 0.3],
    "addmm": [ROW, ROW, MATRIX[:, :2].copy()],
    "masked_fill": [VECTOR, FLAGS[0], 2.0],
    "scatter": [VECTOR, np.array([1]), VECTOR[:1]],
    "scatter_add": [VECTOR, 0, np.array([1]), VECTOR[:1]],
    "index_add": [VECTOR, np.array([1]), 0, VECTOR[:1]],
    "index_fill": [VECTOR, np.array([1]), 0, 2.0],
    "put_along_axis": [VECTOR, np.array([1]), 2.0, 0],
    "normal": [ROW, 2.0, 0.0],
    "bernoulli": [ROW, 1.0],
}


def case_in_place(fw):
    results = {name: in_place(fw, f"{name}_", *call) for names, call in IN_PLACE.items() for name in names.split()}
    x = fw.to_tensor(VECTOR)
    fw.where_(fw.to_tensor(FLAGS[0]), x, -x)
    fw.index_put_(x, (fw.to_tensor([0]),), fw.to_tensor([5.0]))
    return [results, x]
