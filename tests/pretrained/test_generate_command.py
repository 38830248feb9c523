import json
import shutil

import pytest

import dist_engine as de
import jobs
from dist_engine.base.errors import InputError
from dist_engine.inference.generation import continued
from dist_engine.inference.saved_run import SavedRun
from pretrained import cases

OWN = """
import dist_engine as de

def bigrams(vocabulary):
    return de.nn.Embedding(vocabulary, vocabulary)
"""
WORDS = {"?": 0, "one": 1, "two": 2, "three": 3, "<|endoftext|>": 4}
FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [{"id": 4, "content": "<|endoftext|>", "special": True, **FLAGS}],
    "pre_tokenizer": {"type": "Whitespace"},
    "model": {"type": "WordLevel", "vocab": WORDS, "unk_token": "?"},
}


def trained(folder, model, text, steps=40):
    (folder / "text.txt").write_text(text * 60)
    data = {"type": "text", "train": str(folder / "text.txt"), "context": 9}
    sections = {"model": model, "data": data, "optimizer": {"lr": 0.03}, "train": {"max_steps": steps}}
    de.Trainer({"output": str(folder / "run"), **sections}).fit()
    return SavedRun(folder / "run")


@pytest.mark.processes
def test_a_byte_level_run_goes_on_past_the_length_it_was_trained_on(tmp_path):
    run = trained(tmp_path, {"type": "gpt", "width": 16, "depth": 1}, "abcé ")
    options = "--prompt", "abcé abcé ab", "--length", 28, "--top-k", 1
    assert jobs.run(jobs.ENGINE, "generate", "run", *options, cwd=tmp_path) == "abcé " * 7 + "\n"
    texts = [continued(run, "a", 20, 5.0, None, seed) for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]
    for prompt, temperature, message in [("", 1.0, "no token"), ("a", float("inf"), "temperature")]:
        with pytest.raises(InputError, match=message):
            continued(run, prompt, 5, temperature, None, 0)


def test_a_fine_tuned_run_uses_its_tokenizer_and_stops_at_the_end_of_a_text(tmp_path):
    weights = shutil.copytree(cases.TINY / "gpt", tmp_path / "weights")
    (weights / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    run = trained(tmp_path, {"type": "gpt", "pretrained": str(weights)}, "one two three <|endoftext|> ", 60)
    shutil.rmtree(weights)
    assert continued(run, "one", 50, 0.0, None, 0) == "one two three"
    assert all(set(continued(run, "one", 9, 99.0, None, seed).split()) <= WORDS.keys() for seed in range(5))


def test_a_users_language_model(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    run = trained(tmp_path, {"type": f"{tmp_path / 'own.py'}:bigrams"}, "xyz", 10)
    assert continued(run, "x", 14, 0.0, None, 0) == "xyz" * 5


def test_a_run_on_other_data_is_refused(tmp_path):
    de.Trainer("digits", [f"output={tmp_path / 'run'}", "train.epochs=1"]).fit()
    with pytest.raises(InputError, match="trained on digits data"):
        continued(SavedRun(tmp_path / "run"), "a", 5, 1.0, None, 0)
