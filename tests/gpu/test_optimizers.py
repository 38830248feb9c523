import numpy as np
import pytest

import dist_engine as de
from parity.cases.optimizers import METHODS, linear


@pytest.mark.parametrize("name", METHODS)
def test_an_optimizer_with_a_regularizer_trains_as_on_the_cpu(device, name):
    def weight_after_training(place):
        layer = linear(de, regularizer=de.regularizer.L1Decay(0.1)).to(place, "float64")
        optimizer = getattr(de.optimizer, name)(0.1, parameters=layer.parameters(), **METHODS[name][-1])

        def closure():
            optimizer.clear_grad()
            (loss := (layer(de.ones([3, 2], "float64").to(place)) - 1).square().sum()).backward()
            return loss

        for _ in range(2):
            closure()
            optimizer.step(*[closure] * (name == "LBFGS"))
        assert layer.weight.place == de.Place(place)
        return layer.weight.numpy()

    np.testing.assert_allclose(weight_after_training("gpu"), weight_after_training("cpu"), rtol=1e-7)
