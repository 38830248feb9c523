"""Normalisation of images."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import IMAGE, MATRIX, SIGNAL, VOLUME, Input, normal


def affine(x: Input) -> dict[str, Input]:
    return {"x": x, "w": normal(x.shape[1]), "b": normal(x.shape[1])}


def running(x: Input) -> dict[str, Input]:
    return affine(x) | {"mean": normal(x.shape[1]).constant(), "var": normal(x.shape[1]).within(0.5, 2).constant()}


CASES = [
    *(
        Case("batch_norm", "F.batch_norm(x, mean, var, w, b, True)", **running(x))
        for x in (IMAGE, SIGNAL, VOLUME, MATRIX)
    ),
    Case("channel_affine", "F.batch_norm(x, mean, var, w, b, False)", **running(IMAGE)),
    *(Case("group_norm", "F.group_norm(x, 8, weight=w, bias=b)", **affine(x)) for x in (IMAGE, SIGNAL, VOLUME)),
    *(Case("group_norm", "F.instance_norm(x, weight=w, bias=b)", **affine(x)) for x in (IMAGE, VOLUME)),
    Case("", "F.local_response_norm(x, 5)", x=IMAGE),
]
