"""From an inbox with no labels: the first labels, classes by name, corrections and the score."""

import csv
import io
import re
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from openpyxl import load_workbook
from scipy.stats import binomtest

import domain_mask
from domain_mask import Classifier, UserError, train
from domain_mask.corpus.readers import Labelled, read_classes
from domain_mask.linear.embedding import Embedder
from domain_mask.linear.pool import Pool
from rolemask_common.storage.columns import Dialect
from support import ROOT, read_json, write_lines
from topics import WORDS, columns, examples, meaning

QUICK = ["--encoders", "--backbones", "--output", "out"]
INBOX = examples(300)
TRUTH = dict(zip(*columns(INBOX), strict=True))


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("inbox.csv", [{"text": text} for text in TRUTH])


@pytest.fixture
def encoder(models, monkeypatch, cache):
    monkeypatch.setattr(Embedder, "__call__", meaning)
    monkeypatch.setattr("domain_mask.auto.models._ENGLISH_ENCODERS", (models["bert"],))
    monkeypatch.setattr("domain_mask.auto.models._ENGLISH_BACKBONES", ())
    return models["bert"]


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def write_table(name, rows):
    with open(name, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return name


def filled(name, printed):
    return write_table(name, [row | {"label": TRUTH[row["text"]]} for row in table(printed)])


def accuracy(model, rows):
    texts, labels = columns(rows)
    return np.mean([one.label for one in model(texts)] == np.array(labels))


def test_the_readmes_five_lines(mask, encoder):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    lines = next(block for block in blocks if "suggest" in block).splitlines()
    write_table("new.csv", [{"text": row["text"]} for row in examples(30, seed=1)])
    assert len(lines) == 5
    for line in lines:
        command, _, file = line.partition("#")[0].partition(">")
        printed = mask(*shlex.split(command)[1:])
        if "suggest" in command:
            filled(file.strip(), printed)
    found = table(printed)
    assert [row["predicted"] for row in found] == columns(examples(30, seed=1))[1]
    assert Counter(row["review"] for row in found)["false"] > 15
    assert "The accuracy is between" in next(Path("runs").glob("*/report.md")).read_text()


def test_the_first_labels_meet_a_rare_subject(mask, encoder):
    texts = [*TRUTH, *(f"my bus {word}" for word in "is late came went stops".split())]
    places = domain_mask.suggest(["", *texts, *texts], 4)
    assert {TRUTH.get(texts[place - 1]) for place in places} == {*WORDS, None}
    assert places.picked == ["typical"] * 4
    rows = table(mask("suggest", "inbox.csv", "--count=9", "--at-random=2", "--encoders"))
    assert Counter(row["picked"] for row in rows) == {"typical": 7, "at random": 2}
    assert "cannot be random" in mask.refuses("suggest", "inbox.csv", "--at-random=101")
    assert sorted(domain_mask.suggest(["one", "one", "two"], 5, encoders=[])) == [0, 2]


def test_a_model_from_names_has_no_score_and_serves_the_next_round(mask, encoder):
    Path("classes.txt").write_text("fruit\ntool\n3: an owl or a wren\n")
    flags = ["--classes=classes.txt", "--unlabelled=inbox.csv", "--output=out", "--answer-at=0.9"]
    assert "no score yet" in mask("train", *flags)
    assert re.search(r"\| 3 +\| (owl|wren|crow|jay)", Path("out/report.md").read_text())
    found = Classifier.load("out")(["my jay", "a fig", "an axe"])
    assert [(one.label, one.review) for one in found] == [(x, True) for x in ("3", "fruit", "tool")]

    rows = table(mask("suggest", "inbox.csv", "--model=out", "--count=60"))
    assert all(row["guess"] == TRUTH[row["text"]].replace("bird", "3") for row in rows)
    rows = [row | {"label": row["guess"]} for row in rows if row["guess"] != "tool"]
    assert "no score yet" in mask("train", write_table("a.csv", rows[:5]), *flags)
    assert "held-out" in mask("train", write_table("a.csv", rows), *flags)
    assert Classifier.load("out")(["the saw and the axe"])[0].label == "tool"
    assert "missing" in mask.refuses("train", *flags)


def test_names_in_python_and_what_they_need(encoder):
    assert accuracy(train(classes=list(WORDS)), INBOX) == 1
    with pytest.raises(UserError, match="name in words"):
        train(classes=["1", "2"])
    with pytest.raises(UserError, match="no encoder"):
        train(classes=list(WORDS), encoders=[])
    with pytest.raises(UserError, match="slip for 'fruit'"):
        train(["a fig"], ["friut"], classes=list(WORDS))


def test_no_class_moves_towards_a_single_text(encoder):
    weights = [
        train(classes=["fruit", "tool"], unlabelled=texts)._model.linear[0].weights
        for texts in (None, ["my secret fig", "My secret fig!"] * 5)
    ]
    assert weights[0] == pytest.approx(weights[1], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "返品：買った物を返す\n\nlost card\n"),
        ("a.txt", "返品\t買った物を返す\r\nlost card:\r\n"),
        ("a.csv", "Class;Description\n返品;買った物を返す\nlost card;\n"),
        ("a.jsonl", '{"label": "返品", "description": "買った物を返す"}\n{"label": "lost card"}'),
    ],
)
def test_a_list_of_classes_as_people_write_it(name, content):
    Path(name).write_text(content, encoding="utf-8")
    found = [(row.label, row.text) for row in read_classes(name, "kind", Dialect())]
    assert found == [("返品", "買った物を返す"), ("lost card", "")]


