import numpy as np

from parity.inputs import uniform

FIRST_ORDER = {
    "SGD": [{}],
    "Momentum": [{}, {"momentum": 0.5, "use_nesterov": True}],
    "Adam": [{}, {"beta1": 0.5, "beta2": 0.7, "epsilon": 0.1}],
    "AdamW": [{}, {"beta1": 0.5, "beta2": 0.7, "epsilon": 0.1}],
    "RMSProp": [{}, {"rho": 0.5, "epsilon": 0.1, "momentum": 0.7}, {"centered": True, "momentum": 0.3}],
    "Adagrad": [{}, {"epsilon": 0.1, "initial_accumulator_value": 0.4}],
    "Adadelta": [{}, {"epsilon": 0.1, "rho": 0.5}],
    "Adamax": [{}, {"beta1": 0.5, "beta2": 0.7, "epsilon": 0.1}],
    "Lamb": [
        {},
        {"lamb_weight_decay": 0.0},
        {"lamb_weight_decay": 0.0, "always_adapt": True},
        {"lamb_weight_decay": 0.3, "beta1": 0.5, "beta2": 0.7, "epsilon": 0.1},
        {"exclude_from_weight_decay_fn": lambda parameter: len(parameter.shape) == 1},
    ],
}
SEARCH = {"line_search_fn": "strong_wolfe"}
METHODS = FIRST_ORDER | {
    "LBFGS": [
        {"learning_rate": 0.1},
        {"max_iter": 1},
        {"tolerance_grad": 3.0},
        SEARCH,
        SEARCH | {"learning_rate": 8.0, "history_size": 2},
        SEARCH | {"learning_rate": 0.001, "max_eval": 3},
        SEARCH | {"tolerance_change": 0.05},
    ]
}
METRICS = [3.0, 2.0, 1.9, 2.5, 2.6, 1.0, 1.2, 1.2, 0.95, 4.0, 4.1, 1.0, 1.0, 1.0]


def linear(fw, **weight_settings):
    layer = fw.nn.Linear(2, 2, weight_attr=fw.ParamAttr(**weight_settings))
    layer.weight.set_value(uniform(2, 2))
    layer.bias.set_value(uniform(2, seed=1))
    return layer


def trained(fw, layer, optimizer, schedule=None, steps=range(4)):
    for step in steps:
        (layer(fw.to_tensor(uniform(3, 2, seed=step))) - 1).square().sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        if schedule is not None:
            schedule.step()
    return [layer.weight, layer.bias]


def with_each_method(fw, weight_settings=(), parameters=lambda layer: layer.parameters(), without=(), **settings):
    def run(name):
        layer = linear(fw, **dict(weight_settings))
        decay = "lamb_weight_decay" if name == "Lamb" else "weight_decay"
        named = {decay if key == "weight_decay" else key: value for key, value in settings.items()}
        return trained(fw, layer, getattr(fw.optimizer, name)(0.1, parameters=parameters(layer), **named))

    return {name: run(name) for name in FIRST_ORDER if name not in without}


def case_methods(fw):
    def run(name, settings):
        layer = linear(fw)
        return trained(fw, layer, getattr(fw.optimizer, name)(0.1, parameters=layer.parameters(), **settings))

    return {name: [run(name, settings) for settings in variants] for name, variants in FIRST_ORDER.items()}


def case_weight_decay(fw):
    return with_each_method(fw, weight_decay=0.3)


def case_regularizers_as_weight_decay(fw):
    common = {"grad_clip": fw.nn.ClipGradByGlobalNorm(0.5), "without": ("AdamW", "Lamb")}
    penalties = fw.regularizer.L1Decay(0.2), fw.regularizer.L2Decay(0.3)
    return [with_each_method(fw, weight_decay=penalty, **common) for penalty in penalties]


