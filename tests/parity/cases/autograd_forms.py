"""The further arguments of `grad`, retained gradients and Jacobians."""

from parity.cases.autograd import leaf


def case_no_grad_vars(fw):
    x, w = leaf(fw, 2), leaf(fw, 2, seed=1)
    a, b = x * 2, x * w
    loss = (a * b + x).sum()
    choices = [a, [a, b], {b}, (w,), [fw.ones([2])], []]
    return [fw.grad(loss, x, None, True, False, True, False, constants) for constants in choices]


def case_no_grad_vars_hold_for_one_call(fw):
    x = leaf(fw, 2)
    square = x * x
    (slope,) = fw.grad((square * x).sum(), x, create_graph=True, no_grad_vars=square)
    return [slope, fw.grad(slope.sum(), x)]


def case_hooks_run_in_the_order_of_registration(fw):
    x = leaf(fw, 2)
    y = x * x
    for tensor in (x, y):
        tensor.register_hook(lambda grad: grad * 2)
        tensor.register_hook(lambda grad: grad + 1)
        tensor.retain_grads()
    y.sum().backward()
    return [x.grad, y.grad]


def case_retain_grads_without_a_gradient(fw):
    data, y = fw.ones([2]), leaf(fw, 2) * 2
    y.stop_gradient = True
    data.retain_grads()
    y.retain_grads()
    y.stop_gradient = False
    (y * y * data).sum().backward()
    return [data.grad, y.grad]


def case_jacobian(fw):
    x, unused, batch = leaf(fw, 3), leaf(fw, 2), leaf(fw, 2, 3)
    rows = fw.autograd.jacobian((x[:2] * x[1:], (x * x).sum()), (x, unused))
    batched = fw.autograd.jacobian(batch[:, :2] * batch[:, 1:], batch, batch_axis=0)
    return [[[block[:] for block in row] for row in rows], batched[:], batched[:, 1, 2]]


def case_hessian(fw):
    x, y, batch = leaf(fw, 2), leaf(fw, 3, seed=1), leaf(fw, 2, 3)
    rows = fw.autograd.hessian((x * x).sum() * (y * y).sum(), (x, y))
    batched = fw.autograd.hessian((batch * batch).sum(1, keepdim=True) * batch[:, :1], batch, batch_axis=0)
    return [[[block[:] for block in row] for row in rows], batched[:]]
