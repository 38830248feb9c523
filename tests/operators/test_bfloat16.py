"""Products under `auto_cast`, against float64 products of the rounded operands."""

import numpy as np
import pytest
import threadpoolctl

import dist_engine as de
from dist_engine.base.bfloat16 import from_bfloat16
from dist_engine_ops import loops
from dist_engine_ops.core import threads

F = de.nn.functional
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:this processor has no")]


def to_bfloat16(values):
    """The upper half of each float32, rounded to nearest even."""
    bits = values.view(np.uint32)
    return np.where(np.isnan(values), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def rounded(x):
    return from_bfloat16(to_bfloat16(np.array(x, "float32")))


def normal(*shapes):
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape, "float32") for shape in shapes]


def results(function, arrays, seed, bfloat16):
    """The output and the gradients. Backward runs outside the block."""
    inputs = [de.to_tensor(array, stop_gradient=False) for array in arrays]
    with de.amp.auto_cast(bfloat16):
        output = function(*inputs)
    assert output.dtype == arrays[0].dtype
    return [each.numpy() for each in (output, *de.grad([output], inputs, [de.to_tensor(seed, output.dtype)]))]


def seed_for(function, arrays):
    return normal(function(*map(de.to_tensor, arrays)).shape)[0]


def assert_is_the_product_of_rounded_operands(function, *shapes):
    arrays = normal(*shapes)
    seed = seed_for(function, arrays)
    exact = results(function, [rounded(array).astype("float64") for array in arrays], rounded(seed), False)
    for got, wanted in zip(results(function, arrays, seed, True), exact, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max(initial=0))


# Odd lengths, and ones that end just past a vector, a tile, a panel and a block.
SIZES = [(1, 1, 1), (3, 2, 5), (9, 17, 33), (8, 32, 16), (37, 65, 49), (515, 7, 3), (5, 1027, 35), (2, 3, 1030)]
EMPTY = [(0, 3, 2), (3, 0, 2), (3, 2, 0)]


@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES + EMPTY)
def test_linear(rows, depth, columns):
    assert_is_the_product_of_rounded_operands(F.linear, (rows, depth), (depth, columns))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, y: x.matmul(y, True, True), [(35, 19), (41, 35)]),
        (lambda x, y: x[::2, 1::3] @ y[:, ::-1], [(20, 30), (10, 9)]),
        (lambda x, y: x @ y, [(2, 3, 5, 7), (7, 4)]),
        (lambda x, y: x @ y, [(7,), (7, 4)]),
        (lambda x, y: x @ y, [(4, 7), (7,)]),
    ],
)
def test_matmul_in_any_layout(function, shapes):
    assert_is_the_product_of_rounded_operands(function, *shapes)


@pytest.mark.parametrize(
    ("images", "weight", "options"),
    [
        ((1, 1, 5, 6), (1, 1, 3, 3), {"padding": 1}),
        ((3, 3, 9, 7), (35, 3, 3, 3), {"padding": [2, 0, 1, 1], "stride": 2}),
        ((4, 17, 8, 8), (5, 17, 2, 3), {"dilation": 2, "stride": (1, 3)}),
        ((2, 40, 7, 5), (33, 40, 1, 1), {"stride": 2}),
        ((5, 16, 15, 14), (16, 16, 3, 3), {"padding": 1}),
        ((2, 90, 3, 3), (70, 90, 3, 3), {"padding": 1}),
        ((0, 3, 5, 5), (4, 3, 3, 3), {}),
    ],
)
def test_direct_convolution(images, weight, options):
    assert_is_the_product_of_rounded_operands(lambda x, w: F.conv2d(x, w, **options), images, weight)


def test_transposed_convolution():
    assert_is_the_product_of_rounded_operands(
        lambda x, w: F.conv2d_transpose(x, w, stride=2), (3, 5, 4, 6), (5, 7, 3, 3)
    )


@pytest.mark.parametrize(
    ("images", "outputs", "padding"), [((3, 25, 11, 9), 37, 1), ((1, 64, 10, 10), 32, 0), ((5, 49, 13, 14), 24, 2)]
)
def test_winograd_convolution_rounds_the_transformed_operands(images, outputs, padding):
    def convolve(x, weight):
        return F.conv2d(x, weight, padding=padding)

    arrays = normal(images, (outputs, images[1], 3, 3))
    seed = seed_for(convolve, arrays)
    for got, full in zip(results(convolve, arrays, seed, True), results(convolve, arrays, seed, False), strict=True):
        assert 0.003 < np.linalg.norm(got - full) / np.linalg.norm(full) < 0.005
    # Small whole numbers stay exact through the transforms, so every term must be there.
    arrays, seed = [array.round() for array in arrays], seed.round()
    for got, full in zip(results(convolve, arrays, seed, True), results(convolve, arrays, seed, False), strict=True):
        np.testing.assert_array_equal(got, full)


