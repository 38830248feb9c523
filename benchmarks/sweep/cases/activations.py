"""Activations."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import IMAGE, TOKENS, normal

SAME_NAME = "relu hardswish sigmoid silu leaky_relu softplus"
COMPOSED = "elu selu celu mish softsign tanhshrink softshrink"

CASES = [
    *(Case(name, f"F.{name}(x)", x=IMAGE) for name in SAME_NAME.split()),
    *(Case("clipped_line", f"F.{name}(x)", x=IMAGE) for name in ("relu6", "hardtanh", "hardsigmoid")),
    *(Case("", f"F.{name}(x)", x=IMAGE) for name in COMPOSED.split()),
    Case("is_small", "F.hardshrink(x)", x=IMAGE),
    Case("gelu normal_cdf", "F.gelu(x)", x=IMAGE),
    Case("gelu", "F.gelu(x, approximate=True)", "F.gelu(x, approximate='tanh')", x=TOKENS),
    Case("", "F.log_sigmoid(x)", "F.logsigmoid(x)", x=IMAGE),
    Case("", "F.prelu(x, slopes)", x=IMAGE, slopes=normal(64)),
    Case("", "F.glu(x)", x=TOKENS),
]
