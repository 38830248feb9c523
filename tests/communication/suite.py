"""What every communicator must do. Each rank runs each case on its group; test_communicators.py starts them."""

import contextlib
import json
import resource
import socket
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dist_engine.base.bfloat16 import from_bfloat16
from dist_engine.base.errors import InputError
from dist_engine.base.ranges import even_bounds
from dist_engine.comm.communicator import HEAD_BYTES
from dist_engine.comm.job.world import world
from dist_engine.comm.transports.combining import UFUNCS, ReduceOp

CASES = {}
LENGTHS = (0, 1, 7, 20_001, 300_007, 700_001)  # On both sides of each size at which a transport changes its method.
DTYPES = ("float16", "float32", "float64", "int8", "uint8", "uint16", "int32", "int64", "bool")


def case(function):
    CASES[function.__name__] = function
    return function


def everyones(group, length, dtype="float32"):
    """Whole numbers, so that sums are exact in any order."""
    return np.random.default_rng(length).integers(0, 4, (group.size, length)).astype(dtype)


def uneven_bounds(group, length):
    """The first rank's range is empty, unless it is alone."""
    return [0, *(length * rank**2 // group.size**2 for rank in range(group.size - 1)), length]


def check_all_reduce(group, length, dtype="float32", op=ReduceOp.SUM):
    arrays = everyones(group, length, dtype)
    group.all_reduce(own := arrays[group.rank].copy(), op)
    assert_array_equal(own, UFUNCS[op].reduce(arrays, dtype=dtype), strict=True)


def check_broadcast(group, length, root, dtype="float32"):
    arrays = everyones(group, length, dtype)
    group.broadcast(own := arrays[group.rank].copy(), root)
    assert_array_equal(own, arrays[root])


def check_ranges(group, length, bounds, dtype="float32"):
    arrays, mine = everyones(group, length, dtype), slice(bounds[group.rank], bounds[group.rank + 1])
    total, expected = arrays.sum(0, dtype=dtype), arrays[group.rank].copy()
    expected[mine] = total[mine]
    group.reduce_scatter(own := arrays[group.rank].copy(), bounds)
    assert_array_equal(own, expected)
    group.all_gather_ranges(own, bounds)
    assert_array_equal(own, total)


@case
def all_reduce_of_any_length(group):
    for length in LENGTHS:
        check_all_reduce(group, length)


@case
def every_operation(group):
    for op in UFUNCS:
        check_all_reduce(group, 9, "float64", op)
        check_all_reduce(group, 40_000, "int64", op)
    group.all_reduce(mean := np.full(3, float(group.rank)), ReduceOp.AVG)
    assert_allclose(mean, (group.size - 1) / 2)
    for dtype in ("float32", "float64"):
        arrays = everyones(group, 300_007, dtype)
        group.all_reduce(mean := arrays[group.rank].copy(), ReduceOp.AVG)
        assert_allclose(mean, arrays.mean(0), rtol=1e-6)


@case
def every_dtype(group):
    for dtype in DTYPES:
        check_all_reduce(group, 11, dtype)
        check_broadcast(group, 11, group.size - 1, dtype)
        check_ranges(group, 11, even_bounds(11, group.size), dtype)


@case
def any_shape(group):
    for shape in ((), (2, 3), (4, 0)):
        group.all_reduce(ones := np.ones(shape))
        assert_array_equal(ones, np.full(shape, float(group.size)), strict=True)
        group.broadcast(ranks := np.full(shape, group.rank + 5))
        assert_array_equal(ranks, np.full(shape, 5), strict=True)


@case
def all_ranks_get_the_same_bits(group):
    for length in LENGTHS:
        arrays = np.random.default_rng(0).normal(size=(group.size, length)).astype("float32")
        group.all_reduce(own := arrays[group.rank].copy())
        assert_allclose(own, arrays.sum(0), atol=1e-5)
        assert len(set(group.all_gather_object(own.tobytes()))) == 1


@case
def values_that_are_not_finite_pass_without_a_warning(group):
    with np.errstate(all="raise"):
        group.all_reduce(own := np.array([np.inf * (-1) ** group.rank, np.nan if group.rank == 0 else 1, 3e38], "f"))
    assert not np.isfinite(own[:2]).any()


@case
def broadcast_from_every_root(group):
    for root in range(group.size):
        for length in LENGTHS[::2]:
            check_broadcast(group, length, root)


@case
def even_uneven_and_empty_ranges(group):
    for length in LENGTHS:
        check_ranges(group, length, even_bounds(length, group.size))
        check_ranges(group, length, uneven_bounds(group, length))


@case
def own_range_is_visited_in_rank_order(group):
    arrays, bounds = everyones(group, LENGTHS[-1]), uneven_bounds(group, LENGTHS[-1])
    expected = arrays[:, bounds[group.rank] : bounds[group.rank + 1]]
    seen = np.full_like(expected, -1)
    group.visit_own_range(arrays[group.rank], bounds, lambda place, pieces: np.copyto(seen[:, place], pieces))
    assert_array_equal(seen, expected)


@case
def objects_of_unlike_sizes(group):
    values = [{"rank": rank, "text": "é" * 200_000 * rank} for rank in range(group.size)]
    assert group.all_gather_object(values[group.rank]) == values
    assert group.on_first_rank(lambda: group.rank + 7) == 7
    assert group.on_first_rank(lambda: "long" * 300_000) == "long" * 300_000
    for length in range(HEAD_BYTES - 20, HEAD_BYTES - 10):  # Some of these pickles end just where the head does.
        assert group.all_gather_object(bytes(length + group.rank)) == [bytes(length + k) for k in range(group.size)]


@case
def bad_input_on_one_rank_is_raised_on_all(group):
    def action():
        if group.rank == group.size - 1:
            raise InputError("no such file")

    with pytest.raises(InputError, match="no such file"):
        group.agreeing(action)


@case
def an_array_may_be_changed_as_soon_as_a_call_returns(group):
    for length in (3, 100_000):
        own = np.empty(length)
        for step in range(10):
            own[:] = step if group.rank == 0 else -1
            group.broadcast(own)
            assert (own == step).all()
            own[:] = -2
    group.barrier()


@case
def arrays_of_unlike_dtypes_are_summed_together(group):
    for length in (1, 999, 100_001, 300_007):
        everything = [everyones(group, length), everyones(group, 5, "float64"), everyones(group, 0, "int8")]
        group.sum_together(own := [arrays[group.rank].copy() for arrays in everything], "a test")
        for total, arrays in zip(own, everything, strict=True):
            assert_array_equal(total, arrays.sum(0, dtype=arrays.dtype), strict=True)


@case
def bfloat16_is_summed(group):
    for length in LENGTHS:
        arrays = everyones(group, length)
        group.sum_bfloat16(halves := (arrays[group.rank].view("uint32") >> 16).astype("uint16"))
        assert_array_equal(from_bfloat16(halves), arrays.sum(0))


@case
def channels_work_from_two_threads(group):
    def work(channel, length):
        for step in range(15):
            check_all_reduce(channel, length + step)

    with ThreadPoolExecutor() as pool:
        other = pool.submit(work, group.new_channel("other"), 30_000)
        work(group, 5)
        other.result()


@case
def unlike_calls_are_named_on_every_rank(group):
    for odd in range(group.size if group.size > 1 else 0):
        for call, name in (
            (lambda: group.broadcast(np.zeros(4)), "broadcast"),
            (lambda: group.all_reduce(np.zeros(500_000)), "500000 x float64"),
            (lambda: group.all_reduce(np.zeros(4, "int64")), "4 x int64"),
            (lambda: group.all_gather_object(1), "all_gather_object"),
        ):
            with pytest.raises(RuntimeError, match=f"rank {odd} called [^,]*{name}") as caught:
                call() if group.rank == odd else group.all_reduce(np.zeros(4))
            assert "(4 x float64, sum)" in str(caught.value)
        with pytest.raises(RuntimeError, match=f"rank {odd} called [^,]*400001 x"):
            group.all_reduce(np.zeros(400_000 + (group.rank == odd)))
    check_all_reduce(group, 5)


@case
def misuse_is_refused(group):
    with pytest.raises(ValueError, match="C-ordered"):
        group.all_reduce(np.zeros((3, 3)).T)
    with pytest.raises(ValueError, match=f"from rank {group.size}"):
        group.broadcast(np.zeros(1), group.size)
    check_all_reduce(group, 5)


def run_cases(group):
    """What this rank used, and each case's traceback or None. The first failure leaves the group out of step."""
    results = {"transport": type(group.transport).__name__, "hosts": list(group.monitor.hosts)}
    results["backend"] = group.backend_name
    group.monitor.timeout = 30
    for name, function in CASES.items():
        try:
            results[name] = function(group)
        except (Exception, pytest.fail.Exception):
            return results | {name: traceback.format_exc()}
    return results


@contextlib.contextmanager
def no_room_for_a_segment():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


def block(*_):
    raise OSError("blocked")


if __name__ == "__main__":
    folder, *flags = sys.argv[1:]
    if "--no-tcp" in flags:
        socket.create_connection = block
    with no_room_for_a_segment() if "--no-room" in flags else contextlib.nullcontext():
        results = run_cases(world().new_channel("suite") if flags else world())
    Path(folder, f"{world().rank}.json").write_text(json.dumps(results))
