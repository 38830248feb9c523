"""Constants and random numbers."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import IMAGE, ids, normal

WEIGHTS = normal(256, 1000).within(0, 1).constant()

CASES = [
    Case("full_like", "fw.full_like(x, 2.0)", x=IMAGE),
    Case("uniform_like", "fw.rand_like(x)", x=IMAGE, random=True),
    Case("normal_like", "fw.randn_like(x)", x=IMAGE, random=True),
    Case("integers_like", "fw.randint_like(x, 0, 10)", x=ids(10, 512, 512), random=True),
    Case("", "fw.bernoulli(x)", x=WEIGHTS, random=True),
    Case("multinomial", "fw.multinomial(x, 1)", x=WEIGHTS, random=True),
    Case("multinomial", "fw.multinomial(x, 64, True)", x=WEIGHTS, random=True),
]
UNTIMED = {
    **dict.fromkeys(["shape_of", "count_elements"], "it reads no element, and PyTorch's is no operator"),
    "ramp": "only recorded programs run it, in place of a constant",
}
