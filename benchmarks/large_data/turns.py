"""Speeds of processes that take short turns on one core, so that the machine's slow spells meet them alike.

A process is stopped whole between its turns, so what its other threads do counts against it.
"""

import mmap
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

TURN_SECONDS = 0.25
MOST_SECONDS = 40.0
READER = str(Path(__file__).with_name("reader.py"))


def rates(commands: Mapping[str, Sequence[str]]) -> dict[str, float]:
    """Samples a second. A command is a Python, a function of reader.py and its arguments."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    seconds = dict.fromkeys(commands, 0.0)
    samples = dict.fromkeys(commands, 0)
    with ExitStack() as stack:
        running = {}
        for name, (python, *arguments) in commands.items():
            counter = stack.enter_context(tempfile.NamedTemporaryFile())
            counter.truncate(8)
            process = subprocess.Popen([python, READER, counter.name, *arguments], env=os.environ | threads)
            stack.callback(process.wait)
            stack.callback(process.kill)
            _, status = os.waitpid(process.pid, os.WUNTRACED)  # It stops itself once it is ready.
            if not os.WIFSTOPPED(status):
                raise SystemExit(f"{name} has failed")
            running[name] = process, memoryview(mmap.mmap(counter.fileno(), 8)).cast("q")
        while running:
            for name, (process, count) in list(running.items()):
                began = time.perf_counter()
                process.send_signal(signal.SIGCONT)
                while time.perf_counter() < began + TURN_SECONDS and count[0] >= 0 and process.poll() is None:
                    time.sleep(0.005)
                process.send_signal(signal.SIGSTOP)
                seconds[name] += time.perf_counter() - began
                samples[name] = abs(count[0])
                if count[0] >= 0 and process.poll() is not None:
                    raise SystemExit(f"{name} has failed")
                if count[0] < 0 or seconds[name] > MOST_SECONDS:
                    del running[name]
    return {name: samples[name] / seconds[name] for name in commands}