def test_the_workbook_is_filled_in_and_read_again(mask):
    mask("train", write_table("a.csv", INBOX[:30]), *QUICK)
    mask("suggest", "inbox.csv", "--model=out", "--count=10", "--output=b.xlsx")
    book = load_workbook("b.xlsx")
    sheet, lists = book.worksheets
    assert [cell.value for cell in sheet[1]] == ["text", "label", "guess", "picked"]
    assert [row[0] for row in lists.values] == [*sorted(WORDS), "(no class)"]
    (offer,) = sheet.data_validations.dataValidation
    assert "B11" in offer.sqref and lists.title in offer.formula1 and not offer.showErrorMessage
    assert sheet.column_dimensions["A"].width > max(len(cell.value) for cell in sheet["A"])
    for text, label, *_ in sheet[2:11]:
        label.value = TRUTH[text.value]
    for number in range(6):
        sheet.append([f"buy cheap watches {number}", "(no class)"])
    book.save("b.xlsx")
    mask("train", "a.csv", "b.xlsx", *QUICK, "--answer-at=0.5")
    assert "only the sheet" not in mask.err
    junk, bird = Classifier.load("out")(["buy cheap watches", "the old owl and the old jay"])
    assert (junk.label, junk.review, bird.label) == ("(no class)", True, "bird")


def test_only_the_random_rows_give_the_accuracy_and_its_history(mask):
    files = [filled("0.csv", mask("suggest", "inbox.csv", "--count=12", "--encoders"))]
    said = mask("train", *files, *QUICK)
    assert "no accuracy yet" in said and "get the right label" not in said
    for number in (1, 2):
        rows = table(mask("suggest", "inbox.csv", "--model=out", "--count=50"))
        rows = [row | {"label": TRUTH[row["text"]]} for row in rows]
        # No model can get this one right.
        rows[-1]["label"] = "zebra" if number == 1 else "whale"
        files.append(write_table(f"{number}.csv", rows))
        said = mask("train", *files, *QUICK)
    history = read_json(Path("out/train.json"))["history"]
    assert [(one["labels"], one["at_random"]) for one in history] == [(12, 0), (62, 10), (112, 20)]
    expected = [100 * end for end in binomtest(18, 20).proportion_ci()]
    assert [history[-1]["low"], history[-1]["high"]] == pytest.approx(expected, abs=0.01)
    assert "Is it getting better?" in said and "90% of the 20 rows" in said
    mask("train", *files, *QUICK)
    assert read_json(Path("out/train.json"))["history"] == history


