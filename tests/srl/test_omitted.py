"""Omitted arguments: their corpora, their scores, their training and how they are shown."""

import csv
import io
import json
import os
import pickle
import re
import shutil

import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from srl_decoder import Labeller, Span, UserError, read_records
from srl_decoder.cli import main
from srl_decoder.corpus import keyaki
from srl_decoder.corpus.evaluation import calibration_error
from srl_decoder.corpus.keyaki_events import whole_events
from srl_decoder.corpus.readers import read_splits
from srl_decoder.features.calibration import Calibration
from srl_decoder.training.documents import everyday_documents
from support import INPUTS, read_json, write_lines

KNP = INPUTS / "two-sentences.knp"
TEXT = "犬が来た。それを呼ぶと吠えた。"


def test_a_knp_document_is_one_text():
    came, called, barked = records = read_records(KNP)
    assert {record.text for record in records} == {TEXT}
    assert [(a.start, a.end, a.role) for a in came.arguments] == [(0, 2, "ガ")]
    assert [(one.case, one.referent) for one in called.omitted] == [("ガ", "writer")]
    assert [(one.case, one.span) for one in barked.omitted] == [("ガ", Span(0, 2))]
    assert barked.extra["cases"]["ガ"]["mentions"] == [[0, 2], [5, 8]]


def test_a_broken_knp_file_is_refused_at_its_line(tmp_path):
    lines = KNP.read_text(encoding="utf-8").splitlines()
    for kept, cause in ((lines[:9], "line 1: .* no EOS"), ([*lines[:3], "犬", "EOS"], "line 4: ")):
        (tmp_path / "a.knp").write_text("\n".join(kept), encoding="utf-8")
        with pytest.raises(UserError, match=cause):
            read_records(tmp_path / "a.knp")


def test_any_mention_is_right_and_each_place_is_counted(srl, tmp_path):
    def record(start, arguments=(), omitted=()):
        found = {"text": TEXT, "predicate": {"start": start, "end": start + 1}}
        return found | {"arguments": list(arguments), "omitted": list(omitted)}

    subject = {"case": "ガ", "role": "SBJ", "confidence": 0.75}
    found = [
        record(2, [{"start": 0, "end": 2, "role": "SBJ", "confidence": 1.0}]),
        record(8, omitted=[subject | {"referent": "reader"}]),
        record(11, omitted=[subject | {"start": 5, "end": 7}]),
    ]
    gold = write_lines(tmp_path / "gold.jsonl", srl.lines("convert", KNP))
    for wanted in (KNP, gold):
        scores = json.loads(
            srl("evaluate", wanted, write_lines(tmp_path / "a.jsonl", found), "--json")
        )
        assert scores["f1"] == pytest.approx(100 * 2 * 2 / (3 + 4))
        places = [scores[f"{place}_right"] for place in ("direct", "elsewhere", "outside")]
        assert (places, scores["omitted_calibration_error"]) == ([50, 100, 0], 0.25)


@pytest.mark.skipif(not os.environ.get("ROLEMASK_DATA"), reason="needs a mirror of the corpus")
@pytest.mark.slow
def test_the_wikipedia_corpus_has_its_published_splits():
    splits = read_splits("wac")
    # One of the 200 documents has no predicate.
    assert len({record.text for record in splits["test"]}) == 199
    scored = (record.extra["cases"] for record in splits["test"] if record.kind is None)
    places = [own[case]["where"] for own in scored for case in "ガヲ" if case in own]
    assert list(map(places.count, ("direct", "elsewhere", "outside"))) == [842, 266, 201]


@pytest.mark.parametrize(
    ("clause", "expected"),
    [
        (
            "(NP-SBJ *speaker*) (PP (NP (N 子)) (P に)) (NP-OB1 *に*) "
            "(IP-SMC (PP (NP (N 本)) (P を)) (NP-OB1 *を*) (VB 読ま)) (VB せ) (AXD た)",
            ["読ま OB2=子に OB1=本を ガ=writer"],
        ),
        (
            "(NP-SBJ *exp*) (NP-PRD (IP-EMB (NP-SBJ *hearer*) (VB 行く)) (N わけ)) (AX だ)",
            ["行く ガ=reader"],
        ),
        (
            "(PP (NP (N 犬)) (P は)) (NP-SBJ *) (IP-ADV (VB 来) (P て)) (VB 寝) (AXD た)",
            ["寝 SBJ=犬は", "来 ガ=犬は"],
        ),
        ("(NP-SBJ (N 京都)) (NP-PRD (N 古都)) (AX *) (PU 。)", ["古都 SBJ=京都 PRD=古都"]),
    ],
)
def test_keyaki_as_whole_events(clause, expected):
    found = []
    for record in keyaki.read_trees([(1, f"( (IP-MAT {clause}))")], "a", True, whole_events):
        text = record.text
        parts = [f"{a.role}={text[a.start : a.end]}" for a in record.arguments]
        parts += [f"{o.case}={o.referent or text[o.start : o.end]}" for o in record.omitted]
        found.append(" ".join([text[record.predicate.start : record.predicate.end], *parts]))
    assert found == expected


