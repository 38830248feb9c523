"""`verify`: short runs of a config in a temporary folder, and what their differences mean."""

import contextlib
import copy
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from dist_engine.base.errors import FAILED, InputError
from dist_engine.comm.job.launchers import outside_launcher
from dist_engine.train.config.schema import CheckpointSection, EarlyStoppingSection, ReportSection
from dist_engine.train.run import Attempt
from dist_engine.train.store.run_directory import RunDirectory
from dist_engine.train.task.settings import Settings
from dist_engine_launch.backends.base import Launcher
from dist_engine_launch.backends.choice import open_launcher
from dist_engine_launch.diagnosis.agreement import TOLERANCES, Difference, first_beyond_rounding, first_unequal
from dist_engine_launch.diagnosis.causes import CausesRequest
from dist_engine_launch.diagnosis.traced_run import Trace, TracedRequest
from dist_engine_launch.requests import Request
from dist_engine_launch.supervisor import DELIBERATE, Policy, Supervisor

NO_CAUSE = (
    "No trial has found the cause. Look for code that depends on the clock, the host or a file, for callbacks that "
    "differ by rank, and for state that is kept outside the attributes of the model and the callbacks."
)
BATCH_NORM = (
    "{layer} is a plain BatchNorm, which normalises by each worker's own samples, so the result depends on the number "
    "of workers. That is usual, and harmless while each has enough samples. To avoid it, set train.sync_batch_norm or "
    "train.reproducible."
)


class RunFailedError(Exception):
    def __init__(self, name: str, status: int, printed: str, summary: dict[str, Any]) -> None:
        super().__init__(f"{printed}error: the run {name} did not finish")
        self.status = status if status in DELIBERATE else FAILED
        self.summary = summary


def verify(settings: Settings, steps: int) -> int:
    """Prints what it finds, and returns the exit status."""
    if (outside := outside_launcher()) is not None:
        raise InputError(f"verify starts its own workers; run it without {outside.name}")
    launcher = open_launcher(settings.config.distributed)
    with tempfile.TemporaryDirectory(prefix="dist-engine-verify-") as folder, contextlib.closing(launcher):
        try:
            return 0 if Verification(settings, steps, launcher, Path(folder)).run() else FAILED
        except RunFailedError as error:
            print(error, file=sys.stderr)
            return error.status


def report(verdict: str, text: str, *advice: str) -> bool:
    print(f"{verdict:<5} {text}", *(f"      {line}" for line in advice), sep="\n", flush=True)
    return verdict != "FAIL"


@contextlib.contextmanager
def output_into(file: IO[str]) -> Iterator[None]:
    """That of this process and of those that it starts meanwhile."""
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    for descriptor in originals:
        os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)


