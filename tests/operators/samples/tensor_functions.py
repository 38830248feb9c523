import numpy as np

from operators.sampling import Call, values

BROADCAST = [Call(values(2, 1, 3), values(4, 1, low=0.5, high=2)), Call(values(3), 1.5), Call(2.0, values(low=0.5))]
POSITIVE = [Call(values(2, 3, low=0.3, high=2)), Call(values(low=0.3, high=2))]
MASKS = [Call(values(3) > 0, values(2, 3) > 0)]
ROWS = np.array([2, 0, 2])

SAMPLES = {
    **dict.fromkeys(["add", "subtract", "multiply", "divide"], BROADCAST),
    **dict.fromkeys(["equal", "not_equal", "less_than", "less_equal"], BROADCAST),
    **dict.fromkeys(["negative", "exp", "log", "sqrt", "tanh", "clone"], POSITIVE),
    **dict.fromkeys(["bitwise_and", "bitwise_or"], MASKS),
    "power": [Call(values(2, 3, low=0.5, high=2), values(3)), Call(values(3), 3), Call(2.0, values(3))],
    "where": [Call(values(2, 3) > 0, values(3), values(2, 1))],
    "cast": [Call(values(3), dtype="float64")],
    "reshape": [Call(values(2, 3), shape=(3, -1))],
    "flatten": [Call(values(2, 3, 2), start=1, stop=3)],
    "transpose": [Call(values(2, 3, 4), order=(1, 2, 0))],
    "broadcast_to": [Call(values(3, 1), shape=(2, 3, 2))],
    "concat": [Call(values(2, 1), values(2, 3), values(2, 2), axis=1)],
    "split": [Call(values(2, 5), sizes=(1, 3, 1), axis=1)],
    "get_item": [Call(values(3, 4), pattern=((None, None, -2), None, 1)), Call(values(3, 2), ROWS, pattern=("array",))],
    "scatter_items": [Call(values(3, 2), ROWS, pattern=("array",), shape=(4, 2))],
    "set_item": [
        Call(values(3, 2), values(1, 2), pattern=(1,)),
        Call(values(4, 2), values(3, 2), ROWS, pattern=("array",)),
    ],
    "surviving_writes": [Call(values(4, 2), ROWS, pattern=("array",))],
    "reduce_sum": [Call(values(2, 3, 2), axes=(0, 2)), Call(values(2, 3), axes=(1,), keepdim=True)],
    "reduce_mean": [Call(values(2, 3, 2), axes=(0, 2)), Call(values(2, 3), axes=(1,), keepdim=True)],
    "argmax": [Call(values(2, 3), axis=1)],
    "matmul": [Call(values(2, 2, 3), values(3, 4)), Call(values(2, 1, 2, 3), values(3, 3, 2))],
    "linear": [Call(values(2, 3), values(3, 4), values(4)), Call(values(2, 2, 3), values(3, 2))],
}
