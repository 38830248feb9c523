"""`dist-engine doctor`."""

from typing import Annotated

import typer

from dist_engine.base.errors import FAILED


def doctor(
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds that each 2-rank job may take.")] = 60.0,
) -> None:
    """Check that this machine can train: its packages, kernel cache, memory, folder and network, Ray, Slurm and MPI."""
    from dist_engine_launch.diagnosis.checks import all_checks
    from dist_engine_launch.diagnosis.findings import Verdict

    failed = False
    for finding in all_checks(timeout):
        print(f"{finding.verdict:<5} {finding.subject:<13} {finding.text}", flush=True)
        failed |= finding.verdict is Verdict.FAIL
    raise typer.Exit(FAILED if failed else 0)
