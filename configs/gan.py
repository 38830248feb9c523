"""A Wasserstein GAN with a gradient penalty, which learns to draw points from a ring."""

import numpy as np

import dist_engine as de
from dist_engine import nn

NOISE, RADIUS = 4, 2.0


def ring(samples: int = 4096) -> dict[str, np.ndarray]:
    """There are no targets."""
    random = np.random.default_rng(0)
    angle = random.uniform(0, 2 * np.pi, samples + 512)
    points = RADIUS * np.stack([np.cos(angle), np.sin(angle)], 1) + random.normal(0, 0.02, (len(angle), 2))
    return {"train": points[:samples], "valid": points[samples:]}


def network(inputs: int, width: int, outputs: int) -> nn.Layer:
    return nn.Sequential(
        nn.Linear(inputs, width),
        nn.LeakyReLU(0.2),
        nn.Linear(width, width),
        nn.LeakyReLU(0.2),
        nn.Linear(width, outputs),
    )


class Gan(nn.Layer):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.generator = network(NOISE, width, 2)
        self.critic = network(2, width, 1)

    def forward(self, noise: de.Tensor) -> de.Tensor:
        return self.generator(noise)


def generated(model: Gan, real: de.Tensor) -> de.Tensor:
    return model(de.randn([len(real), NOISE], real.dtype))


def critic_loss(model: Gan, real: de.Tensor, penalty: float = 10.0) -> dict[str, de.Tensor]:
    fake = generated(model, real)
    between = (real + de.rand([len(real), 1], real.dtype) * (fake - real)).detach()
    between.stop_gradient = False
    (slope,) = de.grad(model.critic(between), between, create_graph=True)
    excess = (slope.norm(axis=1) - 1).square()
    gap = (model.critic(fake) - model.critic(real)).squeeze(1)
    return {"loss": gap + penalty * excess, "penalty": excess}


def generator_loss(model: Gan, real: de.Tensor) -> dict[str, de.Tensor]:
    fake = generated(model, real)
    return {"loss": -model.critic(fake), "distance": (fake.norm(axis=1) - RADIUS).abs()}
