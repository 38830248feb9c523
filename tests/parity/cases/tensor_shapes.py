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

THIN, NO_ROWS = MATRIX.reshape(1, 2, 1, 3), np.zeros((0, 2, 4), "float32")


def case_reshape(fw):
    return [
        *(both_ways(fw, fw.reshape, CUBE, shape=shape) for shape in ([-1], [0, -1], (3, -1, 0))),
        both_ways(fw, lambda x: fw.reshape(x.T, [6]), MATRIX),
        both_ways(fw, fw.reshape, SCALAR, shape=[1, -1]),
        both_ways(fw, fw.reshape, VECTOR[:1], shape=[]),
        forward(fw, fw.reshape, MATRIX, np.array([3, 2], "int32")),
        *(forward(fw, fw.reshape, NO_ROWS, shape=shape) for shape in ([0, -1], [-1, 8], [8, 0])),
    ]


def case_transpose(fw):
    return [
        both_ways(fw, fw.transpose, CUBE, perm=[1, -1, 0]),
        both_ways(fw, lambda x: x.T, CUBE),
        *(both_ways(fw, fw.t, x) for x in (MATRIX, VECTOR, SCALAR, EMPTY)),
    ]


def case_flatten(fw):
    return [
        both_ways(fw, fw.flatten, SCALAR),
        *(both_ways(fw, fw.flatten, x, start_axis=1) for x in (CUBE, NO_ROWS)),
        both_ways(fw, fw.flatten, CUBE, start_axis=-3, stop_axis=1),
    ]


def case_squeeze(fw):
    return [
        *(both_ways(fw, fw.squeeze, THIN, axis=axis) for axis in (None, -2, 1, [0, 1], [], [0, 0])),
        both_ways(fw, fw.squeeze, SCALAR, axis=0),
    ]


def case_unsqueeze(fw):
    return [
        *(both_ways(fw, fw.unsqueeze, MATRIX, axis=axis) for axis in (0, -1, [0, 2], [2, 0], [-1, -1], [1, -2])),
        both_ways(fw, fw.unsqueeze, SCALAR, axis=-1),
    ]


def joining(fw, function):
    def joined(*parts, axis):
        return function(list(parts), axis=axis)

    return [
        *(both_ways(fw, joined, MATRIX, TIES, axis=axis) for axis in (0, -1)),
        both_ways(fw, joined, EMPTY, EMPTY, axis=1),
        forward(fw, joined, FLAGS, axis=0),
    ]


def case_joining_special_shapes(fw):
    return [
        both_ways(fw, lambda *parts: fw.concat(parts), EMPTY, MATRIX),
        both_ways(fw, lambda *parts: fw.stack(parts), SCALAR, SCALAR + 1),
    ]


def case_split(fw):
    return [
        forward(fw, fw.split, CUBE, num_or_sections=[1, -1], axis=1),
        forward(fw, fw.split, MATRIX, num_or_sections=[0, 3], axis=-1),
        forward(fw, fw.split, EMPTY, num_or_sections=3, axis=1),
        both_ways(fw, lambda x: fw.split(x, 3, axis=1)[1], MATRIX),
        forward(fw, fw.chunk, CUBE, chunks=2, axis=-1),
        forward(fw, fw.unbind, MATRIX, axis=-1),
        both_ways(fw, lambda x: fw.unbind(x)[1], VECTOR),
    ]


def expansion(fw, function):
    return [
        *(both_ways(fw, function, MATRIX[:, :1], shape=shape) for shape in ([2, 3], [2, -1, 2], [-1, 0])),
        both_ways(fw, function, SCALAR, shape=[2]),
    ]


def case_expand_as(fw):
    return both_ways(fw, fw.expand_as, VECTOR, y=fw.to_tensor(INTEGERS))


