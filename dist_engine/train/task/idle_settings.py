"""Keys that are valid, and that the rest of a config leaves without effect. Stored configs hold them, so they warn."""

from collections.abc import Iterator

from dist_engine.train.config.schema import ScheduleSection
from dist_engine.train.task.model import uses_sync_batch_norm
from dist_engine.train.task.task import Task


def idle_settings(task: Task, total_steps: int) -> Iterator[str]:
    config = task.config
    schedule, train = config.schedule, config.train
    unvalidated = task.data.valid is None
    reasons = {
        "optimizer.nesterov": (config.optimizer.nesterov and not config.optimizer.momentum, "the momentum is 0"),
        "schedule.factor": (
            schedule.type != "step" and schedule.factor != ScheduleSection().factor,
            "it goes with type: step",
        ),
        "schedule.type": (
            schedule.type != "constant" and schedule.warmup_steps + (schedule.every_steps or 0) >= total_steps > 1,
            f"the rate would first fall after the run's {total_steps:,} steps",
        ),
        "train.sync_batch_norm": (
            train.sync_batch_norm and not uses_sync_batch_norm(task.model),
            "there is no BatchNorm",
        ),
        "train.evaluate_every_steps": (unvalidated and train.evaluate_every_steps, "there is no validation data"),
        "checkpoint.best": (
            unvalidated and config.checkpoint.best not in (None, "loss"),
            "there is no validation data",
        ),
        "metrics": (unvalidated and config.metrics, "there is no validation data"),
    }
    for key, (is_idle, reason) in reasons.items():
        if is_idle:
            yield f"{key} has no effect, as {reason}"
    if schedule.type == "constant" and schedule.warmup_steps > total_steps > 1:
        yield f"schedule.warmup_steps is beyond the run's {total_steps:,} steps, so the rate never reaches optimizer.lr"
    if schedule.min_lr > config.optimizer.lr:
        yield "schedule.min_lr is above optimizer.lr, so the rate rises"
