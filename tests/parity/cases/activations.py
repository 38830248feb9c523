import numpy as np

from parity.inputs import output_and_gradients, uniform

POINTS = np.array([-80, -20, -3, -0.5, 0, 0.5, 3, 19, 21, 90], "float32")
SPECIAL = np.array([np.nan, np.inf, -np.inf, 1], "float32")


def elementwise(fw):
    F = fw.nn.functional
    return {
        "relu": F.relu,
        "leaky_relu": F.leaky_relu,
        "gelu": F.gelu,
        "gelu_tanh": lambda x: F.gelu(x, True),
        "silu": F.silu,
        "sigmoid": F.sigmoid,
        "tanh": F.tanh,
        "softplus": F.softplus,
        "steep_softplus": lambda x: F.softplus(x, 2, 3),
    }


def case_values_and_slopes(fw):
    return {name: output_and_gradients(fw, function, POINTS) for name, function in elementwise(fw).items()}


def case_infinities_and_nan(fw):
    # Paddle's relu turns NaN into 0.
    return {name: function(fw.to_tensor(SPECIAL[name == "relu" :])) for name, function in elementwise(fw).items()}


def case_scalars_empty_batches_and_float64(fw):
    arrays = np.float32(0.3), uniform(0, 3), uniform(2).astype("float64")
    return {name: [function(fw.to_tensor(x)) for x in arrays] for name, function in elementwise(fw).items()}


def case_transposed_input(fw):
    return output_and_gradients(fw, lambda x: fw.nn.functional.gelu(x.transpose([1, 0])[::2], True), uniform(2, 3))


def case_softmax_axes(fw):
    F = fw.nn.functional
    return [
        output_and_gradients(fw, lambda x, function=function, axis=axis: function(x * 3 + 100, axis), uniform(2, 3, 2))
        for function in (F.softmax, F.log_softmax)
        for axis in (0, -2, 2)
    ]


def case_softmax_corners(fw):
    F, masked = fw.nn.functional, np.array([[0, -np.inf, 1], [2, 2, 2]], "float32")
    return [
        output_and_gradients(fw, F.softmax, masked),
        output_and_gradients(fw, F.softmax, uniform(1, 19) * 9),
        F.softmax(fw.to_tensor(2.0)),
        F.log_softmax(fw.to_tensor(2.0)),
        F.softmax(fw.to_tensor(uniform(0, 3))),
        F.softmax(fw.to_tensor(uniform(3)), dtype="float64"),
        F.log_softmax(fw.to_tensor(uniform(3)), -1, "float64"),
    ]


def case_layers(fw):
    nn = fw.nn
    layers = [nn.ReLU(), nn.LeakyReLU(0.3), nn.GELU(), nn.GELU(True), nn.Silu(), nn.Tanh(), nn.Sigmoid()]
    layers += [nn.Softplus(2, 1), nn.Softmax(0), nn.LogSoftmax(), nn.Identity(), nn.Flatten(0)]
    return [layer(fw.to_tensor(uniform(2, 2) * 3)) for layer in layers]
