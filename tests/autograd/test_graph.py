"""Linking, walking and freeing the graph; hooks; modes."""

import gc
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dist_engine as de
from autograd.variables import leaf
from dist_engine import nn


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


STEPS = {
    "add": lambda a, b: a + b,
    "multiply": lambda a, b: a * b.tanh(),
    "matmul": lambda a, b: (a @ b.T).sin(),
    "broadcast": lambda a, b: a - b.mean(axis=0),
    "concat": lambda a, b: de.concat([a.split(2)[1], b[:1]]),
    "view": lambda a, b: a.T,
    "add_": lambda a, b: (a * 1).add_(b),
    "multiply_ a view": lambda a, b: ((c := a * 1)[0].multiply_(b[1].tanh()), c)[1],
    "softmax": lambda a, b: nn.functional.softmax(a) * b,
}


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=7))
def test_random_graphs_have_right_first_and_second_derivatives(steps):
    def function(*values):
        values = list(values)
        for name, first, second in steps:
            values.append(STEPS[name](values[first % len(values)], values[second % len(values)]))
        return values[-2:]

    assert de.autograd.gradcheck(function, [leaf(2, 2), leaf(2, 2, seed=1)], order=2, atol=1e-5)


def test_nothing_is_linked_or_computed_for_inputs_that_need_no_gradient():
    @de.autograd.operator
    def product(x, y):
        return x * y

    product.gradient_of("x")(lambda grad: pytest.fail("x needs no gradient"))
    product.gradient_of("y")(lambda grad, x: grad * x)
    data, weight = de.ones([2], "float64"), leaf(2)
    assert product(data, data).node is None
    product(data, weight).sum().backward()
    assert weight.grad.tolist() == [1, 1] and weight.grad.name == f"{weight.name}@GRAD"


def test_gradients_share_no_memory():
    a, b, seed = leaf(2), leaf(2), de.ones([2], "float64")
    for _ in range(2):
        (a + b).backward(seed)
    a.grad.scale_(5.0)
    assert (a.grad.tolist(), b.grad.tolist(), seed.tolist()) == ([10, 10], [2, 2], [1, 1])


def test_a_gradient_has_its_variables_dtype():
    x = de.to_tensor([1.0], stop_gradient=False)
    x.register_hook(lambda grad: grad.astype("float64"))
    (x * leaf(3)).sum().backward()
    assert x.grad.dtype == "float32"


def test_a_gradient_can_live_in_anothers_buffer():
    layer = nn.Linear(2, 2)
    optimizer = de.optimizer.SGD(0.0, parameters=layer.parameters())
    for passes in (1, 2, 1):
        optimizer.step()
        optimizer.clear_grad()
        for _ in range(passes):
            layer(de.ones([1, 2])).sum().backward()
        assert layer.weight.grad.tolist() == [[passes] * 2] * 2
    assert np.shares_memory(layer.weight.grad.array, layer.weight.slot.bucket.gradients)


def test_sparse_gradients_stay_sparse_until_a_dense_one_joins():
    table = nn.Embedding(4, 1, sparse=True)
    (table(de.to_tensor([1, 1])).sum() + table(de.to_tensor([3])).sum()).backward()
    assert table.weight.grad.merged().rows.tolist() == [1, 3]
    table.weight.sum().backward()
    assert table.weight.grad.tolist() == [[1], [3], [1], [2]]


def test_a_leaf_passes_its_stages_in_order():
    x, events = leaf(1), []
    x.register_void_hook(lambda: events.append(("stored", x.grad.item())))
    x.register_hook(lambda grad: events.append(("summed", grad.item())) or grad * 10)
    once = x.register_hook(lambda grad: once.remove() and None)
    for _ in range(2):
        (x * 2 + x).backward()
    assert events == [("summed", 3), ("stored", 30), ("summed", 3), ("stored", 60)]
    de.grad(x * 2, [x])
    assert events[4:] == [("summed", 2)]


def test_a_hook_that_writes_to_its_gradient_reaches_no_sibling():
    a, b = leaf(2), leaf(2)
    a.register_hook(lambda grad: grad.scale_(0.0))
    (a + b).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([0, 0], [1, 1])


