"""Records whose phrases were edited as text, with their offsets left alone."""

import json

import pytest

from srl_decoder import Span, read_records
from srl_decoder.events.table import event_row
from srl_decoder.inference.display import rows
from support import write_lines

TEXT = "父が来た。赤い車で父と帰った。"
CAR = {"start": 7, "end": 9, "role": "OBL", "text": "車で", "head": {"start": 7, "end": 8}}
FATHER = {"case": "ガ", "role": "SBJ", "start": 0, "end": 1, "text": "父"}


def written(tmp_path, **edits):
    record = {"text": TEXT, "predicate": {"start": 11, "end": 13}, "arguments": [CAR]}
    record |= {"sentence": {"start": 5, "end": 15}, "omitted": [FATHER], "modality": []}
    return write_lines(tmp_path / "a.jsonl", [record, record | edits])


def test_an_edited_text_moves_its_argument_predicate_or_omitted_argument(srl, tmp_path):
    file = written(
        tmp_path,
        arguments=[CAR | {"text": "赤い車で"}, {"text": "父と", "role": "OBL"}],
        predicate={"start": 11, "end": 13, "text": "帰った"},
        omitted=[FATHER | {"text": "赤い車"}, {"case": "ヲ", "role": "OB1", "text": "車"}],
    )
    untouched, edited = srl.lines("convert", file)
    assert "line 2" in srl.err and "line 1" not in srl.err
    spans = [*edited["arguments"], edited["predicate"], *edited["omitted"]]
    found = [TEXT[one["start"] : one["end"]] for one in spans]
    assert found == ["赤い車で", "父と", "帰った", "赤い車", "車"]
    assert untouched["arguments"] == [CAR | {"particle": None}] and untouched["omitted"] == [FATHER]


def test_evaluate_scores_the_edited_text(srl, tmp_path):
    gold = written(tmp_path, arguments=[CAR | {"text": "赤い車で"}]).rename(tmp_path / "gold.jsonl")
    assert json.loads(srl("evaluate", gold, written(tmp_path), "--json"))["f1"] == 50


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"arguments": [CAR | {"text": "父"}]}, "more than once"),
        ({"arguments": [CAR | {"text": "電車で"}]}, "nowhere"),
        ({"arguments": [CAR | {"text": ""}]}, "nowhere"),
        ({"predicate": {"start": 11, "end": 13, "text": "た"}}, "more than once"),
        ({"omitted": [FATHER | {"text": "母"}]}, "nowhere"),
    ],
)
def test_a_text_with_no_one_place_is_refused_at_its_line(srl, tmp_path, edits, cause):
    message = srl.refuses("convert", written(tmp_path, **edits))
    assert "line 2" in message and cause in message


def test_offsets_that_left_their_head_behind_are_the_edit(tmp_path):
    _, record = read_records(written(tmp_path, arguments=[CAR | {"start": 9, "end": 11}]))
    assert [(Span(a.start, a.end), a.text) for a in record.arguments] == [(Span(9, 11), "父と")]


def test_no_cell_of_a_table_is_an_empty_string(tmp_path):
    for record in read_records(written(tmp_path, arguments=[], omitted=[])):
        for row in (event_row(record), *rows(record)):
            assert row["modality"] is None and "" not in row.values()
