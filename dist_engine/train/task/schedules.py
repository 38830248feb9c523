"""The learning rate of each step, by the schedule that a config describes."""

from collections.abc import Mapping
from typing import Any

from dist_engine.base.messages import nearest
from dist_engine.optimizer import lr
from dist_engine.train.config.document import Document
from dist_engine.train.config.references import resolve
from dist_engine.train.config.schedules import PLAIN_SCHEDULES, RATE_FUNCTION, SCHEDULE_CLASSES, ScheduleSection
from dist_engine.train.config.validation import blaming, check_names, keyword_parameters
from dist_engine.train.task.phases import PhasePlan

LENGTH_ARGUMENTS = ("total_steps", "T_max", "decay_steps")
PEAK_ARGUMENTS = ("learning_rate", "max_learning_rate")


class Rates:
    """Steps are counted from 1. A plain schedule's rate is a function of the step alone, so it has no state."""

    metric: str | None = None  # The validation score that it follows.

    def __init__(self, schedule: lr.LRScheduler) -> None:
        self.schedule = schedule

    def at(self, step: int) -> float:
        self.schedule.step(max(step - 1, 0))
        return self.schedule()

    def observe(self, scores: Mapping[str, float]) -> None:
        """After each evaluation."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        pass


class SteppedRates(Rates):
    """A class may build each rate on the last, so it is stepped once a step, or once an evaluation with a `metric`."""

    def __init__(self, schedule: lr.LRScheduler, warmup_steps: int, metric: str | None) -> None:
        super().__init__(schedule)
        self.metric = metric
        self._warmup_steps = warmup_steps
        self._steps_made = 0

    def at(self, step: int) -> float:
        while self.metric is None and self._steps_made < step - 1 - self._warmup_steps:
            self.schedule.step()
            self._steps_made += 1
        return float(self.schedule()) * min(max(step, 1) / (self._warmup_steps + 1), 1)

    def observe(self, scores: Mapping[str, float]) -> None:
        if self.metric is not None:
            self.schedule.step(scores[self.metric])  # type: ignore[arg-type]

    def state_dict(self) -> dict[str, Any]:
        return {"steps_made": self._steps_made, "schedule": self.schedule.state_dict()}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        self._steps_made = state["steps_made"]
        self.schedule.set_state_dict(state["schedule"])


def build_rates(plan: PhasePlan, total_steps: int, document: Document, modes: Mapping[str, str | None]) -> Rates:
    """`modes` says where each score of the run is best, if that is known."""
    if plan.schedule.type in PLAIN_SCHEDULES:
        return Rates(plain_schedule(plan.schedule, plan.optimizer.lr, total_steps))
    section, key = plan.schedule, plan.keys["schedule"]
    build: Any = SCHEDULE_CLASSES.get(section.type) or resolve(section.type, document, (*key, "type"))
    named, takes_any = keyword_parameters(build)
    given = {
        name: value for name in ("min_lr", "every_steps", "factor") if (value := getattr(section, name)) is not None
    }
    given |= section.arguments
    check_names(build, given, document, key)
    warmup_steps = section.warmup_steps
    if warmup_steps and "warmup_steps" in named:  # The class warms up by itself.
        given["warmup_steps"] = warmup_steps
        warmup_steps = 0
    metric = section.metric or "loss"
    if metric not in modes:
        raise document.error((*key, "metric"), f"this run has no score {metric!r}. {nearest(metric, modes)}")
    known: dict[str, Any] = dict.fromkeys(PEAK_ARGUMENTS, plan.optimizer.lr)
    if section.metric and "mode" in named and "mode" not in given:
        if modes[metric] is None:
            raise document.error((*key, "mode"), f"say whether {metric} is best at its min or its max")
        known["mode"] = modes[metric]
    known |= dict.fromkeys(LENGTH_ARGUMENTS, max(total_steps - warmup_steps, 1))
    arguments = {name: value for name, value in known.items() if name in named} | given
    if takes_any and arguments.keys().isdisjoint(PEAK_ARGUMENTS):  # They go on to a base class.
        arguments["learning_rate"] = plan.optimizer.lr
    for name, parameter in named.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise document.error((*key, name), "this key is required by the schedule's constructor")
    if isinstance(function := arguments.get(RATE_FUNCTION), str):
        arguments[RATE_FUNCTION] = resolve(function, document, (*key, RATE_FUNCTION))
    with blaming(document, key):
        schedule = build(**arguments)
    if not isinstance(schedule, lr.LRScheduler):
        raise document.error((*key, "type"), "this must give a de.optimizer.lr.LRScheduler, as a subclass of it does")
    follows_score = "metrics" in keyword_parameters(schedule.step)[0]
    if section.metric is not None and not follows_score:
        raise document.error((*key, "metric"), "it goes with ReduceOnPlateau, or a class whose step takes `metrics`")
    return SteppedRates(schedule, warmup_steps, metric if follows_score else None)


def plain_schedule(section: ScheduleSection, peak: float, total_steps: int) -> lr.LRScheduler:
    schedule: lr.LRScheduler
    if section.type == "cosine":
        schedule = lr.CosineAnnealingDecay(peak, max(total_steps - section.warmup_steps, 1), section.min_lr or 0.0)
    else:
        factor = section.factor if section.type == "step" else None
        schedule = lr.StepDecay(peak, section.every_steps or 1, factor or 1.0)
    if not section.warmup_steps:
        return schedule
    return lr.LinearWarmup(schedule, section.warmup_steps, peak / (section.warmup_steps + 1), peak)
