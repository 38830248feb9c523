from parity.inputs import output_and_gradients, uniform
from parity.layer_probes import state_shapes, through


def case_layer_norm(fw):
    nn = fw.nn
    return [
        through(fw, nn.LayerNorm(3, 1e-3), uniform(2, 1, 3) / 4 + 1),
        through(fw, nn.LayerNorm([2, 3]), uniform(2, 2, 3)),
        through(fw, nn.LayerNorm(3, weight_attr=False), uniform(2, 3)),
        through(fw, nn.LayerNorm(3, bias_attr=False), uniform(2, 3) * 0),
        output_and_gradients(fw, lambda x: nn.functional.layer_norm(x.transpose([1, 0]), 4), uniform(4, 2)),
        nn.LayerNorm(3)(fw.zeros([0, 3])),
        state_shapes(nn.LayerNorm([2, 3])),
    ]


def case_group_norm(fw):
    nn = fw.nn
    return [
        through(fw, nn.GroupNorm(2, 4), uniform(2, 4, 1, 2)),
        through(fw, nn.GroupNorm(1, 3, 0.1, bias_attr=False), uniform(2, 3)),
        through(fw, nn.GroupNorm(2, 2, data_format="NHWC"), uniform(1, 3, 1, 2)),
        nn.functional.group_norm(fw.to_tensor(uniform(1, 2, 3)), 2),  # With no weight, Paddle's gradient is wrong.
        state_shapes(nn.GroupNorm(2, 4)),
    ]


def trained_then_evaluated(fw, layer, x):
    trained = through(fw, layer, x)
    layer(fw.to_tensor(x * 2 + 1))
    layer.eval()
    return [trained, layer._mean, layer._variance, layer(fw.to_tensor(x)), state_shapes(layer)]


def case_batch_norm(fw):
    nn = fw.nn
    return [
        trained_then_evaluated(fw, nn.BatchNorm1D(2, 0.6, 0.01), uniform(4, 2)),
        trained_then_evaluated(fw, nn.BatchNorm1D(2, data_format="NLC"), uniform(2, 3, 2)),
        trained_then_evaluated(fw, nn.BatchNorm2D(2, weight_attr=False, bias_attr=False), uniform(2, 2, 1, 2)),
        trained_then_evaluated(fw, nn.BatchNorm2D(2, use_global_stats=True), uniform(2, 2, 1, 2)),
        trained_then_evaluated(fw, nn.BatchNorm2D(2, data_format="NHWC", use_global_stats=False), uniform(2, 1, 2, 2)),
    ]


def case_batch_norm_function(fw):
    mean, variance = fw.to_tensor([0.5, -1]), fw.to_tensor([2.0, 0.1])

    def normalize(x, weight, bias):
        return fw.nn.functional.batch_norm(x, mean, variance, weight, bias)

    return output_and_gradients(fw, normalize, uniform(2, 2, 1, 2), uniform(2), uniform(2, seed=1))


def case_older_batch_norm(fw):
    nn = fw.nn
    tested = nn.BatchNorm(2, is_test=True, moving_mean_name="kept_mean", dtype="float64")
    learning = nn.BatchNorm(2, is_test=True, trainable_statistics=True)
    return [
        trained_then_evaluated(fw, nn.BatchNorm(2, "relu", False, 0.6, 0.01), uniform(4, 2)),
        trained_then_evaluated(fw, nn.BatchNorm(2, "swish", data_layout="NHWC"), uniform(2, 1, 2, 2)),
        trained_then_evaluated(fw, nn.BatchNorm(2, use_global_stats=True), uniform(2, 2, 1, 1, 2)),
        [tested(fw.to_tensor(uniform(3, 2), "float64")), tested._mean, tested._mean.name, tested._epsilon],
        [learning(fw.to_tensor(uniform(3, 2))), learning._mean],
    ]


def case_volumes(fw):
    nn, x = fw.nn, uniform(2, 2, 2, 1, 2)
    return [
        trained_then_evaluated(fw, nn.BatchNorm3D(2), x),
        trained_then_evaluated(fw, nn.BatchNorm3D(2, data_format="NDHWC"), x),
        through(fw, nn.GroupNorm(2, 2, data_format="NCDHW"), x),
    ]


def case_instance_norm(fw):
    nn = fw.nn

    def normalize(x, weight, bias):
        return nn.functional.instance_norm(x, weight=weight, bias=bias, eps=0.1)

    return [
        through(fw, nn.InstanceNorm1D(2, 0.01), uniform(2, 2, 3)),
        through(fw, nn.InstanceNorm2D(2, weight_attr=False, bias_attr=False).eval(), uniform(1, 2, 2, 2)),
        through(fw, nn.InstanceNorm3D(2), uniform(1, 2, 2, 1, 2)),
        output_and_gradients(fw, normalize, uniform(2, 2, 3), uniform(2), uniform(2, seed=1)),
        state_shapes(nn.InstanceNorm2D(2)),
    ]


def case_local_response_norm(fw):
    return [
        output_and_gradients(fw, fw.nn.LocalResponseNorm(3, 2.0, 0.6, 1.5), uniform(1, 4, 2, 1)),
        fw.nn.functional.local_response_norm(fw.to_tensor(uniform(1, 2, 5)), 4, 1.0, data_format="NLC"),
    ]


def case_keywords_of_pytorch(fw):
    nn = fw.nn
    layers = nn.LayerNorm(2, elementwise_affine=False), nn.LayerNorm(2, bias=False), nn.GroupNorm(1, 2, affine=False)
    wide = nn.LayerNorm(2, dtype="float64", device="cpu"), nn.GroupNorm(1, 2, dtype="float64")
    return [[state_shapes(layer) for layer in layers], [layer.weight for layer in wide]]
