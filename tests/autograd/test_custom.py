"""PyLayer, registered operators, and gradcheck."""

import numpy as np
import pytest

import dist_engine as de
from autograd.variables import assert_close, leaf
from dist_engine.autograd import PyLayer, gradcheck, operator


def py_layer(forward, backward):
    return type("Custom", (PyLayer,), {"forward": staticmethod(forward), "backward": staticmethod(backward)}).apply


def test_pylayer_with_several_inputs_and_outputs():
    def forward(ctx, a, factor, *, b):
        ctx.save_for_backward(a, None, b)
        ctx.factor, mask = factor, (a > 0).astype(a.dtype)
        ctx.mark_non_differentiable(mask)
        return a.argmax(), a * b, "label", a * factor, mask

    def backward(ctx, d_index, d_product, d_scaled, d_mask):
        a, _, b = ctx.saved_tensor()
        return d_product * b + d_scaled * ctx.factor, d_product * a

    apply = py_layer(forward, backward)
    index, product, label, _, mask = apply(leaf(3), 2.0, b=leaf(3))
    assert (index.stop_gradient, product.stop_gradient, label, mask.stop_gradient) == (True, False, "label", True)
    assert gradcheck(lambda a, b: apply(a, 2.0, b=b), [leaf(3), leaf(3, seed=1)])
    assert gradcheck(lambda a, b: apply(a, 2.0, b=b)[3], [leaf(3), leaf(3, seed=1)])


def test_pylayer_outputs_alias_neither_its_input_nor_each_other():
    x = leaf(2)
    same, first, second = py_layer(lambda ctx, x: (x, (y := x * 1), y), lambda ctx, a, b, c: a + b + c)(x)
    same.scale_(2.0)
    first.scale_(3.0)
    (same + first + second).sum().backward()
    assert_close(second, leaf(2))
    assert x.tolist() == leaf(2).tolist() and x.grad.tolist() == [6, 6]


@pytest.mark.parametrize(
    ("forward", "backward", "message"),
    [
        (lambda ctx, x: x * 2, lambda ctx, grad: (grad, grad), "2 gradient"),
        (lambda ctx, x: x * 2, lambda ctx, grad: grad[:1], r"shape \[2\]"),
        (lambda ctx, x: x * 2, lambda ctx, grad: grad.numpy(), "None or a tensor"),
        (lambda ctx, x: x.add_(1), lambda ctx, grad: grad, "overwrote an input"),
        (lambda ctx, x: ctx.save_for_backward(y := x * 2) or y.add_(1), lambda ctx, _: ctx.saved_tensor(), "by add_"),
    ],
)
def test_pylayer_misuse_is_named(forward, backward, message):
    with pytest.raises((RuntimeError, ValueError), match=f"Custom.*{message}"):
        py_layer(forward, backward)(leaf(2) * 1).sum().backward()


def test_pylayer_refuses_create_graph_only_where_it_is_on_the_path():
    x, w = leaf(2), leaf(2)
    loss = (py_layer(lambda ctx, x: x * 2, lambda ctx, grad: grad * 2)(x) * w * w).sum()
    assert not de.grad(loss, [w], create_graph=True)[0].stop_gradient
    with pytest.raises(RuntimeError, match="Custom is a PyLayer"):
        de.grad(loss, [x], create_graph=True)


@operator
def wave(x, amplitude=1.0, *, frequency=2.0):
    return amplitude * np.sin(frequency * x)


@wave.gradient
def wave_gradient(grad, x, amplitude, frequency):
    return grad * amplitude * frequency * de.cos(frequency * x)


@wave.gradient_of("amplitude")
def wave_amplitude_gradient(grad, x, frequency):
    return grad * wave(x, frequency=frequency)


@pytest.mark.parametrize("shape", [(), (2, 3), (0, 3)])
def test_operator_has_derivatives_of_any_order(shape):
    assert gradcheck(lambda x, a: wave(x, amplitude=a, frequency=3.0), [leaf(*shape), leaf(*shape[1:])], order=3)
    assert gradcheck(wave, [leaf(*shape)], order=2)


def test_operator_on_arrays_gives_an_array():
    result = wave(np.ones(2, "float32"))
    assert isinstance(result, np.ndarray) and result.dtype == "float32"


def test_operator_with_constants_variadic_inputs_and_a_joint_rule():
    @operator(constants=["scale"])
    def total(scale, *parts):
        return scale * sum(parts)

    total.gradient_of("parts")(lambda grad, scale, parts_shape: [grad * scale for _ in parts_shape])
    scale = leaf(2)
    assert gradcheck(lambda a, b: total(scale.detach(), a, 1.0, b), [leaf(2), leaf(3, 2)], order=2)
    total(scale, leaf(2)).sum().backward()
    assert scale.grad is None


def with_rule(rule):
    @operator
    def cube(x):
        return x**3

    if rule is not None:
        cube.gradient(rule)
    return cube


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (None, "no gradient for its input 0"),
        (lambda grad: grad[:2], r"returned shape \[2\] for an input of shape \[3\]"),
        (lambda grad: None, "returned NoneType"),
        (lambda grad: grad.scale_(2.0), "read-only"),
        (lambda grad: grad @ de.ones([5]), "matmul"),
    ],
)
def test_a_broken_rule_is_named_with_the_users_line(rule, message):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=rf"test_custom.py:\d+.*cube\(\[3\]\).*{message}"):
        with_rule(rule)(leaf(3)).sum().backward()


def test_a_rule_in_numpy_gives_one_derivative_and_refuses_the_next():
    cube = with_rule(lambda grad, x: 3 * grad.numpy() * x.numpy() ** 2)
    assert gradcheck(cube, [leaf(3)])
    with pytest.raises(TypeError, match="create_graph cannot follow NumPy"):
        gradcheck(cube, [leaf(3)], order=2)


def test_a_kernel_can_neither_change_nor_alias_its_input():
    @operator
    def passed_on(x, *, overwrite=False):
        return np.negative(x, out=x) if overwrite else x

    x = de.ones([2])
    passed_on(x).zero_()
    with pytest.raises(ValueError, match="read-only"):
        passed_on(x, overwrite=True)
    assert x.tolist() == [1, 1]


def test_an_operator_may_share_a_name_with_a_built_in_one():
    @operator
    def tanh(x):
        return x + 1

    assert (tanh(de.zeros([])).item(), de.tanh(de.zeros([])).item()) == (1, 0)


@pytest.mark.parametrize(
    ("rule", "order"),
    [
        (lambda grad, x: 3.003 * grad * x * x, 1),
        (lambda grad, x: 3 * x * x, 1),
        (lambda grad, x: 3 * grad.abs() * x * x, 1),
        (lambda grad, x: 3 * grad.flip(0) * x * x, 1),
        (lambda grad, x: grad * np.nan, 1),
        (lambda grad, x: 3 * grad * x * x.detach(), 2),
    ],
)
def test_gradcheck_catches_a_wrong_rule(rule, order):
    with pytest.raises(RuntimeError, match=f"derivative {order} for input 0 is wrong"):
        gradcheck(with_rule(rule), [leaf(3)], order=2)


def test_gradcheck_cannot_pass_by_checking_nothing():
    for function, x, order in [(de.argmax, leaf(2), 1), (de.exp, de.ones([2]), 1), (de.exp, leaf(2), 0)]:
        with pytest.raises(ValueError, match="gradcheck"):
            gradcheck(function, [x], order=order)


def test_gradcheck_widens_every_float_input():
    assert gradcheck(de.nn.functional.linear, [de.ones([1, 2]), de.to_tensor([[1.0], [2.0]], stop_gradient=False)])
