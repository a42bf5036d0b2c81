import json
import os
from collections import Counter
from pathlib import Path

import openpyxl
import pytest
import unidic_lite
from hypothesis import given
from hypothesis import strategies as st

from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.modeling.segmenter import segmenter
from srl_decoder import Argument, Record, Span, read_records
from srl_decoder.corpus import bio, conll, keyaki, thesaurus
from srl_decoder.corpus.splits import split_records
from srl_decoder.model.recipe import Recipe
from support import INPUTS, read_lines, write_lines

TREES = """
( (IP-MAT (PP (NP (IP-REL (NP-SBJ *T*) (PP (NP (NPR 熱海（あたみ）)) (P で)) (VB 働く))
                  (N 兄))
              (P が))
          (NP-SBJ *が*)
          (NP-OB1 *pro*)
          (NP-TMP;{X} (N 毎日))
          (ADVP (ADV よく))
          (CP-THT (IP-SUB (NP-SBJ *pro*) (ADJI 暑い)) (P と))
          (VB 発言)
          (VB0 する)
          (PU 。))
  (ID 1_test;JP))

( (FRAG (NP (N あらすじ))) (ID 2_test;JP))
"""
COLUMNS = "犬\tB-Arg0\nが\tI-Arg0\n吠え\tB-V\nた\tO\n\n急げ\tB-V\n"
RECORD = {"text": "犬が吠えた。", "predicate": {"start": 2, "end": 4}, "arguments": []}


def readable(record):
    def cut(span):
        return record.text[span.start : span.end]

    return cut(record.predicate), [(cut(a), a.role) for a in record.arguments]


def test_trees_give_a_record_for_each_clause(tmp_path):
    (tmp_path / "a.psd").write_text(TREES, encoding="utf-8")
    records = read_records(tmp_path)
    assert {record.text for record in records} == {"熱海で働く兄が毎日よく暑いと発言する。"}
    assert list(map(readable, records)) == [
        (
            "発言する",
            [("熱海で働く兄が", "SBJ"), ("毎日", "TMP"), ("よく", "ADV"), ("暑いと", "THT")],
        ),
        ("働く", [("熱海で", "OBL"), ("兄", "SBJ")]),
        ("暑い", []),
    ]


@pytest.mark.skipif(
    not Path(os.environ.get("ROLEMASK_DATA", "-"), "keyaki").is_dir(),
    reason="needs a mirror of Keyaki",
)
def test_keyaki_meets_its_check_figures():
    records = read_records("keyaki")
    assert (len(records), len({record.text for record in records})) == (41_580, 15_035)
    assert sum(not record.arguments for record in records) == 3016
    counts = [22_813, 21_349, 15_445, 7810, 1829, 1594, 568, 549, 281, 281, 235]
    roles = ["SBJ", "OBL", "OB1", "ADV", "THT", "TMP", "OB2", "SBJ2", "LGS", "MSR", "LOC"]
    assert Counter(a.role for r in records for a in r.arguments) == dict(
        zip(roles, counts, strict=True)
    )


def test_npcmj_pt_as_its_users_hold_it(srl):
    found = srl.lines("convert", INPUTS / "npcmj-pt.json")
    assert found[0]["frame"] == "101"
    core = [{key: record[key] for key in RECORD} for record in found]
    assert core == read_lines(INPUTS / "npcmj-pt.expected.jsonl")


def test_npcmj_pt_oddities_are_counted_and_the_word_indices_rule(srl, tmp_path):
    entries = json.loads((INPUTS / "npcmj-pt.json").read_text(encoding="utf-8-sig"))
    entries[0]["args"][0]["surface"] = "妹 は"
    entries[1]["args"][2] |= {"word_start": 5, "surface": "##パッ ##チョ を"}
    (tmp_path / "a.json").write_text(json.dumps(entries))
    found = srl.lines("convert", tmp_path / "a.json")
    assert (found[0]["arguments"][0]["end"], found[1]["arguments"][2]["start"]) == (2, 7)
    assert "1 records have a surface that differs" in srl.err
    assert "1 records have a boundary inside a word" in srl.err
    entries[2]["args"][0]["word_end"] = 99
    (tmp_path / "a.json").write_text("[\n" + ",\n".join(map(json.dumps, entries)) + "]")
    assert "line 4 (record 3): words 0 to 99 are out of range" in srl.refuses(
        "convert", tmp_path / "a.json"
    )