def case_tile(fw):
    return [
        *(both_ways(fw, fw.tile, MATRIX, repeat_times=times) for times in ([2], [2, 1], (2, 1, 1))),
        *(both_ways(fw, fw.tile, x, repeat_times=[2]) for x in (SCALAR, EMPTY)),
    ]


def case_repeat_interleave(fw):
    return [
        *(both_ways(fw, fw.repeat_interleave, MATRIX, repeats=2, axis=axis) for axis in (None, 0, -1)),
        both_ways(fw, fw.repeat_interleave, MATRIX, np.array([2, 0, 1]), axis=1),
    ]


def case_flip(fw):
    return [
        *(both_ways(fw, fw.flip, CUBE, axis=axis) for axis in (1, [0, -1], [])),
        both_ways(fw, fw.flip, EMPTY, axis=1),
    ]


def case_roll(fw):
    return [
        both_ways(fw, fw.roll, MATRIX, shifts=shifts, axis=axis)
        for shifts, axis in [(2, None), (-4, -1), ([1, 1], [0, 1])]
    ]


def triangle(fw, function):
    return [
        *(both_ways(fw, function, CUBE, diagonal=diagonal) for diagonal in (0, -1, 5)),
        *(forward(fw, function, x) for x in (EXTREMES, FLAGS, EMPTY)),
    ]


globals().update(
    **for_each("concat stack", joining), **for_each("expand broadcast_to", expansion), **for_each("tril triu", triangle)
)


def case_numel_and_clone(fw):
    return [*(forward(fw, fw.numel, x) for x in (CUBE, SCALAR, EMPTY)), both_ways(fw, fw.clone, MATRIX)]


def case_gather(fw):
    indexes = [np.array([1, 0, 1]), np.array(1), np.array([[1], [0]], "int32"), np.array([-1]), np.zeros(0, "int64")]
    return [
        *(both_ways(fw, fw.gather, MATRIX, index, axis=axis) for index in indexes for axis in (None, -1)),
        *(both_ways(fw, fw.index_select, MATRIX, index, axis=1) for index in indexes[::2]),
    ]


def case_take_along_axis(fw):
    return [
        both_ways(fw, fw.take_along_axis, MATRIX, np.array([[2, 2, 0, 1], [1, 0, 0, 0]]), axis=-1),
        both_ways(fw, fw.take_along_axis, MATRIX, np.array([[1]], "int32"), axis=0),
        both_ways(fw, fw.take_along_axis, MATRIX, np.array([[1, 0]]), axis=0, broadcast=False),
        both_ways(fw, fw.take_along_axis, MATRIX[:1], np.array([[1], [2]]), axis=1),
        both_ways(fw, fw.take_along_axis, MATRIX, np.array([[-1], [0]]), axis=1),
        both_ways(fw, fw.take_along_axis, EMPTY, np.zeros((0, 1), "int64"), axis=1),
    ]


def case_masked_select(fw):
    return [both_ways(fw, fw.masked_select, *pair) for pair in [(MATRIX, FLAGS), (MATRIX, FLAGS[0]), (VECTOR, FLAGS)]]


def indexes(fw):
    rows, mask = fw.to_tensor([1, 0]), fw.to_tensor(CUBE > 0)
    s = np.s_
    return [
        *(s[-1], s[0, 1, 1], s[:, ::-2], s[..., None, 0], s[1:1], s[:, 1:99], s[None], s[...], s[[1, 0]]),
        *(s[rows, :, rows], s[:, rows, rows], s[0, :, rows], s[mask], s[:, [True, False, True]], s[mask[:, :, 0]]),
        *(s[rows[0]], s[rows[0] :], s[rows[:, None], rows], s[np.array([-1])], s[True], s[np.array([[0], [1]])]),
        *(s[rows, :, 0], s[-1, ..., rows], s[rows[0], :, rows], s[mask[:, :, 0], 1]),
    ]


