"""A rod that cools: u_t = 0.1 u_xx for x and t from 0 to 1, with u = sin(pi x) at first and u = 0 at both ends.

The loss is the equation's squared residual, so the step differentiates the model twice, in validation too.
"""

import numpy as np

import dist_engine as de
from dist_engine import nn

DIFFUSIVITY = 0.1


def points(samples: int = 4096) -> dict[str, dict[str, np.ndarray]]:
    x, t = np.random.default_rng(0).random((2, samples + 512, 1))
    return {"train": {"x": x[:samples], "t": t[:samples]}, "valid": {"x": x[samples:], "t": t[samples:]}}


class Temperature(nn.Layer):
    """Its form satisfies the initial and boundary conditions, whatever the weights."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.Linear(2, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
        )

    def forward(self, x: de.Tensor, t: de.Tensor) -> de.Tensor:
        return (np.pi * x).sin() + 4 * x * (1 - x) * t * self.network(2 * de.concat([x, t], 1) - 1)


def losses(model: Temperature, batch: dict[str, de.Tensor]) -> dict[str, de.Tensor]:
    x, t = batch["x"], batch["t"]
    x.stop_gradient = t.stop_gradient = False
    u = model(x, t)
    u_x, u_t = de.grad(u, [x, t], create_graph=True)
    (u_xx,) = de.grad(u_x, x, create_graph=True)
    exact = (np.pi * x).sin() * (-DIFFUSIVITY * np.pi**2 * t).exp()  # It is only reported.
    return {"loss": (u_t - DIFFUSIVITY * u_xx).square(), "error": (u - exact).abs()}