def test_overlapping_spans_are_named(srl):
    message = srl.refuses("convert", INPUTS / "overlap.jsonl")
    assert all(part in message for part in ("overlap.jsonl, line 2", "Arg1 at 2–8", "Arg2 at 5–8"))


@pytest.mark.parametrize(
    "text",
    [TREES, COLUMNS, (INPUTS / "score-gold.jsonl").read_text(encoding="utf-8")],
    ids=["trees", "columns", "records"],
)
def test_files_as_people_save_them(srl, tmp_path, text):
    file = tmp_path / "私の データ.txt"
    file.write_text(text, encoding="utf-8")
    expected = srl("convert", file)
    for variant in ("\ufeff" + text, text.replace("\n", "\r\n"), f"\n \n{text}\n\n", text.rstrip()):
        file.write_bytes(variant.encode())
        assert srl("convert", file) == expected
    for encoding in ("cp932", "utf-16"):
        file.write_bytes(text.encode(encoding))
        assert "--encoding" in srl.refuses("convert", file)
        assert srl("convert", file, "--encoding", encoding) == expected


def line(**changes):
    return json.dumps(RECORD | changes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("[]", "no records"),
        (line() + '\n{"text": ', "line 2: broken JSON"),
        (line() + "\n[1]", "line 2: expected an object"),
        ('{"text": "a", "text": "b"}', "line 1: broken JSON: an object has the same key twice"),
        ('{"predicate": null}', "line 1: text is missing"),
        (line(text=" "), "line 1: the text is empty"),
        (line(text="\ud800abcd"), "line 1: a \\u escape"),
        (
            line(predicate={"start": 2, "end": 9}),
            "line 1: the predicate at 2–9 is empty or out of range",
        ),
        (line(predicate={"start": "2", "end": 4}), "line 1: start cannot be '2'"),
        (line(arguments=[{"start": 0, "end": 2}]), "line 1: role is missing"),
        ('{"a":' * 101 + "1" + "}" * 101, "line 1: JSON nested more than 100"),
        ("[" * 100_000, "line 1: JSON nested more than 100"),
        (line() + "\n" + line(text="a" * 1_000_000), "line 2: longer than 1,000,000"),
        ("( (IP-MAT (VB 行く)", "line 1: the tree that starts here is never closed"),
        ("(" * 600, "levels deep"),
        ("犬\tO\nが\tI-Arg0", "line 2: 'I-Arg0' does not carry on"),
        ("犬\tB-Arg0", "needs one B-V"),
        ("犬が吠えた。", "line 1: '犬が吠えた。' opens none of the formats"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_name_the_file_the_line_and_the_cause(srl, tmp_path, text, cause):
    (tmp_path / "bad").write_text(text, encoding="utf-8")
    message = srl.refuses("convert", tmp_path / "bad")
    assert str(tmp_path / "bad") in message
    assert cause in message
    assert srl.out == ""


def test_roles_that_differ_in_case_or_spaces_are_one_role_and_are_reported(srl, tmp_path):
    records = [
        RECORD | {"arguments": [{"start": 0, "end": 2, "role": r}]}
        for r in ("Arg0", "Arg0", "ARG0 ")
    ]
    found = srl.lines("convert", write_lines(tmp_path / "a.jsonl", records))
    assert {record["arguments"][0]["role"] for record in found} == {"Arg0"}
    assert "line 3: label 'ARG0 ' is read as 'Arg0'" in srl.err


SEEDS = [
    TREES.encode(),
    COLUMNS.encode(),
    *(p.read_bytes() for p in sorted(INPUTS.glob("*.json*"))),
]


@given(
    st.sampled_from(SEEDS),
    st.integers(0, 900),
    st.integers(0, 9),
    st.binary(max_size=6) | st.text('"{}[]()\n\t,:-1e#', max_size=4).map(str.encode),
    st.booleans(),
)
def test_any_bytes_give_records_or_a_clear_error(tmp_path_factory, seed, at, cut, junk, alone):
    file, at = tmp_path_factory.getbasetemp() / "fuzz", at % len(seed)
    file.write_bytes(junk if alone else seed[:at] + junk + seed[at + cut :])
    try:
        records = read_records(file)
    except UserError as error:
        assert str(file) in str(error)
    else:
        assert all(0 <= a.start < a.end <= len(r.text) for r in records for a in r.arguments)


@st.composite
def records(draw):
    """Any Unicode text, with spans on its words."""
    alphabet = st.characters(exclude_categories=["Cs"], exclude_characters="\0")
    text = draw(
        st.text(
            alphabet | st.sampled_from("犬がｶﾞか\u3099３𠮷🍣 \u3000\n#<s>"), min_size=1, max_size=25
        )
    )
    text += "" if text.strip() else "犬"
    words, arguments = segmenter()(text), []
    for word, step in zip(
        words, draw(st.lists(st.sampled_from("OabI"), min_size=len(words))), strict=False
    ):
        if step == "I" and arguments:
            arguments[-1] = Argument(arguments[-1].start, word.end, arguments[-1].role)
        elif step in "ab":
            arguments.append(Argument(word.start, word.end, step))
    return Record(text, Span(*draw(st.sampled_from(words))[:2]), tuple(arguments))


@pytest.fixture(scope="module")
def recipes(models):
    cases = [("gpt_neox", []), ("llama", ["repeat"]), ("xlm-roberta", []), ("bert", [])]
    return [
        Recipe(resolve(models[family]), "unidic-lite", "ps", options) for family, options in cases
    ]


@given(records())
def test_any_text_and_spans_go_to_tags_and_back(recipes, record):
    for recipe in recipes:
        (example,) = recipe.examples([record])
        words, positions = example.sentence.words, example.sentence.tagged_words
        assert "".join(record.text[a:b] for a, b in words) == "".join(record.text.split())
        tags = bio.expand(bio.tag_words(words, record.arguments), positions)
        assert all(map(bio.may_follow, [None, *tags], tags))
        spans = [
            (words[positions[a]][0], words[positions[b]][1], role)
            for a, b, role in bio.chunks(tags)
        ]
        assert tuple(Argument(*span) for span in spans) == record.arguments
        assert words[positions[example.predicate[0]]][0] == record.predicate.start


@given(records())
def test_any_record_goes_to_columns_and_back(tmp_path_factory, record):
    file = tmp_path_factory.getbasetemp() / "columns"
    file.write_text(conll.write_columns(record, segmenter()), encoding="utf-8")
    assert read_records(file) == [record]


def test_bio_expansion():
    expanded = bio.expand(["B-x", "I-x", "O", "B-y"], [0, 0, 0, 1, 2, 2, 3])
    assert expanded == ["B-x", "I-x", "I-x", "I-x", "O", "O", "B-y"]


def test_the_split_is_8_1_1_and_keeps_a_sentence_on_one_side():
    every = [Record(f"文{i}です", Span(j, j + 1)) for i in range(1000) for j in range(2)]
    by_sentence, by_record = (split_records(every, by) for by in ("sentence", "record"))
    assert [len(part) for part in by_record.values()] == [1600, 200, 200]
    assert [len(part) for part in by_sentence.values()] == pytest.approx([1600, 200, 200], abs=50)
    assert sum(len({record.text for record in part}) for part in by_sentence.values()) == 1000
    assert {r.text for r in split_records(every[::-1], "sentence")["test"]} == {
        r.text for r in by_sentence["test"]
    }


def test_a_dictionary_may_be_a_folder_and_a_missing_one_is_named(tmp_path):
    (tmp_path / "my 辞書").symlink_to(unidic_lite.DICDIR)
    assert segmenter(str(tmp_path / "my 辞書"))("犬が吠えた") == segmenter()("犬が吠えた")
    with pytest.raises(UserError, match="has no sys"):
        segmenter(str(tmp_path))


def test_bracketed_roles_of_conll_2005():
    (record,) = read_records(INPUTS / "bracketed-roles.conll")
    assert record == Record("犬が走る。", Span(2, 4), (Argument(0, 2, "A0"),))


def test_bracketed_roles_of_conll_2012(tmp_path):
    rows = [
        "Ann NNP (TOP(S(NP*) - - - - (PERSON) (ARG0*) (ARG0*) (1)",
        "tried VBD (VP* try 01 - - * (V*) * -",
        "to TO (S(VP* - - - - * (ARG1* * -",
        "run VB (VP*))))) run 02 - - * *) (V*) -",
    ]
    lines = ["#begin document (a); part 000", *(f"a 0 {n} {r}" for n, r in enumerate(rows))]
    file = tmp_path / "a.gold_conll"
    file.write_text("\n".join([*lines, "", "#end document"]))
    first, second = read_records(file)
    assert (first.text, first.frame, second.frame) == ("Ann tried to run", "try.01", "run.02")
    assert first.arguments == (Argument(0, 3, "ARG0"), Argument(10, 16, "ARG1"))
    file.write_text("\n".join(lines).replace("* *) (V*)", "* * (V*)"))
    with pytest.raises(UserError, match="line 4: the bracket of ARG1 is never closed"):
        read_records(file)


def test_other_formats_are_refused_by_name(srl, tmp_path):
    (tmp_path / "a.conllu").write_text("# text = 犬\n1\t犬\t犬\tNOUN\t_\t_\t0\troot\t_\t_\n")
    assert "CoNLL-U" in srl.refuses("convert", tmp_path / "a.conllu")


def test_a_copulas_clause_is_read_only_when_it_is_asked_for():
    tree = "( (IP-MAT (PP (NP (N 姉)) (P は)) (NP-SBJ *) (NP-PRD (N 医者)) (AX です)) (ID 1_a;JP))"
    assert not list(keyaki.read_trees([(1, tree)], "a"))
    (record,) = keyaki.read_trees([(1, tree)], "a", copulas=True)
    assert (record.predicate, record.kind) == (Span(4, 6), "copula")
    assert record.arguments == (Argument(0, 2, "SBJ"), Argument(2, 4, "PRD"))


def test_the_thesaurus_is_aligned_and_the_rest_is_counted(tmp_path, capsys):
    def row(lemma, example, *slots):
        cells = [1, "1-2_0", lemma, None]
        for role, phrase in slots:
            cells += ["対象", role, "が", phrase, None, None, None]
        return [*cells, *[None] * (39 - len(cells)), example, "状態", "移動", None, None, None, 7]

    book = openpyxl.Workbook()
    book.active.append(["id"])
    book.active.append(row("走る", "子犬が犬が走った", ("Arg0", "犬が"), ("ArgM_LOC", "子犬が")))
    book.active.append(row("静かだ", "町が静かだ", ("Arg1", "町が"), ("Arg2", None)))
    book.active.append(row("走る", "猫が走る", ("Arg0", "犬が")))
    book.save(tmp_path / "a.xlsx")
    first, second = thesaurus.read_entries(tmp_path / "a.xlsx")
    assert first.record.arguments == (Argument(0, 3, "ArgM-LOC"), Argument(3, 5, "Arg0"))
    assert (first.record.predicate, second.record.predicate) == (Span(5, 7), Span(2, 4))
    assert (first.record.frame, first.frame_name, first.sense) == ("7", "状態-移動", 2)
    assert "1 of the thesaurus's 3 rows are left out" in capsys.readouterr().err
