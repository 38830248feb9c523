"""`train` and `run`: joining the job of an outside launcher, or starting and supervising one."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from dist_engine.base import progress
from dist_engine.base.errors import FAILED, LOST, InputError
from dist_engine.base.streams import protect_output
from dist_engine.comm.job.backends import BACKENDS
from dist_engine.comm.job.launchers import outside_launcher
from dist_engine.comm.job.world import world
from dist_engine.train.config.schema import DistributedSection
from dist_engine.train.report.mlflow_run import track_failure
from dist_engine.train.run import Attempt
from dist_engine.train.store.mirrored_run import directory_to_write
from dist_engine.train.task.settings import Settings
from dist_engine_launch.backends.base import tell
from dist_engine_launch.backends.choice import open_launcher
from dist_engine_launch.requests import Request, ScriptRequest, TrainRequest
from dist_engine_launch.supervisor import DELIBERATE, Policy, Supervisor, describe
from dist_engine_launch.worker import as_kept_rank


def supervise(request: Request, options: DistributedSection) -> tuple[int, int]:
    """The exit status and the number of restarts."""
    progress.status().timeout = options.timeout
    least = min(options.min_workers or options.workers, options.workers)
    policy = Policy(options.workers, least, options.max_restarts, options.timeout)
    with closing(open_launcher(options)) as launcher:
        supervisor = Supervisor(launcher, request, policy)
        return supervisor.run(), supervisor.restarts


def require_agreement(asked_workers: int | None, backend: str) -> None:
    """Under an outside launcher, which has already decided both."""
    if asked_workers not in (None, world().size):
        raise InputError(f"--workers asks for {asked_workers}, but this job was started with {world().size} processes")
    if not BACKENDS[backend].joins_outside_launcher:
        raise InputError(f"the {backend} backend starts its own workers; run the command without mpirun or srun")


def require_lasting_output(settings: Settings) -> None:
    if str(settings.config.output).startswith("memory://"):
        raise settings.document.error(("output",), "memory:// belongs to one process, and would end with the worker")


def train(read_settings: Callable[[], Settings], attempt: Attempt, asked_workers: int | None) -> int:
    protect_output()
    read_settings = cache(read_settings)

    def join_in() -> int:
        settings = world().agreeing(read_settings)
        require_agreement(asked_workers, settings.config.distributed.backend)
        require_lasting_output(settings)
        return TrainRequest(settings, attempt).execute()

    if outside_launcher() is not None:
        with suppress(InputError):  # Every rank hears of that once they have joined.
            progress.status().timeout = read_settings().config.distributed.timeout
        return as_kept_rank(join_in, training=True)
    settings = read_settings()
    return supervise_training(TrainRequest(settings, attempt), settings.config.distributed)


def supervise_training(request: TrainRequest, options: DistributedSection) -> int:
    require_lasting_output(request.settings)
    status, restarts = supervise(request, options)
    directory = directory_to_write(request.settings.config.output, request.restarted(restarts).attempt.writer())
    if status not in DELIBERATE:
        tell(f"{describe(status)}; giving up after {restarts} restart(s). The same command resumes the run.")
        directory.mark_given_up(options, restarts, describe(status))
        status = FAILED
    if status == FAILED:
        track_failure(request.settings.config, directory)
    return status


def run(
    script: Path, arguments: list[str], options: DistributedSection, asked_workers: int | None, profile: bool
) -> int:
    protect_output()
    request = ScriptRequest(script, arguments, options.timeout, Path("profile.json").absolute() if profile else None)

    def join_in() -> int:
        require_agreement(asked_workers, options.backend)
        return request.execute()

    if not script.is_file():
        raise InputError(f"there is no script {script}")
    if outside_launcher() is not None:
        progress.status().timeout = options.timeout
        return as_kept_rank(join_in, training=False)
    status, _ = supervise(request, options)
    return FAILED if status == LOST else status
