"""`dist-engine train`."""

from functools import partial
from typing import Annotated

import typer

from dist_engine.train.run import Attempt
from dist_engine_launch import launching
from dist_engine_launch.options import (
    Address,
    Backend,
    ConfigArgument,
    Overrides,
    Workers,
    given_options,
    read_settings,
)


def train(
    config: ConfigArgument,
    overrides: Overrides = None,
    workers: Workers = None,
    backend: Backend = None,
    address: Address = None,
    stop_after: Annotated[int | None, typer.Option(min=1, metavar="STEP", help="Save and stop at this step.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run in the output directory.")] = False,
    accept_changed_data: Annotated[
        bool, typer.Option("--accept-changed-data", help="Go on from the checkpoint though the data has changed.")
    ] = False,
    profile: Annotated[bool, typer.Option("--profile", help="Time 50 early steps by operator and rank.")] = False,
) -> None:
    """Train what a config describes. The same command resumes an unfinished run."""
    settings = partial(read_settings, config, overrides, given_options(workers, backend, address))
    attempt = Attempt(overwrite, stop_after, profile, accept_changed_data=accept_changed_data)
    raise typer.Exit(launching.train(settings, attempt, workers))
