"""What classify and score read and write, to the last cell."""

import csv
import gzip
import io
import json
import os
import resource
import subprocess

import pytest
from openpyxl import Workbook, load_workbook

from domain_mask import Classifier, Scorer, UserError
from rolemask_common.basics.label_names import unify
from rolemask_common.storage import files, tables
from support import TESTS, write_lines

MODEL = ["--model", TESTS / "stored/1/train"]
PLAIN = ["-1,200.50", "-1e-05", "-", "+5%", "\u202bשלום\u202c", "a\rb", "\x1b[0m", "_x0041_", "007"]
FORMULAS = ["=1+1", "-A1", "@SUM(1)", " +cmd|'x'!A0", "-1+1"]


def saved(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def workbook(path, *rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def test_a_cell_that_is_no_formula_stays_exactly_as_it_was(mask, tmp_path):
    file = write_lines(tmp_path / "a.jsonl", [{"text": "owl", "c": c} for c in PLAIN + FORMULAS])
    rows = csv.DictReader(io.StringIO(mask("classify", file, *MODEL, "--format=csv"), newline=""))
    assert [row["c"] for row in rows] == PLAIN + [f"'{cell}" for cell in FORMULAS]

    mask("classify", file, *MODEL, "--output", tmp_path / "a.xlsx")
    assert [
        row.cells[0] for row in tables.read_rows(tmp_path / "a.xlsx", ["c"])
    ] == PLAIN + FORMULAS
    _, *rows = load_workbook(tmp_path / "a.xlsx").active.rows
    assert {"".join(cell.data_type for cell in row) for row in rows} == {"sssnnnnn"}


def test_a_cell_too_long_for_a_workbook_is_refused(mask, tmp_path):
    file = saved(tmp_path / "a.txt", "owl " * 9000)
    assert "row 2" in mask.refuses("classify", file, *MODEL, "--output", tmp_path / "a.xlsx")
    assert list(tmp_path.iterdir()) == [file]


def test_a_bad_row_keeps_its_own_cells(mask, tmp_path):
    file = saved(tmp_path / "a.csv", 'id,text\n2,a saw, sharp\n1,an owl\n3,"a" fig\n')
    assert mask.status("classify", file, *MODEL, "--format=csv", "--on-error=skip") == 1
    wide, good, broken = csv.DictReader(io.StringIO(mask.out))
    assert (wide["id"], wide["text"], wide["3"], wide["predicted"]) == ("2", "a saw", "sharp", "")
    assert (good["predicted"], good["error"]) == ("bird", "")
    assert broken["unread line"] == '3,"a" fig' and "broken quoting" in broken["error"]


@pytest.mark.slow
def test_a_full_disk_is_an_error_even_without_a_buffer(mask, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    command = ["classify", saved(tmp_path / "a.txt", "owl\n"), *MODEL]
    with (tmp_path / "out").open("w") as out:
        environment = os.environ | {"PYTHONUNBUFFERED": "1"}
        process = mask.start(*command, stdout=out, env=environment, preexec_fn=limit)
        assert "File too large" in process.communicate(timeout=240)[1]
    assert process.returncode == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("good;Light, cheap\nbad;Loud, hot\n", ["Light, cheap", "Loud, hot"]),
        ("good;Light, cheap\nbad;Loud\n", ["Light, cheap", "Loud"]),
        ("good,Light; cheap\nbad,Loud; hot\n", ["Light; cheap", "Loud; hot"]),
        ('good,"Light;cheap, too"\nbad,Loud\n', ["Light;cheap, too", "Loud"]),
        ("good;1,5\nbad;2,5\n", "both commas and semicolons"),
    ],
)
def test_a_table_without_a_header_is_split_at_its_own_delimiter(mask, tmp_path, text, expected):
    command = ["convert", saved(tmp_path / "a.csv", text), "--no-header"]
    command += ["--label-column=1", "--text-column=2"]
    if isinstance(expected, str):
        assert expected in mask.refuses(*command)
    else:
        assert [row["text"] for row in mask.lines(*command)] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,text,created at\n1,owl,a day\n2,saw,b\n", ["owl", "saw"]),
        ("id, text, created at\n1, owl, a day\n", ["owl"]),
        ('["owl", "saw"]', ["owl", "saw"]),
        ('["owl",\n "saw"]', ["owl", "saw"]),
        ("I call, text, and write\nan owl\n", ["I call, text, and write", "an owl"]),
        ('["sic"] an owl\n', ['["sic"] an owl']),
    ],
)
def test_a_piped_table_is_read_as_one(monkeypatch, tmp_path, text, expected):
    with subprocess.Popen(["cat", saved(tmp_path / "a", text)], stdout=subprocess.PIPE) as pipe:
        monkeypatch.setattr("sys.stdin", pipe.stdout)
        assert [one.text for one in tables.checked(tables.read_texts("-"))] == expected


def test_nothing_in_a_workbook_vanishes(mask, tmp_path):
    wide = workbook(tmp_path / "a.xlsx", ["text"], ["an owl"], ["a saw", "stray"])
    assert "row 3: a cell stands beyond" in mask.refuses("classify", wide, *MODEL)
    formula = workbook(tmp_path / "b.xlsx", ["text", "n"], ["an owl", "=1+1"], ["=A2"])
    assert "row 3: a formula has no stored" in mask.refuses(
        "classify", formula, *MODEL, "--format=csv"
    )
    assert "an owl,'=1+1,bird" in mask.out


def test_one_indented_object_is_not_called_broken(mask, srl, tmp_path):
    file = saved(tmp_path / "a.json", json.dumps({"train": [["owl", "bird"]]}, indent=2))
    assert all("one JSON object" in shell.refuses("convert", file) for shell in (mask, srl))


def test_a_packed_file_over_the_limit_is_refused_before_its_first_row(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCUMENT", 1000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"text\n" + b"owl\n" * 300))
    with pytest.raises(UserError, match="over 1,000 characters"):
        tables.read_texts(tmp_path / "a.csv.gz")


def test_spellings_of_one_class_count_once_against_the_limit():
    spellings = unify((f"{name}{n}", "") for name in ("class", "Class") for n in range(501))
    assert len(set(spellings.values())) == 501


@pytest.mark.parametrize("bad", [None, float("nan"), "half \ud83d"])
def test_a_bad_text_is_named_by_its_place_from_1(models, bad):
    for model in (Classifier.load(MODEL[1]), Scorer(models["bert"])):
        with pytest.raises(UserError, match=r"^text 2: "):
            model(["an owl", bad])


def test_a_long_text_is_read_whole_unless_it_is_to_be_cut(mask, models, tmp_path):
    halves = ["a b c d e f", "t u v w x y"]
    command = ["score", saved(tmp_path / "a.txt", " ".join(halves)), "--model", models["bert"]]
    (whole,), (cut,) = (mask.lines(*command, "--max-length=8", *f) for f in ([], ["--no-windows"]))
    apart = [value for half in Scorer(models["bert"])(halves) for value in half.log_probs]
    assert whole["log_probs"] == pytest.approx(apart, abs=1e-5)
    assert (whole["cut"], cut["cut"], len(whole["mask_probs"])) == (0, 6, 12)

    command = ["classify", saved(tmp_path / "b.txt", "owl " * 200), "--backbone", models["roberta"]]
    command += ["--model", TESTS / "stored/1/mask"]
    assert mask.lines(*command)[0]["cut"] == 0
    (row,) = csv.DictReader(io.StringIO(mask(*command, "--format=csv", "--no-windows")))
    assert int(row["tokens cut"]) > 0
