"""Training the `cnn` workload on Fashion-MNIST until it gets 0.91 of the test images right."""

import time
from types import ModuleType
from typing import Any

import numpy as np
import workloads
from training import Training

GOAL, BATCH, RATE = 0.91, 128, 1e-3
STEPS_BETWEEN_TESTS, MOST_EPOCHS = 100, 10


def accuracy(training: Training, images: Any, labels: Any, rank: int, workers: int) -> float:
    training.model.eval()
    with training.framework.no_grad():
        parts = np.array_split(np.arange(rank, len(images), workers), 50)
        right = sum(
            (training.model(training.tensor(images[part])).numpy().argmax(1) == labels[part]).sum() for part in parts
        )
    training.model.train()
    training.framework.distributed.all_reduce(total := training.tensor(np.array([right], "float32")))
    return float(total.item()) / len(images)


def time_to_goal(framework: ModuleType, rank: int, workers: int, path: str, seed: int) -> tuple[float, int]:
    """Seconds of training, with loading and without the tests, and the steps that it took."""
    data, random = dict(np.load(path)), np.random.default_rng(seed)
    (framework.manual_seed if framework.__name__ == "torch" else framework.seed)(seed)
    training = Training(framework, workloads.named("cnn", framework, seed).model, workers, RATE)
    order = np.concatenate([random.permutation(len(data["x"])) for _ in range(MOST_EPOCHS)])
    seconds = 0.0
    for step in range(1, len(order) // BATCH + 1):
        started, own = time.perf_counter(), order[(step - 1) * BATCH : step * BATCH][rank::workers]
        training.step(training.tensor(data["x"][own]), training.tensor(data["y"][own]))
        seconds += time.perf_counter() - started
        if (
            step % STEPS_BETWEEN_TESTS == 0
            and accuracy(training, data["test_x"], data["test_y"], rank, workers) >= GOAL
        ):
            return seconds, step
    raise RuntimeError(f"{framework.__name__} did not reach {GOAL} in {MOST_EPOCHS} epochs")
