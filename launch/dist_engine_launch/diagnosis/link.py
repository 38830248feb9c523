"""The doctor's check of the link between hosts."""

from dist_engine.base.errors import InputError, RunError
from dist_engine.base.messages import counted
from dist_engine.comm.job.backends import MPI_BACKEND, RAY_BACKEND
from dist_engine.comm.job.world import world
from dist_engine.comm.link_speed import measure_link
from dist_engine.distributed.spawning import spawn
from dist_engine_launch.diagnosis.findings import Finding, Verdict

EXAMPLE_BYTES = 40 * 10**6  # The gradients of 10 million float32 parameters.


def measured_link() -> Finding:
    """On every rank of a job."""
    group = world()
    if group.hosts == 1:
        where = f"the job's {counted(group.size, 'worker')} ran on {group.monitor.hosts[0]}"
        return Finding(Verdict.WARN, "link", f"not measured, as {where}. Start as many as fill two hosts.")
    link = measure_link(group)
    example = f"10 million parameters take {link.seconds_to_sum(EXAMPLE_BYTES) * 1e3:,.0f} ms a step"
    return Finding(Verdict.OK, "link", f"{link.hosts} hosts, {link}: {example}, or less with distributed.wire")


def check_link(workers: int, address: str | None, timeout: float) -> Finding:
    backend = MPI_BACKEND if address is None else RAY_BACKEND
    try:
        first: Finding = spawn(measured_link, (), workers, backend.name, timeout=timeout, address=address)[0]
    except (InputError, RunError) as error:
        return Finding(Verdict.FAIL, "link", " ".join(str(error).split()))
    return first
