"""Messages and reductions on graphs."""

import operator
from collections.abc import Callable
from typing import Any

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.indexing import slice_index
from dist_engine.imperative.functions.scattering import reduced_rows, segment_sizes
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.tensor import segments

__all__ = ["segment_max", "segment_mean", "segment_min", "segment_sum", "send_u_recv", "send_ue_recv", "send_uv"]

MESSAGES: dict[str, Callable[[VarBase, VarBase], VarBase]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}
REDUCTIONS = ("sum", "mean", "max", "min")


def segment_sum(data: VarBase, segment_ids: Any) -> VarBase:
    """Row i is the sum of the rows whose id is i. The ids may come in any order."""
    return reduced_rows(data, slice_index("segment_sum", segment_ids), "sum")


def segment_mean(data: VarBase, segment_ids: Any) -> VarBase:
    return reduced_rows(data, slice_index("segment_mean", segment_ids), "mean")


def segment_max(data: VarBase, segment_ids: Any) -> VarBase:
    return reduced_rows(data, slice_index("segment_max", segment_ids), "max")


def segment_min(data: VarBase, segment_ids: Any) -> VarBase:
    return reduced_rows(data, slice_index("segment_min", segment_ids), "min")


def send_u_recv(x: VarBase, src_index: Any, dst_index: Any, reduce_op: str = "sum", out_size: Any = None) -> VarBase:
    """Each edge carries its source's row to its destination, which reduces what it gets."""
    sources, destinations = _edges("send_u_recv", src_index, dst_index)
    if reduce_op in ("sum", "mean") and x.is_floating_point():
        count = _count(out_size, len(x))
        sums = segments.neighbour_sum(x, sources, destinations, count=count)
        return sums if reduce_op == "sum" else sums / segment_sizes(destinations, count, x.ndim)
    return _received("send_u_recv", x[sources], destinations, reduce_op, out_size, len(x))


def send_ue_recv(
    x: VarBase,
    y: VarBase,
    src_index: Any,
    dst_index: Any,
    message_op: str = "add",
    reduce_op: str = "sum",
    out_size: Any = None,
) -> VarBase:
    """Likewise, but a message combines the source's row with the edge's row of `y`."""
    sources, destinations = _edges("send_ue_recv", src_index, dst_index)
    if y.shape[:1] != sources.shape:
        raise ValueError(
            f"send_ue_recv at {user_line()}: y needs a row for each of {len(sources)} edges, not {y.shape}"
        )
    messages = _messages("send_ue_recv", x[sources], y, message_op)
    return _received("send_ue_recv", messages, destinations, reduce_op, out_size, len(x))


def send_uv(x: VarBase, y: VarBase, src_index: Any, dst_index: Any, message_op: str = "add") -> VarBase:
    """For each edge, its source's row of `x` combined with its destination's row of `y`."""
    sources, destinations = _edges("send_uv", src_index, dst_index)
    return _messages("send_uv", x[sources], y[destinations], message_op)


def _edges(name: str, src_index: Any, dst_index: Any) -> tuple[VarBase, VarBase]:
    sources, destinations = slice_index(name, src_index), slice_index(name, dst_index)
    if sources.ndim != 1 or sources.shape != destinations.shape:
        raise ValueError(
            f"{name} at {user_line()} needs index vectors of one length, not {sources.shape} and {destinations.shape}"
        )
    if (sources.array < 0).any() or (destinations.array < 0).any():
        raise IndexError(f"{name} at {user_line()}: a node's number must not be negative")
    return sources, destinations


def _messages(name: str, x: VarBase, y: VarBase, message_op: str) -> VarBase:
    """The axes after the first broadcast, and there is at least one."""
    if message_op not in MESSAGES:
        raise ValueError(f"{name} at {user_line()}: message_op is one of {list(MESSAGES)}, not {message_op!r}")
    rank = max(x.ndim, y.ndim, 2)
    return MESSAGES[message_op](*(each.unsqueeze([1] * (rank - each.ndim)) for each in (x, y)))


def _received(
    name: str, messages: VarBase, destinations: VarBase, reduce_op: str, out_size: Any, nodes: int
) -> VarBase:
    if reduce_op not in REDUCTIONS:
        raise ValueError(f"{name} at {user_line()}: reduce_op is one of {list(REDUCTIONS)}, not {reduce_op!r}")
    return reduced_rows(messages, destinations, reduce_op, _count(out_size, nodes))


def _count(out_size: Any, nodes: int) -> int:
    count = 0 if out_size is None else operator.index(out_size)
    return count if count > 0 else nodes
