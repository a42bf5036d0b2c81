"""Correcting a labeller in a spreadsheet."""

import copy
import csv
import io
import json
import random

import openpyxl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig

from rolemask_common.storage.model_files import extend_model
from srl_decoder import Labeller, Span, UserError, read_records
from srl_decoder.cli import main
from srl_decoder.events.passages import OUTSIDE
from srl_decoder.inference.opening import open_labeller
from srl_decoder.model.omitted import Resolver
from srl_decoder.training.cells import phrases_of, places_of
from srl_decoder.training.checked_events import checked_texts
from srl_decoder.training.corrected_events import corrected_texts
from srl_decoder.training.event_rows import read_event_table
from support import read_json

SAMPLE = list(dict.fromkeys(record.text for record in read_records("sample")))
FUNCTIONS = {"SBJ", "OB1", "OB2", "LGS", "PRD", "THT", "TMP", "LOC", "OBL"}
SWIMS = "猫が魚を食べた。川で泳いだ。"


@pytest.fixture(scope="module")
def model(models, run_with_functions, tmp_path_factory):
    """It can be exported, and has a resolver that finds nothing yet."""
    folder, corpus = tmp_path_factory.mktemp("whole"), run_with_functions / "sample.jsonl"
    options = [{"class_path": "depth", "init_args": {"layers": 0}}, "position", "morphology"]
    flags = ["--model.backbone", models["xlm-roberta"], "--model.head_lr=0.05"]
    flags += [f"--model.options={json.dumps(options)}", "--model.method=base"]
    assert main(["fit", "--output", str(folder), f"--data.corpus={corpus}", *flags]) == 0
    torch.manual_seed(0)
    model, card = folder / "model", read_json(folder / "model/rolemask.json")
    resolver = Resolver(AutoConfig.from_pretrained(models["xlm-roberta"]).hidden_size)
    resolver.outside.bias.data[:: len(OUTSIDE)] = 6
    files = {"omitted.safetensors": resolver.state_dict()}
    extend_model(model, model, "srl-decoder", card | {"flags": resolver.flag_names}, files)
    return model


class Table:
    """Labels texts, and saves the rows as a person has left them."""

    def __init__(self, srl, model, folder, kind):
        self.srl, self.model, self.folder, self.kind = srl, model, folder, kind
        self.path = folder / f"events.{kind}"

    def label(self, texts, *flags, name="texts.txt"):
        (file := self.folder / name).write_text("\n".join(texts), "utf-8")
        command = ["label", file, "--model", self.model, *flags]
        if self.kind == "csv":
            self.rows = list(csv.DictReader(io.StringIO(self.srl(*command, "--format", "csv"))))
        else:
            self.path.unlink(missing_ok=True)
            self.srl(*command, "--output", self.path)
            header, *rows = openpyxl.load_workbook(self.path).active.values
            self.rows = [dict(zip(header, row, strict=True)) for row in rows]
        return self.rows

    def save(self):
        header = list(dict.fromkeys(name for row in self.rows for name in row))
        cells = [header, *([row.get(name) for name in header] for row in self.rows)]
        if self.kind == "csv":
            with self.path.open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file).writerows(cells)
        else:
            workbook = openpyxl.Workbook()
            for row in cells:
                workbook.active.append(row)
            workbook.save(self.path)
        return self.path

    def read(self, all_checked=False, speaker=None):
        table = read_event_table(str(self.save()), "utf-8", speaker, None)
        parts = open_labeller(self.model, None, "cpu", True, True)
        return corrected_texts(checked_texts(table, parts, all_checked), FUNCTIONS, {})

    def lessons(self, **options):
        """For each row that counts: its stated arguments, and the resolver's answers."""
        return [
            (
                {
                    record.text[a.start : a.end]: a.role.removeprefix("ArgM-")
                    for a in record.arguments
                },
                {case: [_words(a, record) for a in own] for case, own in answers.items()},
            )
            for text in self.read(**options)
            for _, record, answers, _ in text.corrections
        ]


