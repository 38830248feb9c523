"""`dist-engine predict`."""

import sys
from typing import Annotated

import typer

from dist_engine.base.messages import counted
from dist_engine.base.urls import location
from dist_engine.comm.job.world import world
from dist_engine.distributed.environment import prepared_world
from dist_engine.inference import prediction
from dist_engine.inference.saved_run import SavedRun
from dist_engine_launch.options import ReadingOverrides
from dist_engine_launch.worker import as_rank


def predict(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run directory, or its URL.")],
    data: Annotated[str, typer.Argument(metavar="DATA", help="Data of the kind that it was trained on.")],
    output: Annotated[str, typer.Option(metavar="FILE", help="A .csv of predictions, or an .npy of raw outputs.")],
    overrides: ReadingOverrides = None,
    best: Annotated[bool, typer.Option("--best", help="Use the weights that validated best.")] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Write a column for each class's probability.")
    ] = False,
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="COLUMN", help="Copy this column of DATA. It may be repeated.")
    ] = None,
) -> None:
    """Write a trained model's prediction for each sample, in order. The data needs no targets."""

    def work() -> int:
        saved = prepared_world().agreeing(lambda: SavedRun(run, best))
        file = location(output)
        count = prediction.predict(saved, location(data), file, overrides or [], world(), probabilities, ids or [])
        if world().rank == 0:
            print(f"{counted(count, 'prediction')} -> {file}", file=sys.stderr)
        return 0

    raise typer.Exit(as_rank(work))
