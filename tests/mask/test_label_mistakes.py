"""Slips, blanks, encodings and labelling tools' exports: none may be learned as a class."""

import csv
import json
import os
import re
import shlex
from itertools import permutations
from pathlib import Path

import pytest

from domain_mask import train
from domain_mask.corpus import readers
from rolemask_common.basics.errors import UserError
from support import write_lines

BANK = ["age_limit", "07", "transfer"] * 4


class Read(BaseException):
    """Ends a training as soon as its rows are read."""


@pytest.fixture
def learned(mask, tmp_path, monkeypatch):
    """What the command, or a function, would train on."""

    def stop(program, data, *_):
        raise Read(data)

    def data_of(*arguments):
        with pytest.raises(Read) as stopped:
            arguments[0]() if callable(arguments[0]) else mask("train", *arguments)
        mask.err = mask.capsys.readouterr().err
        return stopped.value.args[0]

    monkeypatch.chdir(tmp_path)
    for module in ("auto.command", "from_python"):
        monkeypatch.setattr(f"domain_mask.{module}.run_job", stop)
    return data_of


def table(name, labels, text="text", encoding="utf-8"):
    with open(name, "w", newline="", encoding=encoding) as file:
        rows = [(f"{text} {number}", label) for number, label in enumerate(labels)]
        csv.writer(file).writerows([("text", "label"), *rows])
    return name


def labels_of(rows):
    return ["+".join(row.labels) for row in rows]


def texts_for(labels):
    return [f"text {number}" for number in range(len(labels))]


def test_an_added_file_takes_the_known_spelling_even_if_it_is_larger(learned, mask):
    added, test = table("b.csv", ["age limit", "7"] * 9, "b"), table("t.csv", ["Age-Limit", "7.0"])
    data = learned(table("a.csv", BANK), added, "--test", test)
    assert labels_of(data.rows) == BANK + ["age_limit", "07"] * 9
    assert labels_of(data.test) == ["age_limit", "07"]
    assert "b.csv, line 2: label 'age limit' is read as 'age_limit'" in mask.err
    assert "b.csv, line 3: label '7' is read as '07'" in mask.err


def test_signs_and_codes_stay_apart(learned):
    classes = ["1", "-1", "07", "007", "A", "A-", "A+", "1-2", "12", "C", "C#", "1.1", "1.10"]
    assert labels_of(learned(table("a.csv", classes)).rows) == classes


def test_a_stored_model_keeps_two_spellings_that_it_learned_as_two_classes():
    known = ["age limit", "age_limit"]
    rows = [readers.Labelled("a", (label,)) for label in known]
    assert labels_of(readers.unify_labels(rows, known)) == known


@pytest.mark.parametrize("option", [[], ["--validation"], ["--test"]])
def test_a_slip_in_a_later_file_is_refused_however_often_it_was_copied(learned, mask, option):
    files = table("a.csv", BANK), *option, table("b.csv", ["07", *["tranfer"] * 20])
    message = mask.refuses("train", *files)
    assert "b.csv, line 3: label 'tranfer' looks like a slip for 'transfer'" in message
    data = learned(*files, "--new-classes")
    assert "tranfer" in labels_of(data.rows + data.test)


def test_a_slip_in_one_file_is_refused_by_each_command(learned, mask, models):
    file, slip = table("a.csv", [*BANK, "tranfer"]), "line 14: label 'tranfer' looks like a slip"
    backbone = f"--model.backbone={models['bert']}"
    for command in (
        ["train"],
        ["convert"],
        ["compare", backbone],
        ["fit", backbone, "--data.corpus"],
    ):
        assert slip in mask.refuses(*command, file)
    assert len(mask.lines("convert", file, "--new-classes")) == 13
    configured = mask.configure(models["bert"], "--data.corpus", file, "--data.new_classes=true")
    assert "tranfer" in configured.pipeline.read().labels
    splits = "--data.corpus", table("b.csv", BANK), "--data.test", file
    assert "'tranfer'. Is it 'transfer'?" in mask.refuses("fit", backbone, *splits)