def _words(answer, record):
    return answer if isinstance(answer, str) else record.text[answer.start : answer.end]


def fill(row, **cells):
    row.update(dict.fromkeys("subject object recipient causer complement time place".split()))
    row.update(cells, checked="yes")


@pytest.fixture(params=["csv", "xlsx"])
def table(request, srl, model, tmp_path):
    return Table(srl, model, tmp_path, request.param)


@pytest.fixture
def workbook(srl, model, tmp_path):
    return Table(srl, model, tmp_path, "xlsx")


def test_the_workbook_has_the_tables_cells_and_shows_the_doubtful_rows(srl, model, workbook):
    texts = [*SAMPLE[:20], "=1+1と猫が言った。", "犬が\x0b走る_x0041_。"]
    rows = workbook.label(texts)
    expected = Labeller.load(model).events(texts)
    assert len(rows) == len(expected) and expected[-1]["line"] == len(texts)
    for row, event in zip(rows, expected, strict=True):
        # openpyxl leaves the escapes of the last text as they are.
        assert {name: row[name] for name in event} == event or row["line"] == len(texts)
    read = read_event_table(str(workbook.path), "utf-8", None, None)
    assert read[-1].request.text == texts[-1]
    sheet = openpyxl.load_workbook(workbook.path).active
    assert not [cell for row in sheet for cell in row if cell.data_type == "f"]
    coloured = [row[1].fill.fill_type == "solid" for row in sheet.iter_rows(min_row=2)]
    assert coloured == [event["confidence"] < 0.75 for event in expected] and any(coloured)
    assert sheet.auto_filter.ref == sheet.dimensions and sheet.freeze_panes == "D2"

    command = ["label", workbook.folder / "texts.txt", "--model", model, "--output"]
    assert "in the way" in srl.refuses(*command, workbook.path)
    assert ".xlsx" in srl.refuses(*command, workbook.folder / "a.csv")
    assert "--format html" in srl.refuses(*command, workbook.folder / "a.xlsx", "--format=html")


def test_a_row_left_alone_counts_only_if_it_is_marked_or_the_user_says_so(table):
    rows = table.label(SAMPLE[:12])
    assert table.lessons() == []
    assert len(table.lessons(all_checked=True)) == len(rows)
    rows[0]["checked"], rows[1]["checked"], rows[2]["subject"] = "○", "no", "(something)"
    random.Random(0).shuffle(rows)
    counted = [(one.row.cells["subject"], one.is_changed) for t in table.read() for one in t[1]]
    assert [is_changed for _, is_changed in counted] == [False, True]
    assert counted[1][0] == "(something)"
    command = ["adapt", table.path, "--model", table.model, "--output", table.folder / "new"]
    assert "--all-checked" in table.srl.refuses(*command)
    rows[0]["checked"] = "?"
    table.save()
    assert " 2: checked is '?'" in table.srl.refuses(*command)


@pytest.mark.parametrize(
    ("text", "cells", "stated", "answers"),
    [
        (SWIMS, {"subject": "猫", "place": "川"}, {"川で": "LOC"}, {"ガ": ["猫"]}),
        (
            "窓を開けた。",
            {"subject": "（Writer）", "object": "窓"},
            {"窓を": "OB1"},
            {"ガ": ["writer"]},
        ),
        ("窓を開けた。", {"object": "窓を"}, {"窓を": "OB1"}, {"ガ": ["none", "unknown"]}),
        (
            "財布が泥棒に盗まれた。",
            {"subject": "泥棒", "object": "財布"},
            {"財布が": "SBJ"},
            {"ガ": ["財布が"], "ニ": ["泥棒に"]},
        ),
        (
            "母が弟に本を読ませた。",
            {"causer": "母", "subject": "弟", "object": "本"},
            {"母が": "SBJ", "本を": "OB1"},
            {"ガ": ["母が"], "ニ": ["弟に"]},
        ),
        (
            "犬が犬を追った。",
            {"subject": "犬#1", "object": "犬を"},
            {"犬が": "SBJ", "犬を": "OB1"},
            {"ヲ": ["犬を"]},
        ),
        ("朝、３時に寝た。", {"time": "朝，3時"}, {"朝": "TMP", "３時に": "TMP"}, {}),
    ],
)
def test_cells_become_the_arguments_of_the_surface(table, text, cells, stated, answers):
    fill(table.label([text])[-1], **cells)
    ((found, taught),) = table.lessons()
    assert stated.items() <= found.items() and answers.items() <= taught.items()


