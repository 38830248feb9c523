"""Inputs and probes that work alike in both frameworks."""

import numpy as np


def uniform(*shape, seed=0):
    """RandomState, because its stream never changes between NumPy releases."""
    return np.asarray(np.random.RandomState(seed).uniform(-1, 1, shape), "float32")


def variable(fw, array):
    return fw.to_tensor(array, stop_gradient=array.dtype.kind != "f")


def output_and_gradients(fw, function, *arrays):
    """`function` of the arrays, then their gradients when each output element has a weight of its own."""
    inputs = [variable(fw, np.asarray(array)) for array in arrays]
    output = function(*inputs)
    if output.stop_gradient:
        return [output]
    (output * fw.to_tensor(uniform(*output.shape, seed=99)).astype(output.dtype)).sum().backward()
    return [output, *(x.grad for x in inputs)]


def with_fixed_weights(layer):
    trainable = sorted((name, value) for name, value in layer.named_parameters() if not value.stop_gradient)
    for seed, (_, parameter) in enumerate(trainable, start=200):
        parameter.set_value(uniform(*parameter.shape, seed=seed) / 2)
    return layer
