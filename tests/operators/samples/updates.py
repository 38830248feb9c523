from operators.sampling import Call, values

WEIGHTS, GRAD, FIRST, SECOND = values(37), values(37, high=0.5), values(37, high=0.2), values(37, low=0.0)
ADAM = {"rate": 0.1, "beta1": 0.9, "beta2": 0.99, "epsilon": 1e-3}
RMSPROP = {"rate": 0.1, "l2": 0.2, "rho": 0.9, "epsilon": 1e-2, "momentum": 0.5}

SAMPLES = {
    "sgd_update": [Call(WEIGHTS, GRAD, rate=0.1, l2=0.2)],
    "momentum_update": [
        Call(WEIGHTS, GRAD, FIRST, rate=0.1, l2=0.2, momentum=0.8, nesterov=nesterov) for nesterov in (False, True)
    ],
    "rmsprop_update": [
        Call(WEIGHTS, GRAD, SECOND, FIRST, values(37, high=0.1), centered=each, **RMSPROP) for each in (False, True)
    ],
    "amsgrad_update": [Call(WEIGHTS, GRAD, FIRST, SECOND, SECOND[::-1].copy(), l2=0.2, decay=0.3, step=3, **ADAM)],
    "adam_update": [
        Call(WEIGHTS, GRAD, FIRST, SECOND, l2=0.2, decay=0.0, step=1, **ADAM),
        Call(WEIGHTS, GRAD, FIRST, SECOND, l2=0.0, decay=0.3, step=7, **ADAM),
    ],
}
