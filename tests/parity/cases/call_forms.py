from collections import OrderedDict
from functools import partial

import numpy as np

from parity.awkward import CUBE, MATRIX
from parity.inputs import with_fixed_weights


def keys_of(layer):
    return list(layer.state_dict())


def case_keyword_aliases(fw):
    x, cube, nn = fw.to_tensor(MATRIX), fw.to_tensor(CUBE), fw.nn
    return [
        fw.sum(input=x, dim=1, keepdim=True),
        x.mean(dim=0),
        fw.add(input=x, other=x),
        fw.pow(x, exponent=2),
        fw.concat(tensors=[x, x], dim=1),
        fw.flatten(input=cube, start_dim=0, end_dim=1),
        x.unsqueeze(dim=1).squeeze(dim=1),
        fw.tile(x, dims=[2, 1]),
        fw.full(size=[2], fill_value=1.5),
        fw.eye(n=2, m=3),
        fw.linspace(0, end=1, steps=3),
        fw.linalg.norm(A=x, ord=1, dim=1),
        fw.fft.irfft(input=fw.fft.rfft(x, dim=0), dim=0),
        nn.functional.softmax(input=x, dim=0),
        nn.functional.cross_entropy(x, target=fw.to_tensor([0, 2])),
        nn.LayerNorm(3, eps=1e-3)(x / 50),
        nn.functional.normalize(input=x, dim=0, eps=3.0),
    ]


def case_names_of_operations(fw):
    x, nn = fw.to_tensor(MATRIX), fw.nn
    return [
        fw.exp(x, name="a"),
        fw.add(x, x, None),
        fw.subtract(x, x / 2, "by position"),
        x.reshape([3, 2], name="b"),
        nn.functional.relu(x, name=None),
        nn.ReLU("c")(x),
        nn.ReLU(True)(x),
        nn.Softmax(0, name="d")(x),
        with_fixed_weights(nn.Linear(3, 1, name="e"))(x),
    ]


def case_parameters_and_their_names(fw):
    nn = fw.nn
    layer = nn.Linear(2, 2, fw.ParamAttr("given", nn.initializer.Constant(2.0), 0.5, None, False))
    free = fw.create_parameter([2], "float64", is_bias=True)
    copied = nn.Parameter(fw.to_tensor(MATRIX))
    return [
        [layer.weight, layer.weight.name, layer.weight.stop_gradient, layer.weight.optimize_attr["learning_rate"]],
        [layer.full_name().rstrip("0123456789"), layer.bias.name.removeprefix(layer.full_name())],
        [each.full_name().rstrip("0123456789") for each in (nn.Conv2DTranspose(1, 1, 1), nn.PReLU(), nn.Layer("own"))],
        [free, free.stop_gradient, free.name.partition(".")[2]],
        [copied, copied.stop_gradient, nn.Parameter(copied, requires_grad=False).stop_gradient],
    ]


def case_lists_of_layers(fw):
    nn = fw.nn
    layers = nn.LayerList([None, nn.Linear(1, 1)])
    layers += [nn.PReLU()]
    seen = [len(layers), layers[0], keys_of(layers), keys_of(layers + [nn.PReLU()])]  # noqa: RUF005 (under test)
    seen += [type(layers.pop(1)).__name__, keys_of(layers)]
    named = nn.Sequential(OrderedDict(first=nn.PReLU(), second=nn.PReLU()))
    named._sub_layers["first"] = nn.Linear(1, 1)
    seen += [keys_of(named), list(named._sub_layers), list(named[0]._parameters)]
    del named["first"]
    return [*seen, keys_of(named)]


def case_dicts_of_layers_and_parameters(fw):
    nn = fw.nn
    layers = nn.LayerDict([("values", nn.PReLU()), ("train", nn.PReLU())])
    layers.update({"keys": nn.Linear(1, 1)})
    layers.eval()
    layers.train()
    seen = [list(layers.keys()), len(list(layers.values())), "keys" in layers, layers["train"].training]
    seen += [type(layers.pop("values")).__name__, keys_of(layers)]
    layers.clear()
    parameters = nn.ParameterDict({"b": fw.create_parameter([1], "float32")})
    parameters["a"] = fw.create_parameter([2], "float32")
    return [*seen, len(layers), list(parameters), parameters["a"].shape, keys_of(parameters)]


