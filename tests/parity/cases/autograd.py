"""The engine's behaviour, where PaddlePaddle has an opinion."""

from parity.inputs import uniform, variable


def leaf(fw, *shape, seed=0):
    return variable(fw, uniform(*shape, seed=seed))


def refused(action):
    try:
        action()
    except (RuntimeError, ValueError):
        return True
    return False


def case_stop_gradient_is_inferred(fw):
    x, data = leaf(fw, 2), fw.ones([2])
    results = [x + data, data * 2, x > 0, x.argmax(), x.detach(), x.clone(), x[0], x.astype("float64")]
    return [[result.stop_gradient, result.is_leaf] for result in results]


def case_a_result_can_become_a_leaf(fw):
    y = fw.ones([2]) * 3
    y.stop_gradient = False
    (y * y).sum().backward()
    return [y.is_leaf, y.grad]


def case_stop_gradient_holds_from_when_it_is_set(fw):
    x, w = leaf(fw, 2), leaf(fw, 2, seed=1)
    y = x * 2
    earlier = y * 3
    y.stop_gradient = True
    (earlier + y * w).sum().backward()
    return [x.grad, w.grad]


def case_freezing_a_leaf_after_forward(fw):
    x, w = leaf(fw, 2), leaf(fw, 2, seed=1)
    loss = (x * w).sum()
    w.stop_gradient = True
    loss.backward()
    return [x.grad, w.grad]


def case_backward_from_several_roots_with_seeds(fw):
    x = leaf(fw, 3)
    y = x * x
    fw.autograd.backward([y, y.exp(), x * 2], [fw.to_tensor(uniform(3, seed=1)), None, None])
    return x.grad


def case_retained_interior_gradient_accumulates(fw):
    x = leaf(fw, 3)
    kept, dropped = x * 2, x * 3
    kept.retain_grads()
    loss = (kept * dropped).sum()
    loss.backward()
    return [kept.grad, dropped.grad]


def case_hooks_apply_under_grad(fw):
    x = leaf(fw, 3)
    y = x * x
    y.register_hook(lambda grad: grad * 2)
    return [fw.grad(y.sum(), [x])[0], x.grad]


def case_leaf_hook_leaves_the_stored_gradient_alone(fw):
    x = leaf(fw, 3)
    handle = x.register_hook(lambda grad: grad * 10)
    x.sum().backward()
    x.sum().backward()
    return [x.grad, handle.remove(), handle.remove()]


def case_hook_needs_a_gradient(fw):
    return refused(lambda: fw.ones([2]).register_hook(print))


def case_versions_are_shared(fw):
    y = leaf(fw, 2, 2) * 1
    aliases, copy = [y.detach(), y.reshape([4])], y.clone()
    y.scale_(2.0)
    return [[alias.inplace_version - y.inplace_version for alias in aliases], copy.inplace_version, aliases]


def case_a_write_through_detach_is_noticed(fw):
    y = leaf(fw, 3).exp()
    y.detach().scale_(2.0)
    return refused(y.sum().backward)


def case_chain_of_inplace_ops(fw):
    x, w = leaf(fw, 3), leaf(fw, 3, seed=1)
    y = (x * 1).add_(w).scale_(3.0, 1.0).subtract_(x)
    (y * y).sum().backward()
    return [y, x.grad, w.grad]


def case_assignment_into_a_constant(fw):
    x, buffer = leaf(fw, 3), fw.zeros([2, 3])
    buffer[0] = x
    buffer[:, 1] = 5.0
    buffer[1, ::2] = x[:2] * 2
    (buffer * buffer).sum().backward()
    return [buffer, buffer.stop_gradient, x.grad]


def case_third_derivative(fw):
    x = leaf(fw, 3)
    results = [(x * x * x * x + fw.tanh(x)).sum()]
    for _ in range(3):
        results.append(fw.grad(results[-1].sum(), [x], create_graph=True)[0])
    return results


def case_grad_of_an_interior_and_its_ancestor(fw):
    x = leaf(fw, 3)
    y = x * x
    return fw.grad([y * x], [y, x], [fw.to_tensor(uniform(3, seed=2))])


def case_grad_keeps_the_graph(fw):
    x = leaf(fw, 3)
    loss = (x * x).sum()
    (traced,), (plain,) = fw.grad(loss, [x], create_graph=True), fw.grad(loss, [x])
    return [traced.stop_gradient, plain.stop_gradient, refused(lambda: fw.grad(loss, [x]))]


def case_pylayer_with_a_list_a_number_and_a_constant(fw):
    class Weighted(fw.autograd.PyLayer):
        @staticmethod
        def forward(ctx, parts, factor, shift):
            ctx.factor = factor
            return parts[0] * factor + parts[1] + shift

        @staticmethod
        def backward(ctx, grad):
            return [grad * ctx.factor, grad], None

    a, b = leaf(fw, 2), leaf(fw, 2, seed=1)
    output = Weighted.apply([a, b], 3.0, fw.ones([2]))
    output.sum().backward()
    return [output, a.grad, b.grad]


def case_no_grad_on_a_generator(fw):
    x = leaf(fw, 2)

    @fw.no_grad()
    def doubles():
        yield x * 2

    return [value.stop_gradient for value in doubles()]
