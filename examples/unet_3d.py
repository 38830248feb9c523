"""A 3-D U-Net that finds the ball in a noisy volume, beside a rod that is as bright.

dist-engine run --workers 2 examples/unet_3d.py

The volumes are made here, so the true mask is known. Thresholding cannot tell the two shapes apart.
"""

import numpy as np

import dist_engine as de
from dist_engine import distributed, nn

SIDE, EPOCHS = 16, 10


def volumes(count: int, seed: int) -> de.io.TensorDataset:
    random = np.random.default_rng(seed)
    points = np.indices([SIDE] * 3)
    images, masks = [], []
    for _ in range(count):
        ball = np.linalg.norm(points - random.uniform(4, 12, [3, 1, 1, 1]), axis=0) < random.uniform(3, 4)
        across = np.delete(points, random.integers(3), axis=0)
        rod = np.linalg.norm(across - random.uniform(2, 14, [2, 1, 1, 1]), axis=0) < 1.5
        images.append((ball | rod) + random.normal(0, 0.3, ball.shape))
        masks.append(ball)
    return de.io.TensorDataset([np.array(each, "float32")[:, None] for each in (images, masks)])


def block(inputs: int, outputs: int) -> nn.Layer:
    return nn.Sequential(nn.Conv3D(inputs, outputs, 3, padding=1), nn.InstanceNorm3D(outputs), nn.ReLU())


class UNet(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = block(1, 8)
        self.coarse = nn.Sequential(nn.MaxPool3D(2), block(8, 16), block(16, 16), nn.Conv3DTranspose(16, 8, 2, 2))
        self.decoder = nn.Sequential(block(16, 8), nn.Conv3D(8, 1, 1))

    def forward(self, x: de.Tensor) -> de.Tensor:
        fine = self.encoder(x)
        return self.decoder(de.concat([fine, self.coarse(fine)], axis=1))


def main() -> None:
    distributed.init_parallel_env()
    de.seed(0)
    model = de.DataParallel(UNet())
    train = volumes(64, seed=1)
    sampler = de.io.DistributedBatchSampler(train, global_batch_size=4, shuffle=True)
    loader = de.io.DataLoader(train, batch_sampler=sampler)
    schedule = de.optimizer.lr.CosineAnnealingDecay(0.03, EPOCHS * len(loader))
    optimizer = de.optimizer.Adam(schedule, parameters=model.parameters())
    for _ in range(EPOCHS):
        for x, mask in loader:
            total = nn.functional.binary_cross_entropy_with_logits(model(x), mask, reduction="sum")
            distributed.global_mean(total, mask.size).backward()
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()
    x, mask = next(iter(de.io.DataLoader(volumes(16, seed=2), batch_size=16)))
    with de.no_grad():
        found = (model(x) > 0).astype("float32")
    dice = 2 * (found * mask).sum() / (found.sum() + mask.sum())
    if distributed.get_rank() == 0:
        print(f"Dice score against the true masks of new volumes {dice.item():.3f}")


if __name__ == "__main__":
    main()
