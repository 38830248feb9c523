"""Getting a request's files to nodes that do not see them, and its output to a place that lasts."""

import copy
import glob
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dist_engine.base.errors import InputError
from dist_engine.base.reading import files_under
from dist_engine.base.urls import Url
from dist_engine.train.data.array_files import LETTER_X
from dist_engine.train.data.files import is_pattern, matching
from dist_engine.train.task.settings import Settings
from dist_engine_launch.backends.base import tell
from dist_engine_launch.backends.ray.environment import submitted_runtime_env
from dist_engine_launch.backends.ray.node_agent import checksum
from dist_engine_launch.requests import Request, ScriptRequest, TrainRequest

COPY_BYTES = 2**31  # More than this, for every node and at every start, belongs on shared storage.
PIECE_BYTES = 2**23
LASTING = Path("~/dist-engine")

AgentCall = Callable[..., Any]  # Calls a method of one node's agent, by its name.


class InputPath(NamedTuple):
    path: Path
    is_code: bool  # Then it is a folder, and stands for the Python files in it.

    def files(self) -> list[Path]:
        if self.is_code:
            return list(python_files(self.path))
        if self.path.is_file():
            return [self.path, *files_beside(self.path)]
        if not self.path.is_dir():
            matches = matching(self.path) if is_pattern(self.path) else []
            return [file for match in sorted(matches) for file in InputPath(Path(match), is_code=False).files()]
        found = files_under(self.path, skip=lambda path: not os.access(path, os.R_OK))  # Such as lost+found.
        return [path for path in found if path.is_file()]


def files_beside(path: Path) -> list[Path]:
    """The targets and other arrays that go with a file such as train_x.npy."""
    if path.suffix != ".npy" or not LETTER_X.search(path.name):
        return []
    return sorted(set(path.parent.glob(LETTER_X.sub("*", glob.escape(path.name), 1))) - {path})


def python_files(folder: Path) -> Iterator[Path]:
    """The search ends at folders that hold none, which keeps it out of data and virtual environments."""
    yield from filter(Path.is_file, folder.glob("*.py"))
    for inner in {path.parent for path in folder.glob("[!.]*/*.py")}:
        if not inner.is_symlink():
            yield from python_files(inner)


def relocated(request: Request, locate: Callable[[InputPath], Path]) -> Request:
    """A copy of the request in which each input is where `locate` says."""

    def program(path: Path) -> Path:
        folder = locate(InputPath(path.parent, is_code=True))
        return folder / path.name if path.suffix == ".py" else locate(InputPath(path, is_code=False))

    def argument(value: Any, may_be_folder: bool = False) -> Any:
        if isinstance(value, Path):
            return locate(InputPath(value, is_code=False))
        if isinstance(value, str) and value and (os.path.exists if may_be_folder else os.path.isfile)(value):
            return str(locate(InputPath(Path(value).resolve(), is_code=False)))
        return value

    def reference(value: str, key: tuple[str | int, ...], settings: Settings) -> str:
        source, _, name = value.rpartition(":")
        if source.endswith(".py"):
            return f"{program(Path(source))}:{name}"
        origin = settings.document.origin(key)
        top = source.partition(".")[0]
        if source and any((origin.folder / each).exists() for each in (top, f"{top}.py")):
            settings.document.origins[key] = origin._replace(folder=locate(InputPath(origin.folder, is_code=True)))
        return value

    if isinstance(request, ScriptRequest):
        options = [each.partition("=") if each.startswith("--") else ("", "", each) for each in request.arguments]
        arguments = [f"{option}{equals}{argument(value)}" for option, equals, value in options]
        return replace(request, script=program(request.script.resolve()), arguments=arguments)
    if isinstance(request, TrainRequest):
        settings = copy.deepcopy(request.settings)
        config = settings.config
        config.map_references(partial(reference, settings=settings))
        if isinstance(config.start_from, Path) and config.start_from.exists():
            config.start_from = locate(InputPath(config.start_from, is_code=False))
        for name, section in (("model", config.model), ("data", config.data)):
            is_users = ":" in section.type  # A built-in's paths are marked as such.
            section.type = reference(section.type, (name, "type"), settings)
            for key, value in section.arguments.items():
                if is_users or isinstance(value, Path) or key == "pretrained":
                    section.arguments[key] = argument(value, may_be_folder=key == "pretrained")
                elif key in ("train", "valid") and isinstance(value, list):
                    section.arguments[key] = list(map(argument, value))
        return replace(request, settings=settings)
    return request


