"""What the user sees while a run goes on: one bar on a terminal, plain lines anywhere else."""

import datetime
import time
from collections.abc import Mapping

from dist_engine.base.messages import log
from dist_engine.comm.job.launchers import terminal_width

BAR_SECONDS, LINE_SECONDS = 0.2, 10.0
LONGEST_SECONDS = 10**12  # A timedelta holds little more.


def describe_scores(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4f}" for name, value in scores.items() if name != "count")


class Progress:
    """Rank 0's is `shown`. Every rank's writes to its log."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._bar = None
        if shown and (width := terminal_width()):
            from rich import console, progress

            terminal = console.Console(force_terminal=True, width=width, highlight=False, markup=False, emoji=False)
            columns = progress.BarColumn(None), progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(*columns, console=terminal, auto_refresh=False, transient=True, expand=True)
            self._task = self._bar.add_task("")
        self._first: tuple[float, int] | None = None  # The time and number of the first step, which compiles.
        self._last_shown = time.monotonic()
        self._samples = 0
        self._loss = 0.0

    def say(self, line: str) -> None:
        log.info("%s", line)
        if self._bar is not None:
            self._bar.console.print(line, soft_wrap=True)
        elif self._shown:
            print(line, flush=True)

    def advance(self, step: int, total: int, samples: int, loss: float) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first = (now, step)
            self._loss = loss
            return
        self._samples = self._samples + samples
        self._loss = 0.9 * self._loss + 0.1 * loss
        if now - self._last_shown < (LINE_SECONDS if self._bar is None else BAR_SECONDS):
            return
        self._last_shown = now
        (began, first_step) = self._first
        seconds = (now - began) / (step - first_step) * (total - step)
        left = datetime.timedelta(seconds=round(min(seconds, LONGEST_SECONDS)))
        line = (
            f"step {step}/{total}  loss {self._loss:.4f}  {self._samples / (now - began):,.0f} samples/s  {left} left"
        )
        if self._bar is None:
            self.say(line)
        else:
            self._bar.start()
            self._bar.update(self._task, total=total, completed=step, description=line, refresh=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
