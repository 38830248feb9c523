"""`dist-engine init`."""

from typing import Annotated

import typer

from dist_engine.base.errors import InputError
from dist_engine.base.messages import nearest
from dist_engine.train.config.loading import shipped_configs


def init(name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A shipped config.")] = None) -> None:
    """Print a shipped config to start from, or list them. NAME.py prints the code that a config names."""
    configs = {known: path.read_text() for known, path in shipped_configs().items()}
    code = {file.name: file for path in shipped_configs().values() if (file := path.with_suffix(".py")).exists()}
    if name is None:
        for known, text in configs.items():
            print(f"{known:18}{text.splitlines()[0].removeprefix('# ')}")
    elif name in configs:
        print(configs[name], end="")
    elif name in code:
        print(code[name].read_text(), end="")
    else:
        raise InputError(f"there is no shipped config {name!r}. {nearest(name, [*configs, *code])}")
