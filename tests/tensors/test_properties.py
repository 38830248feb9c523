"""Generated shapes and graphs: values against NumPy, and two orders of derivative against finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import dist_engine as de

repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=50)
SIZES = {"min_dims": 0, "max_dims": 3, "min_side": 0, "max_side": 3}
BINARY = ["add", "subtract", "multiply", "divide", "pow", "maximum", "minimum"]
REDUCTIONS = ["sum", "mean", "prod", "max", "min"]


def assert_matches(function, reference, *shapes):
    generator = np.random.default_rng(0)
    values = [generator.uniform(0.5, 1.5, shape) for shape in shapes]
    inputs = [de.to_tensor(value, stop_gradient=False) for value in values]
    np.testing.assert_allclose(function(*inputs).numpy(), reference(*values), strict=True)
    assert de.autograd.gradcheck(lambda *each: function(*each).sin(), inputs, order=2, atol=1e-4)


@repeatable
@given(st.sampled_from(BINARY), arrays.mutually_broadcastable_shapes(num_shapes=2, **SIZES))
def test_broadcasting(name, shapes):
    assert_matches(getattr(de, name), getattr(np, name), *shapes.input_shapes)


@repeatable
@given(arrays.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, min_side=0, max_side=2))
def test_matmul(shapes):
    assert_matches(de.matmul, np.matmul, *shapes.input_shapes)


@repeatable
@given(st.sampled_from(REDUCTIONS), arrays.array_shapes(max_dims=3, max_side=2), st.booleans(), st.data())
def test_reductions(name, shape, keep, data):
    axes = data.draw(arrays.valid_tuple_axes(len(shape), min_size=1))
    ours, numpys = getattr(de, name), getattr(np, name)
    assert_matches(lambda x: ours(x, axes, keepdim=keep), lambda x: numpys(x, axes, keepdims=keep), shape)


@repeatable
@given(arrays.array_shapes(**SIZES), st.data())
def test_basic_indexing(shape, data):
    index = data.draw(arrays.basic_indices(shape, allow_newaxis=True))
    assert_matches(lambda x: x[index], lambda x: x[index], shape)


@pytest.mark.slow
@repeatable
@given(st.lists(st.text("ijk", max_size=3), min_size=1, max_size=3), st.data())
def test_einsum(terms, data):
    labels = data.draw(st.permutations(sorted(set("".join(terms)))))
    equation = f"{','.join(terms)}->{''.join(labels[: data.draw(st.integers(0, 3))])}"
    shapes = [[{"i": 2, "j": 1, "k": 2}[label] for label in term] for term in terms]
    assert_matches(lambda *each: de.einsum(equation, *each) / 9, lambda *each: np.einsum(equation, *each) / 9, *shapes)


def assigned(a, b):
    result = a.clone()
    result[1:, ::2] = b[0, :2]
    return result


# Each step takes two [2, 3] tensors to a third, smoothly and without letting values grow fast.
STEPS = [
    lambda a, b: a * b,
    lambda a, b: a - b.mean(0),
    lambda a, b: a / (1 + b.square()),
    lambda a, b: a.sin() + b.erf(),
    lambda a, b: (1 + a * a).rsqrt() * b.cos(),
    lambda a, b: (a @ b.T @ a).tanh(),
    lambda a, b: de.einsum("ij,kj->ki", a, b)[:, [1, 0, 1]] / 3,
    lambda a, b: a - b.logsumexp(1, keepdim=True),
    lambda a, b: a.cumsum(1) * b.var(0),
    lambda a, b: de.concat([a, b], 1)[:, 1::2],
    lambda a, b: de.stack([a, b]).prod(0).flip(0),
    lambda a, b: a.T.reshape([2, 3]) + b.tril(),
    lambda a, b: a.take_along_axis(de.to_tensor([[2, 2, 0]]), 1) / b.exp().norm(axis=0),
    lambda a, b: a.chunk(2)[1].tile([2, 1]) * b.roll(1),
    assigned,
]


@pytest.mark.slow
@repeatable
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 7), st.integers(0, 7)), min_size=1, max_size=6))
def test_random_graphs(steps):
    def graph(*inputs):
        nodes = list(inputs)
        for step, first, second in steps:
            nodes.append(step(nodes[first % len(nodes)], nodes[second % len(nodes)]))
        return nodes[-2:]

    inputs = [de.to_tensor(x, stop_gradient=False) for x in np.random.default_rng(0).uniform(-1, 1, (2, 2, 3))]
    assert de.autograd.gradcheck(graph, inputs, order=2, atol=1e-5)
