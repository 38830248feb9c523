"""Keys that are valid, and that the rest of a config leaves without effect. Stored configs hold them, so they warn."""

from collections.abc import Iterator, Mapping

from dist_engine.train.config.document import dotted
from dist_engine.train.config.optimizers import OptimizerSection
from dist_engine.train.config.schedules import ScheduleSection
from dist_engine.train.task.model import uses_sync_batch_norm
from dist_engine.train.task.phases import PhasePlan
from dist_engine.train.task.task import Task

NO_VALIDATION = "there is no validation data"


def idle_settings(task: Task, total_steps: int) -> Iterator[str]:
    config, train = task.config, task.config.train
    unvalidated = task.data.valid is None
    for plan in {(plan.keys["optimizer"], plan.keys["schedule"]): plan for plan in task.phases}.values():
        yield from idle_update_settings(plan, total_steps)
    used = {key for plan in task.phases for key in plan.keys.values()}
    unused = "every phase has its own"
    yield from without_effect(
        {
            "optimizer": (("optimizer",) not in used and config.optimizer != OptimizerSection(), unused),
            "schedule": (("schedule",) not in used and config.schedule != ScheduleSection(), unused),
            "train.sync_batch_norm": (
                train.sync_batch_norm and not uses_sync_batch_norm(task.model),
                "there is no BatchNorm",
            ),
            "distributed.overlap": (
                config.distributed.overlap and train.reproducible,
                "a reproducible run sums after each backward",
            ),
            "train.num_workers": (
                train.num_workers and not any(split.takes_workers() for split in task.data.splits().values()),
                "the data is neither a Dataset nor images",
            ),
            "train.evaluate_every_steps": (unvalidated and train.evaluate_every_steps, NO_VALIDATION),
            "checkpoint.best": (unvalidated and config.checkpoint.best not in (None, "loss"), NO_VALIDATION),
            "metrics": (unvalidated and config.metrics, NO_VALIDATION),
        }
    )


def without_effect(reasons: Mapping[str, tuple[object, str]]) -> Iterator[str]:
    return (f"{key} has no effect, as {reason}" for key, (is_idle, reason) in reasons.items() if is_idle)


def idle_update_settings(plan: PhasePlan, total_steps: int) -> Iterator[str]:
    options, schedule = plan.optimizer, plan.schedule
    optimizer_key, schedule_key = dotted(plan.keys["optimizer"]), dotted(plan.keys["schedule"])
    never_falls = schedule.warmup_steps + (schedule.every_steps or 0) >= total_steps > 1
    yield from without_effect(
        {
            f"{optimizer_key}.nesterov": (options.nesterov and options.momentum == 0, "the momentum is 0"),
            f"{optimizer_key}.lr": (
                schedule.type == "PiecewiseDecay" and options.lr != OptimizerSection().lr,
                "the schedule's values are the rates",
            ),
            f"{schedule_key}.factor": (
                schedule.type in ("constant", "cosine") and schedule.factor != ScheduleSection().factor,
                "it goes with type: step",
            ),
            f"{schedule_key}.type": (
                schedule.type in ("cosine", "step") and never_falls,
                f"the rate would first fall after the run's {total_steps:,} steps",
            ),
        }
    )
    if schedule.type not in ("cosine", "step") and schedule.warmup_steps > total_steps > 1:
        beyond = f"{schedule_key}.warmup_steps is beyond the run's {total_steps:,} steps"
        yield f"{beyond}, so the rate never reaches {optimizer_key}.lr"
    if (schedule.min_lr or 0) > options.lr:
        yield f"{schedule_key}.min_lr is above {optimizer_key}.lr, so the rate rises"
