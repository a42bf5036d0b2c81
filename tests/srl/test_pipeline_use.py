"""A labeller inside someone else's pipeline, and what `finish` adds to one."""

import json
import pickle
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pandas
import pytest

from srl_decoder import Labeller, read_records
from srl_decoder.cli import main
from support import read_json, read_lines, write_lines

TEXTS = ["母は駅で新聞を買った。", "東京タワー", "雨だ。猫が魚を食べなかった。"]


@pytest.fixture(scope="module")
def plain(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    flags = ["--model.backbone", models["xlm-roberta"], "--model.head_lr=0.05"]
    flags += ["--model.options=[position, morphology]", "--data.corpus=sample"]
    assert main(["fit", "--output", str(folder), *flags]) == 0
    return folder / "model"


@pytest.fixture(scope="module")
def model(plain, tmp_path_factory):
    folder = shutil.copytree(plain, tmp_path_factory.mktemp("finished") / "model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("srl_decoder.training.finder._EPOCHS", 30)
        patch.setattr("srl_decoder.training.finish.MAX_INT8_LOSS", -100)
        assert main(["finish", str(folder), "--corpus=sample", "--no-propbank"]) == 0
    return folder


def as_json(labelled):
    return [[record.to_json() for record in records] for records in labelled]


def test_finish_halves_the_weights_and_learns_the_predicates(plain, model):
    sizes = [(folder / "weights.safetensors").stat().st_size for folder in (plain, model)]
    assert sizes[1] < 0.55 * sizes[0]
    assert read_json(model / "rolemask.json")["scores"]["validation"]["predicate_recall"] > 70
    assert [r.lemma for r in Labeller.load(model)(TEXTS)[0]] == ["買う"]


def test_the_cards_threshold_decides_which_arguments_are_given(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    card = read_json(copy / "rolemask.json")
    assert card["scores"]["validation"]["f1"] >= card["scores"]["validation"]["f1_of_best_path"]

    def confidences(threshold):
        uncalibrated = card | {"threshold": threshold, "calibration": {}}
        (copy / "rolemask.json").write_text(json.dumps(uncalibrated))
        records = (record for own in Labeller.load(copy)(TEXTS) for record in own)
        return sorted(argument.confidence for record in records for argument in record.arguments)

    many = confidences(0.01)
    middle = (many[0] + many[-1]) / 2
    assert confidences(middle) == [one for one in many if one > middle] != many


def test_a_missing_part_is_never_passed_over(srl, model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / "predicates.safetensors").unlink()
    assert "predicates.safetensors: missing" in srl.refuses("label", __file__, "--model", copy)


def test_a_record_describes_itself_and_is_read_back_whole(srl, model, tmp_path):
    text = "雨だ。猫《ねこ》が魚を食べなかった。"
    (tmp_path / "a.txt").write_text(f"\n{text}\n", encoding="utf-8")
    record = srl.lines("label", tmp_path / "a.txt", "--model", model)[-1]
    assert record["sentence"] == {"start": 3, "end": len(text)}
    names = ("line", "lemma", "negated", "voice", "tense")
    assert [record[name] for name in names] == [2, "食べる", True, "active", "past"]
    assert record["arguments"]
    for argument in record["arguments"]:
        assert argument["text"] == text[argument["start"] : argument["end"]]
        assert argument["start"] <= argument["head"]["start"] < argument["end"]
        assert argument["text"].endswith(argument["particle"] or "")
    assert read_records(write_lines(tmp_path / "b.jsonl", [record]))[0].to_json() == record


@pytest.mark.parametrize("name", ["a.jsonl", "a.txt", "a.csv"])
def test_tables_are_read_and_columns_kept(srl, model, tmp_path, name):
    rows = [{"id": str(n), "text": text, "other": "x"} for n, text in enumerate(TEXTS)]
    write_lines(tmp_path / name, rows)
    if name == "a.csv":
        pandas.DataFrame(rows).to_csv(tmp_path / name, index=False)
    command = ["label", tmp_path / name, "--model", model]
    assert {record["text"] for record in srl.lines(*command)} == set(TEXTS)
    found = srl.lines(*command, "--keep-columns", "id")
    assert {(record["id"], record["text"]) for record in found} == set(
        zip("012", TEXTS, strict=True)
    )
    assert "has a field of that name" in srl.refuses(*command, "--keep-columns", "lemma")


def test_on_error_skip_answers_every_row(srl, model, tmp_path):
    good = json.dumps({"id": 1, "text": TEXTS[0]})
    long = json.dumps({"id": 2, "text": "猫。" * 30_000})
    lines = [good, long, "{broken", '{"id": 5, "text": null}', "x" * 1_100_000, "\udcff", good]
    file = tmp_path / "a.jsonl"
    file.write_text("\n".join(lines), errors="surrogateescape")
    assert srl.status("label", file, "--model", model, "--on-error=skip", "--keep-columns=id") == 1
    results = list(map(json.loads, srl.out.splitlines()))
    assert [result["line"] for result in results] == list(range(1, 8))
    assert ["error" in result for result in results] == [False, *[True] * 5, False]
    assert results[1]["id"] == 2


def test_a_pipes_line_is_answered_before_the_next_is_sent(srl, model):
    with srl.start("label", "-", "--model", model, stdin=subprocess.PIPE) as process:
        with ThreadPoolExecutor(1) as reader:
            try:
                for text in TEXTS[:2]:
                    print(text, file=process.stdin, flush=True)
                    assert (
                        json.loads(reader.submit(process.stdout.readline).result(120))["text"]
                        == text
                    )
            finally:
                process.stdin.close()
        assert process.wait(60) == 0


def test_records_keep_their_given_predicates(srl, model, tmp_path):
    gold = write_lines(tmp_path / "gold.jsonl", srl.lines("convert", "sample")[:20])
    found = srl.lines("label", gold, "--model", model, "--given-predicates")
    assert [r["predicate"] for r in found] == [r["predicate"] for r in read_lines(gold)]
    scores = json.loads(
        srl("evaluate", gold, write_lines(tmp_path / "found.jsonl", found), "--json")
    )
    assert (scores["records"], scores["unpaired_gold"]) == (20, 0)


def test_a_labeller_is_pickled_and_shared_by_threads(model, tmp_path):
    labeller = Labeller.load(shutil.copytree(model, tmp_path / "gone"))
    expected, pickled = as_json(labeller(TEXTS)), pickle.dumps(labeller)
    shutil.rmtree(tmp_path / "gone")
    both = [labeller, pickle.loads(pickled)]
    with ThreadPoolExecutor(4) as pool:
        assert all(as_json(found) == expected for found in pool.map(lambda x: x(TEXTS), both * 8))


def test_a_table_has_a_row_for_each_argument(model):
    labeller = Labeller.load(model)
    frame = pandas.DataFrame(labeller.table(TEXTS))
    arguments = [a for found in labeller(TEXTS) for record in found for a in record.arguments]
    assert list(frame.dropna(subset="role").text) == [argument.text for argument in arguments]
    assert set(frame.line) == {1, 2, 3}


def test_download_takes_a_model(srl, model, models):
    srl("download", model)
    assert f"Fetching {models['xlm-roberta']}" in srl.err