def stage_inputs(request: Request, host: str, call: AgentCall) -> tuple[Request, Path]:
    """Copy to a node what it does not see. Returns the request and the working directory for its workers."""
    inputs: dict[InputPath, list[Path]] = {}

    def record(needed: InputPath) -> Path:
        if needed not in inputs:
            inputs[needed] = needed.files()
        return needed.path

    relocated(request, record)
    missing = {each: files for each, files in inputs.items() if call("checksums", files) != list(map(checksum, files))}
    has_folder = call("has_folder", Path.cwd())
    if has_folder and not missing:
        return request, Path.cwd()
    root: Path = call("folder_for_copies")

    def copied(path: Path) -> Path:
        return root / os.path.normpath(path).lstrip("/")

    for needed, files in missing.items():
        if (size := sum(path.stat().st_size for path in files)) > COPY_BYTES:
            raise InputError(
                f"{host} does not see {needed.path}, and {size / 2**30:.1f} GB is too much to copy there. "
                "Put it at the same path on every node."
            )
    copy_files({copied(path): path for files in missing.values() for path in files}, host, call)
    request = relocated(request, lambda needed: copied(needed.path) if needed in missing else needed.path)
    if isinstance(request, TrainRequest):
        request = replace(request, attempt=replace(request.attempt, copies=str(root)))
    return request, Path.cwd() if has_folder else copied(Path.cwd())


def copy_files(sources: dict[Path, Path], host: str, call: AgentCall) -> None:
    """Small files are sent together, and large ones in pieces."""
    pieces = list[tuple[Path, bytes]]()
    room = PIECE_BYTES
    try:
        for target, source in sources.items():
            with source.open("rb") as file:
                while len(content := file.read(room)) == room:
                    call("append", [*pieces, (target, content)])
                    pieces = []
                    room = PIECE_BYTES
            pieces.append((target, content))
            room -= len(content)
        call("append", pieces)
    except OSError as error:
        raise InputError(f"cannot copy {source} to {host}: {getattr(error, 'cause', error).strerror}") from None


def keep_output(request: Request) -> None:
    """Under `ray job submit --working-dir`, the working directory is a copy that Ray deletes.

    The config is changed in place, as the launcher too writes to the output, should it give up.
    """
    if "working_dir" not in submitted_runtime_env():
        return
    if not isinstance(request, TrainRequest):
        tell(f"the working directory, {Path.cwd()}, is Ray's temporary copy; write what should last elsewhere")
        return
    config = request.settings.config
    if isinstance(config.output, Path) and config.output.is_relative_to(Path.cwd()):
        inside = [part for part in config.output.relative_to(Path.cwd()).parts if part != ".."]
        config.output = LASTING.expanduser().joinpath(*inside)
        tell(f"a job's working directory is temporary, so the output goes to {config.output} on {os.uname().nodename}")


def check_output(request: Request, host: str, call: AgentCall) -> None:
    """For when rank 0, which writes the output, is on another node than the launcher."""
    if not isinstance(request, TrainRequest):
        return
    output = request.settings.config.output
    document = request.settings.document
    if isinstance(output, Url) or is_shared([output, *output.parents], call):
        return
    if not Path(document.values["output"]).is_absolute():
        raise document.error(
            ("output",),
            f"this node has no CPU for rank 0, which would write the output on {host}, and that does not see "
            f"{output}. Give an absolute path, on storage that the nodes share, or a store's URL.",
        )
    tell(f"rank 0 is on {host}, and this node does not see what it writes to {output}")


def is_shared(folders: Sequence[Path], call: AgentCall) -> bool:
    """Whether a file that is made in the first folder that exists shows on the node."""
    try:
        with tempfile.NamedTemporaryFile(dir=next(filter(Path.is_dir, folders))) as probe:
            return bool(call("checksums", [Path(probe.name)]) != [None])
    except OSError:
        return False
