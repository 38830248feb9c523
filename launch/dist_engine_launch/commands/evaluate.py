"""`dist-engine evaluate`."""

import json
from typing import Annotated

import typer

from dist_engine.base.urls import location
from dist_engine.comm.job.world import world
from dist_engine.distributed.environment import prepared_world
from dist_engine.inference import scoring
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.store.run_directory import strict_json
from dist_engine_launch.options import ReadingOverrides
from dist_engine_launch.worker import as_rank


def evaluate(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run directory, or its URL.")],
    data: Annotated[str | None, typer.Argument(metavar="[DATA]", help="By default, its validation data.")] = None,
    overrides: ReadingOverrides = None,
    best: Annotated[bool, typer.Option("--best", help="Use the weights that validated best.")] = False,
) -> None:
    """Score a trained model on labelled data, and print the scores as JSON."""

    def work() -> int:
        saved = prepared_world().agreeing(lambda: SavedRun(run, best))
        scores = scoring.evaluate(saved, location(data) if data else None, overrides or [], world())
        if world().rank == 0:
            print(json.dumps(strict_json(scores)))
        return 0

    raise typer.Exit(as_rank(work))
