"""Our own float32 product. It is used only with AVX-512, and tested on every processor."""

import itertools

import numpy as np
import pytest
import threadpoolctl

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.tensor import matrices

# Heights and widths end in each kind of tile, and the larger ones span blocks, strips and parts.
SIZES = [(height, 7, width) for height in (2, 9, 11, 30) for width in (8, 16, 31, 41, 63, 64, 130)]
SIZES += [(1, 1, 9), (23, 70, 300), (25, 515, 9), (301, 259, 70), (50, 300, 1100)]


@pytest.fixture(autouse=True)
def always_ours(monkeypatch):
    monkeypatch.setattr(
        loops.matrices, "product", lambda *given, real=loops.matrices.product: calls.append(real(*given))
    )
    monkeypatch.setattr(loops.processor, "AVX512", True)
    monkeypatch.setattr(matrices, "COMPILED_FROM", 1)
    matrices.own_loop.cache_clear()
    calls = []
    yield
    matrices.own_loop.cache_clear()
    assert calls


def whole_numbers(*shape):
    """Their products are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype("float32")


@pytest.mark.parametrize(("height", "depth", "width"), SIZES)
def test_a_product_is_exact_in_either_order_and_writes_nothing_else(height, depth, width):
    x, y, bias = whole_numbers(height, depth), whole_numbers(depth, width), whole_numbers(width)
    for x_order, y_order in itertools.product("CF", repeat=2):
        fenced = np.full((height + 2, width), 0.5, "float32")
        matrices.product(x.copy(x_order), y.copy(y_order), fenced[1:-1], bias)
        np.testing.assert_array_equal(fenced[1:-1], x @ y + bias)
        assert (fenced[[0, -1]] == 0.5).all()


@pytest.mark.parametrize(("height", "depth", "width"), SIZES[-3:])
def test_threads_divide_rows_or_columns(height, depth, width, monkeypatch):
    monkeypatch.setattr(threads, "LEAST_WORK", 1)
    x, y = whole_numbers(depth, height).T, whole_numbers(depth, 2 * width)[:, ::2]
    with threadpoolctl.threadpool_limits(3):
        np.testing.assert_array_equal(matrices.product(x, y), x @ y)


def test_a_nan_spoils_only_its_own_row_or_column():
    x, y = whole_numbers(27, 20), whole_numbers(70, 20).T
    x[0, 19] = y[3, 64] = np.nan
    np.testing.assert_array_equal(matrices.product(x, y), x @ y)


def test_operands_may_have_any_strides():
    whole = whole_numbers(80, 80)
    records = np.zeros((40, 40), [("flag", "int8"), ("value", "float32")])
    records["value"] = whole[:40, :40]
    views = whole[:40, 3:43], whole[:40, 3:43].T, whole[::2, ::2], whole[:39:-1, :40], records["value"]
    for x, y in itertools.product([*views, np.broadcast_to(whole[0, :40], (40, 40))], repeat=2):
        np.testing.assert_array_equal(matrices.product(x, y), x @ y)
