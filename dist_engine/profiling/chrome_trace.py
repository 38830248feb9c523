"""The Trace Event format, with a process for each rank."""

from collections.abc import Sequence
from typing import Any

from dist_engine_ops.core.timeline import BACKWARD, Timeline


def chrome_trace(timelines: Sequence[Timeline], hosts: Sequence[str]) -> dict[str, Any]:
    events: list[dict[str, Any]] = []
    for rank, timeline in enumerate(timelines):
        threads = {name: number for number, name in enumerate(dict.fromkeys(span.thread for span in timeline.spans))}
        events.append(
            {"ph": "M", "name": "process_name", "pid": rank, "args": {"name": f"rank {rank} ({hosts[rank]})"}}
        )
        for thread, number in threads.items():
            events.append({"ph": "M", "name": "thread_name", "pid": rank, "tid": number, "args": {"name": thread}})
        for kind, name, thread, start, seconds in timeline.spans:
            label = f"{name} backward" if kind == BACKWARD else name
            microseconds = {"ts": round(start * 1e6, 3), "dur": round(seconds * 1e6, 3)}
            events.append({"ph": "X", "cat": kind, "name": label, "pid": rank, "tid": threads[thread], **microseconds})
    return {"traceEvents": events, "displayTimeUnit": "ms"}
