"""The one reader of texts, on files as people save them."""

import gzip
import shutil

import openpyxl
import pytest

from rolemask_common.basics.errors import UserError
from rolemask_common.storage.columns import Dialect
from rolemask_common.storage.tables import checked, read_texts
from support import INPUTS

TABLES = INPUTS / "tables"


def texts(path, column=None, **dialect):
    return [text.text for text in checked(read_texts(path, column, Dialect(**dialect)))]


def test_a_line_break_in_a_header_cell(mask):
    rows = mask.lines("convert", TABLES / "wrapped-header.csv")
    assert (len(rows), rows[0]) == (3, {"text": "安くて軽い", "label": "良い"})


@pytest.mark.parametrize(("name", "rows"), [("stray-quotes.tsv", 5), ("leading-quote.tsv", 2)])
def test_stray_quotes_are_refused_or_read_as_characters(mask, name, rows):
    assert "--quoting none" in mask.refuses("convert", TABLES / name)
    assert len(mask.lines("convert", TABLES / name, "--quoting=none")) == rows


def test_stray_quotes_under_commas_are_told_from_a_text_of_several_lines(tmp_path):
    file = tmp_path / "a.csv"
    file.write_text('text,label\n"Best ever,neg\nQuiet,pos\nAbout 9",pos\nLeaks,neg\n')
    with pytest.raises(UserError, match="line 2: stray quotes"):
        texts(file)
    assert len(texts(file, quoting="standard")) == 2
    file.write_text('text,label\n"Hello, you\nBye, now",pos\nLeaks,neg\n')
    assert texts(file) == ["Hello, you\nBye, now", "Leaks"]


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("padded-header.csv", [], "line 2: 4 cells under a header of 2"),
        ("no-header.csv", [], "No header was found"),
        ("no-header.csv", ["--no-header"], "numbered from 1 to 2"),
        ("fasttext.txt", [], "fastText's format"),
        ("excel-unicode.txt", [], "the text is UTF-16"),
        ("excel-unicode.txt", ["--encoding=cp932"], "the text is UTF-16"),
    ],
)
def test_a_refusal_names_the_real_cause(mask, name, flags, cause):
    assert cause in mask.refuses("convert", TABLES / name, *flags)


def test_a_spreadsheet_under_another_name_is_called_one(mask, srl, tmp_path):
    file = shutil.copy(TABLES / "sheet.xlsx", tmp_path / "a.csv")
    for shell in (mask, srl):
        assert "a spreadsheet" in shell.refuses("convert", file, "--encoding=cp932")


def test_spreadsheet_gzip_and_utf_16_give_the_same_rows(mask):
    files = {"sheet.xlsx": "utf-8", "packed.csv.gz": "utf-8", "excel-unicode.txt": "utf-16"}
    expected = mask.lines("convert", TABLES / "sheet.xlsx")
    assert len(expected) == 3
    for name, encoding in files.items():
        assert mask.lines("convert", TABLES / name, "--encoding", encoding) == expected
        assert texts(TABLES / name, encoding=encoding) == [row["text"] for row in expected]


def test_texts_alone():
    assert texts(TABLES / "one-column.tsv") == ["Sturdy, light and cheap.", "heavy"]
    assert texts(TABLES / "array.json") == ["部屋が広かった", "風呂がぬるかった"]
    assert texts(TABLES / "lines.json")[1] == "Later work could add more languages."
    assert len(texts(TABLES / "no-header.csv", "2", header=False)) == 4


def test_no_header_reaches_fit(mask, models, tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("".join(f"{n % 2},text {n}\n" for n in range(20)))
    flags = ["--data.header=false", "--data.label_column=1", "--data.text_column=2"]
    configuration = mask.configure(models["bert"], f"--data.corpus={file}", *flags)
    assert sum(map(len, configuration.pipeline.read().splits.values())) == 20


def test_labels_that_look_like_lists_get_a_note(mask):
    mask("convert", TABLES / "two-labels.csv")
    assert "2 labels look like lists" in mask.err


def test_a_workbook_has_one_table_and_its_cells_are_text(mask, tmp_path):
    book = openpyxl.Workbook()
    for row in (["A title"], [], ["Text", "label"], [12.0, True], ["a\nb", 3]):
        book.active.append(row)
    book.create_sheet("notes").append(["Nothing here"])
    book.save(tmp_path / "a.xlsx")
    expected = [{"text": "12", "label": "true"}, {"text": "a\nb", "label": "3"}]
    assert mask.lines("convert", tmp_path / "a.xlsx") == expected
    book.create_sheet("more").append(["text", "label"])
    book.save(tmp_path / "a.xlsx")
    assert "more than one sheet" in mask.refuses("convert", tmp_path / "a.xlsx")


def test_damaged_or_huge_archives(mask, tmp_path, monkeypatch):
    for name in ("sheet.xlsx", "packed.csv.gz"):
        (tmp_path / name).write_bytes((TABLES / name).read_bytes()[:-20])
        assert "damaged" in mask.refuses("convert", tmp_path / name)
    monkeypatch.setattr("rolemask_common.storage.files.MAX_DOCUMENT", 1000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"text,label\n" + b"a,1\n" * 1000))
    assert "Unpack it first" in mask.refuses("convert", tmp_path / "a.csv.gz")