def test_each_everyday_answer_is_in_its_text():
    for (text,) in everyday_documents():
        assert all(right for answers in text.events.values() for right in answers.values()), text


def test_calibration_mends_overconfidence_as_scikit_learn_measures_it():
    random = np.random.default_rng(0)
    log_odds = random.normal(1, 1.5, 8000)
    right = random.random(8000) < 1 / (1 + np.exp(-log_odds))
    said = 1 / (1 + np.exp(-2 * log_odds))
    judged = list(zip(said.tolist(), right.tolist(), strict=True))
    accuracy, confidence = calibration_curve(right, said, n_bins=10)
    shares = np.histogram(said, 10, (0, 1))[0] / 8000
    assert calibration_error(judged) == pytest.approx(shares @ abs(accuracy - confidence))
    line = Calibration.fit(judged[:4000])
    assert line.slope == pytest.approx(0.5, abs=0.05)
    assert (
        calibration_error([(line(p), r) for p, r in judged[4000:]])
        < 0.03
        < calibration_error(judged)
    )


@pytest.fixture(scope="module")
def model(run_with_functions, tmp_path_factory):
    folder, corpus = tmp_path_factory.mktemp("omitted"), run_with_functions / "sample.jsonl"
    adding = ["--model", run_with_functions, "--output", folder, "--epochs=4"]
    assert main(["fit-omitted", *map(str, [*adding, "--corpus", corpus, KNP])]) == 0
    return folder


def subjects(records):
    return [[o.referent or o.text for o in r.omitted if o.case == "ガ"] for r in records]


@pytest.mark.slow
def test_training_learns_who_wishes_and_who_is_asked(model):
    labeller = Labeller.load(model)
    texts = ["また来たいです。", "送ってください。"]
    assert [subjects(own) for own in labeller(texts)] == [[["writer"]], [["reader"]]]
    again = pickle.loads(pickle.dumps(labeller))
    assert [own[0].omitted for own in again(texts)] == [own[0].omitted for own in labeller(texts)]
    assert "omitted.safetensors" in read_json(model / "rolemask.json")["files"]
    assert "omitted" not in Labeller.load(model, omitted=False)(texts)[0][0].to_json()


@pytest.mark.slow
def test_finishing_a_labeller_keeps_its_search(srl, model, run_with_functions, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    srl("finish", copy, "--corpus", run_with_functions / "sample.jsonl", "--no-propbank")
    assert subjects(Labeller.load(copy, int8=False)(["また来たいです。"], [[(2, 3)]])[0]) == [
        ["writer"]
    ]


@pytest.mark.slow
def test_a_long_text_is_read_in_windows_that_do_not_grow(model):
    labeller, widths = Labeller.load(model), []
    network = labeller._parts.resolver
    labeller._parts.resolver = lambda *a: widths.append(a[3].sum(1)) or network(*a)
    (records,) = labeller(["また来たいです。" * 200])
    words = np.concatenate(widths)
    assert words.max() == 8 * 5 and words.sum() <= 2 * 200 * 5
    assert subjects(records) == [["writer"]] * 200


@pytest.mark.slow
def test_the_event_table_and_the_page(srl, model, tmp_path):
    rows = [
        ["time", "text"],
        ["=1+1", "姉は宿に着いた。すぐ寝た。"],
        ["b", "東京タワー"],
        ["c", "来たいです。"],
    ]
    file = tmp_path / "a.csv"
    file.write_text("\n".join(map(",".join, rows)), encoding="utf-8")
    output = srl("label", file, "--model", model, "--format=csv", "--keep-columns=time")
    table = list(csv.DictReader(io.StringIO(output)))
    assert [(row["line"], row["time"], row["normal_form"]) for row in table] == [
        ("2", "'=1+1", "着く"),
        ("2", "'=1+1", "寝る"),
        ("4", "c", "来る"),
    ]
    assert (table[2]["subject"], table[2]["modality"]) == ("(writer)", "wish")
    assert "1 texts have no event" in srl.err and "time (new)" in table[0]
    page = srl("label", file, "--model", model, "--format=html")
    links = set(re.findall('href="#(.*?)"', page))
    assert links and links == set(re.findall('<a id="(.*?)"', page))
    records = srl.lines("label", file, "--model", model)
    assert [
        r.to_json() for r in read_records(write_lines(tmp_path / "b.jsonl", records))
    ] == records