def test_retained_gradient_follows_hooks_and_writes():
    y = leaf(2) * 1
    y.retain_grads()
    y.scale_(3.0)
    y.register_hook(lambda grad: grad * 2)
    y.sum().backward()
    assert y.grad.tolist() == [2, 2]


def test_a_nested_backward_that_frees_the_outer_graph_is_refused():
    shared = leaf(2).exp()
    y = shared * 2
    y.register_hook(lambda grad: shared.backward())
    with pytest.raises(RuntimeError, match="freed the graph through exp"):
        y.sum().backward()


def test_a_failed_backward_leaves_the_engine_usable():
    x = leaf(2)
    y = x * 2
    y.register_hook(lambda grad: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        y.sum().backward()
    (x * 3).sum().backward()
    assert de.is_grad_enabled() and x.grad.tolist() == [3, 3]


def test_grad_mode_is_per_thread():
    x, seen = leaf(1), []
    with de.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).stop_gradient))
        thread.start()
        thread.join()
        with de.enable_grad():
            seen.append((x * 2).stop_gradient)
        seen.append((x * 2).stop_gradient)
    assert seen == [False, False, True]


def test_a_mode_can_be_reused_and_does_not_leak_from_a_generator():
    mode = de.no_grad()

    @mode
    def modes():
        yield de.is_grad_enabled()
        yield de.is_grad_enabled()

    assert [(inside, de.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2
    with mode, mode:
        assert not de.is_grad_enabled()
    assert de.is_grad_enabled()


@pytest.mark.slow
def test_a_long_chain_is_freed_without_recursion(no_collector):
    x = leaf(1)
    y = -x
    first = weakref.ref(y.node)
    for _ in range(99_999):
        y = -y
    y.backward(retain_graph=True)
    del y
    assert first() is None and x.grad.item() == 1


def test_an_op_keeps_only_what_its_rule_needs(no_collector):
    a, b = leaf(3) * 2, leaf(3) * 3
    arrays = [weakref.ref(a.array), weakref.ref(b.array)]
    loss = (a + 1).sum() + b.log().sum()
    del a, b
    assert [array() is None for array in arrays] == [True, False] and not loss.stop_gradient


def test_activations_are_freed_as_backward_proceeds(no_collector):
    y, arrays, alive = leaf(3), [], []
    for _ in range(5):
        y = y.tanh()
        arrays.append(weakref.ref(y.array))
        y.register_hook(lambda grad: alive.append(sum(array() is not None for array in arrays)))
    y = y.sum()
    y.backward()
    assert alive == [5, 4, 3, 2, 1]


@pytest.mark.slow
def test_memory_is_flat_over_1000_steps(no_collector):
    class Halved(de.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x, output := x / 2)
            return output

        backward = staticmethod(lambda ctx, grad: grad / 2)

    layer, x = nn.Linear(4, 4), de.ones([8, 4])
    optimizer = de.optimizer.SGD(0.01, parameters=layer.parameters())

    def steps(count):
        for _ in range(count):
            hidden = Halved.apply(de.autograd.recompute(layer, x))
            hidden[0].scale_(0.5)
            hidden.retain_grads()
            loss = hidden.square().sum()
            de.grad(loss, [hidden], create_graph=True)[0].sum().backward()
            optimizer.step()
            optimizer.clear_grad()

    steps(20)
    gc.collect()
    before = len(gc.get_objects())
    steps(1000)
    # Every tensor, node and edge is an object that the collector lists, so one leak a step would add 1,000.
    assert len(gc.get_objects()) - before < 200 and gc.collect() == 0


def test_alive_var_names():
    with pytest.raises(RuntimeError, match="debug mode"):
        de.alive_var_names()
    de.set_debug_mode(True)
    try:
        kept = de.ones([1])
        dropped = (kept + 1).name
        assert kept.name in de.alive_var_names() and dropped not in de.alive_var_names()
    finally:
        de.set_debug_mode(False)
