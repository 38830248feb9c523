"""What the trainer adds to a bare step, and what reproducible mode adds to the ordinary one.

dist-engine run --workers 2 benchmarks/trainer_cost.py

Times drift by more than these costs, so the two sides of each ratio take turns step by step in one process.
"""

import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import dist_engine as de
from dist_engine.comm.job.world import world
from dist_engine.distributed.replicas import require_same_parameters
from dist_engine.train.config.schema import CheckpointSection, DistributedSection
from dist_engine.train.step.batches import Batches
from dist_engine.train.step.outcome import Votes, agree
from dist_engine.train.step.step import Step

WORKERS = world().size
MODELS = {
    "cnn": ({"type": "cnn"}, {"type": "fashion_mnist"}, 64, 16),
    "gpt": ({"type": "gpt", "width": 256, "depth": 4}, {"type": "text"}, 8, 4),
}


def config_for(name: str, folder: Path, **train: Any) -> dict[str, Any]:
    model, data, batch, _ = MODELS[name]
    return {
        "output": folder,
        "model": model,
        "data": data,
        "train": {"max_steps": 200, "batch_size": batch * WORKERS, **train},
    }


def seconds(action: Callable[[], Any]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def show(line: str) -> None:
    if world().rank == 0:
        print(line, flush=True)


class BareSteps(de.Callback):
    """After each of the trainer's steps, one of a plain loop on a twin of its model and a fixed batch."""

    def __init__(self) -> None:
        self.model = de.DataParallel(de.models.CNN([1, 28, 28], 10))
        self.optimizer = de.optimizer.AdamW(parameters=self.model.parameters())
        self.x, self.y = de.randn([64, 1, 28, 28]), de.randint(0, 10, [64])
        self.ratios, self.bare, self.ended = list[float](), list[float](), time.perf_counter()

    def step(self) -> None:
        de.nn.functional.cross_entropy(self.model(self.x), self.y).backward()
        self.optimizer.step()
        self.optimizer.clear_grad()

    def after_step(self, run: Any) -> None:
        trainers = time.perf_counter() - self.ended
        self.bare.append(seconds(self.step))
        self.ratios.append(trainers / self.bare[-1])
        self.ended = time.perf_counter()


def losses(model: Any, batch: Any) -> Any:
    x, y = batch
    logits = model(x)
    return {"loss": de.nn.functional.cross_entropy(logits, y, reduction="none"), "accuracy": logits.argmax(-1) == y}


def beside_bare_steps(what: str, config: dict[str, Any]) -> BareSteps:
    bare = BareSteps()
    de.Trainer(config, callbacks=[bare]).fit()
    ratio, step = statistics.median(bare.ratios), statistics.median(bare.bare)
    show(f"cnn: {what} takes {ratio:.3f} of a bare one ({step * 1e3:.1f} ms)")
    return bare


def trainer_and_guards(folder: Path) -> None:
    beside_bare_steps("a step of the user's", config_for("cnn", folder / "own") | {"step": f"{__file__}:losses"})
    bare = beside_bare_steps("a trainer's step", config_for("cnn", folder))
    step = statistics.median(bare.bare)

    twin = Step(de.Trainer(config_for("cnn", folder))._task, world(), 200)
    checkpoints = de.Checkpoints(folder / "more", model=bare.model, optimizer=bare.optimizer)

    def guard() -> None:
        for buffer in twin.task.model.buffers():
            buffer.version.count += 1  # As a forward pass would.
        finite = {"finite_loss": twin.buffers.are_finite(), "finite_gradient": twin.gradient.is_finite()}
        agree(world(), 0.0, 0, Votes(), **finite)
        twin.buffers.remember()

    costs = {  # Each with the seconds between two of them.
        "per-step guards": (guard, step),
        "replica checksums": (
            lambda: require_same_parameters(bare.model, world()),
            step * DistributedSection().compare_every_steps,
        ),
        "checkpoints": (lambda: (checkpoints.save(1), checkpoints.wait()), CheckpointSection().every_seconds),
    }
    for name, (action, interval) in costs.items():
        cost = statistics.median(seconds(action) for _ in range(15))
        show(f"cnn: {name} take {cost * 1e3:.2f} ms each, {100 * cost / interval:.3f}% of the time")


def reproducible_mode(name: str, folder: Path, steps: int) -> None:
    sides, times = {}, defaultdict(list)
    for kind in ("ordinary", "reproducible"):
        options = {"micro_batch_size": MODELS[name][3], "reproducible": kind == "reproducible"}
        task = de.Trainer(config_for(name, folder, **options))._task
        sides[kind] = Step(task, world(), steps), Batches(task, world().rank, WORKERS)
    for number in range(1, steps + 1):
        for kind, (step, batches) in sides.items():
            started = time.perf_counter()
            step.run(batches.work(number), Votes())
            times[kind].append(time.perf_counter() - started)
    ratio = np.median(np.divide(times["reproducible"], times["ordinary"]))
    show(f"{name}: a reproducible step takes {ratio:.3f} of an ordinary one, in micro-batches of {MODELS[name][3]}")


def main() -> None:
    with tempfile.TemporaryDirectory() as own:
        folder = Path(world().all_gather_object(own)[0])
        trainer_and_guards(folder)
        reproducible_mode("cnn", folder, 60)
        reproducible_mode("gpt", folder, 12)
        de.distributed.barrier()


if __name__ == "__main__":
    main()
