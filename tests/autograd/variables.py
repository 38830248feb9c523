import numpy as np

import dist_engine as de


def leaf(*shape, seed=0):
    return de.to_tensor(np.random.default_rng(seed).uniform(-1, 1, shape), stop_gradient=False)


def assert_close(got, expected):
    np.testing.assert_allclose(np.asarray(got), np.asarray(expected), rtol=1e-5, atol=1e-7)