def test_random_rows_that_lost_their_column_are_known_among_the_unlabelled():
    texts, quick = list(TRUTH), {"encoders": [], "backbones": [], "unlabelled": list(TRUTH)}
    model = train(*columns(INBOX[:30]), output="out", **quick)
    assert read_json(Path("out/train.json"))["history"] == [{"labels": 30, "at_random": 0}]
    chosen = [*columns(INBOX[:30])[0], *(texts[place] for place in model.suggest(texts, 60))]
    train(chosen, [TRUTH[text] for text in chosen], output="out", **quick)
    assert 12 <= read_json(Path("out/train.json"))["history"][-1]["at_random"] < 25


def test_every_random_row_is_held_out_with_few_others():
    reasons = ["unsure"] * 80 + ["at random"] * 20
    rows = [
        Labelled(f"t{n}", (str(min(n, 99) % 7 + (n == 99) * 9),), picked=why)
        for n, why in enumerate(reasons)
    ]
    pool = Pool.of(rows)
    parts = [part for part in pool.parts if part.max() >= 80]
    assert sorted(np.concatenate(parts)) == list(range(80, 100)) and max(map(len, parts)) == 10


def test_the_report_names_a_group_that_no_label_covers(mask, encoder):
    rows = [row for row in INBOX if row["label"] != "bird"][:30]
    said = mask("train", write_table("a.csv", rows), "--unlabelled=inbox.csv", "--output=out")
    assert re.search(r"No label covers 3\d% .* (owl|wren|crow|jay)", said)
    said = mask("train", write_table("a.csv", INBOX[:60]), "--unlabelled=inbox.csv", "--output=out")
    assert "No label covers" not in said


def test_a_later_files_label_wins(mask):
    wrong = [row | {"label": "zebra"} for row in INBOX[:2]]
    mask("train", write_table("a.csv", [*wrong, *INBOX[2:30]]), *QUICK)
    mask("train", "a.csv", write_table("b.csv", INBOX[:3]), *QUICK)
    assert (
        "corrects: 2. The first: b.csv, line 2" in mask.err and "30 rows in 3 classes" in mask.err
    )
    model = train(
        *columns([*wrong, *INBOX[2:30]]), corrections=columns(INBOX[:2]), encoders=[], backbones=[]
    )
    assert model.labels == sorted(WORDS)


@pytest.mark.parametrize("options", [[], ["--pair-column=more"], ["--label-separator=;"]])
def test_an_edited_list_of_doubts_corrects_a_file_with_other_columns(mask, options):
    several = ";extra" * ("--label-separator=;" in options)
    rows = [
        {"body": f"={row['text']}\n\x07", "more": row["label"][:2], "kind": row["label"] + several}
        for row in INBOX[:30]
    ]
    flags = [*QUICK, "--text-column=body", "--label-column=kind", *options]
    mask("train", write_lines(Path("a.jsonl"), rows), *flags)
    doubts = table(Path("out/doubtful-labels.csv").read_text())
    write_table("out/doubtful-labels.csv", [doubts[0] | {"label": "zebra"}, *doubts[1:]])
    mask("train", "a.jsonl", "out/doubtful-labels.csv", *flags)
    assert "corrects: 1." in mask.err and f"30 rows in {4 + bool(several)} classes" in mask.err


def test_classes_are_renamed_and_merged_in_the_same_folder(mask):
    mask("train", write_table("a.csv", INBOX[:30]), *QUICK)
    mask(
        "train", "a.csv", *QUICK, "--rename", "Bird=生き物", "--rename=fruit=生き物", "--test=a.csv"
    )
    assert Classifier.load("out").labels == ["tool", "生き物"]
    assert read_json(Path("out/train.json"))["scores"][-1]["accuracy"] == 100
    assert "no class 'brid'" in mask.refuses("train", "a.csv", *QUICK, "--rename=brid=x")
    assert "OLD=NEW" in mask.refuses("train", "a.csv", *QUICK, "--rename=bird")
    mask("train", "a.csv", *QUICK)
    assert "will lack: ['生き物']" in mask.err
    swap = {"bird": "tool", "tool": "bird"}
    swapped = train(*columns(INBOX[:30]), rename=swap, encoders=[], backbones=[])
    assert swapped(["owl wren"])[0].label == "tool"
