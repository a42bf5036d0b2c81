import shutil
import unicodedata

import pytest

import tiny
from srl_decoder import Labeller, UserError
from srl_decoder.cli import main
from support import INPUTS


@pytest.fixture(scope="module")
def model(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labeller")
    arguments = [
        "--model.backbone",
        models["llama"],
        "--model.options=[position]",
        "--model.head_lr=0.1",
    ]
    assert main(["fit", "--output", str(folder), "--data.corpus=sample", *arguments]) == 0
    return folder / "model"


def test_the_awkward_sentences(srl, model):
    records = srl.lines("label", INPUTS / "sentences.txt", "--model", model)
    lines = (INPUTS / "sentences.txt").read_text(encoding="utf-8-sig").split("\n")
    assert list(dict.fromkeys(record["text"] for record in records)) == list(filter(None, lines))
    found = [
        r["predicate"] and r["text"][r["predicate"]["start"] : r["predicate"]["end"]]
        for r in records
    ]
    assert found == ["招い", "だ", None, "たっ", "食べ", "来る", "降っ", "なっ", "使う"]
    spans = [(record, a) for record in records for a in record["arguments"]]
    assert spans
    for record, argument in spans:
        part = record["text"][argument["start"] : argument["end"]]
        assert part == part.strip() != ""
        assert 0 <= argument["confidence"] <= 1
    assert all(a["start"] >= 6 for a in records[7]["arguments"])
    page = srl("label", INPUTS / "sentences.txt", "--model", model, "--format=html")
    assert "<b>" not in page
    assert "&lt;" in page
    assert "東京タワー\n  (no predicate)" in srl(
        "label", INPUTS / "sentences.txt", "--model", model, "--format=text"
    )


def test_a_sentence_is_labelled_alike_wherever_it_stands(model):
    (alone,), (_, second) = Labeller.load(model)(["猫が魚を食べた。", "雨だ。　猫が魚を食べた。"])
    assert alone.arguments
    assert [(a.start + 4, a.end + 4, a.role) for a in alone.arguments] == [
        (a.start, a.end, a.role) for a in second.arguments
    ]


def test_decomposed_text_is_labelled_like_composed_text_and_keeps_its_offsets(model):
    text = "猫がパンを急いで食べた。"
    whole, apart = (
        [
            unicodedata.normalize("NFC", record.text[span.start : span.end])
            for record in records
            for span in (record.predicate, *record.arguments)
        ]
        for records in Labeller.load(model)([text, unicodedata.normalize("NFD", text)])
    )
    assert whole == apart
    assert len(whole) > 2


def test_the_frozen_layers_run_once_however_many_predicates(model):
    labeller, passes = Labeller.load(model), []
    labeller._parts.frozen.layers.register_forward_hook(lambda _, __, out: passes.append(len(out)))
    assert len(labeller(["本を買い、読み、売った。"])[0]) == 3
    assert passes == [1]


def test_the_users_own_predicates(model):
    labeller = Labeller.load(model)
    own, found, none = labeller(["雨だ。東京へ出発。", "走る", "走る"], [[(6, 8)], None, []])
    assert [(r.predicate.start, r.predicate.end) for r in own + found + none] == [(6, 8), (0, 2)]
    with pytest.raises(UserError, match="out of range"):
        labeller(["走る"], [[(1, 5)]])


def test_a_line_past_the_limit_is_refused_and_the_lines_before_it_are_kept(srl, model, tmp_path):
    (tmp_path / "long.txt").write_text(f"猫が走る。\n{'猫。' * 30_000}\n", encoding="utf-8")
    message = srl.refuses("label", tmp_path / "long.txt", "--model", model)
    assert "line 2" in message and "longer than 50,000" in message
    assert len(srl.out.splitlines()) == 1


def test_a_sentence_past_the_limit_is_split_after_a_clause(srl, model, tmp_path):
    text = "猫が走り、" * 120
    (tmp_path / "long.txt").write_text(f"{text}\n{'ア' * 700}\n犬が鳴いた。\n", encoding="utf-8")
    *first, no_clause, last = srl.lines("label", tmp_path / "long.txt", "--model", model)
    assert "line 1: a sentence of over 514 tokens is read in" in srl.err
    assert [record["predicate"]["start"] for record in first] == list(range(2, len(text), 5))
    assert all(record["sentence"]["end"] % 5 == 0 for record in first)
    assert (no_clause["predicate"], last["lemma"]) == (None, "鳴く")


def test_a_backbone_that_has_moved_can_be_named_again(srl, models, tmp_path):
    old = shutil.copytree(models["gpt_neox"], tmp_path / "old")
    srl.fit(tmp_path / "run", old, "--model.head_lr=0.1")
    command = ["label", INPUTS / "sentences.txt", "--model", tmp_path / "run" / "model"]
    expected, new = srl(*command), old.rename(tmp_path / "new")
    assert "--backbone" in srl.refuses(*command)
    assert srl(*command, "--backbone", new) == expected
    tiny.make("gpt_neox", old, seed=1)
    assert "has changed since training" in srl.refuses(*command)