def test_rounding_is_to_nearest_even_and_keeps_what_is_not_finite():
    ties = [1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8, 1 + 2**-8 + 2**-20]
    nans = np.array([0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001], "uint32").view("float32")
    column = np.concatenate([np.array([*ties, np.inf, -np.inf, 3.4e38], "float32"), nans])[:, None]
    with de.amp.auto_cast():
        left, right = de.to_tensor(column) @ de.ones([1, 1]), de.ones([1, 1]) @ de.to_tensor(column.T)
    expected = [1, 1 + 2**-6, -1, 1 + 2**-7, np.inf, -np.inf, np.inf, np.nan, np.nan, np.nan]
    np.testing.assert_array_equal([left.numpy().ravel(), right.numpy().ravel()], [expected] * 2)


def test_a_bias_is_added_unrounded():
    with de.amp.auto_cast():
        assert F.linear(de.ones([1, 2]), de.ones([2, 1]), de.to_tensor([2**-15])).item() == 2 + 2**-15


def network():
    de.seed(0)
    layers = [de.nn.Conv2D(3, 32, 3), de.nn.Conv2D(32, 32, 3), de.nn.Conv2D(32, 16, 3), de.nn.Flatten()]
    return de.nn.Sequential(*layers, de.nn.Linear(16 * 9, 70))


def test_a_samples_result_does_not_depend_on_its_batch():
    model, x = network(), de.to_tensor(normal((5, 3, 9, 9))[0])
    with de.amp.auto_cast():
        np.testing.assert_array_equal(de.concat([model(x[:1]), model(x[1:])]).numpy(), model(x).numpy())


def test_threads_divide_the_work(monkeypatch):
    model, arrays = network(), normal((70, 3, 9, 9))
    seed = seed_for(model, arrays)
    with threadpoolctl.threadpool_limits(1):
        expected = results(model, arrays, seed, True)
    monkeypatch.setattr(threads, "LEAST_WORK", 1)
    with threadpoolctl.threadpool_limits(3):
        np.testing.assert_equal(results(model, arrays, seed, True), expected)


def square(x):
    return x @ x


def test_a_gradient_has_the_precision_of_its_forward_call():
    arrays, seed = normal((6, 6), (6, 6))[:1], np.ones((6, 6), "float32")
    full = results(square, arrays, seed, False)
    with de.amp.auto_cast():
        np.testing.assert_equal(results(square, arrays, seed, False), full)
        assert not np.array_equal(square(de.to_tensor(arrays[0])).numpy(), full[0])
    np.testing.assert_array_equal(square(de.to_tensor(arrays[0])).numpy(), full[0])


def test_recomputation_repeats_the_precision():
    arrays, seed = normal((6, 6)), np.ones((6, 6), "float32")
    recomputed = results(lambda x: de.autograd.recompute(square, x).tanh(), arrays, seed, True)
    np.testing.assert_equal(recomputed, results(lambda x: square(x).tanh(), arrays, seed, True))


def test_a_second_derivative_is_near_float32s():
    def penalty(x, weight):
        return de.grad([F.linear(x, weight).tanh().sum()], [x], create_graph=True)[0] ** 2

    arrays, seed = normal((9, 8), (8, 7)), np.ones((9, 8), "float32")
    for got, full in zip(results(penalty, arrays, seed, True), results(penalty, arrays, seed, False), strict=True):
        assert 0 < np.linalg.norm(got - full) / np.linalg.norm(full) < 0.03


def test_a_function_that_rounds_is_recorded_in_float32():
    layer, x = de.nn.Linear(16, 4), de.to_tensor(normal((8, 16))[0])
    program = de.program.record(de.amp.auto_cast()(lambda x: layer(x)), x)
    np.testing.assert_array_equal(program(x).numpy(), layer(x).numpy())


def test_float64_is_left_alone():
    arrays, seed = [array.astype("float64") for array in normal((6, 6))], np.ones((6, 6))
    np.testing.assert_equal(results(square, arrays, seed, True), results(square, arrays, seed, False))


def test_what_it_cannot_do_is_refused():
    for options in ({"dtype": "float16"}, {"level": "O2"}):
        with pytest.raises(ValueError, match="has only level='O1' with dtype='bfloat16'"):
            de.amp.auto_cast(**options)
    with pytest.raises(TypeError, match=r"write @auto_cast\(\)"):
        de.amp.auto_cast(square)


def test_a_processor_without_the_instructions_is_warned_of(monkeypatch):
    monkeypatch.setattr(loops.processor, "BFLOAT16", False)
    assert not de.amp.is_bfloat16_supported()
    with pytest.warns(UserWarning, match="imitated, and slower"):
        de.amp.auto_cast()


def test_the_wire_rounds_to_nearest_even_and_keeps_what_is_not_finite():
    ends = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    values = (np.arange(2**16, dtype=np.uint32)[:, None] << 16 | ends).view(np.float32).reshape(-1)
    loops.exchange.round_to_bfloat16(values, halves := np.empty(len(values), np.uint16))
    loops.exchange.widen(halves, widened := np.empty_like(values))
    np.testing.assert_array_equal(widened, rounded(values))
