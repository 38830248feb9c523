"""Every key of a config, with its range and its default. The keys of `data` stand beside each kind of data."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, GetPydanticSchema, PlainSerializer, WrapValidator, model_validator

from dist_engine.base.progress import DEFAULT_TIMEOUT
from dist_engine.base.urls import SCHEME, Location, location
from dist_engine.comm.job.backends import BACKENDS
from dist_engine.train.config.document import Key
from dist_engine.train.config.named import Named
from dist_engine.train.config.optimizers import OptimizerSection
from dist_engine.train.config.schedules import RATE_FUNCTION, ScheduleSection
from dist_engine.train.config.values import (
    Count,
    FilePath,
    Natural,
    NotNegative,
    Number,
    OpenSection,
    Positive,
    Section,
    one_of,
    setting,
)

REPRODUCIBLE_MICRO_BATCH = 16
MOST_REPEATS = 10_000


class TypedSection(OpenSection):
    type: str = setting(..., "A built-in kind of data, or `file.py:function`. It decides the other keys.")


class ModelSection(TypedSection):
    type: str = setting(
        ..., "A built-in model, or `file.py:Name` or `package.module:Name`. Other keys go to its constructor."
    )
    pretrained: str | None = setting(None, "A Hugging Face name or a folder, with weights to start from.")
    freeze: list[str] = setting(list, "Names or patterns of layers and parameters that are not trained.")


class PhaseSection(Section):
    step: Named = setting(..., "The function that gives this phase's losses.")
    name: str | None = setting(None, "What its loss is logged as. By default the function's name.")
    parameters: list[str] | None = setting(None, "Names or patterns of what it trains. By default everything.")
    optimizer: OptimizerSection | None = setting(None, "By default one with the settings of the config's `optimizer`.")
    schedule: ScheduleSection | None = setting(None, "By default one with the settings of the config's `schedule`.")
    repeat: Annotated[Count, Field(le=MOST_REPEATS)] = setting(1, "How many updates it makes in each step.")


class TrainSection(Section):
    epochs: Count | None = setting(
        None, "Passes over the data. Give this or `max_steps`; with both, the shorter holds."
    )
    max_steps: Count | None = setting(None, "The number of steps.")
    batch_size: Count = setting(128, "Samples in a step, over all workers together.")
    micro_batch_size: Count | None = setting(
        None, "The most samples in one forward pass. By default a worker's share; 16 if reproducible."
    )
    num_workers: Annotated[int, Number, Field(ge=0, le=256)] = setting(
        0, "Processes with which each worker reads a `Dataset` or images. With 0 it reads them itself."
    )
    dtype: Literal["float32", "float64"] = setting("float32", "`float32` or `float64`.")
    precision: Literal["full", "bfloat16"] = setting(
        "full", "`full`, or `bfloat16` to round the operands of the model's products while it trains."
    )
    device: Literal["cpu", "gpu"] | None = setting(
        None, "`cpu` or `gpu`. By default the CPU, or what `de.set_device` has chosen."
    )
    ema: Annotated[float, Number, Field(gt=0, lt=1)] | None = setting(
        None, "Validate and keep a moving average of the weights, with this decay a step, such as 0.999."
    )
    reproducible: bool = setting(False, "Get the same bits on any number of workers and either backend.")
    sync_batch_norm: bool = setting(False, "Take BatchNorm's statistics over all workers. It cannot be reproducible.")
    on_non_finite: Literal["stop", "skip"] = setting(
        "stop", "At a NaN or infinite loss or gradient: `stop` with a sound checkpoint, or `skip` the step."
    )
    time_limit: Annotated[timedelta, Number, Field(gt=timedelta(0))] | None = setting(
        None, "Save and stop after this long: seconds, or `HH:MM:SS`."
    )
    log_every_steps: Count = setting(10, "Steps between lines of `metrics.jsonl`.")
    evaluate_every_steps: Count | None = setting(
        None, "Steps between evaluations. By default an epoch. The last step is always evaluated."
    )

    @model_validator(mode="after")
    def check_combination(self) -> Self:
        if self.epochs is None and self.max_steps is None:
            raise ValueError("give the length of training as epochs or max_steps")
        if self.reproducible and self.sync_batch_norm:
            raise ValueError("sync_batch_norm cannot be reproducible, as its sums depend on the number of workers")
        if self.precision == "bfloat16" and self.dtype != "float32":
            raise ValueError("precision: bfloat16 goes with dtype: float32")
        if self.reproducible and self.micro_batch_size is None:
            self.micro_batch_size = REPRODUCIBLE_MICRO_BATCH
        return self


class CheckpointSection(Section):
    every_steps: Count | None = setting(None, "Steps between checkpoints.")
    every_seconds: Positive | None = setting(300.0, "Seconds between checkpoints; `null` for none by the clock.")
    keep: Count = setting(3, "How many of the newest checkpoints stay.")
    best: str | None = setting("loss", "The validation score that picks `best.safetensors`, or `null` for no file.")
    mode: Literal["min", "max"] | None = setting(
        None, "Whether that score is best at its `min` or its `max`. Required for a score of your own."
    )


class EarlyStoppingSection(Section):
    metric: str = setting("loss", "The validation score to watch.")
    mode: Literal["min", "max"] | None = setting(
        None, "Whether the score is best at its `min` or its `max`. Required for a score of your own."
    )
    patience: Count | None = setting(None, "Finish after this many evaluations in a row without an improvement.")
    min_delta: NotNegative = setting(0.0, "An improvement must beat the last one by more than this.")
    target: Annotated[float, Number] | None = setting(None, "Finish once the score is this good.")
    restore_best: bool = setting(False, "End with the weights that scored best, in place of the last ones.")

    @property
    def enabled(self) -> bool:
        return self.patience is not None or self.target is not None or self.restore_best

    @model_validator(mode="after")
    def check_that_it_acts(self) -> Self:
        if not self.enabled and (self.metric != "loss" or self.mode or self.min_delta):
            raise ValueError("give patience, target or restore_best, without which it does nothing")
        return self


class ReportSection(Section):
    html: bool = setting(True, "Write `report.html` when the run finishes or stops.")
    tensorboard: bool = setting(False, "Write event files to `tensorboard/`. It needs the extra `tensorboard`.")
    mlflow: bool | str = setting(
        False, "Track the run in MLflow: `true`, or the store's folder or URL. It needs the extra `mlflow`."
    )


class DistributedSection(Section):
    backend: Annotated[str, one_of(BACKENDS)] = setting("mpi", "`mpi` or `ray`. `--backend` sets it too.")
    workers: Count = setting(1, "How many workers to start, unless `mpirun` or `srun` has. `--workers` sets it too.")
    min_workers: Count | None = setting(
        None, "The fewest workers to go on with, if not all can be had. By default all."
    )
    threads: Count | None = setting(
        None, "Threads for each worker. By default its share of the cores; 1 if reproducible."
    )
    timeout: Positive = setting(DEFAULT_TIMEOUT, "Seconds without progress after which the workers are given up.")
    max_restarts: Natural = setting(3, "Restarts after losing a worker, in a row without a new checkpoint.")
    address: str | None = setting(None, "The Ray cluster to join. `--address` sets it too.")
    wait_for_workers: NotNegative = setting(5.0, "Seconds to wait for a Ray cluster to have room for the workers.")
    shard_optimizer: bool = setting(False, "Let each worker hold and update only its slice of the optimizer's state.")
    overlap: bool | None = setting(
        None, "Exchange gradients while backward goes on. By default across hosts, where it is timed to pay."
    )
    wire: Literal["exact", "bfloat16", "low_rank"] = setting(
        "exact", "How gradients travel: `exact`, `bfloat16` at half the size, or `low_rank` at a small part of it."
    )
    wire_rank: Count | None = setting(
        None, "With `wire: low_rank`, the rank of each matrix of gradients. By default 8."
    )
    compare_every_steps: Count | None = setting(
        100, "Steps between checks that all workers hold the same weights; `null` for none."
    )


def url_or_path(value: Any, as_path: Callable[[Any], Path]) -> Location:
    return location(value) if isinstance(value, str) and SCHEME.match(value) else as_path(value)


PathOrUrl = Annotated[
    Location,
    GetPydanticSchema(lambda _, schema_of: schema_of(FilePath)),
    WrapValidator(url_or_path),
    PlainSerializer(str),
]


class Config(Section):
    name: str | None = setting(None, "The report's title, and the folder under `runs/` if there is no `output`.")
    seed: Annotated[int, Number, Field(ge=0, lt=2**63)] = setting(
        0, "Decides the starting weights, the order of samples, augmentation, dropout and noise."
    )
    output: PathOrUrl = setting(
        ..., "The run's folder or URL. By default `runs/` and the `name`, or the config file's name."
    )
    model: ModelSection = setting(..., "What to train.")
    data: TypedSection = setting(..., "What to train on.")
    loss: Named | None = setting(
        None, "`cross_entropy`, `mse`, `binary_cross_entropy` or `file.py:function`. By default it suits the targets."
    )
    step: Named | None = setting(None, "In place of `loss`: `file.py:function`, which gets the model and a batch.")
    phases: list[PhaseSection] = setting(list, "In place of `step`: several, each with parameters and an optimizer.")
    reader: Named | None = setting(None, "`file.py:function`, which reads new data for `predict` and `evaluate`.")
    start_from: PathOrUrl | None = setting(
        None, "An earlier run, or a file of weights, to take the first weights from."
    )
    metrics: list[Named] = setting(
        list, "More validation scores: `auc`, `f1`, `mae`, `accuracy`, `rmse`, or `file.py:function`."
    )
    callbacks: list[Named] = setting(list, "Subclasses of `de.Callback`, each as `file.py:Name`.")
    optimizer: OptimizerSection = setting(OptimizerSection, "How gradients change the weights.")
    schedule: ScheduleSection = setting(ScheduleSection, "How the learning rate changes from step to step.")
    train: TrainSection = setting(..., "The length of training, and its batches.")
    early_stopping: EarlyStoppingSection = setting(EarlyStoppingSection, "Finishing by a validation score.")
    report: ReportSection = setting(ReportSection, "What is written for people to look at.")
    checkpoint: CheckpointSection = setting(CheckpointSection, "Saving, to resume from.")
    distributed: DistributedSection = setting(DistributedSection, "The workers, and how they communicate.")

    @model_validator(mode="after")
    def one_kind_of_loss(self) -> Self:
        if len(given := [key for key in ("loss", "step", "phases") if getattr(self, key)]) > 1:
            raise ValueError(f"give {given[0]} or {given[1]}, not both")
        return self

    @property
    def has_own_step(self) -> bool:
        return self.step is not None or bool(self.phases)

    def update_sections(self) -> dict[Key, OptimizerSection | ScheduleSection]:
        """Every `optimizer` and `schedule`, those of the phases too."""
        owners: dict[Key, Section] = {(): self}
        owners |= {("phases", at): phase for at, phase in enumerate(self.phases)}
        return {
            (*key, name): section
            for key, owner in owners.items()
            for name in ("optimizer", "schedule")
            if (section := getattr(owner, name)) is not None
        }

    def map_references(self, change: Callable[[str, Key], str]) -> None:
        """Replace each name that may be of the user's code, but for those of the model and the data."""

        def changed(named: Named, *key: str | int) -> Named:
            return Named(change(named, key), named.arguments)

        for name in ("loss", "step", "reader"):
            if (named := getattr(self, name)) is not None:
                setattr(self, name, changed(named, name))
        for at, phase in enumerate(self.phases):
            phase.step = changed(phase.step, "phases", at, "step")
        for key, section in self.update_sections().items():
            section.type = change(section.type, (*key, "type"))
            if isinstance(function := section.arguments.get(RATE_FUNCTION), str):
                section.arguments[RATE_FUNCTION] = change(function, (*key, RATE_FUNCTION))
        self.metrics = [changed(each, "metrics", at) for at, each in enumerate(self.metrics)]
        self.callbacks = [changed(each, "callbacks", at) for at, each in enumerate(self.callbacks)]
