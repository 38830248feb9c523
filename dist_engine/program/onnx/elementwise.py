"""ONNX forms of arithmetic, comparisons and activations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dist_engine.program.onnx.graph import BOOL, TRANSLATIONS, Graph, Translation, Value, numeric, translation

DIRECT = {
    **{name: name.title() for name in ("add", "exp", "log", "sqrt", "tanh", "sin", "cos", "erf", "sign", "sigmoid")},
    **{name: name.title() for name in ("tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh")},
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    "negative": "Neg",
    "absolute": "Abs",
}
COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "==": lambda x, y: x.equals(y),
    "!=": lambda x, y: ~x.equals(y),
    "<": lambda x, y: x < y,
    "<=": lambda x, y: x <= y,
    ">": lambda x, y: y < x,
    ">=": lambda x, y: y <= x,
}
SERIES_BELOW = 0.01


def direct(kind: str) -> Translation:
    return lambda graph, *inputs: graph(kind, *graph.numbers(*inputs))


def rounding(kind: str) -> Translation:
    return lambda graph, x: graph(kind, x) if x.dtype.kind == "f" else x


def comparison(relation: str) -> Translation:
    return lambda graph, x, y: COMPARISONS[relation](*promoted(graph, x, y))


def bitwise(kind: str) -> Translation:
    def translate(graph: Graph, *inputs: Any) -> Value:
        if graph.result.dtype == BOOL:
            return graph(kind, *(graph.value(each, BOOL) for each in inputs))
        return graph(f"Bitwise{kind}", *graph.numbers(*inputs))

    return translate


TRANSLATIONS.update(
    {name: direct(kind) for name, kind in DIRECT.items()}
    | {name: rounding(name.title()) for name in ("floor", "ceil")}
    | {f"bitwise_{name}": bitwise(name.title()) for name in ("and", "or", "xor", "not")},
    equal=comparison("=="),
    not_equal=comparison("!="),
    less_than=comparison("<"),
    less_equal=comparison("<="),
)


def promoted(graph: Graph, *operands: Any) -> list[Value]:
    kinds = ((x.dtype.type(0).item() if x.weak else x.dtype) if isinstance(x, Value) else x for x in operands)
    dtype = numeric(np.result_type(*kinds))
    return [graph.value(x, dtype) for x in operands]


@translation
def remainder(graph: Graph, x: Any, y: Any) -> Value:
    x, y = graph.numbers(x, y)
    if x.dtype.kind != "f":
        return graph("Mod", x, y)
    left = graph("Mod", x, y, fmod=1)  # It has the sign of x, and should have that of y.
    return graph.where(graph("Sign", left) * y < 0, left + y, left)


@translation
def floor_divide(graph: Graph, x: Any, y: Any) -> Value:
    x, y = graph.numbers(x, y)
    quotient: Value = (x - remainder(graph, x, y)) / y
    return graph("Round", quotient) if x.dtype.kind == "f" else quotient


@translation
def clip(graph: Graph, x: Value, low: Any, high: Any) -> Value:
    for kind, bound in (("Max", low), ("Min", high)):
        x = x if bound is None else graph(kind, *graph.numbers(x, bound))
    return x


@translation
def where(graph: Graph, condition: Any, x: Any, y: Any) -> Value:
    return graph.where(graph.value(condition, BOOL), *graph.numbers(x, y))


@translation
def lerp(graph: Graph, x: Value, y: Value, *, weight: float) -> Value:
    x, y = graph.numbers(x, y)
    return x + (y - x) * weight


@translation
def cast(graph: Graph, x: Value, *, dtype: str) -> Value:
    return x.to(dtype)


@translation
def round_to_even(graph: Graph, x: Value, *, decimals: int) -> Value:
    x = x if x.dtype.kind == "f" else x.to("float64")
    scale = 10.0 ** abs(decimals)
    return graph("Round", x * scale) / scale if decimals >= 0 else graph("Round", x / scale) * scale


@translation
def rsqrt(graph: Graph, x: Value) -> Value:
    return 1 / graph("Sqrt", *graph.numbers(x))


@translation
def log1p(graph: Graph, x: Value) -> Value:
    """ONNX has neither this nor expm1. Near 0, where adding 1 loses the digits, a series stands in."""
    (x,) = graph.numbers(x)
    return graph.where(abs(x) < SERIES_BELOW, x * (1 - x * (1 / 2 - x * (1 / 3 - x / 4))), graph("Log", 1 + x))


@translation
def expm1(graph: Graph, x: Value) -> Value:
    (x,) = graph.numbers(x)
    return graph.where(abs(x) < SERIES_BELOW, x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24))), graph("Exp", x) - 1)


@translation
def log2(graph: Graph, x: Value) -> Value:
    return graph("Log", x.to("float64")) / math.log(2)  # In float32, a power of 2 might miss its whole number.


@translation
def log10(graph: Graph, x: Value) -> Value:
    return graph("Log", x.to("float64")) / math.log(10)


@translation
def atan2(graph: Graph, x: Value, y: Value) -> Value:
    x, y = graph.numbers(x, y)
    angle = graph("Atan", graph.where(x.equals(0), x, x / graph.where(y.equals(0), abs(y), y)))
    return graph.where(y < 0, graph.where(x < 0, angle - math.pi, angle + math.pi), angle)


@translation
def isnan(graph: Graph, x: Value) -> Value:
    return graph("IsNaN", x.to("float32"), dtype=BOOL)


@translation
def isinf(graph: Graph, x: Value) -> Value:
    return abs(x.to("float64")).equals(math.inf)


@translation
def isfinite(graph: Graph, x: Value) -> Value:
    return abs(x.to("float64")) < math.inf


@translation
def isclose(graph: Graph, x: Any, y: Any, *, rtol: float, atol: float, equal_nan: bool) -> Value:
    x, y = (each if each.dtype.kind == "f" else each.to("float64") for each in promoted(graph, x, y))
    close: Value = (abs(x - y) <= atol + rtol * abs(y)) & isfinite(graph, y) | x.equals(y)
    return close | isnan(graph, x) & isnan(graph, y) if equal_nan else close


@translation
def relu(graph: Graph, x: Value) -> Value:
    return graph("Relu", x) if x.dtype.kind == "f" else graph("Max", *graph.numbers(x, 0))


@translation
def silu(graph: Graph, x: Value) -> Value:
    return x * graph("Sigmoid", x)


@translation
def gelu(graph: Graph, x: Value, *, approximate: bool) -> Value:
    if approximate:
        return x * 0.5 * (1 + graph("Tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x * normal_cdf(graph, x)


@translation
def normal_cdf(graph: Graph, x: Value) -> Value:
    return 0.5 * (1 + graph("Erf", x / math.sqrt(2)))


@translation
def is_small(graph: Graph, x: Value, *, threshold: float) -> Value:
    return graph("Abs", x) < threshold


@translation
def leaky_relu(graph: Graph, x: Value, *, slope: float) -> Value:
    return graph.where(x < 0, x * slope, x)


def log_one_plus_exp(graph: Graph, x: Value) -> Value:
    return graph("Max", x, 0) + log1p(graph, graph("Exp", -abs(x)))


@translation
def softplus(graph: Graph, x: Value, *, beta: float, threshold: float) -> Value:
    return graph.where(x * beta > threshold, x, log_one_plus_exp(graph, x * beta) / beta)


@translation
def sigmoid_cross_entropy(graph: Graph, logits: Value, targets: Value) -> Value:
    logits, targets = graph.numbers(logits, targets)
    return log_one_plus_exp(graph, logits) - logits * targets


@translation
def huber(graph: Graph, error: Value, *, delta: float) -> Value:
    return graph.where(abs(error) <= delta, 0.5 * error * error, (abs(error) - 0.5 * delta) * delta)