def test_a_slip_in_python(learned):
    labels = [*BANK, "age limit", "tranfer"]
    with pytest.raises(UserError, match=r"text 14: .*'transfer'.*new_classes=True"):
        train(texts_for(labels), labels)
    with pytest.raises(UserError, match=r"test text 1: .*slip for 'transfer'"):
        train(texts_for(BANK), BANK, test=(["a"], ["transfers"]))
    data = learned(lambda: train(texts_for(labels), labels, new_classes=True))
    assert labels_of(data.rows)[-2:] == ["age_limit", "tranfer"]


def test_python_knows_the_classes_of_the_model_in_its_folder(tmp_path):
    def trained(labels):
        return train(texts_for(labels), labels, output=tmp_path, encoders=[], backbones=[])

    trained(BANK)
    with pytest.raises(UserError, match="text 13: label 'tranfer'"):
        trained(BANK + ["tranfer"] * 20)
    assert trained(BANK + ["age limit"] * 20).labels == ["07", "age_limit", "transfer"]


def test_a_run_that_has_learned_a_slip_still_opens(mask, models, tmp_path):
    file, run = table(tmp_path / "a.csv", [*BANK, "tranfer"]), tmp_path / "run"
    flags = f"--data.corpus={file}", "--data.new_classes=true", "--model.regime=fine-tuning"
    mask.fit(run, models["bert"], *flags)
    config = run / "config.yaml"
    config.write_text(re.sub(r" *new_classes: true\n", "", config.read_text()))
    assert "tranfer" in [row["label"] for row in mask.lines("convert", run, "--split=train")]
    assert len(mask.lines("predict", "--config", config)) == 3


@pytest.mark.parametrize(
    "pair",
    "transfer/trasnfer transfer/transfer. rent/rnt pos/pso age_limit/agelimit 1.10/1.1 "
    "accommodation/acomodation change_pin/change_pn 問い合わせ/問合せ パスワード/パスワド "
    "CardArrival/CardArival café/cafe доставка/доствка AGONIST/AGxNIST my_card/myxcard".split(),
)
def test_kinds_of_slip(learned, mask, pair):
    known, slip = pair.split("/")
    files = table("a.csv", [known, "other"]), table("b.csv", [slip])
    assert f"{slip!r} looks like a slip for {known!r}" in mask.refuses("train", *files)


@pytest.mark.parametrize(
    "pair",
    "class1/class2 class1/class10 planA/planB plan_a/plan_b tier_ii/tier_iii size_xl/size_xxl "
    "top_up_failed/top_up_reverted relevant/irrelevant increase/decrease male/female cat/car "
    "返品/返金 返品依頼/返金依頼 請求/請求書 タイプA/タイプB ポジティブ/ネガティブ "
    "배송문의/배달문의 返信/返信なし grade_A/grade_A+ ★★★★/★★★★★ 1-2/12".split(),
)
def test_a_new_class_with_a_close_name_is_accepted_and_named(learned, mask, pair):
    known, new = pair.split("/")
    files = table("a.csv", [known, "other"]), table("b.csv", [new], "b")
    assert learned(*files).rows[-1].label == new
    assert f"b.csv has classes that the files before it lack: [{new!r}]" in mask.err


def test_two_well_used_classes_of_one_file_may_be_a_letter_apart(learned, mask):
    assert len(learned(table("a.csv", ["spam"] * 50 + ["scam"] * 11)).rows) == 61
    assert "'scam' and 'spam' are two classes" in mask.err


@pytest.mark.skipif(
    not Path(os.environ.get("ROLEMASK_DATA", "-"), "scierc").is_dir(),
    reason="needs a mirror of the corpora",
)
@pytest.mark.parametrize("name", readers.PUBLIC)
def test_no_class_of_a_public_corpus_is_taken_for_a_slip(name):
    from domain_mask.corpus.slips import looks_like

    classes = readers.classes_of(readers.read_public(name, "train"))
    assert [pair for pair in permutations(classes, 2) if looks_like(*pair)] == []


