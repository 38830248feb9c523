"""The `dist-engine` command."""

import importlib
import pkgutil
import sys

import typer

from dist_engine.base.errors import BAD_INPUT, InputError
from dist_engine_launch import commands


def main() -> None:
    app = typer.Typer(
        help="Data-parallel neural-network training on CPUs.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        app.command(context_settings=getattr(module, "CONTEXT", None))(getattr(module, found.name))
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
