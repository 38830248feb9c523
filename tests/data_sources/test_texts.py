import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from data_sources.using_runs import evaluated, loaded, predicted, trained
from dist_engine.base.errors import InputError
from dist_engine.train.data.sentences.words import tokens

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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("दिन, दान", ["दिन", "दान"]),
        ("كَتَبَ שָׁלוֹם", ["كَتَبَ", "שָׁלוֹם"]),
        ("Vie\u0323\u0302t VIỆT", ["việt", "việt"]),
        ("我爱GPU。很好", ["我", "我爱", "爱", "gpu", "很", "很好", "好"]),
        ("รักดี", ["รั", "รัก", "ก", "กดี", "ดี"]),
        ("می\u200cروم co\u00adop", ["میروم", "coop"]),
        ("ok👍❤\ufe0f 🇸🇪🇪🇸", ["ok", "👍", "❤", "🇸🇪", "🇪🇸"]),
        ('"C++" (€5) :(', ["c", "++", "€", "5", ":("]),
        ("... -", ["...", "-"]),
    ],
)
def test_tokens_in_any_script(text, expected):
    assert tokens(text) == expected


def test_merged_labels_and_empty_texts_are_named():
    text = "A\tone\na\ttwo\n1\tthree\n1.0\t\u200d\n" * 3
    notes = "\n".join(sentences(text).notes)
    assert "'1' = '1.0', 'A' = 'a'" in notes and "3 text(s) have no word" in notes
    assert loaded(SENTENCES | {"spelling": "exact"}).encoding.classes == ["1", "1.0", "A", "a"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.csv", "label,text\n" + CLEAN.replace("\t", ",")),
        ("s.csv", CLEAN.replace("\t", ",").replace("A fine café", '"A fine,\ncafé"')),
        ("s.tsv", CLEAN.replace("dull stuff", '"dull\n\nstuff"')),
        ("s.tsv", CLEAN.replace("dull", '"dull').replace("café", 'café"')),
        ("s.tsv", "stars\tverdict\n" + CLEAN),
        ("s.tsv", "label\ttext\n" + CLEAN.replace("stuff\n", "stuff\nlabel\ttext\n")),
    ],
)
def test_quoting_and_headers_add_no_sample(name, text):
    Path(name).write_text(text, "utf-8")
    assert loaded(SENTENCES | {"train": name}).fingerprint() == sentences(CLEAN).fingerprint()


def test_each_sentence_gets_one_prediction_or_the_file_is_refused():
    sentences(CLEAN)
    trained(SENTENCES, model={"type": "text_classifier"}, optimizer={"lr": 0.1}, train={"epochs": 10})
    for name, text in [
        ("new.csv", 'id,text\n1,fine\n2,"dull,\n\nstuff"\n\n3,café\n'),
        ("new.csv", "Export\nText;id\nfine;1\ndull;2\ncafé;3\n"),
        ("new.csv", 'text\nfine, yes\n"dull\nstuff"\ncafé\n'),
        ("new.csv", '"fine, yes"\n"dull\nstuff"\ncafé\n'),
        ("new.csv", "bad,fine\ngood,dull\ngood,café\n"),
        ("new.tsv", "id\tcomment\n1\tfine\n2\tdull\n3\tcafé\n"),
        ("new.tsv", "stars\tverdict\nbad\tfine\ngood\tdull\ngood\tcafé\n"),
        ("new.txt", 'fine, review\n"dull\ncafé"\n'),
        ("new.txt", "text\nfine\ndull\ncafé\n"),
    ]:
        Path(name).write_text(text, "utf-8")
        assert [row["prediction"] for row in predicted(name)] == ["good", "bad", "good"], text
    for name, text in [
        ("new.csv", "id,words\n1,fine\n2,dull\n"),
        ("new.csv", "words\nso fine\nso dull\n"),
        ("new.csv", 'id,text\n1,"fine\n2,dull\n'),
        ("new.csv", "text,id\nfine, yes,1\n"),
        ("new.tsv", "Row no\tWhat they said\n1\tfine\n2\tdull\n"),
        ("new.json", '[\n"fine"\n]'),
    ]:
        Path(name).write_text(text, "utf-8")
        with pytest.raises(InputError, match=name):
            predicted(name)


def test_a_second_column_is_not_taken_for_words_in_silence(capsys):
    sentences(CLEAN)
    trained(SENTENCES, model={"type": "text_classifier"}, train={"epochs": 1})
    for text in ("2\tdull\n3\tfine\n", "so dull\tbad\n"):
        Path("new.tsv").write_text(text)
        with pytest.raises(InputError, match="not clear which is the text"):
            predicted("new.tsv")
    for name, text, note in [
        ("new.txt", "2\tso dull\n3\tfine\n", "so all of it is text"),
        ("new.csv", "title,body\nx,dull\ny,fine\n", "took the column 'body'"),
    ]:
        Path(name).write_text(text)
        capsys.readouterr()
        assert len(predicted(name)) == 2
        assert note in "".join(capsys.readouterr())
