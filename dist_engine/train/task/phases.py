"""The phases of a step: what each trains, and how. A config without `phases` has one, which trains everything."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dist_engine.base.messages import listed
from dist_engine.nn.layer import Layer
from dist_engine.nn.parameter import Parameter
from dist_engine.train.config.document import Document, Key
from dist_engine.train.config.named import Named
from dist_engine.train.config.optimizers import OptimizerSection
from dist_engine.train.config.references import bound
from dist_engine.train.config.schedules import ScheduleSection
from dist_engine.train.config.schema import Config, PhaseSection
from dist_engine.train.task.fine_tuning import matching_parameters

RESERVED_NAMES = ("count", "step", "epoch", "lr", "samples_per_second", "valid")  # They stand beside `loss` in logs.


@dataclass
class PhasePlan:
    name: str
    step: Named | None  # None with an ordinary loss.
    function: Callable[..., Any] | None
    parameters: list[str]
    repeat: int
    optimizer: OptimizerSection
    schedule: ScheduleSection
    keys: dict[str, Key]  # Where the config has its step, optimizer and schedule.

    def others(self, model: Layer) -> list[Parameter]:
        own = set(self.parameters)
        return [parameter for name, parameter in model.named_parameters() if name not in own]


@contextmanager
def frozen(parameters: Sequence[Parameter]) -> Iterator[None]:
    trainable = [parameter for parameter in parameters if not parameter.stop_gradient]
    for parameter in trainable:
        parameter.stop_gradient = True
    try:
        yield
    finally:
        for parameter in trainable:
            parameter.stop_gradient = False


def plan_phases(config: Config, document: Document, model: Layer) -> list[PhasePlan]:
    """It imports the steps' files."""
    plans = phases_of(config, document, model)
    for plan in plans:
        if plan.step is not None:
            plan.function = bound(plan.step, document, plan.keys["step"], ("model", "batch"))
    return plans


def phases_of(config: Config, document: Document, model: Layer) -> list[PhasePlan]:
    everything = [name for name, _ in model.named_parameters()]
    keys: dict[str, Key] = {name: (name,) for name in ("step", "optimizer", "schedule")}
    if not config.phases:
        return [PhasePlan("loss", config.step, None, everything, 1, config.optimizer, config.schedule, keys)]
    plans: list[PhasePlan] = []
    for index, section in enumerate(config.phases):
        key = ("phases", index)
        plans.append(
            PhasePlan(
                name_of(section, [plan.name for plan in plans], document, key),
                section.step,
                None,
                everything if section.parameters is None else trained(model, section.parameters, document, key),
                section.repeat,
                section.optimizer or config.optimizer,
                section.schedule or config.schedule,
                keys | {name: (*key, name) for name in keys if getattr(section, name) is not None},
            )
        )
    return plans


def name_of(section: PhaseSection, earlier: list[str], document: Document, key: Key) -> str:
    taken = ("loss", *RESERVED_NAMES, *earlier)
    if section.name in taken:
        raise document.error((*key, "name"), f"there is already a value named {section.name}")
    name = section.name or section.step.bare
    return f"{name}_{len(earlier) + 1}" if name in taken else name


def trained(model: Layer, patterns: list[str], document: Document, phase: Key) -> list[str]:
    key = (*phase, "parameters")
    if not patterns:
        raise document.error(key, "the list is empty. To train everything, leave the key out.")
    names = matching_parameters(model, patterns, document, key)
    parameters = dict(model.named_parameters())
    if all(parameters[name].stop_gradient for name in names):
        raise document.error(key, "these are all frozen, which leaves the phase nothing to train")
    return names


def untrained_warnings(plans: Sequence[PhasePlan], model: Layer) -> list[str]:
    covered = {name for plan in plans for name in plan.parameters}
    left = [name for name, each in model.named_parameters() if name not in covered and not each.stop_gradient]
    return [f"no phase trains {listed(left)}. If that is meant, name them in model.freeze."] if left else []
