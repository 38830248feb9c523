"""Random tensors against their distributions."""

import math

import numpy as np
import pytest

import dist_engine as de

COUNT = 4000


def flat(low, high):
    return lambda x: np.clip((x - low) / (high - low), 0, 1)


def bell(mean, std):
    return np.vectorize(lambda x: (1 + math.erf((x - mean) / std / math.sqrt(2))) / 2)


def steps(weights, first=0):
    return lambda x: (np.cumsum(weights) / np.sum(weights))[x.astype(int) - first]


# For each function: a draw, its dtype and its cumulative distribution.
DISTRIBUTIONS = {
    "rand": (lambda: de.rand([COUNT]), "float32", flat(0, 1)),
    "rand_like": (lambda: de.rand_like(de.zeros([COUNT], "float64")), "float64", flat(0, 1)),
    "uniform": (lambda: de.uniform([COUNT], max=3.0), "float32", flat(0, 3)),
    "randn": (lambda: de.randn([COUNT], "float64"), "float64", bell(0, 1)),
    "randn_like": (lambda: de.randn_like(de.zeros([COUNT])), "float32", bell(0, 1)),
    "normal": (lambda: de.normal(de.full([COUNT], 2), 3.0), "float32", bell(2, 3)),
    "randint": (lambda: de.randint(-1, 3, [COUNT]), "int64", steps([1] * 4, first=-1)),
    "randint_like": (lambda: de.randint_like(de.zeros([COUNT]), 3), "float32", steps([1] * 3)),
    "randperm": (lambda: de.concat([de.randperm(5)[:1] for _ in range(COUNT)]), "int64", steps([1] * 5)),
    "bernoulli": (lambda: de.bernoulli(de.full([COUNT], 0.3)), "float32", steps([7, 3])),
    "multinomial": (lambda: de.multinomial(de.to_tensor([1.0, 0, 5, 2]), COUNT, True), "int64", steps([1, 0, 5, 2])),
}


def assert_follows(sample, cumulative):
    """By the Dvoretzky-Kiefer-Wolfowitz inequality, a right sampler fails once in 10,000 seeds or less."""
    points, counts = np.unique(sample, return_counts=True)
    assert np.abs(counts.cumsum() / sample.size - cumulative(points)).max() < math.sqrt(5 / sample.size)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_draws_follow_their_distribution_and_the_seed(name):
    draw, dtype, cumulative = DISTRIBUTIONS[name]
    de.seed(1)
    first, second = draw(), draw()
    assert (first.dtype, first.shape) == (dtype, [COUNT])
    assert_follows(first.numpy(), cumulative)
    de.seed(1)
    assert draw().equal_all(first) and not second.equal_all(first)


def test_multinomial_without_replacement():
    de.seed(1)
    first, second = de.multinomial(de.to_tensor([1.0, 0, 5, 2]).tile([COUNT, 1]), 2).numpy().T
    assert (first != second).all() and 1 not in second
    assert_follows(first, steps([1, 0, 5, 2]))
    assert_follows(second[first == 2], steps([1, 0, 0, 2]))


def test_uniform_with_both_bounds():
    de.seed(1)
    assert_follows(de.uniform([COUNT], min=-2.0, max=-1.0).numpy(), flat(-2, -1))


def test_randperm_holds_each_number_once():
    assert sorted(de.randperm(50).tolist()) == list(range(50))