def case_get_item(fw):
    return [
        *(both_ways(fw, lambda x, index: x[index], CUBE, index=index) for index in indexes(fw)),
        both_ways(fw, lambda x: x[[1, 1, 0]], MATRIX),
        both_ways(fw, lambda x: x[None], SCALAR),
    ]


def assigned(x, value, index):
    result = x.clone()
    result[index] = value
    return result


def case_set_item(fw):
    return [
        *(both_ways(fw, assigned, CUBE, value=5.0, index=index) for index in indexes(fw)),
        *(both_ways(fw, assigned, MATRIX, VECTOR, index=index) for index in (0, np.s_[::-1], [1, 0])),
        both_ways(fw, assigned, CUBE, MATRIX.T.copy(), index=np.s_[0, :, [1, 0]]),
        forward(fw, assigned, SHORTS, value=2.7, index=0),
        forward(fw, assigned, MATRIX, value=np.array([1, 2, 3]), index=0),
        forward(fw, assigned, MATRIX, DOUBLES[0], index=0),
    ]


def case_to_tensor(fw):
    data = [
        1,
        1.5,
        True,
        [1, 2],
        [1, 2.5],
        [True, False],
        [],
        [[]],
        (1.0, 2.0),
        np.float64(1),
        np.float32(1),
        np.int32(1),
    ]
    data += [
        DOUBLES,
        SHORTS.T,
        [DOUBLES[0], DOUBLES[1]],
        [VECTOR, VECTOR],
        [np.float64(1)],
        [np.float32(1), 2.0],
        fw.to_tensor(DOUBLES),
    ]
    data += [[fw.to_tensor(1.0), fw.to_tensor(2.0)], [fw.to_tensor(DOUBLES)]]
    return [
        *(forward(fw, fw.to_tensor, data=each) for each in data),
        *(
            forward(fw, fw.to_tensor, data=[0.1, 2.7], dtype=dtype)
            for dtype in ("float64", "int32", "bool", np.float32)
        ),
        forward(fw, lambda: [fw.to_tensor(1.0).stop_gradient, fw.to_tensor(1.0, stop_gradient=False).stop_gradient]),
    ]


def case_filled(fw):
    return [
        *(forward(fw, function, shape=shape) for function in (fw.zeros, fw.ones) for shape in ([], (2, 0), [2], 2)),
        forward(fw, fw.ones, np.array([1, 2]), dtype="bool"),
        *(
            forward(fw, fw.full, shape=[2], fill_value=value)
            for value in (
                2,
                2.5,
                True,
                -np.inf,
                fw.to_tensor([3]),
                fw.to_tensor(DOUBLES[0, 0]),
                np.float64(2),
                np.int32(2),
            )
        ),
        forward(fw, fw.full, shape=[2], fill_value=2.7, dtype="int32"),
        *(forward(fw, function, x) for function in (fw.zeros_like, fw.ones_like) for x in (SHORTS, SCALAR, FLAGS)),
        both_ways(fw, fw.zeros_like, EXTREMES, dtype="float64"),
        *(forward(fw, fw.full_like, x, fill_value=2.7) for x in (SHORTS, DOUBLES, EMPTY)),
    ]


def case_ranges(fw):
    bounds = [(4,), (1, 7, 2), (3, 0, -1), (2, 2), (3.0,), (0, 1, 0.3), (0, 1, 0.1), (fw.to_tensor(3),), (3, 1)]
    return [
        *(forward(fw, lambda each: fw.arange(*each), each=each) for each in bounds),
        forward(fw, fw.arange, start=3, dtype="float64"),
        forward(fw, fw.arange, start=0.5, end=3, dtype="int32"),
        *(forward(fw, fw.linspace, start=0, stop=10, num=num) for num in (1, 4)),
        forward(fw, fw.linspace, start=0, stop=10, num=4, dtype="int32"),
        forward(fw, fw.eye, num_rows=2),
        forward(fw, fw.eye, num_rows=2, num_columns=3, dtype="int64"),
    ]
