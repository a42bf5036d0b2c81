"""The loop of train, suggest and train again."""

import csv
import io
import itertools
import shutil

import numpy as np
import pytest

from domain_mask import Classifier, UserError, train
from domain_mask.auto.blend import Judgement
from domain_mask.corpus.items import Item
from domain_mask.inference.suggestions import most_useful
from domain_mask.linear.decision import Decision
from domain_mask.linear.embedding import Embedder
from rolemask_common.storage import tables
from support import TESTS, read_json, write_lines
from topics import columns, examples

QUICK = ["--encoders", "--backbones"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    output = tmp_path_factory.mktemp("topics")
    train(*columns(examples(30)), output=output, encoders=[], backbones=[])
    return output


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("chunk", [20_000, 7])
def test_each_group_of_unsure_texts_gives_one(monkeypatch, chunk):
    """The least sure texts are all in the first group, and the last two groups are sure."""
    monkeypatch.setattr("domain_mask.inference.suggestions._CHUNK", chunk)
    groups, draw = np.arange(150) % 6, np.random.default_rng(0)
    vectors = np.eye(6)[groups] + 0.05 * draw.normal(size=(150, 6))
    first = np.array([0.5, 0.6, 0.6, 0.6, 0.99, 0.99])[groups] + 0.01 * draw.random(150)
    probabilities = np.stack([first, 1 - first], 1)

    def judge(some):
        places = [len(item.text) - 1 for item in some]
        found = Judgement.of(probabilities[places], Decision(False, [1, 1]))
        return found._replace(vectors=vectors[places])

    items = [Item("a" * size) for size in range(1, 151)]
    assert sorted(groups[most_useful(items, judge, 4)]) == [0, 1, 2, 3]


@pytest.mark.parametrize("chunk", [20_000, 50])
@pytest.mark.parametrize(
    "form",
    [
        "Automatic reply: I am away until day {number}",
        "Dear {name}, your ticket T-{number} has been closed on {number}/3. Thank you!",
        "自動返信：{number}日まで不在にしております。",
    ],
)
def test_a_form_letter_is_suggested_once_while_there_are_other_texts(
    folder, monkeypatch, form, chunk
):
    monkeypatch.setattr("domain_mask.inference.suggestions._CHUNK", chunk)
    names = map("".join, itertools.permutations("klmnoq"))
    copies = [form.format(number=number, name=next(names)) for number in range(100, 300)]
    others = ["an owl", "the saw", "one fig", "old wren or crow", "my drill", "a ripe plum"]
    classifier = Classifier.load(folder)
    assert sum(place < 200 for place in classifier.suggest(copies + others, 5)) <= 1
    more = classifier.suggest(copies + others, 10)
    assert len(set(more)) == 10 and set(more) > set(range(200, 206))


def test_the_loop_needs_no_overwrite_and_encodes_no_text_twice(
    mask, models, tmp_path, monkeypatch, cache
):
    monkeypatch.setattr("domain_mask.linear.stacking._LEAST_SHARE", 0)
    monkeypatch.setattr("domain_mask.auto.finished.earns_its_cost", lambda _: True)
    monkeypatch.chdir(tmp_path)
    known, new = examples(12), examples(40, seed=1)
    pool = [{"id": n, "text": row["text"]} for n, row in enumerate([*new, *new, *known])]
    flags = ["--encoders", models["bert"], "--backbones"]
    mask("train", write_lines(tmp_path / "a.jsonl", known), *flags)
    command = ["suggest", write_lines(tmp_path / "pool.jsonl", pool), "--model", "runs/train-a"]
    chosen = table(mask(*command, "--count=9"))
    assert table(mask(*command, "--count=9")) == chosen
    assert [list(row) for row in chosen] == [["id", "text", "label", "guess", "picked"]] * 9
    assert all(row["text"] == new[int(row["id"])]["text"] and not row["label"] for row in chosen)

    (tmp_path / "b.csv").write_text(mask.out)
    assert "b.csv, line 2: the label is missing. Fill" in mask.refuses("train", "a.jsonl", "b.csv")
    filled = (f"{row['text']},{new[int(row['id'])]['label']}\n" for row in chosen)
    (tmp_path / "b.csv").write_text("text,label\n" + "".join(filled))
    mask("train", "a.jsonl", "b.csv", *flags)
    assert "9 rows add to the 12" in mask.err and "Encoding" not in mask.err
    assert {one["rows"] for one in read_json(tmp_path / "runs/train-a/train.json")["scores"]} == {
        21
    }
    rest = table(mask(*command, "--count=500"))
    assert "Only 31 different texts" in mask.err
    assert {row["text"] for row in rest + chosen} == set(columns(new)[0])


def test_rows_that_do_more_than_add_are_refused_and_the_model_stays(mask, folder, tmp_path):
    out, rows = shutil.copytree(folder, tmp_path / "out"), examples(33)
    before = (out / "model/blend.safetensors").read_bytes()
    for own, flags in ((rows[1:], []), (rows, ["--metric=accuracy"])):
        file = write_lines(tmp_path / "a.jsonl", own)
        assert "other rows" in mask.refuses("train", file, "--output", out, *flags, *QUICK)
    assert (out / "model/blend.safetensors").read_bytes() == before
    mask("train", write_lines(file, rows[::-1]), "--output", out, *QUICK)
    assert (out / "model/blend.safetensors").read_bytes() != before


def test_an_interrupted_round_leaves_the_finished_model(
    mask, models, folder, tmp_path, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    out = shutil.copytree(folder, tmp_path / "out")
    monkeypatch.setattr(Embedder, "__call__", interrupt)
    command = ["train", write_lines(tmp_path / "a.jsonl", examples(36)), "--output", out]
    assert mask.status(*command, "--encoders", models["bert"], "--backbones") == 130
    assert "The earlier model" in mask.err
    assert Classifier.load(out)(["an owl"]) == Classifier.load(folder)(["an owl"])


def test_a_users_own_file_of_doubts_is_not_replaced(mask, tmp_path):
    out = shutil.copytree(TESTS / "stored/1/blend", tmp_path / "out")
    (out / "doubtful-labels.csv").write_text("mine")
    command = ["train", out / "rows.jsonl", "--output", out, "--overwrite", *QUICK]
    assert "in the way" in mask.refuses(*command)
    assert (out / "doubtful-labels.csv").read_text() == "mine"


def test_the_table_is_one_that_train_reads_as_it_read_the_first(mask, folder, tmp_path):
    (tmp_path / "a.csv").write_text("body,Kind\n=an owl,\na saw,tool\n,\nfig,\n")
    command = ["suggest", tmp_path / "a.csv", "--model", folder]
    named = [*command, "--text-column=body", "--label-column=kind"]
    rows = sorted(tuple(row.values())[:3] for row in table(mask(*named)))
    assert mask.out.startswith("body,Kind,earlier Kind,guess,picked\n")
    assert rows == [("'=an owl", "", ""), ("a saw", "", "tool"), ("fig", "", "")]
    mask(*named, "--output", tmp_path / "b.xlsx")
    assert "=an owl" in [row.cells[0] for row in tables.read_rows(tmp_path / "b.xlsx", ["body"])]
    assert "in the way" in mask.refuses(*named, "--output", tmp_path / "b.xlsx")
    assert "cannot both be" in mask.refuses(*command, "--text-column=body", "--label-column=Body")
    (tmp_path / "a.csv").write_text("an owl,7\n")
    assert mask(*command, "--no-header", "--label-column=3") == "an owl,7,\n"
    (tmp_path / "a.csv").write_text(f"text\n{examples(1)[0]['text']}\n")
    assert "no text that the model has not learned" in mask.refuses(*command)


def test_a_model_without_vectors_suggests_by_its_probabilities(models):
    stored = TESTS / "stored/1"
    texts = ["apple pear plum", "", "owl saw", "saw drill axe", "owl saw"]
    assert Classifier.load(stored / "train").suggest(texts, 1) == [2]
    tuned = Classifier.load(stored / "mask", backbone=models["roberta"])
    assert sorted(tuned.suggest(texts, 9)) == [0, 2, 3]
    assert tuned.suggest([], 1) == []
    with pytest.raises(UserError, match="count"):
        tuned.suggest(texts, 0)