class Verification:
    def __init__(self, settings: Settings, steps: int, launcher: Launcher, folder: Path) -> None:
        self.settings = copy.deepcopy(settings)
        self.steps = steps
        self.launcher = launcher
        self.folder = folder
        self.config = config = self.settings.config
        self.workers = max(config.distributed.workers, 2)
        self._runs = 0
        self._warnings: list[str] = []
        self._told: set[str] = set()
        config.train.epochs = None
        config.train.max_steps = steps
        config.train.time_limit = None
        config.train.evaluate_every_steps = steps
        config.early_stopping = EarlyStoppingSection()
        config.report = ReportSection(html=False)
        config.checkpoint = CheckpointSection(every_steps=1, every_seconds=None, keep=steps, best=None)

    def run(self) -> bool:
        print(f"{self.steps} steps each on {self.workers} workers, on 1, and with a kill and a resume", flush=True)
        try:
            several = self._train(f"on {self.workers} workers", self.workers)
        except RunFailedError as error:
            if "the replicas disagree" not in (cause := error.summary.get("error", "")):
                raise
            return report("FAIL", f"at step {error.summary['steps']}, {cause.partition(': ')[2]}")
        return all([self._compare_workers(several), self._compare_resumed(several)])

    def _compare_workers(self, several: Trace) -> bool:
        pair = f"1 and {self.workers} workers"
        difference = self._difference_from_one(several)
        if difference is None:
            if self.config.distributed.wire == "bfloat16":
                report("note", "distributed.wire rounds the gradients, on several workers only, so more is allowed")
            if self.config.train.precision != "full" and not self.config.train.reproducible:
                report("note", "train.precision rounds the products' operands, so more is allowed")
            return report("ok", f"{pair} agree {'bit for bit' if self.config.train.reproducible else 'up to rounding'}")
        if self.config.train.reproducible or (layer := several.batch_norm()) is None:
            return report("FAIL", f"{pair} differ {difference}", *self._causes(several, difference.step))
        report("note", f"{pair} differ {difference}, as expected", BATCH_NORM.format(layer=layer))
        # Whether that is the only cause shows once the statistics are those of the whole batch.
        usual = self.config.train
        self.config.train = usual.model_copy(update={"sync_batch_norm": True, "micro_batch_size": None})
        difference = self._difference_from_one(self._train("with train.sync_batch_norm", self.workers))
        self.config.train = usual
        if difference is None:
            return report("ok", f"with train.sync_batch_norm, {pair} agree up to rounding")
        causes = self._causes(several, difference.step)
        return report("FAIL", f"even with train.sync_batch_norm, {pair} differ {difference}", *causes)

    def _causes(self, trace: Trace, step: int) -> list[str]:
        """What trials find with the weights before `step`, and what the runs have warned of. Each is told once."""
        file = self.folder / "causes.json"
        if not file.exists():
            file.write_text("[]")  # The trials may themselves fail, on a model that takes no other batch.
            settings = copy.deepcopy(self.settings)
            settings.config.output = self.folder / "trials"
            self._launch(CausesRequest(settings, Attempt(), trace.folder, max(step - 1, 0), file), 1)
        causes = list(dict.fromkeys([*json.loads(file.read_text()), *self._warnings]))
        fresh = [cause for cause in causes if cause not in self._told]
        self._told.update(causes)
        return fresh or ["See the causes above." if causes else NO_CAUSE]

    def _difference_from_one(self, several: Trace) -> Difference | None:
        if self.config.train.reproducible:
            return first_unequal(several, self._train("on 1 worker", 1), self.steps)
        rounded = "bfloat16" in (self.config.distributed.wire, self.config.train.precision)
        precision = "bfloat16" if rounded else self.config.train.dtype
        one = self._train("on 1 worker", 1, follows=several.folder)
        return first_beyond_rounding(several, one, self.steps, TOLERANCES[precision])

    def _compare_resumed(self, unbroken: Trace) -> bool:
        step = self.steps // 2
        resumed = self._train("with a kill", self.workers, kill_after=step)
        if (start := RunDirectory(resumed.folder).read_json("summary.json")["resumed_from"]) != step:
            return report("FAIL", f"a run that was to be killed after step {step} resumed from step {start or 0}")
        if (difference := first_unequal(unbroken, resumed, self.steps)) is None:
            return report("ok", f"a run killed after step {step} and resumed agrees bit for bit")
        causes = self._causes(unbroken, difference.step)
        if difference.step <= step:
            return report("FAIL", f"two like runs differ even before any kill, {difference}", *causes)
        return report("FAIL", f"a run killed after step {step} and resumed differs {difference}", *causes)

    def _train(self, name: str, workers: int, kill_after: int | None = None, follows: Path | None = None) -> Trace:
        self._runs += 1
        settings = copy.deepcopy(self.settings)
        output = settings.config.output = self.folder / f"run-{self._runs}"
        request = TracedRequest(settings, Attempt(), kill_after, follows)
        status, printed = self._launch(request, workers, restarts=int(kill_after is not None))
        if status:
            raise RunFailedError(name, status, printed, RunDirectory(output).read_json("summary.json"))
        self._warnings += [line for line in re.findall(r"warning: (.*)", printed) if "has no effect" not in line]
        if not output.exists():
            raise InputError("rank 0 ran on another node; run verify on a node of the cluster that has CPUs to spare")
        if not (trace := Trace(output)).checkpoints.path(self.steps).exists():
            raise InputError(f"the run {name} was ended before step {self.steps}. Pass fewer --steps, or callbacks=[].")
        return trace

    def _launch(self, request: Request, workers: int, restarts: int = 0) -> tuple[int, str]:
        """The job's exit status, and what it has printed."""
        policy = Policy(workers, workers, restarts, self.config.distributed.timeout)
        with (self.folder / "output.txt").open("w+", errors="replace") as printed:
            with output_into(printed):
                status = Supervisor(self.launcher, request, policy).run()
            printed.seek(0)
            return status, printed.read()