def test_every_row_whose_phrase_is_absent_or_there_twice_is_named(table):
    rows = table.label(["猫が走る。", "駅から駅へ歩いた。", "犬が鳴く。"])
    fill(rows[0], subject="象")
    fill(rows[1], time="駅")
    fill(rows[2], subject="犬", object="犬")
    with pytest.raises(UserError) as error:
        table.read()
    absent, twice, shared = str(error.value).splitlines()
    assert " 2: in subject, '象' is not in the text" in absent
    assert " 3: in time, '駅' stands" in twice and "#2" in twice
    assert " 4: " in shared and "overlaps" in shared


def test_an_event_that_is_usually_deleted_is_dropped_unless_the_table_was_cut_down(table):
    texts = [f"{who}が来たと思う。" for who in "猫犬鳥"] + ["本を買い、読んだ。", *SAMPLE[:14]]
    gone = {(1, "思う"), (2, "思う"), (3, "思う"), (4, "買う")}
    table.rows = [r for r in table.label(texts) if (int(r["line"]), r["normal_form"]) not in gone]
    command = ["adapt", table.save(), "--model", table.model, "--output", table.folder / "new"]
    scores = json.loads(table.srl(*command))
    assert (scores["deleted"], scores["rules"]) == (4, {"event 思う": "no event"})
    assert "1 deleted rows are only set aside" in table.srl.err
    adapted = Table(table.srl, table.folder / "new", table.folder, "csv")
    (row,) = adapted.label(["魚を買ったと思った。"])
    assert (row["normal_form"], list(row)[-1]) == ("買う", "kind")
    del table.rows[4:]
    assert "too few" in table.srl.refuses(*command[:1], table.save(), *command[2:], "--overwrite")
    assert "4 rows are gone" in table.srl.err


def test_kept_columns_and_notes_are_no_roles_and_speakers_are_the_writer(table):
    lines = ["subject,who,text", "猫,田中,本を買った。", "犬,佐藤,昨日読んだ。"]
    flags = ["--keep-columns", "subject", "--speaker-column", "who"]
    row = table.label(lines, *flags, name="talk.csv")[-1]
    fill(row, object="本", memo="ask again")
    row |= {"subject": "犬", "subject (new)": "佐藤"}
    (text,) = table.read(speaker="who")
    (correction,) = text.corrections
    assert "memo" not in correction.row.cells
    assert (correction.answers["ガ"], correction.answers["ヲ"]) == (["writer"], [Span(-7, -6)])


def test_a_cell_that_was_left_alone_is_never_an_error(workbook):
    (row,) = workbook.label(["泳いだ。"])
    fill(row, subject="田中", as_labelled='{"subject": "田中"}')
    assert len(workbook.lessons()) == 1
    row["subject"] = "佐藤"
    with pytest.raises(UserError, match="row 2: in subject, '佐藤'"):
        workbook.read()


def test_a_plain_table_of_another_labeller_shows_no_changes(srl, model, tmp_path):
    table = Table(srl, model, tmp_path, "csv")
    for row in table.label(SAMPLE[:5]):
        row |= {"subject": "(something)", "confidence": "0.001"}
    table.rows[0]["checked"] = "yes"
    assert len(table.lessons()) == 1


