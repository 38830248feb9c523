"""`dist-engine export`."""

from typing import Annotated

import typer


def export(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run directory, or its URL.")],
    output: Annotated[str, typer.Option(metavar="FILE", help="An .onnx model, or a .json Program with its weights.")],
    best: Annotated[bool, typer.Option("--best", help="Use the weights that validated best.")] = False,
) -> None:
    """Write a trained model as a file that runs without its source, at any batch size."""
    from dist_engine.base.urls import location
    from dist_engine.inference.export import export_run
    from dist_engine.inference.saved_run import SavedRun

    print(export_run(SavedRun(run, best), location(output)))
