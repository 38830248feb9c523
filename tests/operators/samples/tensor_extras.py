from operators.sampling import Call, values

INSIDE = [Call(values(2, 3, low=-0.9, high=0.9)), Call(values())]
ABOVE_ONE = [Call(values(2, 3, low=1.2, high=9))]

SAMPLES = {
    **dict.fromkeys(["tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "atanh", "erfinv", "shape_of"], INSIDE),
    **dict.fromkeys(["log2", "log10", "acosh"], ABOVE_ONE),
    "atan2": [Call(values(4, 1, 3), values(4, 1))],
}
