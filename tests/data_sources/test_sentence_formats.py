import gzip
from pathlib import Path

import fsspec
import pandas as pd
import pytest

import dist_engine as de
from data_sources.using_runs import evaluated, loaded, predicted, trained
from dist_engine.base.errors import InputError

SENTENCES = {"type": "sentences", "vocabulary": 99}
FRAME = pd.DataFrame(
    {"id": [f"0{n}" for n in range(12)], "text": [f'a "fine",\ncafé {n}' for n in range(12)], "label": [1, 0] * 6}
)


def saved(frame, name):
    Path(name).parent.mkdir(exist_ok=True)
    if ".parquet" in name:
        frame.to_parquet(name)
    elif ".jsonl" in name:
        frame.to_json(name, orient="records", lines=True)
    else:
        frame.to_csv(name, index=False)
    return name


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "jsonl.gz", "csv", "csv.gz"])
def test_every_format_gives_the_same_samples_whole_in_shards_and_from_a_store(suffix, tmp_path):
    expected = loaded(SENTENCES | {"train": saved(FRAME, "plain.csv")})
    renamed = FRAME.rename(columns={"text": "What was said", "label": "stars"})
    saved(renamed[:5], f"shards/part-2.{suffix}")
    saved(renamed[5:], f"shards/part-10.{suffix}")
    url = f"memory://{tmp_path.name}/all.{suffix}"
    fsspec.filesystem("memory").pipe(url, Path(saved(FRAME, f"all.{suffix}")).read_bytes())
    for keys in ({"train": url}, {"train": "shards", "text": "what_was_said", "label": "stars"}):
        data = loaded(SENTENCES | keys)
        assert data.fingerprint() == expected.fingerprint() and data.encoding.classes == ["0", "1"]


@pytest.mark.parametrize(
    ("frame", "name", "keys", "cause"),
    [
        (FRAME.replace({"text": {FRAME["text"][2]: None}}), "s.jsonl", {}, "s.jsonl:3 has no text"),
        (FRAME.assign(label=[1, None] * 6), "s.parquet", {}, "s.parquet, row 2 of the data has no label"),
        (FRAME.drop(columns="label"), "s.parquet", {}, r"no column 'label'.*data.label"),
        (FRAME, "s.jsonl", {"text": "body"}, "no column 'body'"),
        (FRAME, "s.csv", {"text": "body"}, "no header that names 'label' and 'body'"),
        (FRAME, "s.csv", {"text": "id", "label": "ID"}, "different columns"),
    ],
)
def test_what_is_refused(frame, name, keys, cause):
    with pytest.raises(InputError, match=cause):
        loaded(SENTENCES | {"train": saved(frame, name), **keys})


def test_a_compressed_file_is_named_and_not_its_copy():
    Path("s.tsv.gz").write_bytes(gzip.compress("good\tcafé\n".encode("cp1252")))
    with pytest.raises(InputError, match=r"/s.tsv.gz is not UTF-8"):
        loaded(SENTENCES | {"train": "s.tsv.gz"})


def test_a_run_scores_and_predicts_other_formats_by_its_column_names():
    frame = FRAME.rename(columns={"text": "said"}).assign(review="another text")
    data = SENTENCES | {"train": saved(frame, "s.parquet"), "text": "said", "split": "group", "split_by": "id"}
    trained(data, model={"type": "text_classifier", "width": 4})
    assert evaluated(saved(frame, "s.jsonl")) == evaluated(saved(frame, "s.csv"))
    rows = predicted(saved(frame.drop(columns="label"), "new.jsonl"), ids=["id"])
    assert [row["id"] for row in rows] == list(frame["id"]) and rows == predicted("s.csv", ids=["id"])
    run = de.load_run("run")
    assert (run.predict(frame) == run.predict(list(frame["said"]))).all()
