"""KNP files, against Kyoto University's own reader."""

import io
import os
import tarfile
from collections import Counter
from pathlib import Path

import pytest

from srl_decoder.corpus.knp import read_knp

REFERENTS = {"WRITER": "writer", "READER": "reader", "UNSPECIFIED_PERSON": "someone"}
REFERENTS |= {"UNSPECIFIED_MATTER": "something", "UNSPECIFIED_SITUATION": "something"}


def sentence(name, noun="犬", of_noun="", of_verb="", meaning="NIL"):
    lines = [f"# S-ID:{name}", "* 1D", f"+ 1D {of_noun}".strip()]
    lines += [f"{noun} {noun} {noun} 名詞 6 普通名詞 1 * 0 * 0 {meaning}"]
    lines += ["* -1D", f"+ -1D {of_verb}".strip()]
    return "\n".join([*lines, "来た きた 来る 動詞 2 * 0 カ変動詞来 15 タ形 10 NIL", "EOS\n"])


def relation(kind, target):
    return f'<rel type="{kind}" target="{target}"/>'


def read(knp):
    return list(read_knp(enumerate(knp.split("\n"), 1), "a.knp"))


def assert_read_alike(knp):
    """The documents' texts, and the referents of each phrase that has no other ガ, ヲ or ニ."""
    rhoknp = pytest.importorskip("rhoknp")
    from rhoknp.cohesion import ExophoraReferent
    from rhoknp.utils.reader import chunk_by_sentence

    texts, expected = {}, Counter()
    for block in chunk_by_sentence(io.StringIO(knp)):
        if "括弧始" in block.split("\n")[0]:
            continue
        theirs = rhoknp.Sentence.from_knp(block, post_init=False)
        for phrase in theirs.base_phrases:
            text = texts[theirs.doc_id] = texts.get(theirs.doc_id, "") + phrase.text
            for case in "ガヲニ":
                tags = [tag for tag in phrase.rel_tags if tag.type in (case, f"判{case}")]
                if all(tag.sid is None for tag in tags):
                    kinds = {REFERENTS.get(ExophoraReferent(tag.target).type.name) for tag in tags}
                    expected.update((theirs.doc_id, len(text), case, k) for k in kinds if k)
    found = Counter()
    for record in read(knp):
        document = record.id.rpartition("#")[0]
        assert record.text == texts[document]
        found.update({(document, record.predicate.end, o.case, o.referent) for o in record.omitted})
    assert expected and not expected - found


@pytest.mark.parametrize(
    "names",
    [
        ["review-001-1", "review-001-2", "review-002-1"],
        ["w201106-0000060050-1", "w201106-0000060050-2-01", "w201106-0000060051-1"],
        ["wiki00100176-00-01", "wiki00100176-01", "wiki00100177-00"],
        ["950101003-001", "950101003-002", "950101004-001"],
        ["a1", "a2", "b1"],
    ],
)
def test_sentences_make_documents_by_their_ids(names):
    knp = "".join(sentence(name, of_verb=relation("ガ", "著者")) for name in names)
    assert [record.text for record in read(knp)] == ["犬来た犬来た", "犬来た犬来た", "犬来た"]
    assert_read_alike(knp)


@pytest.mark.parametrize(
    ("target", "referent"),
    [
        ("不特定:人1", "someone"),
        ("不特定:人１２", "someone"),
        ("不特定:物2", "something"),
        ("不特定:状況", "something"),
        ("不特定:状況1", "something"),
    ],
)
def test_numbered_referents_and_situations_are_kept(target, referent):
    (record,) = read(knp := sentence("a-1", of_verb=relation("ガ", target)))
    assert [one.referent for one in record.omitted] == [referent]
    assert record.extra["cases"]["ガ"]["referents"] == [referent]
    assert_read_alike(knp)


@pytest.mark.parametrize(
    ("named", "wanted", "mentions"),
    [
        ("不特定:人1", "不特定:人1", [[0, 1]]),
        ("不特定:人1", "不特定:人2", []),
        ("不特定:人", "不特定:人", []),
        ("著者", "著者", [[0, 1]]),
    ],
)
def test_a_noun_names_a_referent_only_if_it_is_the_same_one(named, wanted, mentions):
    (record,) = read(sentence("a-1", "客", relation("=", named), relation("ガ", wanted)))
    assert record.extra["cases"]["ガ"]["mentions"] == mentions


@pytest.mark.parametrize(
    ("written", "meaning", "meant"),
    [(r"\␣", "NIL", " "), (r"\t", "NIL", "\t"), ("＜", '"元半角"', "<"), ("＜", "NIL", "＜")],
)
def test_escaped_words_are_read(written, meaning, meant):
    (record,) = read(knp := sentence("a-1", written, "", relation("ガ", "読者"), meaning))
    assert record.text == f"{meant}来た"
    assert_read_alike(knp)


@pytest.mark.skipif(not os.environ.get("ROLEMASK_DATA"), reason="needs a mirror of the corpus")
@pytest.mark.slow
def test_the_wikipedia_corpus_is_read_as_rhoknp_reads_it():
    with tarfile.open(next(Path(os.environ["ROLEMASK_DATA"], "wac").glob("*.tar.gz"))) as archive:
        files = [archive.extractfile(one).read() for one in archive if one.name.endswith(".knp")]
    assert_read_alike(b"".join(files[::8]).decode())
