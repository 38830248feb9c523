"""Every key of a config, with its range and its default. The keys of `data` stand beside each kind of data."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from dist_engine.comm.monitor import DEFAULT_TIMEOUT
from dist_engine.train.config.values import Count, FilePath, Fraction, Natural, NotNegative, Number, Positive, Section

REPRODUCIBLE_MICRO_BATCH = 16


class TypedSection(Section):
    """`type` decides which other keys there are."""

    model_config = ConfigDict(extra="allow")
    type: str

    @property
    def arguments(self) -> dict[str, Any]:
        return self.model_extra or {}


class ModelSection(TypedSection):
    pretrained: str | None = None
    freeze: list[str] = Field(default_factory=list)


class OptimizerSection(Section):
    type: Literal["adamw", "adam", "sgd", "momentum"] = "adamw"
    lr: Positive = 1e-3
    weight_decay: NotNegative | None = None
    clip_norm: Positive | None = None
    momentum: Fraction | None = None
    nesterov: bool | None = None
    betas: tuple[Fraction, Fraction] | None = None
    eps: Positive | None = None

    @model_validator(mode="after")
    def fill_in_for_type(self) -> Self:
        adaptive = self.type in ("adam", "adamw")
        defaults: dict[str, Any] = {"weight_decay": 0.01 if self.type == "adamw" else 0.0}
        if adaptive:
            defaults |= {"betas": (0.9, 0.999), "eps": 1e-8}
        else:
            defaults |= {"momentum": 0.9 if self.type == "momentum" else 0.0, "nesterov": False}
        for key in ("weight_decay", "momentum", "nesterov", "betas", "eps"):
            if getattr(self, key) is None:
                setattr(self, key, defaults.get(key))
            elif key not in defaults:
                raise ValueError(f"{key} does not apply to {self.type}")
        return self


class ScheduleSection(Section):
    type: Literal["constant", "cosine", "step"] = "constant"
    warmup_steps: Natural = 0
    min_lr: NotNegative = 0.0
    every_steps: Count | None = None
    factor: Annotated[float, Number, Field(gt=0, le=1)] = 0.1

    @model_validator(mode="after")
    def check_keys_of_type(self) -> Self:
        if (self.type == "step") != (self.every_steps is not None):
            raise ValueError("every_steps goes with type: step, and that type needs it")
        if self.min_lr and self.type != "cosine":
            raise ValueError("min_lr goes with type: cosine")
        return self


class TrainSection(Section):
    epochs: Count | None = None
    max_steps: Count | None = None
    batch_size: Count = 128
    micro_batch_size: Count | None = None
    dtype: Literal["float32", "float64"] = "float32"
    reproducible: bool = False
    sync_batch_norm: bool = False
    on_non_finite: Literal["stop", "skip"] = "stop"
    time_limit: Annotated[timedelta, Number, Field(gt=timedelta(0))] | None = None
    log_every_steps: Count = 10
    evaluate_every_steps: Count | None = None

    @model_validator(mode="after")
    def check_combination(self) -> Self:
        if self.epochs is None and self.max_steps is None:
            raise ValueError("give the length of training as epochs or max_steps")
        if self.reproducible and self.sync_batch_norm:
            raise ValueError("sync_batch_norm cannot be reproducible, as its sums depend on the number of workers")
        if self.reproducible and self.micro_batch_size is None:
            self.micro_batch_size = REPRODUCIBLE_MICRO_BATCH
        return self


class CheckpointSection(Section):
    every_steps: Count | None = None
    every_seconds: Positive | None = 300.0
    keep: Count = 3
    best: Literal["loss", "accuracy", "rmse"] | None = "loss"


class EarlyStoppingSection(Section):
    metric: str = "loss"
    mode: Literal["min", "max"] | None = None
    patience: Count | None = None
    min_delta: NotNegative = 0.0
    target: Annotated[float, Number] | None = None
    restore_best: bool = False

    @property
    def enabled(self) -> bool:
        return self.patience is not None or self.target is not None or self.restore_best

    @property
    def maximizes(self) -> bool:
        return self.metric == "accuracy" if self.mode is None else self.mode == "max"

    @model_validator(mode="after")
    def check_that_it_acts(self) -> Self:
        if not self.enabled and (self.metric != "loss" or self.mode or self.min_delta):
            raise ValueError("give patience, target or restore_best, without which it does nothing")
        return self


class ReportSection(Section):
    html: bool = True
    tensorboard: bool = False


class DistributedSection(Section):
    backend: Literal["mpi", "ray"] = "mpi"
    workers: Count = 1
    min_workers: Count | None = None
    threads: Count | None = None
    timeout: Positive = DEFAULT_TIMEOUT
    max_restarts: Natural = 3
    address: str | None = None
    wait_for_workers: NotNegative = 5.0
    shard_optimizer: bool = False
    overlap: bool | None = None
    wire: Literal["exact", "bfloat16"] = "exact"
    compare_every_steps: Count | None = 100


class Config(Section):
    name: str | None = None
    seed: Annotated[int, Number, Field(ge=0, lt=2**63)] = 0
    output: FilePath
    model: ModelSection
    data: TypedSection
    loss: str | None = None
    metrics: list[str] = Field(default_factory=list)
    callbacks: list[str] = Field(default_factory=list)
    optimizer: OptimizerSection = Field(default_factory=OptimizerSection)
    schedule: ScheduleSection = Field(default_factory=ScheduleSection)
    train: TrainSection
    early_stopping: EarlyStoppingSection = Field(default_factory=EarlyStoppingSection)
    report: ReportSection = Field(default_factory=ReportSection)
    checkpoint: CheckpointSection = Field(default_factory=CheckpointSection)
    distributed: DistributedSection = Field(default_factory=DistributedSection)

    def listed_references(self) -> dict[str, list[str]]:
        """The keys that hold lists of the user's own code."""
        return {"metrics": self.metrics, "callbacks": self.callbacks}
