"""Taking a profile on every rank, and reporting it from the first."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from dist_engine.comm.job.world import world
from dist_engine.comm.monitor import ExitGather
from dist_engine.profiling.chrome_trace import chrome_trace
from dist_engine.profiling.table import table
from dist_engine_ops.core import timeline


def begin() -> None:
    if timeline.current is not None:
        raise RuntimeError("a profile is already being taken; leave out --profile or the inner de.profile()")
    world().barrier()  # Ranks leave it together, so their timelines line up even if their hosts' clocks do not.
    timeline.current = timeline.Timeline(timeline.MOST_SPANS // world().size)


def stop() -> timeline.Timeline:
    own = timeline.current
    timeline.current = None
    assert own is not None
    own.close()
    return own


def end(path: Path, steps: int | None = None) -> None:
    everyone = world().all_gather_object(stop())
    if world().rank == 0:
        report(path, everyone, steps)


def end_with_the_job(path: Path) -> None:
    """With no collective, since ranks may finish far apart, or have finalised MPI."""
    world().monitor.exit_gather = ExitGather(stop, partial(report, path))


def report(path: Path, everyone: list[timeline.Timeline], steps: int | None = None) -> None:
    """Print the table, per step if `steps` is given, and write the trace."""
    print(table(everyone, steps), flush=True)
    try:
        path.write_text(json.dumps(chrome_trace(everyone, world().monitor.hosts)))
    except OSError as error:  # Training goes on: a profile is not worth a run.
        print(f"warning: cannot write the timeline to {path}: {error.strerror}", flush=True)
        return
    full = any(len(each.spans) >= each.room for each in everyone)
    extent = f", for the first {everyone[0].room:,} spans of each rank" * full
    print(f"The timeline is in {path}{extent}. Open it in Perfetto or chrome://tracing.", flush=True)


@contextmanager
def profile(path: str | os.PathLike[str] = "profile.json") -> Iterator[None]:
    """Time the operators and collectives in a block. Every rank must enter it.

    Rank 0 then prints a table, and writes a Chrome trace of all ranks to `path`.
    """
    begin()
    try:
        yield
        end(Path(path))
    finally:
        timeline.current = None
