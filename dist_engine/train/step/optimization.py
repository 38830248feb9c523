"""The optimizer and the schedule that a config describes."""

from dist_engine import nn, optimizer
from dist_engine.optimizer import lr
from dist_engine.train.config.optimizers import OPTIMIZERS
from dist_engine.train.config.schema import Config, OptimizerSection


def build_optimizer(section: OptimizerSection, model: nn.Layer) -> optimizer.Optimizer:
    clip = None if section.clip_norm is None else nn.ClipGradByGlobalNorm(section.clip_norm)
    kind = OPTIMIZERS[section.type]
    settings = {key: getattr(section, key) for key in kind.defaults}
    return kind.build(section.lr, parameters=model.parameters(), grad_clip=clip, **settings)


def build_schedule(config: Config, total_steps: int) -> lr.LRScheduler:
    """Its rate is a function of the step alone, so it has no state to save."""
    section = config.schedule
    peak = config.optimizer.lr
    schedule: lr.LRScheduler
    if section.type == "cosine":
        schedule = lr.CosineAnnealingDecay(peak, max(total_steps - section.warmup_steps, 1), section.min_lr)
    else:
        schedule = lr.StepDecay(peak, section.every_steps or 1, section.factor if section.type == "step" else 1.0)
    if not section.warmup_steps:
        return schedule
    return lr.LinearWarmup(schedule, section.warmup_steps, peak / (section.warmup_steps + 1), peak)
