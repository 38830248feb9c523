"""`dist-engine run`."""

from pathlib import Path
from typing import Annotated

import typer

from dist_engine.base.progress import DEFAULT_TIMEOUT
from dist_engine.train.config.schema import DistributedSection
from dist_engine_launch import launching
from dist_engine_launch.options import Address, Backend, Workers, given_options

CONTEXT = {"allow_interspersed_args": False}  # Options after the script are the script's.


def run(
    script: Annotated[Path, typer.Argument(metavar="SCRIPT", help="A Python program.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARG]...", help="Passed to the script.")] = None,
    workers: Workers = None,
    backend: Backend = None,
    address: Address = None,
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds that workers may wait or idle.")] = DEFAULT_TIMEOUT,
    max_restarts: Annotated[int, typer.Option(min=0, help="For a script that resumes from its checkpoints.")] = 0,
    profile: Annotated[bool, typer.Option("--profile", help="Time the script by operator and rank.")] = False,
) -> None:
    """Run your own script on every worker, and pass on its exit status."""
    values = {"timeout": timeout, "max_restarts": max_restarts, **given_options(workers, backend, address)}
    options = DistributedSection.model_validate(values)
    raise typer.Exit(launching.run(script, arguments or [], options, workers, profile))
