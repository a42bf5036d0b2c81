"""Correcting a labeller with its own edited output."""

import json
import shutil

import pytest

import tiny
from srl_decoder import Labeller, read_records
from srl_decoder.inference.with_torch import open_parts
from srl_decoder.training.corrections import as_tagged
from support import TESTS, read_json, write_lines


@pytest.fixture(scope="module")
def model(run_with_functions):
    return run_with_functions / "model"


def corrected(model):
    """Its own records, in which an object with を has a role of its own."""
    texts = dict.fromkeys(f"雨だ。{record.text}" for record in read_records("sample"))
    records = [own[-1].to_json() for own in Labeller.load(model)(list(texts))]
    for argument in (one for record in records for one in record["arguments"]):
        if argument["role"] == "OB1" and argument["text"].endswith("を"):
            argument["role"] = "THEME"
    return records


def test_a_new_role_is_learned_and_propbank_passes_it_through(srl, model, tmp_path):
    file = write_lines(tmp_path / "a.jsonl", records := corrected(model))
    scores = json.loads(srl("adapt", file, "--model", model, "--output", tmp_path / "new"))
    assert "arguments alone" in srl.err and "THEME" in scores["rules"].values()
    assert scores["f1_before"] < 90 < scores["f1_after"]
    assert scores["records"] + scores["held_out"] >= len(records)
    text = next(r["text"] for r in records if "THEME" in json.dumps(r))
    found = Labeller.load(tmp_path / "new", roles="propbank")([text])[0][-1]
    assert {one.role for one in found.arguments if one.text.endswith("を")} == {"THEME"}

    # A second round goes on from the first.
    file.write_text(file.read_text().replace("THEME", "THING"))
    srl("adapt", file, "--model", tmp_path / "new", "--output", tmp_path / "new")
    assert "THING" in {one.role for one in Labeller.load(tmp_path / "new")([text])[0][-1].arguments}


def test_a_second_round_goes_on_from_its_output_and_replaces_it_only_if_told(srl, model, tmp_path):
    file, output = write_lines(tmp_path / "a.jsonl", corrected(model)), tmp_path / "new"
    srl("adapt", file, "--model", model, "--output", output)
    first = read_json(output / "rolemask.json")["conventions"]
    file.write_text(file.read_text().replace('"SBJ"', '"WHO"'))
    for command in (["adapt", file], ["fit-omitted"]):
        assert "--overwrite" in srl.refuses(*command, "--model", model, "--output", output)
    srl("adapt", file, "--output", output)
    assert read_json(output / "rolemask.json")["conventions"][:-1] == first
    (record,) = Labeller.load(output)(["猫が魚を食べた。"])[0]
    assert [one.role for one in record.arguments] == ["WHO", "THEME"]
    srl("adapt", file, "--model", model, "--output", output, "--overwrite")
    assert len(read_json(output / "rolemask.json")["conventions"]) == 1
    assert "run folder" in srl.refuses("adapt", file, "--output", model.parent)


def test_labellers_that_format_4_adapted_keep_their_roles(tmp_path):
    stored, backbone = TESTS / "stored/4/adapted", str(tiny.make("llama", tmp_path / "llama"))
    export = shutil.copytree(TESTS / "stored/4/labeller-export", tmp_path / "export")
    card, expected = read_json(export / "rolemask.json"), read_json(stored / "expected.json")
    card["export"]["conventions"] = read_json(stored / "model/rolemask.json")["conventions"]
    (export / "rolemask.json").write_text(json.dumps(card))
    labellers = {"model": Labeller.load(stored, backbone=backbone), "export": Labeller.load(export)}
    for name, labeller in labellers.items():
        labelled = labeller(expected["texts"])
        found = [" ".join(a.role for r in own for a in r.arguments) for own in labelled]
        for text, roles, stored_roles in zip(expected["texts"], found, expected[name], strict=True):
            # That release took these two places and this person for things.
            if "市場" in text or "道端" in text:
                stored_roles = stored_roles.replace("ArgM-LOC", "WHERE")
            if "少年" in text:
                stored_roles = stored_roles.replace("FORCE", "Arg0")
            assert roles == stored_roles


def test_training_that_changes_general_text_is_not_kept(srl, model, tmp_path, monkeypatch):
    """Every subject was deleted, which the held-out records reward and no rule can do."""
    records = corrected(model)
    for record in records:
        record["arguments"] = [one for one in record["arguments"] if one["role"] != "SBJ"]
    monkeypatch.setattr("srl_decoder.training.adapt._RATE", 0.02)
    file = write_lines(tmp_path / "a.jsonl", records)
    scores = json.loads(srl("adapt", file, "--model", model, "--output", tmp_path / "new"))
    assert scores["kept"] == "rules" and "general text" in srl.err


def test_the_old_labeller_stays_if_it_is_better(srl, model, tmp_path, monkeypatch):
    texts = list(dict.fromkeys(record.text for record in read_records("sample")))[:20]
    own = [record.to_json() for records in Labeller.load(model)(texts) for record in records]
    monkeypatch.setattr("srl_decoder.training.adapt._RATE", 10.0)
    monkeypatch.setattr("srl_decoder.training.adapt._FEWEST_STEPS", 1)
    command = ["adapt", write_lines(tmp_path / "a.jsonl", own), "--model", model]
    scores = json.loads(srl(*command, "--output", tmp_path / "new"))
    assert scores["kept"] == "old" and scores["f1_before"] == scores["f1_after"]
    files = (folder / "weights.safetensors" for folder in (model, tmp_path / "new"))
    assert len({file.read_bytes() for file in files}) == 1


def test_too_few_records_and_propbank_roles_are_refused(srl, model, tmp_path):
    command = ["adapt", tmp_path / "a.jsonl", "--model", model, "--output", tmp_path / "new"]
    write_lines(tmp_path / "a.jsonl", records := corrected(model)[:3])
    assert "3 sentences are too few" in srl.refuses(*command)
    records[1]["arguments"] = [{"start": 3, "end": 4, "role": "Arg0", "function": "SBJ"}]
    write_lines(tmp_path / "a.jsonl", records)
    assert "line 2: these are PropBank roles" in srl.refuses(*command)


def test_a_correction_reaches_the_sentence_that_the_tagger_reads(model, tmp_path):
    (records,) = Labeller.load(model)(["雨だ。京都《きょうと》は古都。"])
    spans = [{"start": 3, "end": 12, "role": "SBJ"}, {"start": 12, "end": 14, "role": "PRD"}]
    file = write_lines(tmp_path / "a.jsonl", [records[-1].to_json() | {"arguments": spans}])
    (record,) = as_tagged(read_records(file), open_parts(model, None, "cpu", False))
    found = [record.text[one.start : one.end] for one in (*record.arguments, record.predicate)]
    assert found == ["京都は", "古都", "だ"]


@pytest.mark.parametrize("edit", [{"text": "猫"}, {"end": 1}])
def test_an_edit_to_the_text_alone_or_to_the_offsets_alone_is_learned(model, tmp_path, edit):
    record = Labeller.load(model)(["猫が魚を食べた。"])[0][0].to_json()
    assert record["arguments"][0]["text"] == "猫が"
    record["arguments"][0] |= edit
    file = write_lines(tmp_path / "a.jsonl", [record])
    (record,) = as_tagged(read_records(file), open_parts(model, None, "cpu", False))
    assert [record.text[one.start : one.end] for one in record.arguments] == ["猫", "魚を"]
