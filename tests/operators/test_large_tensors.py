"""The loops that copy, reduce and sort arrays of any layout, and the operators that must keep channels-last memory."""

import warnings

import numpy as np
import pytest

import dist_engine as de
from dist_engine_ops.core import threads
from dist_engine_ops.tensor.layouts import copy_into, is_channels_last
from dist_engine_ops.tensor.ordering import argsort
from dist_engine_ops.tensor.reducing import reduced
from operators.sampling import values

BLOCK = values(5, 37, 3, 21)
LAYOUTS = {
    "dense": lambda x: x,
    "channels-last": lambda x: np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1),
    "short rows": lambda x: x.swapaxes(2, 3).copy().swapaxes(2, 3),
    "reversed": lambda x: x[..., ::-1],
    "with gaps": lambda x: x.repeat(2, 1)[:, ::2],
    "broadcast": lambda x: np.broadcast_to(x[..., :1], x.shape),
}
in_each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@in_each_layout
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_copy_fills_its_target_and_nothing_else(layout, dtype):
    source = layout(BLOCK.astype(dtype))
    for name in ("dense", "channels-last", "short rows"):
        whole = LAYOUTS[name](np.zeros((5, 39, 5, 23), dtype))
        copy_into(whole[:, 1:-1, 1:-1, 1:-1], source)
        np.testing.assert_array_equal(whole, np.pad(source, [(0, 0), (1, 1), (1, 1), (1, 1)]))


@in_each_layout
@pytest.mark.parametrize("axes", [(1,), (2,), (0, 3), (0, 1, 2, 3)])
def test_reductions_match_numpys(layout, axes):
    x = BLOCK.astype("float32")
    x[0, 0, 0, 0], x[4, 36, 2, 20] = np.nan, np.inf
    for ufunc, array in [(np.add, BLOCK.astype("float32")), (np.add, x), (np.maximum, x), (np.add, BLOCK > 0)]:
        array = layout(array)
        expected = ufunc.reduce(array, axes)
        np.testing.assert_allclose(reduced(ufunc, array, axes, False), expected, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize("axis", [0, 1])
def test_long_sums_are_rounded_once_for_any_number_of_threads(axis, monkeypatch):
    x = values(3, 400_000, 2, low=0.5).astype("float32").swapaxes(axis, 1)
    monkeypatch.setattr(threads, "count", lambda: 2)
    np.testing.assert_array_equal(reduced(np.add, x, (axis,), False), x.sum(axis, "float64").astype("float32"))


KEEPING = [
    "de.concat([x[:, :1].clone(), x], 1)",
    "de.concat([de.ones(x.shape), x], 1)",
    "x.clone()",
    "x.flip([3])",
    "x.roll(2, 3)",
    "x.tile([1, 1, 2, 1])",
    "x.repeat_interleave(2, 2)",
    "x[:1].expand(x.shape)",
    "x[:, :, :1, :1].expand_as(x)",
    "x.mean([2, 3], keepdim=True).expand(x.shape)",
    "x[:, de.arange(30)]",
    "x.cumsum(3)",
    "de.grad(y := x[:, 1:], x, y.detach())[0]",
    "de.grad(y := x.split([30, 7], 1)[0], x, y.detach())[0]",
]


@pytest.mark.parametrize("expression", KEEPING)
def test_channels_last_memory_is_kept(expression):
    x = de.to_tensor(values(5, 3, 21, 37), stop_gradient=False).transpose([0, 3, 1, 2])
    assert is_channels_last(eval(expression, {"de": de, "x": x}).array)


@pytest.mark.parametrize("count", [4, None])
@pytest.mark.parametrize("descending", [False, True])
def test_large_sorts_place_nan_and_zeros_as_small_ones_do(descending, count):
    special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1], "float32")
    x = special[np.random.default_rng(0).integers(8, size=(200, 21))]
    options = {"axis": 1, "descending": descending, "count": count}
    np.testing.assert_array_equal(argsort(x, **options), argsort.kernel(x, **options))


@pytest.mark.parametrize("width", [65, 77, 80])
def test_two_tensors_are_stacked_on_a_last_axis(width):
    parts = values(2, 67, width).astype("float32")
    np.testing.assert_array_equal(de.stack([de.to_tensor(part) for part in parts], -1).numpy(), np.stack(parts, -1))


def test_a_write_through_a_reshape_arrives_or_is_warned_of():
    images = de.nn.Conv2D(3, 16, 3)(de.randn([4, 3, 12, 12])).detach()
    mask, mirrored = de.zeros_like(images), images.flip(3)
    with warnings.catch_warnings(action="error"):
        mask.view([4, -1])[:, :10] = 1
        images.flip(3).flatten(1).zero_()  # Nothing is left that the write could have been meant for.
    assert mask.sum().item() == 40
    with pytest.warns(UserWarning, match="changes only a copy"):
        mirrored.view([4, -1])[:, :10] = 1
