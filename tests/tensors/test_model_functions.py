"""Composed functions keep the operators' guarantees, and in-place forms keep the graph right."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine import geometric, program
from export.running import assert_same, run, session_of
from program.replaying import assert_replays, floats


def ids(*numbers):
    return de.to_tensor(list(numbers))


def by_sizes(x):
    batch, width = de.shape(x)
    rows = x.reshape([0, width // 2, 2]).reshape(batch, -1) / batch + de.zeros([batch, 1])
    return rows[:, : width - 1] + de.arange(batch).unsqueeze(1), x.view(x.size(0), 2, -1), x[:, width - 1]


def changed_in_place(x):
    y = x * 2
    y.unsqueeze_(0).transpose_([2, 1, 0]).flatten_(1).exp_()[0].clip_(max=1.0)
    return y.t_()


def ring(x):
    nodes = de.arange(de.shape(x)[0])
    return [geometric.send_u_recv(x, nodes, nodes // 2, each) for each in ("mean", "min")]


# Each takes [batch, 4].
FUNCTIONS = {
    "sizes": by_sizes,
    "in place": changed_in_place,
    "graph": ring,
    "elementwise": lambda x: [x.frac().nan_to_num().lerp(x.sigmoid().logit(), 0.3), x.logaddexp(x[:, :1]).atan2(x)],
    "scatter": lambda x: [x.T.scatter(ids(1, 1), x.T[:2], each) for each in (True, False)],
    "index": lambda x: x.index_add(ids(3, 3), 1, x[:, :2]).index_fill(ids(0), 1, 2.0).T.gather_nd(ids([3], [0])),
    "put": lambda x: [x.put_along_axis(ids([1, 1]), x[:, :2], 1, each) for each in ("assign", "mean", "amax")],
    "diagonals": lambda x: [x.diag_embed(1).diagonal(1, 1, 2), (x @ x.T).fill_diagonal_(0.0), x[:, 0].diag().trace()],
    "windows": lambda x: [x.unfold(1, 2, 1), x.diff(), x.cumprod(1), x.unflatten(1, [-1, 2]).rot90(1, [1, 2])],
    "ranks": lambda x: [x.median(), x.median(0), x.quantile([0.2, 0.9], 1), x.kthvalue(2).values],
    "products": lambda x: [de.cdist(x, x + 1), de.kron(x, x[:1]), de.tensordot(x, x, [0]), *de.meshgrid(x[:, 0], x[0])],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_match_finite_differences(name):
    x = floats(4)(2).astype("float64").detach().requires_grad_()
    assert de.autograd.gradcheck(FUNCTIONS[name], [x], order=2, atol=1e-5)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_program_and_its_export_take_any_batch(name, tmp_path):
    recorded = assert_replays(FUNCTIONS[name], [floats(4)], tmp_path, batches=(1, 7))
    program.export_onnx(recorded, tmp_path / "model.onnx")
    expected = recorded(x := floats(4)(7))
    assert_same(run(session_of(tmp_path / "model.onnx"), x), [expected] if de.is_tensor(expected) else expected)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "products"])
def test_a_batch_may_be_empty(name):
    x = de.zeros([0, 4]).requires_grad_()
    results = FUNCTIONS[name](x)
    sum(each.sum() for each in ([results] if de.is_tensor(results) else results)).backward()
    assert x.grad.shape == [0, 4]


def test_a_branch_on_shape_becomes_a_condition():
    recorded = program.record(lambda x: x + 1 if de.shape(x)[0] > 5000 else x * 2, de.ones([3]))
    with pytest.raises(ValueError, match="holds only while"):
        recorded(de.ones([5001]))


def test_a_size_that_follows_the_data_stays_a_tensor(tmp_path):
    def counts(x):
        return de.shape(x[x > 0]), (x > 0).sum(1).unique(), (x > 0).sum(1).bincount(), x.histogram(3)

    assert_replays(counts, [floats(4)], tmp_path)


def test_products_and_distances_have_gradients_at_zero():
    x = de.to_tensor([0.0, 2, 3], "float64", stop_gradient=False)
    assert de.autograd.gradcheck(lambda x: [x.cumprod(), x.put_along_axis(ids(1, 1, 0), x, 0, "mul")], [x], order=2)
    for mode in ("use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"):
        assert de.grad(de.cdist(x[None], x[None], compute_mode=mode), x)[0].tolist() == [0, 0, 0]


def test_erfinv_keeps_its_digits_at_both_ends():
    x = de.to_tensor([-1e-30, 9e-4, 2e-3, 0.5, 3.0], "float64")
    np.testing.assert_allclose(x.erf().erfinv().numpy(), x.numpy(), rtol=1e-11)


def test_the_compiled_scatter_adds_in_the_order_of_the_rows():
    x, rows = floats(16)(600), np.random.default_rng(0).integers(7, size=600)
    expected = np.zeros((7, 16), "float32")
    np.add.at(expected, rows, x.numpy())
    np.testing.assert_array_equal(geometric.segment_sum(x, rows).numpy(), expected)
    with pytest.raises(IndexError, match="scatter_items"):
        de.zeros([6, 16]).index_add(rows, 0, x)
    x[5, 0] = de.nan
    assert geometric.segment_max(x, rows).isnan().sum() == 1


def test_a_view_stays_tied_when_its_base_changes_shape():
    def function(x):
        y = x * 1
        row = y[0]
        y.reshape_([-1]).square_()
        return row * 1

    x = de.to_tensor([[1.0, 2], [3, 4]], "float64", stop_gradient=False)
    assert function(x).tolist() == [1, 4] and de.autograd.gradcheck(function, [x])


def test_views_keep_their_history_when_their_base_takes_other_memory():
    x = de.to_tensor([1.0, 2], stop_gradient=False)
    y = x * 3
    first, both = y[:1], y[:]
    y.cast_("float64").scale_(5.0)
    first.scale_(2.0)
    (both.sum() + y.sum()).backward()
    assert (both.tolist(), y.tolist(), x.grad.tolist()) == ([6, 6], [15, 30], [21, 18])


def test_writes_reach_the_base_and_are_noticed():
    flags, x = de.ones([2, 2], "bool"), de.ones([2, 2]).requires_grad_()
    flags[0].logical_not_()
    y = x.exp()
    y.detach().diagonal().clip_(max=0.0)
    assert (flags.sum(1).tolist(), y.trace()) == ([0, 2], 0)
    with pytest.raises(RuntimeError, match="overwritten by clip_"):
        y.sum().backward()


def test_random_fills_initialise_a_parameter():
    de.seed(0)
    weight = de.nn.Linear(50, 40).weight
    for fill, mean, std in [
        (lambda: weight.uniform_(-1, 3), 1, 4 / 12**0.5),
        (lambda: weight.normal_(2, 3), 2, 3),
        (lambda: weight.exponential_(2), 0.5, 0.5),
        (lambda: weight.bernoulli_(0.2), 0.2, 0.4),
    ]:
        assert fill() is weight and weight.is_leaf and weight.requires_grad
        np.testing.assert_allclose([float(weight.mean()), float(weight.std())], [mean, std], rtol=0.1)
    assert de.zeros([3]).uniform_(seed=5).equal_all(de.zeros([3]).uniform_(seed=5))


def test_accuracy_fills_its_counters():
    correct, total = de.zeros([1], "int32"), de.zeros([1], "int32")
    assert de.metric.accuracy(de.eye(4), ids(0, 1, 2, 0), 1, correct, total) == 0.75
    assert (correct, total) == (3, 4)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.requires_grad_().unsqueeze_(0), RuntimeError, "unsqueeze_.*leaf"),
        (lambda x: x[None].transpose(1, 2, 0), TypeError, "two axes to swap"),
        (lambda x: x.view("int32"), TypeError, "view.*another dtype"),
        (lambda x: x.moveaxis([0, 1], [0, 0]), ValueError, "moveaxis"),
        (lambda x: x.slice([0, -2], [0, 0], [1, 1]), ValueError, "slice.*distinct"),
        (lambda x: x.narrow(1, 2, 2), IndexError, "narrow"),
        (lambda x: x.gather_nd(ids([0, 0, 0])), ValueError, "gather_nd"),
        (lambda x: x.scatter(ids(0, 1), x[:, :1]), ValueError, r"scatter.*shape \[2, 3\]"),
        (lambda x: x.scatter(ids(2), x), IndexError, "set_item.*out of bounds"),
        (lambda x: x.put_along_axis(ids([0]), 1.0, 0, "sum"), ValueError, "put_along_axis.*reduce"),
        (lambda x: de.add_n([x, x[0]]), ValueError, "add_n"),
        (lambda x: x.quantile(1.5), ValueError, "quantile"),
        (lambda x: de.searchsorted(x, x[:1]), ValueError, "searchsorted"),
        (lambda x: geometric.segment_max(x, ids(0, -1)), IndexError, "segment_max.*at least 0"),
        (lambda x: geometric.segment_sum(x, ids(0)), ValueError, "segment_sum.*one for each row"),
        (lambda x: geometric.send_u_recv(x, ids(0), ids(2)), IndexError, "below 2"),
        (lambda x: de.metric.accuracy(x, ids(0)), ValueError, "accuracy"),
    ],
)
def test_misuse_names_the_function_and_the_line(call, error, words):
    with pytest.raises(error, match=words) as caught:
        call(de.ones([2, 3]))
    assert __file__ in str(caught.value)