def test_with_several_labels_a_blank_is_not_the_answer_none(learned, mask):
    command = table("a.csv", ["a;b", "[]", "", "b"]), "--label-separator=;"
    message = mask.refuses("train", *command)
    assert "line 4: the label is missing (for a text that has no class, write [])" in message
    data = learned(*command, "--blank-is-unlabelled")
    assert (labels_of(data.rows), len(data.unlabelled)) == (["a+b", "", "b"], 1)
    labels = [["a", "b"], [], None, "b"]
    with pytest.raises(UserError, match="text 3: the label is missing"):
        train(texts_for(labels), labels)
    data = learned(lambda: train(texts_for(labels), labels, blank_is_unlabelled=True))
    assert (labels_of(data.rows), len(data.unlabelled)) == (["a+b", "", "b"], 1)


@pytest.mark.parametrize(
    ("text", "encoding"), [("請求書", "cp932"), ("café ", "cp1252"), ("請求書", "utf-16")]
)
@pytest.mark.parametrize("option", [[], ["--unlabelled"], ["--test"]])
def test_following_the_advice_reads_two_encodings(learned, mask, text, encoding, option):
    files = table("a.csv", "ab", text), *option, table("my b.csv", "ab", text * 2, encoding)
    message = mask.refuses("train", *files)
    assert encoding in message
    advice = re.search(r"--encoding '.*'", message)[0].replace("cp932", encoding)
    data = learned(*files, *shlex.split(advice))
    texts = [row.text for row in (*data.rows, *data.unlabelled, *data.test)]
    assert texts == [f"{text * times} {number}" for times in (1, 2) for number in (0, 1)]


def test_one_encoding_for_all_files_does_not_garble_one_in_utf_8(learned, mask):
    files = table("a.csv", "ab", "café"), table("b.csv", "ab", "café", "cp1252")
    command = *files, "--encoding=cp1252"
    assert "a.csv, line 2: the file is valid UTF-8" in mask.refuses("train", *command)
    assert "none of the files" in mask.refuses("train", *command, "--encoding=c.csv=utf-8")
    rows = learned(*command, "--encoding=a.csv=utf-8").rows
    assert {row.text for row in rows} == {"café 0", "café 1"}
    assert mask.lines("convert", "a.csv", "--encoding=a.csv=cp1252")[0]["text"] == "cafÃ© 0"


def test_an_encoding_is_for_the_file_named_and_not_its_namesake(learned):
    os.mkdir("old")
    files = table("old/a.csv", "ab", "é"), table("a.csv", "ab", "é", "cp1252")
    assert {row.text for row in learned(*files, "--encoding=a.csv=cp1252").rows} == {"é 0", "é 1"}


def test_fit_takes_an_encoding_for_each_file_from_any_folder(mask, models, tmp_path):
    files = {"train": "utf-8", "validation": "cp932", "test": "euc-jp"}
    flags = [f"--data.{n}={table(tmp_path / n, 'ab', '請求', e)}" for n, e in files.items()]
    configured = mask.configure(models["bert"], *flags, "--encoding=validation=cp932,test=euc-jp")
    assert {part[0].text for part in configured.pipeline.read().splits.values()} == {"請求 0"}


@pytest.mark.parametrize(
    "cell",
    [
        '{"choices": ["heating", "noise, loud"]}',
        "{'choices': ['heating', 'noise, loud']}",
        '[{"taxonomy": [["heating"], ["noise, loud"]]}]',
        "['heating', 'noise, loud']",
        "['heating' 'noise, loud']",
        "('heating', \"noise, loud\")",
        "[np.str_('heating'), np.str_('noise, loud')]",
    ],
)
def test_a_cell_that_lists_labels(learned, mask, cell):
    file, expected = table("a.csv", ["heating", cell]), ["heating", "heating+noise, loud"]
    assert "line 3: a text takes one label" in mask.refuses("train", file)
    assert labels_of(learned(file, "--label-separator=,").rows) == expected
    assert labels_of(learned(lambda: train(["a", "b"], ["heating", cell])).rows) == expected


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ('{"choices": ["heat', "a broken list"),
        ('[[0, 2, "ORG"]]', "mark spans"),
        ('[{"start": 0, "end": 2, "labels": ["ORG"]}]', "mark spans"),
        ('{"heating": 1}', "neither a label nor a list"),
    ],
)
def test_a_cell_that_is_no_list_of_labels(learned, mask, cell, cause):
    assert cause in mask.refuses("train", table("a.csv", [cell]), "--label-separator=,")


