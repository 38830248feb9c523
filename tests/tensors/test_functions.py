"""What the recordings cannot show: differences from PaddlePaddle, refusals, and replay at another batch size."""

import json
import math

import numpy as np
import pytest

import dist_engine as de
from dist_engine.imperative.core.tracer import tracer_mode

INF, NAN = math.inf, math.nan


def gradient(function, values):
    x = de.to_tensor(values, stop_gradient=False)
    return de.grad(function(x).sum(), x)[0].tolist()


def test_gradients_where_paddles_are_wrong():
    assert gradient(lambda x: x.prod(1), [[0.0, 2, 3], [0, 0, 4]]) == [[6, 0, 0], [0, 0, 0]]
    assert gradient(lambda x: x.norm(INF), [3.0, -3, 1]) == [0.5, -0.5, 0]
    assert gradient(lambda x: de.zeros([3]).masked_fill(de.arange(3) > 0, x), 5.0) == 2
    assert gradient(lambda x: x.index_select(de.to_tensor([-1])), [1.0, 2]) == [0, 1]


def test_infinities_and_nan():
    assert de.logsumexp(de.to_tensor([[-INF, -INF], [INF, 0]]), 1).tolist() == [-INF, INF]
    assert de.argmax(de.to_tensor([1, NAN, 2])) == de.argmin(de.to_tensor([1, NAN, 2])) == 1


def test_mixed_dtypes_that_paddle_refuses():
    floats, longs, shorts, flags = (de.ones([2], dtype) for dtype in ("float32", "int64", "int32", "bool"))
    results = [floats * longs, floats * flags, shorts + longs, de.concat([floats, longs]), flags.cumsum()]
    assert [result.dtype for result in results] == ["float32", "float32", "int64", "float32", "int64"]
    assert (de.arange(4) > 0).mean().item() == 0.75


def test_a_batch_without_rows_reshapes_like_any_other():
    assert de.zeros([0, 5, 8]).reshape([0, 0, 2, -1]).shape == [0, 5, 2, 4]


def test_unrecorded_assignment_through_an_integer_and_an_array():
    x = de.zeros([2, 3, 2])
    x[1, :, [1, 0]] = de.arange(6.0).reshape([3, 2])
    assert x.tolist() == [[[0, 0]] * 3, [[1, 0], [3, 2], [5, 4]]] and x.inplace_version == 1


@pytest.mark.parametrize("name", ["flip", "roll", "tile", "expand", "gather"])
def test_results_are_writable_copies(name):
    x = de.ones([1])
    getattr(x, name)([1] if name in ("tile", "expand") else 0).zero_()
    assert x.item() == 1


def test_float32_erf_is_right_to_three_units_in_the_last_place():
    x = np.concatenate([np.linspace(-5, 5, 100_001), np.geomspace(1e-30, 1e30, 200), [INF, -INF]]).astype("float32")
    exact = np.array([math.erf(value) for value in x.tolist()])
    assert (np.abs(de.erf(x).numpy() - exact) <= 3 * np.spacing(np.abs(exact).astype("float32"))).all()
    assert de.erf(NAN).isnan()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.max(2), IndexError, "axis 2 is out of range"),
        (lambda x: x[:0].max(0), ValueError, "zero-size"),
        (lambda x: x.reshape([-2, 3]), ValueError, "only negative size"),
        (lambda x: x.chunk(2, 1), ValueError, "no 2 equal parts"),
        (lambda x: x.split([-1, -1], 1), ValueError, "do not add up"),
        (lambda x: x.expand([3]), ValueError, "fewer dimensions"),
        (lambda x: x.topk(4), ValueError, "from 1 to 3"),
        (lambda x: x.clip(1, 0), ValueError, "min must not exceed max"),
        (lambda x: x.norm(axis=[0, 1]), ValueError, "matrices take 'fro'"),
        (lambda x: x.gather(de.to_tensor([2])), IndexError, "out of bounds"),
        (lambda x: x.gather(de.to_tensor([True, False])), TypeError, "must hold integers"),
        (lambda x: x.gather(x.astype("int64")), ValueError, "take_along_axis"),
        (lambda x: x.take_along_axis(de.to_tensor([[3]]), 1), IndexError, "out of bounds"),
        (lambda x: x.astype("int64") // 0, ValueError, "division by zero"),
        (lambda x: x.dot(x[:1]), ValueError, "do not broadcast"),
        (lambda x: de.einsum("ijk->i", x), ValueError, "one label for each"),
        (lambda x: de.einsum("ij->k", x), ValueError, "in some operand"),
        (lambda x: de.einsum("ii", x), ValueError, "main_diagonal"),
        (lambda x: de.multinomial(-x), ValueError, "not negative"),
        (lambda x: de.multinomial(x, 4), ValueError, "4 or more positive"),
    ],
)
def test_misuse_is_explained_at_the_users_line(call, error, words):
    with pytest.raises(error, match=words) as caught:
        call(de.ones([2, 3]))
    assert __file__ in str(caught.value)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.unsqueeze(1).squeeze(1).reshape([0, 2, -1]).expand([2, -1, -1, -1]).tile([1, 2, 1, 1]),
        lambda x: de.stack(x.chunk(2)) + x.split([1, -1])[1].sum(),
        lambda x: x.var(0) + x.prod(0) + x.norm(axis=0) + x.numel() + x.cumsum().max(),
        lambda x: de.einsum("bi,bj->bij", x, de.ones_like(x)).tril() + x.topk(2).values.sum(),
        lambda x: x.sort(0).flip(0).roll(1).repeat_interleave(2, 0),
        lambda x: x.masked_select(x > 0),
    ],
)
def test_traced_calls_replay_at_another_batch_size(function):
    de.seed(0)
    calls, recorded, other = [], de.randn([2, 4]), de.randn([6, 4])
    with tracer_mode("recorder", lambda *call: calls.append(call)):
        output = function(recorded)
    values = {id(recorded): other}
    for op, inputs, outputs, attributes in calls:
        json.dumps(attributes)
        results = op.all_outputs(*(values.get(id(value), value) for value in inputs), **attributes)
        values.update(zip(map(id, outputs), results, strict=True))
    assert values[id(output)].equal_all(function(other))
