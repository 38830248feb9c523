import numpy as np

from parity.awkward import both_ways, forward
from parity.inputs import uniform
from parity.layer_probes import state_shapes, through

KINKS = np.array([-80, -3, -1, -0.5, 0, 0.2, 0.5, 1, 3, 6, 80], "float32")
PLAIN = """relu6 hardswish hardsigmoid hardtanh swish elu selu celu mish log_sigmoid softsign tanhshrink hardshrink
softshrink thresholded_relu"""
OPTIONS = {
    "hardsigmoid": {"slope": 0.2, "offset": 0.4},
    "hardtanh": {"min": -3, "max": 0.5},
    "elu": {"alpha": -0.3},
    "celu": {"alpha": 2.0},
    "selu": {"scale": 2.0, "alpha": 0.5},
    "hardshrink": {"threshold": 1.0},
    "softshrink": {"threshold": 3.0},
    "thresholded_relu": {"threshold": 0.5, "value": -2.0},
}


def case_values_and_slopes(fw):
    return {name: both_ways(fw, getattr(fw.nn.functional, name), KINKS) for name in PLAIN.split()}


def case_options(fw):
    return {name: both_ways(fw, getattr(fw.nn.functional, name), KINKS, **more) for name, more in OPTIONS.items()}


def case_scalars_in_float64(fw):
    return {name: forward(fw, getattr(fw.nn.functional, name), np.array(-0.7)) for name in PLAIN.split()}


def case_in_place(fw):
    def changed(x, name):
        getattr(fw.nn.functional, name)(copy := x * 2)
        return copy

    names = "relu_ elu_ hardtanh_ leaky_relu_ softmax_ tanh_ thresholded_relu_"
    return {name: both_ways(fw, changed, uniform(5), name=name) for name in names.split()}


def case_prelu(fw):
    prelu, layer = fw.nn.functional.prelu, fw.nn.PReLU(3, 0.1)
    return [
        both_ways(fw, prelu, KINKS, uniform(1)),
        both_ways(fw, prelu, uniform(2, 3, 2) - 0.3, uniform(3)),
        both_ways(fw, prelu, uniform(1, 3, 1, 2) - 0.3, uniform(2), data_format="NHWC"),
        state_shapes(layer),
        forward(fw, layer, -KINKS[None, -3:]),
        through(fw, layer, uniform(2, 3) - 0.3),
    ]


def case_glu_and_maxout(fw):
    F, ties = fw.nn.functional, np.round(uniform(1, 4, 1, 4) * 2)
    return [
        *(both_ways(fw, F.glu, uniform(2, 4), axis=axis) for axis in (0, -1)),
        *(both_ways(fw, F.maxout, ties, groups=2, axis=axis) for axis in (1, -1)),
    ]


def case_gumbel_softmax_of_a_clear_winner(fw):
    logits = np.array([[0, 900, 0], [900, 0, 0]], "float32")
    return [forward(fw, fw.nn.functional.gumbel_softmax, logits, temperature=0.5, hard=hard) for hard in (False, True)]


def case_layers(fw):
    nn = fw.nn
    layers = [nn.ReLU6(), nn.Hardtanh(-2, 1), nn.Hardsigmoid(), nn.Hardswish(), nn.ThresholdedReLU(0.5, 1.0)]
    layers += [nn.Hardshrink(1), nn.Softshrink(1), nn.ELU(0.5), nn.CELU(0.5), nn.SELU(), nn.Swish(), nn.Mish()]
    layers += [nn.LogSigmoid(), nn.Softsign(), nn.Tanhshrink(), nn.GLU(1), nn.Maxout(2)]
    return [forward(fw, layer, np.array([-4, -0.7, 0.6, 7], "float32").reshape(1, 4, 1, 1)) for layer in layers]


def case_dropouts_that_draw_nothing(fw):
    nn, F, image = fw.nn, fw.nn.functional, uniform(1, 2, 1, 2)
    layers = [(nn.Dropout2D(), image), (nn.Dropout3D(), image[None]), (nn.AlphaDropout(), image)]
    for layer, _ in layers:
        layer.eval()
    functions = [(F.dropout2d, image), (F.dropout3d, image[None]), (F.alpha_dropout, image)]
    return [
        *(forward(fw, layer, x) for layer, x in layers),
        *(forward(fw, function, x, p=p) for function, x in functions for p in (0.0, 1.0)),
    ]
