"""A Fourier neural operator that learns to advance Burgers' equation, u_t + u u_x = 0.2 u_xx, by one unit of time.

dist-engine run --workers 2 examples/fourier_operator.py

The Cole-Hopf transform gives exact solutions. The operator trains on 32 points, and is scored on 128.
"""

import numpy as np

import dist_engine as de
from dist_engine import distributed, nn

VISCOSITY, WIDTH, MODES, EPOCHS = 0.2, 16, 10, 40


def solutions(count: int, points: int, seed: int) -> list[np.ndarray]:
    """At times 0 and 1. If h solves the heat equation, then -2 * viscosity * h_x / h solves Burgers'."""
    random = np.random.default_rng(seed)
    waves = np.arange(1, 4)[:, None]
    amplitudes = random.uniform(0, 0.45, [count, 3, 1]) / waves
    angles = waves * np.linspace(0, 2 * np.pi, points, endpoint=False) + random.uniform(0, 2 * np.pi, [count, 3, 1])
    states = []
    for time in (0, 1):
        decayed = amplitudes * np.exp(-VISCOSITY * waves**2 * time)
        heat = 1 + (decayed * np.cos(angles)).sum(axis=1)
        slope = -(decayed * waves * np.sin(angles)).sum(axis=1)
        states.append((-2 * VISCOSITY * slope / heat).astype("float32")[..., None])
    return states


class FourierLayer(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        start = nn.initializer.Normal(std=1 / WIDTH)
        self.spectrum = self.create_parameter([MODES, WIDTH, WIDTH, 2], default_initializer=start)
        self.local = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: de.Tensor) -> de.Tensor:
        modes = de.fft.rfft(x, axis=1)[:, :MODES]
        mixed = de.einsum("bmi,mio->bmo", modes, de.as_complex(self.spectrum))
        return nn.functional.gelu(de.fft.irfft(mixed, n=x.shape[1], axis=1) + self.local(x))


def main() -> None:
    distributed.init_parallel_env()
    de.seed(0)
    model = de.DataParallel(nn.Sequential(nn.Linear(1, WIDTH), FourierLayer(), FourierLayer(), nn.Linear(WIDTH, 1)))
    train = de.io.TensorDataset(solutions(256, points=32, seed=1))
    sampler = de.io.DistributedBatchSampler(train, global_batch_size=16, shuffle=True)
    loader = de.io.DataLoader(train, batch_sampler=sampler)
    schedule = de.optimizer.lr.OneCycleLR(0.02, total_steps=EPOCHS * len(loader))
    optimizer = de.optimizer.Adam(schedule, parameters=model.parameters())
    for _ in range(EPOCHS):
        for before, after in loader:
            distributed.global_mean((model(before) - after).square().sum(), len(after)).backward()
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()
    before, after = map(de.to_tensor, solutions(64, points=128, seed=2))
    error = de.linalg.norm(model(before) - after) / de.linalg.norm(after)
    if distributed.get_rank() == 0:
        print(f"relative error against exact solutions on a finer grid {error.item():.4f}")


if __name__ == "__main__":
    main()
