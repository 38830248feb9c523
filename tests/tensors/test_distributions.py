"""Draws, gradients and misuse. The formulas are compared with PaddlePaddle's in parity/."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine import distribution as D
from operators.sampling import values

FAMILIES = {
    "normal": lambda x: D.Normal(x, x.exp()),
    "log_normal": lambda x: D.LogNormal(x, x.exp() / 4),
    "laplace": lambda x: D.Laplace(x, x.exp()),
    "uniform": lambda x: D.Uniform(x - 2, x.exp() + 1),
    "bernoulli": lambda x: D.Bernoulli(x.exp() / 3),
    "independent": lambda x: D.Independent(D.Normal(x, 2.0), 1),
    "multivariate": lambda x: D.MultivariateNormal(x, x.unsqueeze(-1) * x.unsqueeze(-2) + de.eye(2)),
    "precision": lambda x: D.MultivariateNormal(x, precision_matrix=[[2.0, 1], [1, 3]]),
}


@pytest.fixture(autouse=True)
def seeded():
    de.seed(0)


@pytest.mark.parametrize("name", FAMILIES)
def test_draws_have_the_mean_the_variance_and_the_entropy(name):
    family = FAMILIES[name](de.to_tensor(values(3, 2), "float32"))
    draws = family.sample([20_000])
    assert (draws.shape, draws.dtype) == ([20_000, 3, 2], de.float32)
    np.testing.assert_allclose(draws.mean(0), family.mean, atol=0.08)
    np.testing.assert_allclose(draws.var(0), family.variance, rtol=0.1)
    np.testing.assert_allclose(-family.log_prob(draws).mean(0), family.entropy(), atol=0.04)


@pytest.mark.parametrize("name", FAMILIES)
def test_gradients_match_finite_differences(name):
    def function(x):
        de.seed(0)
        family = FAMILIES[name](x)
        results = [family.rsample([2]), family.entropy(), family.log_prob([0.5, 0.7])]
        return results if name == "uniform" else [*results, D.kl_divergence(family, FAMILIES[name](x / 2))]

    assert de.autograd.gradcheck(function, [de.to_tensor(values(1, 2), stop_gradient=False)], order=2)


@pytest.mark.parametrize("name", [*FAMILIES, "categorical"])
def test_a_batch_may_be_empty_and_a_program_takes_any(name):
    make = FAMILIES.get(name, D.Categorical)
    program = de.program.record(lambda x: make(x).entropy(), de.to_tensor(values(3, 2), "float32"))
    for rows in (0, 9):
        x = de.to_tensor(values(rows, 2), "float32")
        assert make(x).sample([4]).shape[:2] == [4, rows]
        assert program(x).equal_all(make(x).entropy())


def test_categories_are_drawn_by_the_softmax_and_may_be_masked():
    logits = de.to_tensor([[0, -np.inf, np.log(3), -np.inf], [-np.inf, 5, 5, 5]], "float32", stop_gradient=False)
    family = D.Categorical(logits)
    shares = (family.sample([20_000]).numpy()[..., None] == np.arange(4)).mean(0)
    np.testing.assert_allclose(shares, [[1 / 4, 0, 3 / 4, 0], [0, 1 / 3, 1 / 3, 1 / 3]], rtol=0.05)
    assert family.entropy()[1].item() == pytest.approx(np.log(3))
    assert not D.kl_divergence(family, family).any()
    assert de.grad(family.entropy().sum(), logits)[0].isfinite().all()


def test_categorical_warns_where_its_argument_has_the_other_meaning():
    with pytest.warns(UserWarning, match="negative entries"):
        D.Categorical([-1.0, 3]).log_prob(de.to_tensor([1]))
    with pytest.warns(UserWarning, match="probabilities already"):
        D.Categorical([0.1, 0.9]).sample([1])


def test_the_nearest_registered_divergence_is_used():
    class Narrow(D.Normal):
        pass

    narrow, wide = Narrow(0, 1), D.Normal(1, 1)
    assert D.kl_divergence(narrow, wide).item() == 0.5
    D.register_kl(Narrow, D.Distribution)(lambda p, q: 2 * p.kl_divergence(q))
    assert [D.kl_divergence(*pair).item() for pair in ((narrow, wide), (wide, narrow))] == [1, 0.5]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: D.kl_divergence(D.Normal(0, 1), D.Laplace(0, 1)), NotImplementedError, "Normal and Laplace"),
        (lambda: D.Normal(0, 1).kl_divergence(D.LogNormal(0, 1)), NotImplementedError, "from a LogNormal"),
        (lambda: D.Normal(0, 1).sample([1], seed=3), NotImplementedError, "de.seed"),
        (lambda: D.Categorical([1.0, 2]).rsample(), NotImplementedError, "Categorical.*no rsample"),
        (lambda: D.Categorical([1.0, 2]).probs([0.0]), TypeError, "Categorical.*integers"),
        (lambda: D.Categorical([1.0, 2]).probs([2]), IndexError, "out of bounds"),
        (lambda: D.Normal(de.to_tensor(1j), 1), TypeError, "Normal.*complex"),
        (lambda: D.Normal([0, 1], [1, 2, 3]), ValueError, "Normal.*do not broadcast"),
        (lambda: D.Independent(D.Normal([0], 1), 2), ValueError, "from 1 to 1"),
        (lambda: D.MultivariateNormal([0, 0]), ValueError, "exactly one"),
        (lambda: D.MultivariateNormal([0, 0], [[1]]), ValueError, "2x2"),
    ],
)
def test_misuse_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
