"""Probability distributions."""

from dist_engine.distribution.base import Distribution, Independent, kl_divergence, register_kl
from dist_engine.distribution.continuous import Laplace, LogNormal, MultivariateNormal, Normal, Uniform
from dist_engine.distribution.discrete import Bernoulli, Categorical

__all__ = [
    "Bernoulli",
    "Categorical",
    "Distribution",
    "Independent",
    "Laplace",
    "LogNormal",
    "MultivariateNormal",
    "Normal",
    "Uniform",
    "kl_divergence",
    "register_kl",
]
