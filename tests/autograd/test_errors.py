"""de.grad and its refusals, error messages, and anomaly mode."""

import sys

import numpy as np
import pytest

import dist_engine as de
from autograd.variables import leaf
from dist_engine import nn

HERE = r"\S*test_errors.py:\d+"


def test_third_derivative_through_a_network():
    model = nn.Sequential(nn.Linear(2, 3), nn.GELU(), nn.LayerNorm(3), nn.Softmax()).astype("float64")
    assert de.autograd.gradcheck(model, [leaf(1, 2)], order=3, atol=1e-4, rtol=1e-3)


def test_traced_gradient_depends_on_its_seed():
    def product(x, seed):
        return de.grad(x.exp(), [x], [seed], create_graph=True)

    assert de.autograd.gradcheck(product, [leaf(2), leaf(2, seed=1)])


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: de.grad(x * 2, [x, leaf(2)]), ValueError, f"{HERE}: input 1 was not used"),
        (lambda x: de.grad(x * 2, [de.ones([2])]), ValueError, "input 0 has stop_gradient=True"),
        (lambda x: de.grad(de.grad(x * x, x), x), ValueError, "needs create_graph=True"),
        (lambda x: de.grad(x * 2, [1.0]), TypeError, f"inputs at {HERE} must be a tensor"),
        (lambda x: de.grad([x, x], x, [x]), ValueError, "2 output.* 1 starting gradient"),
        (lambda x: (x * 2).backward(de.ones([3])), ValueError, r"output's shape \[2\]"),
        (lambda x: x @ leaf(3, 3), ValueError, rf"matmul\(.*2\], float64\[3, 3\]\) at {HERE}"),
        (lambda x: x[5], IndexError, rf"get_item\(float64\[2\]\) at {HERE}"),
        (lambda x: nn.functional.cross_entropy(x[None], de.to_tensor([2])), (IndexError, ValueError), HERE),
        (lambda x: [(y := x.exp()).backward(), y.backward()], RuntimeError, f"{HERE}.*freed the graph through exp"),
        (lambda x: [de.grad(y := x.exp(), x, retain_graph=False), y.backward()], RuntimeError, "freed the graph"),
        (lambda x: [x.register_hook(lambda grad: 1), x.backward()], ValueError, "a hook must return"),
        (lambda x: (x * 2).register_void_hook(print), RuntimeError, "only a leaf"),
        (lambda x: x.to("gpu:7"), (RuntimeError, ValueError), "gpu|GPU"),
    ],
)
def test_misuse_is_named(action, error, message):
    with pytest.raises(error, match=message):
        action(leaf(2))


def test_backward_on_a_constant_warns():
    with pytest.warns(UserWarning, match="does nothing"):
        de.ones([1]).backward()


def test_anomaly_mode_names_the_forward_op():
    x = de.to_tensor([-1.0])
    with de.autograd.detect_anomaly(), pytest.raises(RuntimeError, match=rf"log\(float32\[1\]\) at {HERE} made a NaN"):
        (x * 2).log().exp()
    assert np.isnan(x.log().item())


def test_anomaly_mode_names_the_backward_op_and_its_forward_line():
    x = de.to_tensor([0.0], stop_gradient=False)
    with de.autograd.detect_anomaly():
        root, line = (x * 2).sqrt(), sys._getframe().f_lineno
        loss = root * 0
    with pytest.raises(RuntimeError, match=rf"gradient of sqrt\(\[1\]\) called at \S*test_errors.py:{line} made a NaN"):
        loss.backward()


def test_anomaly_mode_names_a_pylayer():
    class Broken(de.autograd.PyLayer):
        forward = staticmethod(lambda ctx, x: de.to_tensor(np.full(1, np.nan)))

    with de.autograd.detect_anomaly(), pytest.raises(RuntimeError, match=r"Broken.* made a NaN"):
        Broken.apply(leaf(1))