def case_regularizer_of_a_parameter(fw):
    common = {"grad_clip": fw.nn.ClipGradByGlobalNorm(0.5), "weight_decay": 0.4}
    penalties = fw.regularizer.L1Decay(0.2), fw.regularizer.L2Decay(0.1), fw.regularizer.L2Decay(0.0)
    return [with_each_method(fw, {"regularizer": penalty}, **common) for penalty in penalties]


def case_regularizer_of_a_group(fw):
    return with_each_method(fw, parameters=groups(weight_decay=fw.regularizer.L1Decay(2.0)), without=["AdamW"])


def case_amsgrad(fw):
    def run(method):
        layer = linear(fw)
        optimizer = method(0.3, beta2=0.5, parameters=layer.parameters(), weight_decay=0.2, amsgrad=True)
        return trained(fw, layer, optimizer, steps=range(8))

    return [run(fw.optimizer.Adam), run(fw.optimizer.AdamW)]


def case_optimize_attr_and_minimize(fw):
    layer = linear(fw, learning_rate=0.5)
    layer.weight.optimize_attr["learning_rate"] *= 3
    layer.bias.optimize_attr = {"learning_rate": 0.25}
    optimizer = fw.optimizer.SGD(0.1, layer.parameters(), multi_precision=True)
    for _ in range(2):
        loss = layer(fw.to_tensor(uniform(3, 2))).square().sum()
        loss.backward()
        _, pairs = optimizer.minimize(loss)
        gradients = [grad.numpy().copy() for _, grad in pairs]
        optimizer.clear_gradients()
    return [layer.weight, layer.bias, gradients, dict(layer.weight.optimize_attr)]


def case_lbfgs(fw):
    def run(settings):
        point = fw.nn.Layer().create_parameter([4], dtype="float64")
        point.set_value(uniform(4).astype("float64"))
        optimizer = fw.optimizer.LBFGS(parameters=[point], **{"max_iter": 5} | settings)

        def rosenbrock():
            optimizer.clear_grad()
            loss = (10 * (point[1:] - point[:-1].square()).square() + (1 - point[:-1]).square()).sum()
            loss.backward()
            return loss

        losses = [optimizer.step(rosenbrock) for _ in range(2)]
        state = optimizer.state_dict()["state"]
        return [point, losses, state["func_evals"], state["n_iter"]]

    return [run(settings) for settings in METHODS["LBFGS"]]


def case_clipping_by_norm_before_decay(fw):
    return with_each_method(fw, weight_decay=0.3, grad_clip=fw.nn.ClipGradByGlobalNorm(0.5))


def case_clipping_by_value(fw):
    return with_each_method(fw, grad_clip=fw.nn.ClipGradByValue(0.5, -1.0))


def case_parameter_spared_from_clipping(fw):
    return with_each_method(fw, {"need_clip": False}, grad_clip=fw.nn.ClipGradByGlobalNorm(0.5))


def case_parameter_learning_rate(fw):
    return with_each_method(fw, {"learning_rate": 0.25}, weight_decay=0.3)


def case_frozen_parameter(fw):
    return with_each_method(fw, {"trainable": False}, weight_decay=0.3)


def groups(**settings):
    return lambda layer: [{"params": [layer.weight], **settings}, {"params": [layer.bias]}]


def case_group_learning_rate(fw):
    return with_each_method(fw, parameters=groups(learning_rate=0.5))


def case_group_weight_decay(fw):
    return with_each_method(fw, parameters=groups(weight_decay=0.5), weight_decay=0.1)


def case_group_clipping(fw):
    return with_each_method(fw, parameters=groups(grad_clip=fw.nn.ClipGradByValue(0.2)))


def case_group_settings_of_the_method(fw):
    def run(name):
        layer = linear(fw)
        return trained(fw, layer, getattr(fw.optimizer, name)(0.1, parameters=groups(**METHODS[name][-1])(layer)))

    return {name: run(name) for name in FIRST_ORDER}


