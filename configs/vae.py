"""A variational autoencoder. Its loss is the reconstruction's, and `beta` times a penalty on the code."""

import math

import dist_engine as de
from dist_engine import nn


class Vae(nn.Layer):
    def __init__(self, input_shape: list[int], latent: int = 8, width: int = 128) -> None:
        super().__init__()
        pixels = math.prod(input_shape)
        self.encoder = nn.Sequential(nn.Flatten(), nn.Linear(pixels, width), nn.ReLU(), nn.Linear(width, 2 * latent))
        self.decoder = nn.Sequential(nn.Linear(latent, width), nn.ReLU(), nn.Linear(width, pixels))

    def forward(self, image: de.Tensor) -> dict[str, de.Tensor]:
        mean, log_variance = self.encoder(image).chunk(2, axis=1)
        code = mean + de.randn_like(mean) * (log_variance / 2).exp() if self.training else mean
        return {"logits": self.decoder(code), "mean": mean, "log_variance": log_variance}


def losses(model: Vae, batch: tuple[de.Tensor, de.Tensor], beta: float = 1.0) -> dict[str, de.Tensor]:
    image, _ = batch
    output = model(image)
    pixels = image.flatten(1)
    reconstruction = nn.functional.binary_cross_entropy_with_logits(output["logits"], pixels, reduction="none").sum(1)
    variance = output["log_variance"].exp()
    divergence = (output["mean"].square() + variance - output["log_variance"] - 1).sum(1) / 2
    return {
        "loss": reconstruction + beta * divergence,
        "divergence": divergence,
        "pixel_error": (output["logits"].sigmoid() - pixels).abs(),
    }
