"""Kernels whose work is divided among threads."""

import os
import threading

import numpy as np
import pytest
import threadpoolctl

import dist_engine as de
from dist_engine_ops.core import threads
from operators.sampling import values
from operators.test_registry import TOLERANCES, calls, converted, differentiable_outputs, tensors


@pytest.fixture
def three_threads(monkeypatch):
    """With every piece of work thought large enough to divide."""
    monkeypatch.setattr(threads, "LEAST_WORK", 1)
    monkeypatch.setattr(threads, "SMALL_PRODUCT", 0)
    with threadpoolctl.threadpool_limits(3):
        yield


def outputs_and_gradients(op, call):
    inputs = converted(call.inputs, "float32")
    if not op.differentiable:
        return op.run(inputs, call.attributes)
    inputs = tensors(op, inputs)
    outputs = differentiable_outputs(op, inputs, call.attributes)
    varied = [value for value in inputs if isinstance(value, de.Tensor) and not value.stop_gradient]
    seeds = [de.to_tensor(values(*output.shape, low=-0.9), "float32") for output in outputs]
    return [each.numpy() for each in (*outputs, *de.grad(outputs, varied, seeds))]


@pytest.mark.parametrize(("op", "call"), calls(lambda op: op.fast_kernel or op.name == "matmul"))
def test_three_threads_give_one_threads_result(op, call, request):
    expected = outputs_and_gradients(op, call)
    request.getfixturevalue("three_threads")
    for got, wanted in zip(outputs_and_gradients(op, call), expected, strict=True):
        np.testing.assert_allclose(got, wanted, strict=True, **TOLERANCES["float32"])


def threads_used():
    return threads.by_rows(lambda rows: (threading.get_ident(), rows.tolist()), [np.arange(7)])


def test_each_thread_gets_its_own_rows(three_threads):
    identities, parts = zip(*threads_used(), strict=True)
    assert (len(set(identities)), parts) == (3, ([0, 1], [2, 3], [4, 5, 6]))
    with threadpoolctl.threadpool_limits(1):
        assert threads_used() == [(threading.get_ident(), list(range(7)))]


@pytest.mark.parametrize("shapes", [((50, 9), (9, 4)), ((4, 9), (9, 50)), ((5, 4, 9), (5, 9, 6)), ((1, 9), (9, 1))])
def test_a_product_is_divided_and_leaves_blas_as_it_was(three_threads, shapes):
    x, y = (values(*shape) for shape in shapes)
    np.testing.assert_allclose(threads.product(x, y), x @ y, atol=1e-12, strict=True)
    assert threads.count() == 3


def test_a_helpers_error_reaches_the_caller(three_threads):
    with pytest.raises(ZeroDivisionError):
        threads.by_rows(lambda rows: 1 / (int(rows[0]) - 2), [np.arange(3)])
    assert len(threads_used()) == 3


@pytest.mark.processes
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_starts_helpers_of_its_own(three_threads):
    threads_used()
    if (child := os.fork()) == 0:
        threading.Timer(20, os._exit, [2]).start()
        os._exit(len(threads_used()) != 3)
    assert os.waitpid(child, 0)[1] == 0
