"""`dist-engine generate`."""

from typing import Annotated

import typer


def generate(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run that was trained on text.")],
    prompt: Annotated[str, typer.Option(metavar="TEXT", help="The text to continue.")],
    length: Annotated[int, typer.Option(min=0, help="The most tokens to add.")] = 200,
    temperature: Annotated[float, typer.Option(min=0, help="0 always takes the likeliest token.")] = 1.0,
    top_k: Annotated[int | None, typer.Option(min=1, help="Choose among this many likeliest tokens.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another text.")] = 0,
    best: Annotated[bool, typer.Option("--best", help="Use the weights that validated best.")] = False,
) -> None:
    """Print the prompt and a sampled continuation."""
    from dist_engine.inference.generation import continued
    from dist_engine.inference.saved_run import SavedRun

    print(continued(SavedRun(run, best), prompt, length, temperature, top_k, seed))
