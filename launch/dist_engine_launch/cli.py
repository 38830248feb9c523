"""The `dist-engine` command."""

import enum
import sys
from pathlib import Path
from typing import Annotated

import typer

from dist_engine.comm.errors import BAD_INPUT, InputError
from dist_engine.comm.monitor import DEFAULT_TIMEOUT
from dist_engine.train.config.document import nearest
from dist_engine.train.config.loading import Settings, read_document, shipped_configs
from dist_engine.train.config.schema import DistributedSection
from dist_engine.train.trainer import Attempt
from dist_engine_launch import launching

app = typer.Typer(
    help="Data-parallel neural-network training on CPUs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class BackendName(enum.StrEnum):
    mpi = "mpi"
    ray = "ray"


ConfigArgument = Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file, or a shipped config's name.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY.PATH=VALUE]...", help="Changes to the config.")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="How many workers to start. Leave it out under mpirun or srun.")
]
Backend = Annotated[BackendName | None, typer.Option(help="What the workers run on; mpi by default.")]
Address = Annotated[str | None, typer.Option(help="The Ray cluster to join, in place of a private local one.")]


@app.command()
def train(
    config: ConfigArgument,
    overrides: Overrides = None,
    workers: Workers = None,
    backend: Backend = None,
    address: Address = None,
    stop_after: Annotated[int | None, typer.Option(min=1, metavar="STEP", help="Save and stop at this step.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run in the output directory.")] = False,
) -> None:
    """Train what a config describes. The same command resumes an unfinished run."""

    def read_settings() -> Settings:
        document = read_document(config, overrides or ())
        for name, value in {"workers": workers, "backend": backend and backend.value, "address": address}.items():
            if value is not None:
                document.set(("distributed", name), value, f"--{name}")
        return Settings.check(document)

    raise typer.Exit(launching.train(read_settings, Attempt(overwrite, stop_after), workers))


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    script: Annotated[Path, typer.Argument(metavar="SCRIPT", help="A Python program.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARG]...", help="Passed to the script.")] = None,
    workers: Workers = None,
    backend: Backend = None,
    address: Address = None,
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds that a collective may take.")] = DEFAULT_TIMEOUT,
    max_restarts: Annotated[int, typer.Option(min=0, help="For a script that resumes from its checkpoints.")] = 0,
) -> None:
    """Run your own script on every worker, and pass on its exit status."""
    chosen = {"workers": workers, "backend": backend and backend.value, "address": address}
    options = DistributedSection.model_validate(
        {"timeout": timeout, "max_restarts": max_restarts, **{name: value for name, value in chosen.items() if value}}
    )
    raise typer.Exit(launching.run(script, arguments or [], options, workers))


@app.command()
def init(name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A shipped config.")] = None) -> None:
    """Print a shipped config to start from, or list them."""
    configs = {known: path.read_text() for known, path in shipped_configs().items()}
    if name is None:
        for known, text in configs.items():
            print(f"{known:18}{text.splitlines()[0].removeprefix('# ')}")
    elif name in configs:
        print(configs[name], end="")
    else:
        raise InputError(f"there is no shipped config {name!r}. {nearest(name, configs)}")


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
