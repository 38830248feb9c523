"""The `schedule` section, and the schedules that it can name."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from dist_engine.optimizer import lr
from dist_engine.train.config.values import Count, Natural, NotNegative, Number, OpenSection, setting

PLAIN_SCHEDULES = ("constant", "cosine", "step")  # Their rate is a function of the step alone.
SCHEDULE_CLASSES: dict[str, type[lr.LRScheduler]] = {
    name: getattr(lr, name) for name in lr.__all__ if name != "LRScheduler"
}
RATE_FUNCTION = "lr_lambda"  # The one argument of a schedule that names code.
SCHEDULES = (*PLAIN_SCHEDULES, *SCHEDULE_CLASSES)


class ScheduleSection(OpenSection):
    type: str = setting(
        "constant",
        "`constant`, `cosine`, `step`, a class of `de.optimizer.lr`, or `file.py:Name`. Other keys go to a class.",
    )
    warmup_steps: Natural = setting(0, "Steps over which the rate first rises linearly.")
    min_lr: NotNegative | None = setting(0.0, "For `cosine`: the rate at the end.")
    every_steps: Count | None = setting(None, "For `step`, which needs it: the steps between drops.")
    factor: Annotated[float, Number, Field(gt=0)] | None = setting(
        0.1, "For `step`: what each drop multiplies the rate by."
    )
    metric: str | None = setting(None, "For `ReduceOnPlateau`: the validation score to watch, by default `loss`.")

    @model_validator(mode="before")
    @classmethod
    def leave_defaults_to_a_class(cls, value: Any) -> Any:
        if isinstance(value, dict) and value.get("type", "constant") not in PLAIN_SCHEDULES:
            return {"min_lr": None, "factor": None, **value}
        return value

    @model_validator(mode="after")
    def check_keys_of_type(self) -> Self:
        if self.type not in PLAIN_SCHEDULES:
            return self
        if (self.type == "step") != (self.every_steps is not None):
            raise ValueError("every_steps goes with type: step, and that type needs it")
        if self.min_lr and self.type != "cosine":
            raise ValueError("min_lr goes with type: cosine")
        if self.factor is None or self.factor > 1:
            raise ValueError(f"factor should be a number up to 1, not {self.factor}")
        if self.metric is not None:
            raise ValueError("metric goes with type: ReduceOnPlateau")
        return self
