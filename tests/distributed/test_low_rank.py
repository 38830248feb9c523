"""LowRank and the hooks' protocol in one process. cases.py compares several workers with one."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dist_engine as de
from dist_engine.distributed import BucketHook, LowRank, reducer
from dist_engine.imperative import storage


class Linear(de.nn.Layer):
    """Its parameters' gradients are its inputs."""

    def __init__(self, *shapes, dtype="float64"):
        self.weights = de.nn.ParameterList([self.create_parameter(shape, dtype=dtype) for shape in shapes])

    def forward(self, *gradients):
        pairs = zip(self.weights, gradients, strict=True)
        return sum((weight * de.to_tensor(each, weight.dtype)).sum() for weight, each in pairs if each is not None)


def reduced(model, *gradients):
    model.clear_gradients()
    model(*gradients).backward()
    return [None if each.grad is None else each.grad.numpy() for each in model.parameters()]


def arrays_of(hook):
    return {name: np.asarray(value) for name, value in hook.state_dict().items()}


def assert_same_state(hook, expected):
    assert arrays_of(hook).keys() == expected.keys()
    for name, array in arrays_of(hook).items():
        assert_array_equal(array, expected[name])


@pytest.mark.parametrize(("shape", "rank"), [((37, 53), 1), ((41, 3, 5, 5), 5), ((1, 70, 66), 8)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-3)])
def test_it_is_the_papers_algorithm(shape, rank, dtype, tolerance):
    model = de.DataParallel(Linear(shape, dtype=dtype), bucket_hook=LowRank(rank))
    rows = shape[0] if shape[0] > 1 else shape[1]
    right, error = np.random.default_rng(0).random((rank, np.prod(shape) // rows)).T - 0.5, 0
    for gradient in np.random.default_rng(1).normal(size=(4, *shape)):
        matrix = gradient.reshape(rows, -1) + error
        left = np.linalg.qr(matrix @ right).Q
        right = matrix.T @ left
        error = matrix - left @ right.T
        assert_allclose(reduced(model, gradient)[0], (left @ right.T).reshape(shape), atol=tolerance)


def test_what_is_left_out_comes_later_and_small_gradients_stay_exact():
    shapes = (30, 40), (40,), (4, 9), ()
    model = de.DataParallel(Linear(*shapes), bucket_hook=(hook := LowRank(2)))
    given = [[np.random.normal(size=shape) for shape in shapes] for _ in range(5)]
    results = [reduced(model, *gradients) for gradients in given]
    assert np.linalg.matrix_rank(results[-1][0]) == 2
    owed = sum(each[0] for each in given) - sum(each[0] for each in results)
    assert_allclose(hook.state_dict()["weights.0.error"], owed, atol=1e-12)
    assert all(map(np.array_equal, results[-1][1:], given[-1][1:]))


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_a_gradient_of_a_lower_rank_or_of_zero_comes_whole_and_spoils_no_later_one(scale):
    model = de.DataParallel(Linear((30, 40), dtype="float32"), bucket_hook=LowRank(4))
    for rank in (0, 1, 0, 4):
        gradient = np.random.normal(size=(30, rank)) @ np.random.normal(size=(rank, 40)) * scale
        assert_allclose(reduced(model, gradient)[0], gradient, rtol=0, atol=1e-3 * scale)


def test_zeros_of_a_gradient_that_comes_whole_stay_zero_for_adams_sake():
    model = de.DataParallel(Linear((64, 90), dtype="float32"), bucket_hook=LowRank(8))
    for _ in range(5):
        inputs, deltas = (np.maximum(np.random.normal(size=(4, width)), 0) for width in (64, 90))
        gradient = inputs.T @ deltas
        assert (gradient == 0).mean() > 0.2 and not reduced(model, gradient)[0][gradient == 0].any()


def test_a_rank_that_shrinks_nothing_is_warned_of(capsys):
    de.DataParallel(Linear((30, 40)), bucket_hook=LowRank(8))
    assert not capsys.readouterr().err
    de.DataParallel(Linear((30, 40)), bucket_hook=LowRank(9))
    assert "no parameter is large enough to shrink at rank 9" in capsys.readouterr().err


def test_float16_is_compressed_too():
    model = de.DataParallel(Linear((30, 40), dtype="float16"), bucket_hook=LowRank(2))
    (gradient,) = reduced(model, np.random.normal(size=(30, 40)))
    assert np.linalg.matrix_rank(gradient.astype("float64"), 0.05) == 2


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("spoiled", range(3))
def test_a_gradient_that_is_not_finite_shows_and_changes_no_state_in_any_bucket(bad, spoiled, monkeypatch):
    monkeypatch.setattr(storage, "BUCKET_BYTES", 8)
    shapes = (30, 40), (7,), (50, 20)
    model = de.DataParallel(Linear(*shapes), bucket_hook=(hook := LowRank(2)))
    gradients = [np.random.normal(size=shape) for shape in shapes]
    reduced(model, *gradients)
    before = arrays_of(hook)
    gradients[spoiled].flat[3] = bad
    with np.errstate(all="ignore"):
        assert not np.isfinite(reduced(model, *gradients)[spoiled]).all()
    assert_same_state(hook, before)


def test_a_backward_that_fails_changes_no_state(monkeypatch):
    monkeypatch.setattr(storage, "BUCKET_BYTES", 8)
    model = de.DataParallel(Linear((30, 40), (30, 40)), bucket_hook=(hook := LowRank(2)))
    reduced(model, *(gradients := np.random.normal(size=(2, 30, 40))))
    before = arrays_of(hook)
    model.parameters()[0].register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        reduced(model, *gradients)
    assert_same_state(hook, before)


def test_an_unused_parameter_gets_no_gradient_and_keeps_its_error():
    model = de.DataParallel(Linear((30, 40), (30, 40)), bucket_hook=(hook := LowRank(2)))
    gradient = np.random.normal(size=(30, 40))
    reduced(model, gradient, gradient)
    before = arrays_of(hook)["weights.1.error"]
    assert reduced(model, gradient, None)[1] is None
    assert_array_equal(arrays_of(hook)["weights.1.error"], before)


def test_a_loop_resumes_from_a_checkpoint_and_a_copy_goes_its_own_way(tmp_path, monkeypatch):
    first, second = np.random.normal(size=(2, 30, 40))
    model = de.DataParallel(Linear((30, 40), (30, 40)), bucket_hook=(hook := LowRank(2)))
    reduced(model, first, second)
    (checkpoints := de.Checkpoints(tmp_path, wire=hook)).save(1)
    assert checkpoints.wait()
    twin = copy.deepcopy(model)
    expected = reduced(model, second, first)
    assert_array_equal(reduced(twin, second, first), expected)
    de.Checkpoints(tmp_path, wire=(fresh := LowRank(2))).restore()
    monkeypatch.setattr(reducer, "OVERLAPPED_BUCKET_BYTES", 8)  # The state fits other buckets too.
    resumed = de.DataParallel(Linear((30, 40), (30, 40)), bucket_hook=fresh, overlap=True)
    assert_array_equal(reduced(resumed, second, first), expected)


def test_a_layer_that_is_replaced_starts_without_the_old_ones_error():
    model = de.DataParallel(inner := de.nn.Sequential(Linear((30, 40))), bucket_hook=LowRank(2))
    reduced(model, np.random.normal(size=(30, 40)))
    inner[0] = Linear((30, 40))
    assert_allclose(reduced(model, np.ones((30, 40)))[0], 1)


def test_what_cannot_work_is_refused():
    for rank in (0, -1, 2.5, True, "8"):
        with pytest.raises(ValueError, match="whole number of at least 1"):
            LowRank(rank)
    for wrong in (LowRank, "low_rank"):
        with pytest.raises(TypeError, match=r"such as de\.distributed\.LowRank\(8\)"):
            de.DataParallel(Linear((3,)), bucket_hook=wrong)
    with pytest.raises(ValueError, match="LowRank cannot be used with shard_optimizer"):
        de.DataParallel(Linear((30, 40)), bucket_hook=LowRank(2), shard_optimizer=True)
    model = de.DataParallel(Linear((30, 40)), bucket_hook=(hook := LowRank(2)))
    reduced(model, np.ones((30, 40)))
    with pytest.raises(ValueError, match="already serves another DataParallel"):
        de.DataParallel(Linear((30, 40)), bucket_hook=hook)
    with pytest.raises(ValueError, match="has rank 3, but the state was saved by one of rank 2"):
        LowRank(3).set_state_dict(hook.state_dict())
    (other := LowRank(2)).set_state_dict(hook.state_dict())
    with pytest.raises(ValueError, match=r"another model, in which weights\.0 has another shape"):
        reduced(de.DataParallel(Linear((40, 30)), bucket_hook=other), np.ones((40, 30)))
    with pytest.raises(ValueError, match=r"LBFGS .* LowRank"):
        de.optimizer.LBFGS(parameters=model.parameters()).step(lambda: model(np.ones((30, 40))).backward())


def test_a_hook_of_ones_own_sees_names_and_shapes_and_its_state_is_saved(tmp_path):
    class Momentum(BucketHook):
        def reduce(self, bucket, group):
            group.all_reduce(bucket.flat)
            for name, gradient in bucket.gradients.items():
                gradient += self.state.get(name, 0)
                self.state[name] = gradient.copy()

    model = de.DataParallel(Linear((2, 3), (4,)), bucket_hook=(hook := Momentum()))
    reduced(model, np.ones((2, 3)), None)
    assert {name: array.shape for name, array in hook.state.items()} == {"weights.0": (2, 3)}
    (checkpoints := de.Checkpoints(tmp_path, wire=hook)).save(1)
    assert checkpoints.wait()
    de.Checkpoints(tmp_path, wire=(fresh := Momentum())).restore()
    resumed = de.DataParallel(Linear((2, 3), (4,)), bucket_hook=fresh)
    assert_array_equal(reduced(resumed, np.ones((2, 3)), None)[0], np.full((2, 3), 2))
