import numpy as np

from parity.inputs import output_and_gradients, uniform, with_fixed_weights
from parity.layer_probes import state_shapes, through


def case_weight_norm(fw):
    nn, results = fw.nn, []
    for dim in (0, 1, 2, -1, -2, None):
        layer = nn.utils.weight_norm(with_fixed_weights(nn.Conv1D(2, 3, 2)), dim=dim)
        results += [layer.weight_g.numpy().copy(), state_shapes(layer)]
        layer.weight_g.set_value(uniform(*layer.weight_g.shape))
        results += [output_and_gradients(fw, layer, uniform(1, 2, 2)), layer.weight_g.grad, layer.weight_v.grad]
    nn.utils.remove_weight_norm(layer)
    bias = nn.utils.weight_norm(nn.Linear(2, 2, bias_attr=nn.initializer.Constant(-2.0)), "bias")
    return [*results, layer.weight, state_shapes(layer), bias.bias_g.numpy().copy(), through(fw, bias, uniform(1, 2))]


def spectral(fw, layer, x, **options):
    fw.nn.utils.spectral_norm(layer, **options)
    for vector in (layer.weight_u, layer.weight_v):
        vector.set_value(uniform(*vector.shape, seed=5))
    results = through(fw, layer, x)
    layer.eval()
    return [results, layer(fw.to_tensor(x)), layer.weight_u, layer.weight_v, state_shapes(layer)]


def case_spectral_norm(fw):
    nn = fw.nn
    return [
        spectral(fw, nn.Linear(3, 2), uniform(2, 3)),
        spectral(fw, nn.Conv2D(2, 3, 1), uniform(1, 2, 1, 1), n_power_iterations=3),
        spectral(fw, nn.Conv2DTranspose(1, 2, 2), uniform(1, 1, 1, 1)),
        spectral(fw, nn.Conv1D(2, 1, 3), uniform(1, 2, 3), dim=2),
    ]


def with_gradients(fw):
    layer = with_fixed_weights(fw.nn.Linear(3, 2))
    (layer(fw.to_tensor(uniform(2, 3) * 4)) ** 2).sum().backward()
    return layer


def case_clip_grad(fw):
    utils, results = fw.nn.utils, []
    for limit, order in ((0.5, 2), (0.5, 1), (0.5, np.inf), (100, 2)):
        layer = with_gradients(fw)
        results += [utils.clip_grad_norm_(layer.parameters(), limit, order), layer.weight.grad, layer.bias.grad]
    layer = with_gradients(fw)
    results += [utils.clip_grad_norm_(layer.bias, 0.1), utils.clip_grad_value_(layer.weight, 0.7)]
    return [*results, layer.weight.grad, layer.bias.grad]


def case_parameters_as_a_vector(fw):
    utils, layer = fw.nn.utils, with_fixed_weights(fw.nn.Linear(3, 2))
    vector = utils.parameters_to_vector(layer.parameters())
    utils.vector_to_parameters(fw.to_tensor(uniform(9)), layer.parameters())
    return [vector, vector.stop_gradient, layer.weight, layer.bias]


def case_clip_each_gradient_by_its_norm(fw):
    results = []
    for limit in (0.5, 8.0):
        layer = with_gradients(fw)
        fw.optimizer.SGD(1.0, layer.parameters(), grad_clip=fw.nn.ClipGradByNorm(limit)).step()
        results += layer.parameters()
    return results
