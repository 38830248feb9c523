import numpy as np

from operators.sampling import Call, values

SAMPLES = {
    "relu": [Call(values(2, 3)), Call(values(3, 5, 4, 4).transpose(0, 3, 1, 2)), Call(values())],
    "sigmoid": [Call(values(2, 3))],
    "silu": [Call(values(2, 3) * 3), Call(values(3, 67).T * 100), Call(values())],
    "normal_cdf": [Call(values(3, 7, low=-6, high=6))],
    "is_small": [Call(values(3, 7), threshold=0.4)],
    "gelu": [
        Call(x, approximate=approximate)
        for x in (values(2, 3) * 3, values(3, 67).T * 12, values())
        for approximate in (False, True)
    ],
    "leaky_relu": [Call(values(2, 3), slope=0.2)],
    "softplus": [Call(values(2, 5) * 3, beta=2.0, threshold=3.0)],
    "softmax": [
        Call(values(2, 3), axis=0),
        Call(values(3, 67) * 200, axis=1),
        Call(values(2, 16, 5), axis=1),
        Call(values(2, 5, 7, 3).transpose(0, 3, 1, 2), axis=1),
        Call(values(2, 3, 37), axis=1),
    ],
    "softmax_cross_entropy": [
        Call(values(3, 4), np.array([3, -100, 0]), ignore_index=-100),
        Call(values(5, 67) * 60, np.array([0, 66, 1, 1, 7], np.int32), ignore_index=1),
        Call(values(2, 2, 3), np.array([[2, 0], [1, 1]]).T, ignore_index=0),
        Call(values(3), np.array(1), ignore_index=0),
        Call(values(2, 3, 5, 7).transpose(0, 2, 3, 1), np.arange(70).reshape(2, 5, 7) % 4, ignore_index=3),
    ],
    "label_indicators": [Call(values(3, 4), np.array([3, 1, 0]), ignore_index=1)],
    "soft_cross_entropy": [
        Call(values(2, 3), values(2, 3, low=0.0)),
        Call(values(9, 35).T * 9, values(35, 9, low=0.0)),
    ],
    "huber": [Call(values(3, 4), delta=0.5)],
    "mean_loss": [Call(values(3, 4))],
    "sigmoid_cross_entropy": [Call(values(2, 3) * 4, values(2, 3, low=0.0))],
}
SAMPLES["log_softmax"] = SAMPLES["softmax"]
SAMPLES["pick_labels"] = SAMPLES["mean_nll"] = SAMPLES["mean_cross_entropy"] = SAMPLES["softmax_cross_entropy"]
SAMPLES["softmax_cross_entropy"] = [
    *SAMPLES["pick_labels"],
    Call(values(3, 4), np.array([3, -100, 0]), ignore_index=-100, smoothing=0.2),
    Call(values(19, 2).T, np.array([18, 1]), ignore_index=1, smoothing=1.0),
]
