import numpy as np

from operators.sampling import Call, values

SAMPLES = {
    "relu": [Call(values(2, 3)), Call(values(3, 5, 4, 4).transpose(0, 3, 1, 2)), Call(values())],
    "sigmoid": [Call(values(2, 3))],
    "softmax": [Call(values(2, 3), axis=0)],
    "log_softmax": [Call(values(2, 3), axis=1)],
    "softmax_cross_entropy": [
        Call(values(3, 4), np.array([3, -100, 0]), ignore_index=-100),
        Call(values(5, 67) * 60, np.array([0, 66, 1, 1, 7], np.int32), ignore_index=1),
    ],
    "sigmoid_cross_entropy": [Call(values(2, 3) * 4, values(2, 3, low=0.0))],
}
