import json
import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from domain_mask.corpus import readers
from domain_mask.corpus.readers import Labelled, read_labelled
from domain_mask.corpus.splits import split_examples, subsample
from rolemask_common.basics.errors import UserError
from rolemask_common.storage.columns import Dialect
from support import INPUTS, write_lines

CLEAN = 'text,label\n"良い, very",yes\nbad; 悪い,no\n'
EXPECTED = [Labelled("良い, very", ("yes",)), Labelled("bad; 悪い", ("no",))]


def test_reviews_as_excel_saves_them(mask):
    found = mask.lines("convert", INPUTS / "reviews.csv")
    assert "5 examples in 2 classes" in mask.err
    assert [row["label"] for row in found] == ["1", "0", "0", "1", "0"]
    assert [row["text"] for row in found[1:3]] == ['It said "waterproof".\nIt leaked.', "N/A"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        "\n" + CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("text,label", " Text , LABEL "),
        'My "reviews\n2024,\n\n' + CLEAN,
        'id,label,text,\n1,yes,"良い, very",\n2,no,bad; 悪い,,\n',
        'sep=;\ntext;label\n良い, very;yes\n"bad; 悪い";no\n',
        "text\tlabel\n良い, very\tyes\nbad; 悪い\tno",
        '{"Text": "良い, very", "label": "yes", "id": 1}\n\n{"text": "bad; 悪い", "label": "no"}',
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "私の data.csv").write_bytes(text.encode())
    assert read_labelled(tmp_path / "私の data.csv") == EXPECTED


def test_another_encoding_is_named_and_never_guessed(mask, tmp_path):
    (tmp_path / "a.csv").write_bytes(CLEAN.encode("cp932"))
    assert "line 2: the text is not utf-8. Name its encoding with --encoding" in mask.refuses(
        "convert", tmp_path / "a.csv"
    )
    assert read_labelled(tmp_path / "a.csv", dialect=Dialect("cp932")) == EXPECTED
    assert "no such text encoding" in mask.refuses("convert", tmp_path / "a.csv", "--encoding=hex")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "the file is empty"),
        ("text,label\n", "no rows"),
        ("review,stars\na,1\n", "line 1: expected the columns text and label"),
        ("text,label,Text\na,1,b\n", "line 1: more than one column is called text"),
        ('text,label\n"a\nb",1\n,0\n', "line 4: the text is missing"),
        ("text,label\na\n", "line 2: the label is missing"),
        ("text,label\nwell, yes,1\n", "line 2: 3 cells under a header of 2"),
        ('text,label\na,1\n"b,0\nc,1\n', "line 3: broken quoting"),
        ('{"text": "a", "label": null}', "line 1: the label is missing"),
        ('{"text": "a", "label": [1, 2]}', "line 1: a text takes one label"),
        ('{"text": "a", "label": 1}\n{"text"', "line 2: broken JSON"),
        ('[{"text": "a", "label": 1},\n{}]', "line 2 (item 2): expected the columns"),
        (
            "text,label\n" + "".join(f"a,{i}\n" for i in range(1001)),
            "more than 1,000 different labels",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_name_the_file_the_line_and_the_cause(mask, tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    message = mask.refuses("convert", tmp_path / "bad.csv")
    assert "bad.csv" in message
    assert cause in message


def test_labels_that_differ_in_case_or_spaces_are_reported(mask, tmp_path):
    (tmp_path / "a.csv").write_text("text,label\na,Good\nb,Good\nc,good \nd,1\ne,1.0\n")
    assert [row["label"] for row in mask.lines("convert", tmp_path / "a.csv")] == ["Good"] * 3 + [
        "1"
    ] * 2
    assert "line 4: label 'good ' is read as 'Good'" in mask.err


def test_class_mistakes_are_found_before_any_model_is_looked_for(mask, tmp_path):
    def file(name, labels):
        return write_lines(
            tmp_path / name, [{"text": f"t{i}", "label": c} for i, c in enumerate(labels)]
        )

    start = ["fit", "--model.backbone", tmp_path / "no-model"]
    assert "two classes are needed" in mask.refuses(*start, "--data.corpus", file("one", "aaaa"))
    assert "too little data" in mask.refuses(*start, "--data.corpus", file("few", "ab"))
    message = mask.refuses(
        *start, "--data.train", file("train", "aaabbb"), "--data.test", file("test", "abc")
    )
    assert "test, line 3: training never saw the class 'c'" in message


def test_before_training_it_reports_classes_cut_texts_and_shared_texts(mask, models, tmp_path):
    train = [{"text": f"text {i}" + " long" * 30 * (i == 0), "label": i % 2} for i in range(10)]
    files = {
        "train": train,
        "validation": train[:2],
        "test": [train[1], {"text": "new", "label": 0}],
    }
    flags = [f"--data.{name}={write_lines(tmp_path / name, rows)}" for name, rows in files.items()]
    result = mask.fit(
        tmp_path / "run",
        models["bert"],
        *flags,
        "--model.max_length=20",
        "--model.regime=fine-tuning",
    )
    for said in (
        "Classes in train: 0 5, 1 5.",
        "1 of 10 train texts are cut at 20 tokens.",
        "1 of 2 test texts also appear in train.",
    ):
        assert said in mask.err
        assert said in result["notes"]
    assert result["scores"]["test"]["unseen_texts"] == 1


@given(
    st.integers(0, 200),
    st.integers(0, 5),
    st.binary(max_size=6) | st.text('",;\t\n{', max_size=4).map(str.encode),
    st.booleans(),
)
def test_any_bytes_give_examples_or_a_clear_error(tmp_path_factory, at, cut, junk, as_json):
    seed = (
        json.dumps({"text": "a", "label": 1}).encode()
        if as_json
        else (INPUTS / "reviews.csv").read_bytes()
    )
    file, at = tmp_path_factory.getbasetemp() / "fuzz.csv", at % len(seed)
    file.write_bytes(seed[:at] + junk + seed[at + cut :])
    try:
        assert all(example.text.strip() and example.label for example in read_labelled(file))
    except UserError as error:
        assert str(file) in str(error)


def test_a_split_is_stratified_seeded_and_keeps_equal_texts_together():
    examples = [
        Labelled(f"text {i}" + " " * copy, ("ab"[i < 20],)) for i in range(100) for copy in range(2)
    ]
    splits = split_examples(examples, ["validation", "test"], 0)
    counts = [Counter(example.label for example in part) for part in splits.values()]
    assert counts == [{"a": 128, "b": 32}, {"a": 16, "b": 4}, {"a": 16, "b": 4}]
    assert sum(len({e.text.strip() for e in part}) for part in splits.values()) == 100
    assert (
        splits
        == split_examples(examples, ["validation", "test"], 0)
        != split_examples(examples, ["validation", "test"], 1)
    )
    assert Counter(example.label for example in subsample(examples, 10, 0)) == {"a": 8, "b": 2}


@pytest.mark.skipif(
    not Path(os.environ.get("ROLEMASK_DATA", "-"), "scierc").is_dir(),
    reason="needs a mirror of the corpora",
)
def test_the_public_corpora():
    sizes = {
        "acl-arc": [1688, 114, 139],
        "scierc": [3219, 455, 974],
        "chemprot": [4169, 2427, 3469],
    }
    for name, expected in sizes.items():
        assert [
            len(readers.read_public(name, s)) for s in ("train", "validation", "test")
        ] == expected
    assert "reflexive pronouns" in readers.read_terms("scierc")
    assert not [
        t for t in readers.read_domain_text("scierc", "text", Dialect()) if "[[" in t or ">>" in t
    ]
