"""The launcher of `spawn` and `Trainer.fit`. Its arguments are the call's folder and a `distributed` section."""

import json
import os
import pickle
import signal
import sys
import threading
import time
from pathlib import Path

from dist_engine.base.errors import BAD_INPUT, InputError
from dist_engine.base.streams import protect_output
from dist_engine.distributed.calls import TRAINING
from dist_engine.train.config.schema import DistributedSection
from dist_engine_launch.launching import supervise, supervise_training
from dist_engine_launch.requests import FitRequest, FunctionRequest
from dist_engine_launch.supervisor import TICK_SECONDS


def quit_with_caller(descriptor: int) -> None:
    """The caller's end of the pipe closes however it ends. Two interrupts make the supervisor end the job at once."""
    os.read(descriptor, 1)
    while True:
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(TICK_SECONDS)


def supervise_call(folder: Path, options: DistributedSection) -> int:
    if (folder / TRAINING).exists():
        settings, attempt = pickle.loads((folder / TRAINING).read_bytes())
        return supervise_training(FitRequest(settings, attempt, folder), options)
    options.max_restarts = 0
    return supervise(FunctionRequest(folder, options.timeout), options)[0]


def main() -> None:
    folder = Path(sys.argv[1])
    options = DistributedSection.model_validate(json.loads(sys.argv[2]))
    threading.Thread(target=quit_with_caller, args=(os.dup(0),), daemon=True).start()
    os.close(0)
    protect_output()  # It also opens /dev/null as the workers' input.
    try:
        status = supervise_call(folder, options)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        status = BAD_INPUT
    sys.exit(status)
