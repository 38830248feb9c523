import numpy as np

from parity.awkward import both_ways, forward
from parity.inputs import uniform

LOC, SCALE, VALUE = uniform(2, 3), uniform(2, 3, seed=1) + 1.5, uniform(2, 2, 3, seed=2) / 2 + 0.5
FACTOR = np.tril(uniform(2, 3, 3, seed=3) + 2 * np.eye(3, dtype="float32"))
POSITIVE = FACTOR @ FACTOR.transpose(0, 2, 1)


def described(fw, make, arrays, names, value=VALUE, run=both_ways):
    """Each attribute or method with its gradients, then the shapes and the dtype of draws."""

    def result(name, *parameters):
        found = getattr(make(*parameters), name)
        if name in ("mean", "variance", "stddev"):
            return found * 1
        if name == "kl_divergence":
            return fw.distribution.kl_divergence(make(*parameters), make(*(each * 0.7 for each in parameters)))
        return found() if name == "entropy" else found(fw.to_tensor(value))

    results = {name: run(fw, lambda *x, name=name: result(name, *x), *arrays) for name in names.split()}
    distribution = make(*(fw.to_tensor(array, stop_gradient=False) for array in arrays))
    draws = [distribution.sample(shape) for shape in ([1], [2, 1])]
    return results | {"draws": [[fw.zeros_like(draw), draw.stop_gradient] for draw in draws]}


COMMON = "mean variance entropy log_prob prob kl_divergence"


def case_normal(fw):
    return described(fw, fw.distribution.Normal, [LOC, SCALE], f"{COMMON} probs")


def case_parameters_that_are_no_tensors(fw):
    Normal = fw.distribution.Normal
    made = [Normal(0, 1), Normal([0.0, 1.0], 2.0), Normal(LOC.astype("float64"), [1.0, 2.0, 3.0])]
    return [[each.entropy(), fw.zeros_like(each.sample([2])), str(tuple(each.batch_shape))] for each in made]


def case_log_normal(fw):
    return described(fw, fw.distribution.LogNormal, [LOC, SCALE], f"{COMMON} probs")


def case_laplace(fw):
    # PaddlePaddle crashes in the backward pass of this family, and of the Bernoulli.
    return described(fw, fw.distribution.Laplace, [LOC, SCALE[0]], f"{COMMON} stddev cdf icdf", run=forward)


def case_uniform(fw):
    return described(fw, fw.distribution.Uniform, [LOC - 1, SCALE + 1], "entropy log_prob probs")


def case_bernoulli(fw):
    outcomes = (VALUE > 0.5).astype("float32")
    return described(fw, fw.distribution.Bernoulli, [VALUE[0]], f"{COMMON} cdf", outcomes, forward)


def case_categorical(fw):
    names, make = "entropy log_prob probs kl_divergence", fw.distribution.Categorical
    return [
        described(fw, make, [SCALE[0]], names, np.array([[2, 0], [1, 1]])),
        described(fw, make, [SCALE], names, np.array([2, 0])),
        described(fw, make, [SCALE], names, np.array([[2], [0]])),
        described(fw, make, [VALUE], "entropy kl_divergence"),
    ]


def case_independent(fw):
    def make(loc, scale):
        return fw.distribution.Independent(fw.distribution.Normal(loc, scale), 1)

    return described(fw, make, [LOC, SCALE], "mean variance entropy log_prob prob")


def case_multivariate_normal(fw):
    def of(name):
        return lambda loc, matrix: fw.distribution.MultivariateNormal(loc, **{name: matrix})

    return [
        described(fw, of("covariance_matrix"), [LOC, POSITIVE[0]], "variance entropy log_prob kl_divergence"),
        described(fw, of("precision_matrix"), [LOC[0], POSITIVE], "mean entropy log_prob prob", run=forward),
        described(fw, of("scale_tril"), [LOC, FACTOR], "entropy log_prob"),
    ]
