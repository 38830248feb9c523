import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from data_sources.using_runs import evaluated, loaded, predicted, trained
from dist_engine.base.errors import InputError

SENTENCES = {"type": "sentences", "train": "s.tsv", "vocabulary": 99}
CLEAN = "good\tA fine café\nbad\tdull stuff\n" * 3


def sentences(text):
    Path("s.tsv").write_bytes(text.encode())
    return loaded(SENTENCES)


def test_a_tokenizer_is_copied_into_the_run():
    model = {"type": "WordLevel", "vocab": {"?": 0, "one": 1, "two": 2, "three": 3}, "unk_token": "?"}
    Path("words").mkdir()
    definition = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    Path("words/tokenizer.json").write_text(json.dumps(definition))
    Path("t.txt").write_text("\ufeff" + "one two three\r\n" * 30, "utf-8")
    data, gpt = (
        {"type": "text", "train": "t.txt", "tokenizer": "words"},
        {"type": "gpt", "context": 4, "width": 8, "depth": 1},
    )
    assert loaded(data, model=gpt).train.batch(np.arange(1))[0].tolist() == [[1, 2, 3, 1]]
    trained(data, model=gpt, optimizer={"lr": 0.03}, train={"epochs": 40})
    shutil.rmtree("words")
    Path("prompts.txt").write_text("one\none two three one two\n")
    assert [row["prediction"] for row in predicted("prompts.txt")] == ["two", "three"]
    assert evaluated("t.txt")["accuracy"] == 1
    with pytest.raises(InputError, match=r"data\.tokenizer: .*there is no file"):
        loaded(data | {"tokenizer": "words/tokenizer.json"}, model=gpt)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("good", " GOOD ", 1).replace("é", "e\u0301"),
        "Reviews\n\nLabel\tText\n" + CLEAN,
        "text\tid\tlabel\n" + "A fine café\t1\tgood\ndull stuff\t2\tbad\n" * 3,
    ],
)
def test_sentences_as_people_save_them(text):
    saved = sentences(text)
    assert saved.fingerprint() == sentences(CLEAN).fingerprint() and saved.encoding.classes == ["bad", "good"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Title\t\n" + CLEAN, ":1 has no text"),
        (CLEAN + "more", ":7 should be"),
        (CLEAN.replace("\n", "\tx\n"), "header"),
    ],
)
def test_doubtful_sentences_are_named(text, cause):
    with pytest.raises(InputError, match=cause):
        sentences(text)


def test_sentences_are_predicted_with_or_without_labels():
    sentences(CLEAN)
    trained(SENTENCES, model={"type": "text_classifier"}, optimizer={"lr": 0.1}, train={"epochs": 10})
    Path("new.txt").write_text("so dull\nfine\tindeed\n")
    assert [row["prediction"] for row in predicted("new.txt")] == ["bad", "good"]
    assert [row["prediction"] for row in predicted("s.tsv")] == ["good", "bad"] * 3