@given(st.lists(st.text("猫犬1１aＡ", min_size=1, max_size=3), min_size=1, max_size=4), st.data())
def test_phrases_are_found_whatever_comma_and_width_they_are_typed_in(phrases, data):
    text, comma = "と".join(phrases), data.draw(st.sampled_from([", ", ",", "、", "，", " 、"]))
    typed = comma.join(phrases).replace("１", "1").replace("Ａ", "a")
    found = list(phrases_of(typed, lambda phrase: bool(places_of(phrase, text))))
    assert list(map(len, found)) == list(map(len, phrases))
    assert all(places_of(phrase, text) for phrase in found)


@pytest.mark.slow
def test_corrections_reach_new_texts_and_the_export(srl, model, workbook, tmp_path, monkeypatch):
    """Whoever goes unnamed is the reader, a thing that is eaten is food, and 思う is no event."""
    monkeypatch.setattr("srl_decoder.training.adapt._GENERAL_PASSAGES", 10)
    foods = "魚 肉 米 豆 芋 卵 餅 桃 柿 梨 栗 飴 麺 貝 蟹 茄子 葡萄 蜜柑".split()
    texts = [f"{food}を食べた{'と思う' * (n % 4 == 0)}。" for n, food in enumerate(foods)]
    new = ["林檎を食べたと思う。"]
    assert [row["normal_form"] for row in Labeller.load(model).events(new)] == ["食べる", "思う"]
    workbook.rows = [row for row in workbook.label(texts) if row["normal_form"] != "思う"]
    for row, food in zip(workbook.rows, foods, strict=True):
        fill(row, subject="(reader)", food=food)
    adapted, export = tmp_path / "new", tmp_path / "export"
    scores = json.loads(srl("adapt", workbook.save(), "--model", model, "--output", adapted))
    assert {"rules", "resolver"} <= set(scores["kept"])
    assert (scores["rows"], scores["deleted"]) == (len(foods), 5)
    assert scores["wrong_after"] < scores["wrong_before"]
    assert read_json(adapted / "rolemask.json")["scores"]["adapt"] == scores
    srl("export", "--model", adapted, "--output", export)
    for folder in (adapted, export):
        for kind in ("csv", "xlsx"):
            (row,) = Table(srl, folder, tmp_path, kind).label(new)
            assert (row["subject"], row["food"]) == ("(reader)", "林檎")

    # The next round's table has the column already, and shows no change.
    again = Table(srl, adapted, tmp_path, "csv")
    again.label(texts)
    assert again.lessons() == []
    again.rows[0]["checked"], again.rows[1]["food"] = "yes", ""
    again.rows[2] |= {"food": "", "object": "米"}
    roles = [stated for stated, _ in again.lessons()]
    assert roles == [{"魚を": "food"}, {"肉を": "OBL"}, {"米を": "OB1"}]


def test_a_resolver_that_does_harm_is_given_up(srl, model, workbook, tmp_path, monkeypatch):
    monkeypatch.setattr("srl_decoder.training.adapt._GENERAL_PASSAGES", 2)

    def always_the_reader(trained, *_):
        spoilt = copy.deepcopy(trained)
        spoilt.outside.bias.data[OUTSIDE.index("reader")] = 100
        return spoilt

    monkeypatch.setattr("srl_decoder.training.omitted.train_further", always_the_reader)
    for row in workbook.label([f"{n}回泳いだ。" for n in range(15)]):
        row["checked"] = "yes"
    command = ["adapt", workbook.save(), "--model", model, "--output", tmp_path / "new"]
    assert json.loads(srl(*command))["kept"] == [] and "given up" in srl.err
    files = (folder / "omitted.safetensors" for folder in (model, tmp_path / "new"))
    assert len({file.read_bytes() for file in files}) == 1
