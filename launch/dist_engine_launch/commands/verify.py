"""`dist-engine verify`."""

from typing import Annotated

import typer

from dist_engine_launch.options import Address, Backend, ConfigArgument, Overrides, given_options, read_settings


def verify(
    config: ConfigArgument,
    overrides: Overrides = None,
    workers: Annotated[
        int | None, typer.Option(min=2, help="How many workers to compare with one; the config's, or else 2.")
    ] = None,
    backend: Backend = None,
    address: Address = None,
    steps: Annotated[int, typer.Option(min=2, help="How many steps each run takes.")] = 5,
) -> None:
    """Check that a config trains alike on one worker and on several, and after a kill. Its output is not touched."""
    from dist_engine_launch.diagnosis import verification

    raise typer.Exit(
        verification.verify(read_settings(config, overrides, given_options(workers, backend, address)), steps)
    )
