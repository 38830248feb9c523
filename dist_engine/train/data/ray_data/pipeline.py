"""Running a Ray Dataset's pipeline into a folder of shards, and telling one pipeline from another."""

import hashlib
import inspect
import io
import socket
from collections.abc import Iterable
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.messages import warn
from dist_engine.base.reading import exists
from dist_engine.base.urls import Location, write_file
from dist_engine_ops.core.arrays import Array

STARTED = "_started"  # The caller writes it, so a node that does not find it has another folder of that name.
Sizes = dict[str, int]  # The bytes of each shard, by its name.


def shard_of(block: Any, arrays: list[str] | None) -> bytes:
    """As Parquet, or the columns `arrays` as an .npz file."""
    content = io.BytesIO()
    if arrays is None:
        optional("pyarrow.parquet", "tables").write_table(block.to_arrow(), content)
    elif absent := [name for name in arrays if name not in block.column_names()]:
        raise InputError(f"the Ray Dataset has no column {absent[0]!r}. It has {', '.join(block.column_names())}.")
    else:
        columns: dict[str, Any] = {name: plain_array(name, each) for name, each in block.to_numpy(arrays).items()}
        np.savez(content, **columns)
    return content.getvalue()


def plain_array(name: str, column: Array) -> Array:
    """Ray gives lists and texts as objects, which NumPy would pickle."""
    with suppress(ValueError):
        column = np.stack(list(column)) if column.dtype == object else column
    if column.dtype == object:
        raise InputError(f"column {name!r} of the Ray Dataset must have a value of one shape in each row")
    return column


def store(file: Location, content: bytes) -> None:
    try:
        write_file(file, content)
    except OSError as error:
        raise InputError(f"cannot write to {file.parent}: {error.strerror}") from None


def write_shards(dataset: Any, folder: Location, arrays: list[str] | None) -> Sizes:
    """Ray's tasks write a shard for each block. Their names are in the order of the rows."""
    import ray

    class ShardSink(ray.data.Datasink[Sizes]):
        sizes: Sizes

        def write(self, blocks: Iterable[Any], ctx: Any) -> Sizes:
            if not exists(folder / STARTED):
                advice = "Set data.shards, or output, to a folder or URL that every node shares."
                raise InputError(f"Ray's node {socket.gethostname()} does not see {folder}. {advice}")
            sizes = {}
            for number, block in enumerate(map(ray.data.block.BlockAccessor.for_block, blocks)):
                if block.num_rows():
                    file = folder / f"part-{ctx.task_idx:06}-{number:04}.{'parquet' if arrays is None else 'npz'}"
                    store(file, content := shard_of(block, arrays))
                    sizes[file.name] = len(content)
            return sizes

        def on_write_complete(self, write_result: Any) -> None:
            self.sizes = {name: size for each in write_result.write_returns for name, size in each.items()}

    if not ray.is_initialized():  # Ray would start with its defaults, which contact outside hosts.
        raise InputError("Ray is not running in this process. Call ray.init() before you make the Dataset.")
    options = dataset.context.execution_options
    was_ordered = options.preserve_order
    options.preserve_order = True  # Else the blocks are numbered as they happen to be done.
    try:
        dataset.write_datasink(sink := ShardSink())
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError):
            raise error.cause from None
        raise
    finally:
        options.preserve_order = was_ordered
    return sink.sizes


def pipeline_checksum(dataset: Any) -> str:
    """Of its operators, and of its functions' own code. It shows nothing of the files that the pipeline reads."""
    try:
        last = dataset._logical_plan.dag  # Ray has no public view of the plan's functions.
        functions = [getattr(operator, "fn", None) for operator in last.post_order_iter()]
        parts = [last.dag_str, *map(function_parts, functions)]
    except AttributeError:
        warn("this version of Ray does not show a Dataset's pipeline, so a resume will not notice an edit to it")
        return ""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def function_parts(function: Any) -> list[Any]:
    """Only what is the same whenever one script is run."""
    if inspect.isclass(function):
        return [function_parts(each) for each in vars(function).values() if inspect.isfunction(each)]
    if not inspect.isfunction(function):
        return []
    used = inspect.getclosurevars(function)
    variables = sorted({**used.globals, **used.nonlocals}.items())
    return [code_parts(function.__code__), [each for each in variables if isinstance(each[1], int | float | str)]]


def code_parts(code: CodeType) -> list[Any]:
    constants = (each for each in code.co_consts if not isinstance(each, frozenset))  # A set has no fixed order.
    return [
        code.co_code,
        code.co_names,
        [code_parts(each) if isinstance(each, CodeType) else each for each in constants],
    ]
