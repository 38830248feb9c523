import numpy as np

from operators.sampling import Call, values

BROADCAST = [Call(values(2, 1, 3), values(4, 1, low=0.5, high=2)), Call(values(3), 1.5), Call(2.0, values(low=0.5))]
POSITIVE = [Call(values(2, 3, low=0.3, high=2)), Call(values(low=0.3, high=2))]
MASKS = [Call(values(3) > 0, values(2, 3) > 0)]
SIGNED = [Call(values(2, 3, low=-2, high=2)), Call(values())]
ROWS = np.array([2, 0, 2])

SAMPLES = {
    **dict.fromkeys(["add", "subtract", "multiply", "divide"], BROADCAST),
    **dict.fromkeys(["equal", "not_equal", "less_than", "less_equal"], BROADCAST),
    **dict.fromkeys(["negative", "exp", "log", "sqrt", "tanh", "clone"], POSITIVE),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor"], MASKS),
    "power": [Call(values(2, 3, low=0.5, high=2), values(3)), Call(values(3), 3), Call(2.0, values(3))],
    "lerp": [Call(values(2, 3), values(3), weight=0.3)],
    "where": [Call(values(2, 3) > 0, values(3), values(2, 1))],
    "cast": [Call(values(3), dtype="float64")],
    "reshape": [Call(values(2, 3), shape=(3, -1))],
    "flatten": [Call(values(2, 3, 2), start=1, stop=3)],
    "transpose": [Call(values(2, 3, 4), order=(1, 2, 0))],
    "broadcast_to": [
        Call(values(3, 1), shape=(2, 3, 2)),
        Call(values(3, 1), shape=(3, 2)),
        Call(values(), shape=(2, 3)),
    ],
    "split": [Call(values(2, 5), sizes=(1, 3, 1), axis=1)],
    "surviving_writes": [Call(values(4, 2), ROWS, pattern=("array",))],
    **dict.fromkeys(["remainder", "floor_divide", "maximum", "minimum", "equal_all"], BROADCAST),
    **dict.fromkeys(["rsqrt", "log1p", "expm1"], POSITIVE),
    **dict.fromkeys(["absolute", "sign", "floor", "ceil", "sin", "cos"], SIGNED),
    **dict.fromkeys(["isnan", "isinf", "isfinite", "count_elements"], SIGNED),
    **dict.fromkeys(["argmax", "argmin"], (Call(values(2, 3), axis=1),)),
    **dict.fromkeys(["uniform_like", "normal_like"], (Call(values(2), dtype="float32", seed=1),)),
    "integers_like": [Call(values(2), low=0, high=3, seed=1)],
    "multinomial": [Call(values(2, 3, low=0.1), count=2, replacement=False, seed=1)],
    "erf": [*SIGNED, Call(values(5, 9, low=-5, high=5).T)],
    "round_to_even": [Call(values(3), decimals=1)],
    "bitwise_not": [Call(values(3) > 0)],
    "isclose": [Call(values(3), values(3), rtol=0.1, atol=0.1, equal_nan=False)],
    "clip": [Call(values(8), -0.4, 0.3), Call(values(8), None, values(2, 1))],
    "squeeze": [Call(values(1, 2, 1), axes=(0, 1))],
    "unsqueeze": [Call(values(2, 3), axes=(0, 2))],
    "expand": [Call(values(3, 1), shape=(2, -1, 2))],
    "expand_as": [Call(values(3, 1), values(2, 3, 2))],
    "split_evenly": [Call(values(2, 4), count=2, axis=1)],
    "unbind": [Call(values(2, 3, 2), count=3, axis=1), Call(values(2), count=2, axis=0)],
    "stack": [Call(values(2, 3), values(2, 3, low=0.5), axis=axis) for axis in (0, 2)],
    "flip": [Call(values(2, 3), axes=(1,))],
    "main_diagonal": [Call(values(2, 3, 3))],
    "variance": [Call(values(2, 3, 2), axes=(0, 2), correction=1.0)],
    "standard_deviation": [Call(values(2, 3, 2), axes=(0, 2), correction=1.0)],
    "vector_norm": [Call(values(2, 3), order=order, axes=(1,)) for order in (2.0, 1.0, 3.5, -1.0)],
    "contract": [
        Call(values(2, 2, 3), values(2, 3, 1), labels=("bij", "bjk", "kbi")),
        Call(values(1, 3), values(2, 1), labels=("ij", "ij", "i")),
        Call(values(3, 2, 4), values(5, 4, 2, 3), labels=("oxi", "bixy", "boxy")),
    ],
    "matmul": [
        Call(values(2, 2, 3), values(3, 4)),
        Call(values(2, 1, 2, 3), values(3, 3, 2)),
        Call(values(300, 5, 3), values(300, 2, 3).mT),
    ],
    "linear": [Call(values(2, 3), values(3, 4), values(4)), Call(values(2, 2, 3), values(3, 2))],
}
