"""`dist-engine doctor`."""

from typing import Annotated

import typer

from dist_engine.base.errors import FAILED


def doctor(
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds that each job may take.")] = 60.0,
    workers: Annotated[int | None, typer.Option(min=2, help="Measure the link among so many workers.")] = None,
    address: Annotated[str | None, typer.Option(help="Measure it on this Ray cluster.")] = None,
) -> None:
    """Check that this machine can train: its packages, kernel cache, memory, folder and network, Ray, Slurm and MPI.

    Under mpirun or srun, it measures the link between their hosts instead.
    """
    from dist_engine_launch.diagnosis.checks import all_checks
    from dist_engine_launch.diagnosis.findings import Verdict

    failed = False
    for finding in all_checks(timeout, workers, address):
        print(f"{finding.verdict:<5} {finding.subject:<13} {finding.text}", flush=True)
        failed |= finding.verdict is Verdict.FAIL
    raise typer.Exit(FAILED if failed else 0)