def test_doccano(learned, mask):
    def export(*labels):
        rows = [
            {"id": n, "text": f"t{n}", "label": x, "Comments": []} for n, x in enumerate(labels)
        ]
        return write_lines(Path("all.jsonl"), rows), "--blank-is-unlabelled"

    labels = [["a"], ["b"], []]
    for data in (
        learned(*export(*labels)),
        learned(table("a.csv", map(str, labels)), "--blank-is-unlabelled"),
        learned(lambda: train(texts_for(labels), labels, blank_is_unlabelled=True)),
    ):
        assert (labels_of(data.rows), len(data.unlabelled), data.multi_label) == (
            ["a", "b"],
            1,
            False,
        )
    data = learned(*export(["a", "b"], []), "--label-separator=,")
    assert (labels_of(data.rows), len(data.unlabelled)) == (["a+b"], 1)
    joined = table("a.csv", ["a", "b", "a#b"])
    for flags in ([], ["--label-separator=,"]):
        learned(joined, *flags)
        assert "--label-separator '#'" in mask.err
    assert mask.lines("convert", joined, "--label-separator=#")[2]["label"] == ["a", "b"]


def annotation(*choices, control="topic", **flags):
    answer = {"from_name": control, "type": "choices", "value": {"choices": choices}}
    return {"result": [answer] if choices else [], **flags}


def studio(*annotations, **data):
    guess = [annotation("guess")]
    tasks = [
        {"id": n, "annotations": given, "predictions": guess, "data": {"text": f"t{n}", **data}}
        for n, given in enumerate(annotations)
    ]
    Path("export.json").write_text(json.dumps(tasks))
    return "export.json"


def test_label_studio_gives_only_what_people_chose(learned, mask):
    from rolemask_common.storage.tables import read_texts

    file = studio(
        [annotation("a"), annotation("a")],
        [annotation("a", was_cancelled=True), annotation("b")],
        [annotation("a"), annotation("c", ground_truth=True)],
        [annotation("a"), annotation("b")],
        [],
        [annotation(was_cancelled=True)],
        label="imported",
    )
    data = learned(file, "--blank-is-unlabelled")
    assert [row.text + row.label for row in data.rows] == ["t0a", "t1b", "t2c", "t3a", "t3b"]
    assert [item.text for item in data.unlabelled] == ["t4", "t5"]
    assert "1 tasks have annotations that disagree" in mask.err
    assert [text.text for text in read_texts(file)] == [f"t{n}" for n in range(6)]


def test_label_studio_with_two_controls_or_several_choices(learned, mask):
    file = studio([annotation("a", "b")], [annotation("high", control="urgency")])
    assert "topic, urgency. Name one with --label-column" in mask.refuses("convert", file)
    rows = mask.lines("convert", file, "--label-column=topic", "--label-separator=,")
    assert [row["label"] for row in rows] == [["a", "b"], []]


def test_label_studios_short_json_with_a_task_that_has_no_answer(learned):
    rows = [{"text": "a", "topic": "x", "annotator": 1, "annotation_id": 1}, {"text": "b"}]
    Path("min.json").write_text(json.dumps(rows))
    data = learned("min.json", "--label-column=topic", "--blank-is-unlabelled")
    assert (labels_of(data.rows), len(data.unlabelled)) == (["x"], 1)


@pytest.mark.parametrize(("name", "top"), [("nlu.yml", "# Ours\n"), ("a.txt", 'version: "3.1"\n')])
def test_rasa_is_refused_by_name(learned, mask, name, top):
    Path(name).write_text(f"{top}nlu:\n- intent: greet\n  examples: |\n    - hi\n")
    for command in (["convert"], ["train", table("a.csv", "ab"), "--unlabelled"]):
        assert "this is Rasa's YAML" in mask.refuses(*command, name)
