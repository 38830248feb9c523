"""Tensor operators that take a loop from some size on. Each has small samples, and ones above that size."""

import numpy as np

from operators.sampling import Call, values

ROWS, WHOLE = np.array([2, 0, 2]), (None, None, None)
IMAGE = values(3, 7, 11, 19).transpose(0, 3, 1, 2)  # Channels-last.
BLOCK = values(5, 41, 21)
TIED = np.round(9 * values(3, 80, 21))
MASK = values(5, 41) > 0
REDUCED = [Call(values(2, 3, 2), axes=(0, 2)), Call(values(2, 3), axes=(1,), keepdim=True), Call(IMAGE, axes=(2, 3))]


def positions(length, *shape):
    """With repeated and negative ones."""
    return np.floor(values(*shape) * length).astype(int)


def scans(low):
    """Of values from `low` up to about one."""
    large = [(values(5, 41, 21, low=low, high=1.1), axis) for axis in (1, 2)] + [(IMAGE / 9 + 1, 2)]
    return [
        Call(x, axis=axis)
        for x, axis in [(values(2, 5), 1), (np.array([[0.0, 0, 2], [3, 0, 4], [5, 6, 7]]), 0), *large]
    ]


SAMPLES = {
    "concat": [
        Call(values(2, 1), values(2, 3), values(2, 2), axis=1),
        Call(IMAGE, values(3, 1, 7, 11), IMAGE.copy(), axis=1),
    ],
    "roll": [
        Call(values(2, 3), shifts=(1,), axes=(1,)),
        Call(values(2, 3), shifts=(2,), axes=None),
        Call(IMAGE, shifts=(-2, 19, 3), axes=(3, 1, 2)),
    ],
    "triangle": [Call(x, diagonal=1, lower=lower) for lower in (False, True) for x in (values(2, 3), BLOCK)],
    "tile": [Call(values(2, 3), repeats=(3, 2)), Call(IMAGE, repeats=(1, 2, 1, 3))],
    "repeat_interleave": [Call(values(2, 3), ROWS, axis=1), Call(values(2, 3), 2, axis=0), Call(BLOCK, 3, axis=2)],
    "full_like": [Call(values(2), 3, dtype="int64"), Call(IMAGE, 3, dtype="float32")],
    "get_item": [
        Call(values(3, 4), pattern=((None, None, -2), None, 1)),
        Call(values(3, 2), ROWS, pattern=("array",)),
        Call(IMAGE, positions(7, 9), pattern=(WHOLE, WHOLE, "array")),
        Call(BLOCK, positions(41, 30, 1), positions(21, 31), pattern=("...", "array", "array")),
        Call(BLOCK, MASK, pattern=("array",)),
    ],
    "scatter_items": [
        Call(values(3, 2), ROWS, pattern=("array",), shape=(4, 2)),
        Call(values(7, 3, 2, 99), ROWS[:, None] - [0, 3], pattern=(WHOLE, "array"), shape=(7, 4, 99)),
        Call(IMAGE, positions(5, 19), pattern=(WHOLE, "array"), shape=(3, 5, 7, 11)),
        Call(IMAGE, pattern=("...", (1, -1, None)), shape=(3, 19, 7, 13)),
    ],
    "set_item": [
        Call(values(3, 2), values(1, 2), pattern=(1,)),
        Call(values(4, 2), values(3, 2), ROWS, pattern=("array",)),
        Call(IMAGE, values(3, 19, 9, 11), positions(7, 9), pattern=(WHOLE, WHOLE, "array")),
        Call(BLOCK, values(), MASK, pattern=("array",)),
    ],
    "take_along_axis": [
        *(Call(values(2, 3), ROWS[None], axis=1, broadcast=each) for each in (False, True)),
        *(Call(BLOCK, positions(41, *shape), axis=1, broadcast=True) for shape in ((5, 50, 21), (5, 9, 1), (1, 9, 21))),
    ],
    "put_along_axis": [
        *(Call(values(2, 4), values(1, 3), ROWS[None], axis=1, accumulate=each) for each in (False, True)),
        *(Call(BLOCK, values(5, 41, 9), positions(21, 5, 41, 9), axis=2, accumulate=each) for each in (False, True)),
    ],
    **dict.fromkeys(["reduce_sum", "reduce_mean", "reduce_max", "reduce_min"], REDUCED),
    **dict.fromkeys(["logsumexp", "reduce_all", "reduce_any"], REDUCED),
    "argsort": [
        Call(values(2, 3), axis=1, descending=True, count=2),
        *(Call(TIED, axis=1, descending=each, count=count) for each in (False, True) for count in (3, 17, None)),
    ],
    "nonzero": [Call(values(2, 3)), Call(values()), Call(TIED)],
    "unique": [Call(values(3)[ROWS], axis=0), Call(values(2, 3)[:, ROWS], axis=1), Call(TIED.ravel(), axis=0)],
    "searchsorted": [
        Call(np.sort(values(4)), values(4)[ROWS, None], right=False),
        Call(np.sort(values(2, 4)), values(2, 4), right=True),
        Call(np.sort(TIED[0, :, 0]), TIED, right=False),
        Call(np.sort(TIED[..., :7]), TIED, right=True),
    ],
    "cumsum": scans(low=-1.0),
    "cumprod": scans(low=0.9),
    "reduce_prod": [
        call for call in scans(low=0.9) if call.inputs[0].shape != BLOCK.shape
    ],  # As integers, those overflow.
}