def case_order_of_forward_hooks(fw):
    class Scaled(fw.nn.Layer):
        def forward(self, x, factor=1):
            return x * factor

    layer = Scaled()
    layer.register_forward_pre_hook(lambda _, inputs: inputs[0] + 1)
    layer.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2, prepend=True)
    layer.register_forward_pre_hook(lambda _, x, options: (x, {"factor": options["factor"] + 1}), with_kwargs=True)
    layer.register_forward_post_hook(lambda _, inputs, output: output - inputs[0])
    layer.register_forward_post_hook(lambda _, x, options, y: y ** options["factor"], prepend=True, with_kwargs=True)
    return layer(fw.to_tensor(MATRIX), factor=2)


def case_default_dtype(fw):
    fw.set_default_dtype("float64")
    try:
        layers = fw.nn.Linear(1, 1), fw.nn.Conv2D(1, 1, 1), fw.nn.BatchNorm2D(1), fw.nn.LayerNorm(1)
        made = [fw.to_tensor([1.5]), fw.zeros([1]), fw.eye(1), fw.rand([1]), fw.linspace(0, 1, 2, "float64")]
        return [fw.get_default_dtype(), *(each * 0 for each in made + [layer.weight for layer in layers])]
    finally:
        fw.set_default_dtype("float32")


def case_summary(fw):
    net = fw.nn.Sequential(fw.nn.Linear(2, 3), fw.nn.BatchNorm1D(3))
    return [fw.summary(net, (4, 2)), fw.summary(net, [(None, 2)]), fw.summary(net, input=fw.ones([1, 2]))]


def case_other_modules(fw):
    block = fw.vision.ops.ConvNormActivation(1, 2, 3, dilation=2, activation_layer=fw.nn.layer.activation.Tanh)
    plain = fw.vision.ops.ConvNormActivation(1, 2, norm_layer=None, activation_layer=None)
    with fw.static.amp.fp16_guard():
        output = fw.jit.not_to_static(lambda x: with_fixed_weights(block)(x))(
            fw.to_tensor(MATRIX).reshape([1, 1, 2, 3])
        )
    return [output, keys_of(block), keys_of(plain), fw.device.get_device() == fw.get_device()]


def case_orthogonal_weights_and_gains(fw):
    initializer = fw.nn.initializer
    wide, tall = (
        fw.create_parameter(shape, "float32", default_initializer=initializer.Orthogonal(2.0)).flatten(1)
        for shape in ([2, 2, 2], [5, 3])
    )
    gains = [initializer.calculate_gain(name) for name in ("tanh", "leaky_relu", "conv3d_transpose")]
    return [wide @ wide.T, tall.T @ tall, np.array([*gains, initializer.calculate_gain("leaky_relu", 0.5)])]


def case_labels_that_get_no_gradient(fw):
    functional, gradients = fw.nn.functional, []
    for loss in (
        functional.kl_div,
        functional.binary_cross_entropy,
        lambda input, label: functional.log_loss(input[:, :1], label[:, :1]),
        partial(functional.softmax_with_cross_entropy, soft_label=True),
    ):
        x = fw.to_tensor(MATRIX, stop_gradient=False)
        student = functional.log_softmax(x) if loss is functional.kl_div else functional.softmax(x)
        loss(student, functional.softmax(2 * x)).sum().backward()
        gradients.append(x.grad)
    return gradients


def case_writes_after_taking_parts(fw):
    x = fw.to_tensor(MATRIX, stop_gradient=False)
    boxes = x * 1
    boxes[:, 0::2] = boxes[:, 0::2].clip(0, 1)
    boxes.sum().backward()
    whole = fw.to_tensor(MATRIX)
    fw.unstack(whole)[0][0] = 9
    return [boxes, x.grad, whole]


def case_switches_that_scripts_set(fw):
    fw.disable_static()
    seen = [fw.in_dynamic_mode()]
    with fw.set_grad_enabled(False):
        seen.append(fw.is_grad_enabled())
        fw.set_grad_enabled(True)
        seen.append(fw.is_grad_enabled())
        fw.set_grad_enabled(False)
    rows = fw.io.TensorDataset([fw.to_tensor(MATRIX)])
    loader = fw.io.DataLoader(rows, batch_size=2, return_list=True, use_shared_memory=False, places=fw.CPUPlace())
    return [*seen, fw.is_grad_enabled(), list(loader)]
