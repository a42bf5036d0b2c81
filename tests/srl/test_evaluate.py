import json

import pytest

from support import INPUTS, read_lines, write_lines

GOLD = read_lines(INPUTS / "score-gold.jsonl")


def evaluate(srl, tmp_path, gold, predicted, *flags):
    files = write_lines(tmp_path / "gold", gold), write_lines(tmp_path / "predicted", predicted)
    return json.loads(srl("evaluate", *files, "--json", *flags))


def test_the_worked_example(srl, tmp_path):
    found = evaluate(srl, tmp_path, GOLD, read_lines(INPUTS / "score-predicted.jsonl"))
    expected = {"precision": 75, "recall": 50, "f1": 60, "all_o": 1, "records": 3}
    expected |= {"mean_precision": 55.56, "mean_recall": 38.89, "mean_f1": 44.44}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.005)


def test_unpaired_records_count_as_errors_and_are_reported(srl, tmp_path):
    found = evaluate(srl, tmp_path, GOLD, [GOLD[0], GOLD[2], GOLD[2]])
    assert (found["precision"], found["recall"]) == pytest.approx((80, 400 / 6))
    assert (found["unpaired_gold"], found["unpaired_predicted"]) == (1, 1)
    assert "gold, line 2" in srl.err
    assert "predicted, line 3" in srl.err


def test_ids_pair_records_before_their_order_does(srl, tmp_path):
    gold = [GOLD[0] | {"id": "a"}, GOLD[0] | {"id": "b", "arguments": []}]
    assert evaluate(srl, tmp_path, gold, gold[::-1])["f1"] == 100
    write_lines(tmp_path / "predicted", [GOLD[1] | {"id": "a"}])
    assert "different texts" in srl.refuses("evaluate", tmp_path / "gold", tmp_path / "predicted")


def test_found_predicates_match_by_their_start_and_copulas_can_be_counted_apart(srl, tmp_path):
    longer = GOLD[0] | {"predicate": {"start": 8, "end": 11}}
    copula = GOLD[2] | {"predicate": {"start": 4, "end": 5}, "kind": "copula"}
    predicted = [longer, copula, {"text": GOLD[1]["text"], "predicate": None, "arguments": []}]
    found = evaluate(srl, tmp_path, GOLD, predicted, "--raw", "--copulas-apart")
    assert (found["precision"], found["recall"], found["copulas_apart"]) == (100, 50, 1)
    assert (found["predicate_precision"], found["predicate_recall"]) == pytest.approx(
        (100, 100 / 3)
    )
    assert evaluate(srl, tmp_path, GOLD, predicted, "--raw")["predicate_precision"] == 50


def test_no_gold_span_leaves_the_denominator(srl, models, tmp_path):
    spans = [{"start": 0, "end": 3, "role": "Arg0"}, {"start": 3, "end": 5, "role": "New"}]
    record = {"text": "子供たちは遊んだ。", "predicate": {"start": 5, "end": 7}, "arguments": spans}
    file = write_lines(tmp_path / "test.jsonl", [record | {"frame": "new"}])
    result = srl.fit(
        tmp_path / "run", models["llama"], "--data.test", file, "--model.options=[frames]"
    )
    assert sum(gold for _, _, gold in result["details"]["by_role"].values()) == 2
    assert result["scores"]["test"]["recall"] == 0
    for cause in ("role that training never saw (New)", "frame that training never", "with a word"):
        assert any(cause in note for note in result["notes"])
