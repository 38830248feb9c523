"""Models of linear layers."""

from itertools import pairwise
from typing import Any

import numpy as np

from workloads.kit import CLASSES, Kit, Workload


def dense_layers(kit: Kit, *widths: int, activation: str = "ReLU", outputs: int = CLASSES) -> list[Any]:
    hidden = [each for pair in pairwise(widths) for each in (kit.nn.Linear(*pair), getattr(kit.nn, activation)())]
    return [*hidden, kit.nn.Linear(widths[-1], outputs)]


def mlp(kit: Kit, batch: int, *widths: int) -> Workload:
    return kit.classification(kit.nn.Sequential(*dense_layers(kit, *widths)), batch, widths[0])


def field(kit: Kit, batch: int, *widths: int) -> Workload:
    """A physics-informed network. It gives a value plus its Laplacian, so backward runs through second derivatives."""
    grad = kit.framework.autograd.grad if kit.is_torch else kit.framework.grad

    def with_laplacian(model: Any, points: Any) -> Any:
        points = points.detach().requires_grad_()
        value = model.body(points)
        (slope,) = grad(value.sum(), points, create_graph=True)
        for axis in range(widths[0]):
            (curvature,) = grad(slope[:, axis].sum(), points, create_graph=True)
            value = value + curvature[:, axis : axis + 1]
        return value

    body = kit.nn.Sequential(*dense_layers(kit, *widths, activation="Tanh", outputs=1))
    return Workload(kit.module(with_laplacian, body=body), x := kit.normal(batch, widths[0]), np.sin(x[:, :1]))
