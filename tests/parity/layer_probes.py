"""Probes for layers that work alike in both frameworks."""

from parity.inputs import output_and_gradients, with_fixed_weights


def through(fw, layer, *arrays, call=None):
    """The output, the inputs' gradients and the parameters' gradients, with fixed weights."""
    with_fixed_weights(layer)
    results = output_and_gradients(fw, call or layer, *arrays)
    return [*results, {name: value.grad for name, value in layer.named_parameters() if not value.stop_gradient}]


def state_shapes(layer):
    return [f"{name}{list(value.shape)}" for name, value in layer.state_dict().items()]


def joined(fw, outputs):
    """Nested outputs as one vector, so that each gets a gradient."""
    if isinstance(outputs, list | tuple):
        return fw.concat([joined(fw, output) for output in outputs])
    return outputs.flatten()