def case_adamw_callbacks(fw):
    layer = linear(fw)
    optimizer = fw.optimizer.AdamW(
        0.1,
        parameters=layer.parameters(),
        weight_decay=0.5,
        apply_decay_param_fun=lambda name: name == layer.weight.name,
    )
    return trained(fw, layer, optimizer)


def case_scheduled_training(fw):
    layer, schedule = linear(fw), fw.optimizer.lr.StepDecay(0.2, 1, 0.5)
    optimizer = fw.optimizer.AdamW(schedule, parameters=layer.parameters(), weight_decay=0.5)
    return [*trained(fw, layer, optimizer, schedule), optimizer.get_lr()]


def schedules(lr):
    return [
        lr.StepDecay(0.5, 3, 0.5),
        lr.StepDecay(0.5, 2, 0.5, last_epoch=4),
        lr.CosineAnnealingDecay(0.5, 4, 0.1),
        lr.LinearWarmup(0.3, 3, 0.1, 0.5),
        lr.LinearWarmup(lr.CosineAnnealingDecay(0.5, 4), 2, 0.0, 0.5),
        lr.ExponentialDecay(0.5, 0.8),
        lr.MultiStepDecay(0.5, [2, 5], 0.5),
        lr.PiecewiseDecay([2, 5], [0.5, 0.1, 0.3]),
        lr.PolynomialDecay(0.5, 4, 0.1, 2.0),
        lr.PolynomialDecay(0.5, 4, cycle=True),
        lr.NoamDecay(16, 3, 2.0),
        lr.LambdaDecay(0.5, lambda epoch: 1 / (epoch + 1)),
        lr.MultiplicativeDecay(0.5, lambda epoch: 1 - 1 / (epoch + 2)),
        lr.NaturalExpDecay(0.5, 0.3),
        lr.InverseTimeDecay(0.5, 0.3),
        lr.LinearLR(0.5, 2, 0.2, 0.8),
        lr.CosineAnnealingWarmRestarts(0.5, 3),
        lr.CosineAnnealingWarmRestarts(0.5, 2, 2, 0.1),
        lr.OneCycleLR(0.5, 11),
        lr.OneCycleLR(0.5, 12, 10.0, 0.01, 0.27, "linear", three_phase=True),
        lr.CyclicLR(0.1, 0.5, 3),
        lr.CyclicLR(0.1, 0.5, 2, 1, "triangular2"),
        lr.CyclicLR(0.1, 0.5, 1, 4, "exp_range", 0.9),
        lr.CyclicLR(0.1, 0.5, 2, scale_fn=lambda cycle: 1 / cycle),
        lr.CyclicLR(0.1, 0.5, 2, scale_fn=lambda step: 1 / (step + 1), scale_mode="iterations"),
    ]


def rates(schedule, arguments):
    found = [schedule()]
    for each in arguments:
        schedule.step(*each)
        found.append(schedule())
    return np.array(found, float)


def case_schedules(fw):
    return [rates(schedule, [()] * 10 + [(3,)]) for schedule in schedules(fw.optimizer.lr)]


def case_warm_restarts_within_an_epoch(fw):
    return rates(fw.optimizer.lr.CosineAnnealingWarmRestarts(0.5, 2, 2), [(0.5,), (2.25,), (), (7.5,)])


def case_reduce_on_plateau(fw):
    variants = [
        {"patience": 0, "min_lr": 0.05},
        {"patience": 1, "threshold": 0.1},
        {"patience": 1, "threshold": 0.2, "threshold_mode": "abs"},
        {"patience": 1, "mode": "max", "cooldown": 2},
        {"patience": 0, "mode": "max", "threshold": 0.5, "epsilon": 0.1},
    ]
    metrics = [(fw.to_tensor(metric),) for metric in METRICS]
    return [rates(fw.optimizer.lr.ReduceOnPlateau(1.0, factor=0.5, **each), metrics) for each in variants]
