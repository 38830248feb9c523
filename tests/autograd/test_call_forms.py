"""Where PaddlePaddle crashes, or differs from what is released."""

import pytest

import dist_engine as de


def leaf(*shape):
    return de.to_tensor(de.arange(1.0, 1 + de.ones(shape).size).reshape(shape), stop_gradient=False)


def test_no_grad_vars_block_one_output_of_an_operator():
    x = leaf(2)
    first, second = x.split(2)
    assert de.grad(first * second, x, no_grad_vars=first)[0].tolist() == [0, 1]


def test_an_input_behind_no_grad_vars_has_no_slope():
    x = leaf(2)
    y = x * 2
    assert [slope.tolist() for slope in de.grad(y * y, [y, x], no_grad_vars=[y])] == [[4, 8], [0, 0]]
    assert de.grad(y * y, x, allow_unused=True, no_grad_vars=[y]) == [None]


def test_a_retained_gradient_adds_up_over_backward_passes_only():
    x = leaf(1)
    y = x * 2
    y.retain_grads()
    loss = y * 3
    de.grad(loss, x)
    assert y.grad is None
    loss.backward(retain_graph=True)
    loss.backward()
    assert y.grad.tolist() == [6]


def test_a_jacobian_can_be_differentiated():
    assert de.autograd.gradcheck(lambda x: de.autograd.jacobian(x * x.sin().sum(), x), [leaf(2)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: de.grad(x, x, no_grad_vars=[1]), "no_grad_vars .* must be a tensor"),
        (lambda x: de.autograd.jacobian(x, x), "jacobian .* takes numbers or vectors"),
        (lambda x: de.autograd.jacobian(x, x, batch_axis=1), "jacobian .* batch_axis=1"),
        (lambda x: de.autograd.jacobian(x[:1], x, batch_axis=0), "jacobian .* equal batches"),
        (lambda x: de.autograd.jacobian(x * 1j, x, batch_axis=0), "jacobian .* needs real ys"),
        (lambda x: de.autograd.jacobian(x, x.detach(), batch_axis=0), "jacobian .* stop_gradient=False"),
        (lambda x: de.autograd.hessian(x, x, batch_axis=0), "hessian .* one for each sample"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(leaf(2, 2))
