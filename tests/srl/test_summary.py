"""The summary's counts, and its three forms."""

import csv
import io
import random
import re
from collections import Counter

import pytest

from srl_decoder import Record, Span
from srl_decoder.events.summary import Summary
from srl_decoder.inference import summary_forms
from support import ROOT

TOPICS, STATEMENTS = ["部屋", "風呂", "朝食", "枕"], ["狭い", "良い", "ない"]


def said(topic, statement, text=None, modality=()):
    text = text or f"{topic}が{statement}"
    fields = {"topic": topic, "statement": statement, "modality": list(modality)}
    return Record(text, Span(0, 1), line=1, sentence=Span(0, len(text)), event=1, **fields)


def summary_of(rows):
    summary = Summary()
    for topic, statement, group in rows:
        summary.add([said(topic, statement)], group)
    return summary


@pytest.mark.parametrize("seed", range(3))
def test_each_count_is_that_of_its_sentences_in_every_form(seed):
    pick = random.Random(seed).choice
    rows = [(pick(TOPICS), pick(STATEMENTS), pick("ab")) for _ in range(100)]
    summary, expected = summary_of(rows), Counter(rows)
    header, *table = summary_forms.as_table(summary)
    found = [dict(zip(header, row, strict=True)) for row in table]
    assert (
        +Counter({(r["topic"], r["statement"], g): r[g] for r in found for g in "ab"}) == expected
    )
    for details in re.findall("<details>.*?</details>", summary_forms.as_page(summary, ""), re.S):
        counts = re.findall(r'class="n[^>]*>(\d+)', details)
        assert sum(map(int, counts)) == details.count("<li>") > 0
    text = "\n".join(summary_forms.as_lines(summary))
    for topic, count in Counter(topic for topic, _, _ in rows).items():
        assert f"{count}  {topic}  (" in text


def test_what_differs_most_comes_first_and_feelings_are_left_out():
    rows = [("朝食", "良い", "good")] * 20 + [("朝食", "良い", "bad")] * 5
    rows += [("風呂", "狭い", "bad")] * 3 + [("接客", "残念", "bad")] * 4 + [("枕", "ない", "bad")]
    assert [line.topic for line in summary_of(rows).differences()["bad"]] == ["風呂", "枕"]


def test_a_wish_or_a_question_is_no_fact_and_a_sentence_counts_once():
    summary = Summary()
    summary.add(
        [said("枕", "ある", modality=["wish"]), said("枕", "ある", modality=["question"])], ""
    )
    summary.add([said("風呂, 枕", "ない")] * 2, "")
    assert [(one.topic, one.total) for one in summary.lines("said")] == [("風呂", 1), ("枕", 1)]
    assert [(one.topic, one.statement) for one in summary.lines("asked")] == [("枕", "ある")]


def test_users_text_stays_text_in_a_page_that_stays_small():
    summary, markup = Summary(), "<script>"
    for number in range(240):
        record = said(f"{markup}{number % 30}", f"{markup}{number // 30}", markup * 1000)
        for _ in range(210):
            summary.add([record], markup + "ab"[number % 2])
    page = summary_forms.as_page(summary, markup)
    assert markup not in page and "http" not in page and len(page.encode()) < 5_000_000
    assert "more in &lt;script&gt;a" in page


def test_too_many_groups_are_refused(srl, tmp_path):
    (file := tmp_path / "ids.csv").write_text(
        "text,id\n" + "".join(f"雨だ。,{n}\n" for n in range(9)), encoding="utf-8"
    )
    with pytest.raises(AssertionError, match="at most 8 groups"):
        srl("summarise", file, "--by", "id", "--model", ROOT / "tests/stored/4/labeller-export")


@pytest.mark.slow
def test_the_invented_reviews(srl):
    output = srl("summarise", ROOT / "docs/reviews.csv", "--by", "opinion", "--format", "csv")
    rows = {(r["kind"], r["topic"], r["statement"]): r for r in csv.DictReader(io.StringIO(output))}
    assert rows["said", "冷蔵庫", "ない"]["bad"] == "3"
    assert rows["asked", "加湿器", "欲しい"]["count"] == "2"
