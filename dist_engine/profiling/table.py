"""A profile as text: the mean rank's time by operator, then each rank's time by kind."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from dist_engine.base.messages import aligned, counted
from dist_engine_ops.core.timeline import BACKWARD, COMMUNICATION, FORWARD, OPTIMIZER, WAITING, Timeline

BETWEEN = "(Python, and all else)"


def table(timelines: Sequence[Timeline], steps: int | None) -> str:
    unit = "ms" if steps is None else f"ms a step, over {counted(steps, 'step')}"
    parts = by_operator(timelines, steps or 1), by_rank(timelines, steps or 1)
    return "\n\n".join([f"Profile, in {unit}", *map(as_text, parts)])


def by_operator(timelines: Sequence[Timeline], steps: int) -> list[list[str]]:
    calls = Counter[str]()
    seconds = defaultdict[str, defaultdict[str, float]](lambda: defaultdict(float))
    for timeline in timelines:
        seconds[BETWEEN][""] += timeline.seconds - sum(total.seconds for total in timeline.totals.values())
        for (kind, name), total in timeline.totals.items():
            label = name if kind in (FORWARD, BACKWARD) else f"({name})"
            calls[label] += total.calls * (kind != BACKWARD)
            seconds[label][kind] += total.seconds
    count = steps * len(timelines)
    whole = sum(timeline.seconds for timeline in timelines)

    def row(label: str, kinds: dict[str, float]) -> list[str]:
        passes = [f"{kinds[kind] * 1e3 / count:.3f}" if kind in kinds else "" for kind in (FORWARD, BACKWARD)]
        total = sum(kinds.values())
        called = f"{round(calls[label] / count, 1):.10g}" if calls[label] else ""
        return [label, called, *passes, f"{total * 1e3 / count:.3f}", f"{total / whole:.1%}"]

    slowest_first = sorted(seconds.items(), key=lambda item: -sum(item[1].values()))
    return [["operator", "calls", "forward", "backward", "total", "share"], *(row(*item) for item in slowest_first)]


def by_rank(timelines: Sequence[Timeline], steps: int) -> list[list[str]]:
    rows = [["rank", "compute", "communication", "waiting", "other", "total"]]
    for rank, timeline in enumerate(timelines):
        by_kind = [
            sum(total.seconds for (kind, _), total in timeline.totals.items() if kind in kinds)
            for kinds in ((FORWARD, BACKWARD, OPTIMIZER), (COMMUNICATION,), (WAITING,))
        ]
        columns = *by_kind, timeline.seconds - sum(by_kind), timeline.seconds
        rows.append([str(rank), *(f"{seconds * 1e3 / steps:.3f}" for seconds in columns)])
    return rows


def as_text(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(aligned(rows, "<>>>>>"))
