import numpy as np

from parity.inputs import output_and_gradients, uniform
from parity.layer_probes import state_shapes, through


def case_linear(fw):
    nn = fw.nn
    return [
        through(fw, nn.Linear(3, 2), uniform(2, 1, 3)),
        through(fw, nn.Linear(3, 2, bias_attr=False), uniform(3)),
        output_and_gradients(
            fw, lambda x, w: nn.functional.linear(x.transpose([1, 0]), w), uniform(3, 2), uniform(3, 1)
        ),
        nn.Linear(3, 2)(fw.zeros([0, 3])),
    ]


def case_dropout_where_nothing_is_random(fw):
    F, x, layer = fw.nn.functional, fw.to_tensor(uniform(1, 3)), fw.nn.Dropout(0.25, mode="downscale_in_infer")
    layer.eval()
    return [F.dropout(x, 0), F.dropout(x, 1), F.dropout(x, training=False), layer(x)]


def case_dropout_axis(fw):
    fw.seed(0)
    masks = [fw.nn.functional.dropout(fw.ones([20, 20, 20]), 0.5, axis).numpy() for axis in (1, [0, 2])]
    return [[np.unique(mask), [bool(np.ptp(mask, axis).any()) for axis in range(3)]] for mask in masks]


def case_containers(fw):
    nn = fw.nn
    layers = nn.LayerList([nn.Linear(1, size) for size in (1, 2, 3)])
    layers.insert(1, nn.Linear(1, 4))
    del layers[0]
    layers[-1] = nn.Linear(1, 5)
    named = nn.Sequential(("first", nn.Linear(1, 2)), ("second", nn.Linear(2, 3)))
    parameters = nn.ParameterList([named.create_parameter([2])])
    parameters.append(named.create_parameter([3]))
    return [
        [state_shapes(each) for each in (layers, layers[1:], named, named["second"], named[-2], parameters)],
        [len(layers), len(named), len(parameters), parameters[1].shape],
    ]


def case_names_and_order(fw):
    class Tied(fw.nn.Layer):
        def __init__(self):
            super().__init__()
            self.inner = fw.nn.Sequential(fw.nn.Linear(2, 2), fw.nn.Sequential(fw.nn.Tanh()))
            self.register_buffer("kept", fw.ones([1]))
            self.register_buffer("scratch", fw.ones([1]), persistable=False)
            self.scale = self.create_parameter([1])
            self.head = fw.nn.Linear(2, 2)
            self.head.weight = self.inner[0].weight
            self.again = self.head

    layer, visited = Tied(), []
    layer.apply(lambda each: visited.append(type(each).__name__))
    listings = layer.named_parameters("model"), layer.named_buffers(), layer.named_sublayers(include_self=True)
    return [state_shapes(layer), visited, [[name for name, _ in listing] for listing in listings]]


def case_forward_hooks(fw):
    layer, x = fw.nn.Identity(), fw.ones([1])
    layer.register_forward_pre_hook(lambda _, inputs: inputs[0] + 1)
    layer.register_forward_pre_hook(lambda _, inputs: (inputs[0] * 3,))
    handle = layer.register_forward_post_hook(lambda _, inputs, output: output + inputs[0] * 10)
    hooked = layer(x)
    handle.remove()
    return [hooked, layer(x)]


def case_gradient_clipping(fw):
    def step(clip):
        layer = fw.nn.LayerNorm(3)
        layer(fw.to_tensor(uniform(2, 3))).sum().backward()
        fw.optimizer.SGD(1.0, layer.parameters(), grad_clip=clip).step()
        return layer.parameters()

    return [step(fw.nn.ClipGradByGlobalNorm(0.5)), step(fw.nn.ClipGradByValue(1.0, -0.2))]


def spread(parameter):
    """The deviation and the median magnitude, as logarithms so small that the tolerance on them is about 2%."""
    values = parameter.numpy()
    return np.log([values.std(), np.median(np.abs(values))]) / 1000


def case_initializers(fw):
    fw.seed(0)
    layer, made = fw.nn.Layer(), fw.nn.initializer
    initializers = [
        made.Uniform(-2, 5),
        made.Normal(1, 3),
        made.TruncatedNormal(1, 2, -1, 4),
        made.XavierUniform(fan_in=5),
        made.XavierNormal(gain=2),
        made.KaimingUniform(None, 0.5, "leaky_relu"),
        made.KaimingNormal(mode="fan_out"),
        made.KaimingNormal(7, nonlinearity="tanh"),
    ]
    shapes = [600, 200], [200, 60, 3, 3]
    return [
        [spread(layer.create_parameter(shape, default_initializer=each)) for each in initializers for shape in shapes],
        [layer.create_parameter([2], each) for each in (made.Constant(3), made.Assign(uniform(2)))],
    ]


def case_default_initial_values(fw):
    fw.seed(0)
    nn = fw.nn
    layers = [nn.Linear(600, 200), nn.Embedding(600, 200), nn.Conv1D(200, 400, 3, groups=2), nn.Conv2D(60, 200, 3)]
    layers += [nn.Conv2DTranspose(60, 200, 3), nn.LSTM(300, 100), nn.GRU(300, 130), nn.MultiHeadAttention(350, 2)]
    constant = nn.LayerNorm(1), nn.GroupNorm(1, 1), nn.BatchNorm2D(1)
    return [[spread(layer.parameters()[0]) for layer in layers], [dict(layer.state_dict()) for layer in constant]]
