"""Arguments and options that several commands share."""

import enum
from typing import Annotated

import typer

from dist_engine.comm.job.backends import BACKENDS
from dist_engine.train.config.loading import read_document
from dist_engine.train.task.settings import Settings

BackendName = enum.StrEnum("BackendName", list(BACKENDS))  # type: ignore[misc]
ConfigArgument = Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file, or a shipped config's name.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY.PATH=VALUE]...", help="Changes to the config.")]
ReadingOverrides = Annotated[
    list[str] | None, typer.Argument(metavar="[data.KEY=VALUE]...", help="How DATA was saved.")
]
Workers = Annotated[
    int | None, typer.Option(min=1, help="How many workers to start. Leave it out under mpirun or srun.")
]
Backend = Annotated[BackendName | None, typer.Option(help="What the workers run on; mpi by default.")]
Address = Annotated[str | None, typer.Option(help="The Ray cluster to join, in place of a private local one.")]


def given_options(workers: int | None, backend: BackendName | None, address: str | None) -> dict[str, int | str]:
    """As keys of a config's `distributed` section."""
    options = {"workers": workers, "backend": backend and backend.value, "address": address}
    return {name: value for name, value in options.items() if value is not None}


def read_settings(config: str, overrides: list[str] | None, options: dict[str, int | str]) -> Settings:
    document = read_document(config, overrides or ())
    for name, value in options.items():
        document.set(("distributed", name), value, f"--{name}")
    return Settings.check(document)
