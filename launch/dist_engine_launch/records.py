"""How keepers reach their supervisor: by marked lines among their error output, which the supervisor takes out.

That is the one way back from any host under any mpirun, with no port of our own and no shared folder. mpirun may be
told to put a label before every line. So a record has a second line, which shows what label to take out with it.
"""

import contextlib
import json
import os
import re
import time
from typing import Self

from dist_engine.base.progress import WorkerStatus
from dist_engine.comm.job.launchers import SUPERVISED
from dist_engine_launch.lookout import Heartbeat

DESCRIPTOR = "DIST_ENGINE_RECORDS"  # Set for a lone worker, whose records have a pipe to themselves.
MARK = b"\x1edist-engine "
RECORD = re.compile(re.escape(MARK) + rb"(\[.*?\])\r?\n(.*?)\x1f\r?\n")
LONGEST_RECORD = 1024
HEARTBEAT_SECONDS = 1.0


class RecordWriter:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._sent_at = float("-inf")
        self._saved_step = 0

    @classmethod
    def if_supervised(cls) -> Self | None:
        return cls(int(os.environ.pop(DESCRIPTOR, 2))) if SUPERVISED in os.environ else None

    def send_if_due(self, heartbeat: Heartbeat) -> None:
        if time.monotonic() - self._sent_at > HEARTBEAT_SECONDS or heartbeat.status.saved_step != self._saved_step:
            self.send(heartbeat)

    def send(self, heartbeat: Heartbeat) -> None:
        self._sent_at = time.monotonic()
        self._saved_step = heartbeat.status.saved_step
        fields = [heartbeat.rank, heartbeat.host, heartbeat.sender, bytes(heartbeat.status).hex(), heartbeat.lost_with]
        with contextlib.suppress(OSError):  # The supervisor is gone, and this process is about to be.
            os.write(self._descriptor, MARK + json.dumps(fields).encode() + b"\n\x1f\n")


class RecordFilter:
    """Parts a stream, as it arrives in pieces, into records and everything else."""

    def __init__(self) -> None:
        self._held = b""

    def split(self, piece: bytes) -> tuple[bytes, list[Heartbeat]]:
        """An empty piece is the stream's end."""
        data = self._held + piece
        start = data.rfind(MARK[:1], max(len(data) - LONGEST_RECORD, 0))
        is_unfinished = start >= 0 and data.count(b"\n", start) < 2 and MARK.startswith(data[start : start + len(MARK)])
        line_start = data.rfind(b"\n", 0, start) + 1 if piece and is_unfinished else len(data)
        data, self._held = data[:line_start], data[line_start:]
        parts = RECORD.split(data)
        heartbeats = []
        for record in parts[1::3]:
            with contextlib.suppress(ValueError):  # mpirun may cut one rank's output with another's.
                rank, host, sender, digits, lost_with = json.loads(record)
                status = WorkerStatus.from_buffer_copy(bytes.fromhex(digits))
                heartbeats.append(Heartbeat(rank, host, sender, status, lost_with))
        texts = [text.removesuffix(label) for text, label in zip(parts[::3], [*parts[2::3], b""], strict=True)]
        return b"".join(texts), heartbeats
