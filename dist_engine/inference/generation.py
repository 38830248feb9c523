"""Text from a run that was trained on text."""

import json
import os
from itertools import islice, takewhile

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.inference.saved_run import SavedRun
from dist_engine.models.families import FAMILIES
from dist_engine.models.generation import Predictor, TokenSampler, Uncached, continuation
from dist_engine.train.config.validation import blaming
from dist_engine.train.data.text.tokenizer import Tokenizer

END_OF_TEXT = {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]"}


def ending_tokens(tokenizer: Tokenizer) -> set[int]:
    """A tokenizer.json does not say which token ends a text, so it is known by its name."""
    added = json.loads(tokenizer.definition or "{}").get("added_tokens") or []
    return {token["id"] for token in added if token["content"] in END_OF_TEXT}


def predictor(run: SavedRun) -> Predictor:
    trained = run.input.shape[0]
    for family in FAMILIES.values():
        if type(run.model) is family.constructor and family.predictor:
            # Positions beyond the training samples' length hold nothing learnt, unless they came with the weights.
            return family.predictor(run.model, None if run.config.model.pretrained else trained)
    return Uncached(run.model, trained)


def continued(run: SavedRun, prompt: str, length: int, temperature: float, top_k: int | None, seed: int) -> str:
    if not run.source.predicts_tokens:
        raise InputError(f"{run.path} was trained on {run.config.data.type} data, and generate needs data.type: text")
    tokenizer = Tokenizer(run.encoding.tokenizer)
    if not (ids := tokenizer.encode(os.fsencode(prompt).decode(errors="replace")).tolist()):
        raise InputError("--prompt holds no token. Give some text to continue.")
    try:
        sample = TokenSampler(temperature, top_k, seed, tokenizer.vocabulary)
    except ValueError as error:
        raise InputError(str(error)) from None
    steps = continuation(predictor(run), np.array([ids]), sample)
    ends = ending_tokens(tokenizer)
    with blaming(run.document, ("model",), "it cannot continue this text: "):
        added = list(takewhile(lambda token: token not in ends, (int(tokens[0]) for tokens in islice(steps, length))))
    return tokenizer.decode(ids + added)
