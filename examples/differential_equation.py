"""Solve a damped oscillator, u'' + 2u' + 10u = 0 with u(0) = 1 and u'(0) = -1, from the equation alone.

dist-engine run --workers 2 examples/differential_equation.py

The loss is the equation's squared residual, so it holds a second derivative of the network with respect to its input.
Each worker takes its share of the points. The exact solution is exp(-t) cos(3t).
"""

import numpy as np

import dist_engine as de
from dist_engine import distributed, nn

STEPS, POINTS, END = 500, 32, 1.5


class Solution(nn.Layer):
    """Its form satisfies both initial conditions, whatever the weights."""

    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))

    def forward(self, t: de.Tensor) -> de.Tensor:
        return 1 - t + (2 * t).tanh().square() * self.network(4 * t - 3)


def residual(model: nn.Layer, times: np.ndarray) -> de.Tensor:
    t = de.to_tensor(times, stop_gradient=False)
    u = model(t)
    (velocity,) = de.grad(u, t, create_graph=True)
    (acceleration,) = de.grad(velocity, t, create_graph=True)
    return acceleration + 2 * velocity + 10 * u


def main() -> None:
    distributed.init_parallel_env()
    de.seed(0)
    model = de.DataParallel(Solution().astype("float64"))
    schedule = de.optimizer.lr.CosineAnnealingDecay(0.01, STEPS)
    optimizer = de.optimizer.Adam(schedule, beta2=0.99, parameters=model.parameters())
    times = np.linspace(0, END, POINTS)[distributed.get_rank() :: distributed.get_world_size(), None]
    for _ in range(STEPS):
        loss = distributed.global_mean(residual(model, times).square().sum(), len(times))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()
    t = np.linspace(0, END, 301)[:, None]
    error = np.abs(model(de.to_tensor(t)).numpy() - np.exp(-t) * np.cos(3 * t)).max()
    if distributed.get_rank() == 0:
        print(f"mean squared residual {loss.item():.2e}, largest error against the exact solution {error:.2e}")


if __name__ == "__main__":
    main()
