"""A training loop of your own. It learns two interleaved spirals, with the same result on any number of workers.

dist-engine run --workers 2 examples/own_loop.py
mpirun -n 2 python examples/own_loop.py
"""

import numpy as np

import dist_engine as de
from dist_engine import distributed, nn

EPOCHS = 30


def spirals(samples: int, seed: int) -> de.io.TensorDataset:
    random = np.random.default_rng(seed)
    labels, radius = random.integers(2, size=samples), random.uniform(0.2, 2, samples)
    angle = 3 * radius + np.pi * labels + random.normal(0, 0.3, samples)
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    return de.io.TensorDataset([points.astype("float32"), labels])


def loader_for(dataset: de.io.TensorDataset, shuffle: bool) -> de.io.DataLoader:
    sampler = de.io.DistributedBatchSampler(dataset, global_batch_size=64, shuffle=shuffle)
    return de.io.DataLoader(dataset, batch_sampler=sampler)


@de.no_grad()
def accuracy(model: nn.Layer, loader: de.io.DataLoader) -> float:
    model.eval()
    hits = [(model(x).argmax(axis=1) == y).numpy() for x, y in loader]
    return distributed.global_mean(sum(map(np.sum, hits)), sum(map(len, hits))).item()


def main() -> None:
    distributed.init_parallel_env()
    de.seed(0)
    layers = nn.Linear(2, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)
    model = de.DataParallel(nn.Sequential(*layers))
    optimizer = de.optimizer.AdamW(5e-3, parameters=model.parameters())
    train, valid = loader_for(spirals(1000, seed=1), shuffle=True), loader_for(spirals(500, seed=2), shuffle=False)
    for epoch in range(1, EPOCHS + 1):
        model.train()
        for x, y in train:
            # A sum and a count, because the workers' parts of a batch can differ in size.
            loss = distributed.global_mean(nn.functional.cross_entropy(model(x), y, reduction="sum"), len(y))
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
        if epoch % 10 == 0:
            score = accuracy(model, valid)
            if distributed.get_rank() == 0:
                print(f"epoch {epoch}  loss {loss.item():.4f}  accuracy {score:.3f}")


if __name__ == "__main__":
    main()
