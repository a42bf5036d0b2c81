"""The oracle that tags all of a sentence's records alike, against trying every answer."""

import random
from itertools import chain, combinations, pairwise, product

import pytest

from rolemask_common.reporting.scores import Counts
from srl_decoder import Argument, Record, Span
from srl_decoder.corpus.evaluation import count
from srl_decoder.corpus.oracle import tag_alike
from support import read_lines


def invent(draw, text):
    cuts = sorted(draw.sample(range(4), draw.randint(2, 3)))
    spans = [Argument(*pair, draw.choice("AAB")) for pair in pairwise(cuts) if draw.random() < 0.8]
    return Record(text, Span(4, 5), tuple(spans))


def answers(records):
    spans = sorted({span for record in records for span in record.arguments}, key=lambda a: a.start)
    chosen = chain.from_iterable(combinations(spans, size) for size in range(4))
    return [set(own) for own in chosen if all(a.end <= b.start for a, b in pairwise(own))]


@pytest.mark.parametrize("seed", range(30))
def test_no_answer_that_is_alike_for_a_sentence_scores_higher(seed):
    draw = random.Random(seed)
    sentences = [[invent(draw, c * 5) for _ in range(draw.randint(1, 4))] for c in "あいう"]
    best = max(
        Counts.total(
            Counts(len(answer & {*record.arguments}), len(answer), len(record.arguments))
            for records, answer in zip(sentences, choice, strict=True)
            for record in records
        ).f1
        for choice in product(*map(answers, sentences))
    )
    gold = list(chain(*sentences))
    found = tag_alike(gold)
    assert len({(record.text, record.arguments) for record in found}) == 3
    assert Counts.total(map(count, gold, found)).f1 == pytest.approx(best)


def test_the_report_scores_by_the_number_of_predicates(srl, models, tmp_path):
    result = srl.fit(tmp_path, models["llama"], "--model.head_lr=0.1")
    lines, expected = read_lines(tmp_path / "test-predictions.jsonl"), {}
    for line in lines:
        tally = expected.setdefault(str(sum(o["text"] == line["text"] for o in lines)), [0, 0, 0])
        tally[0] += len(line["gold"]["arguments"])
        tally[1] += not line["arguments"]
        tally[2] += 1
    assert {n: own[2:] for n, own in result["details"]["by_predicates"].items()} == expected
    srl("report", tmp_path)
    report = (tmp_path / "report.md").read_text()
    assert "All-O by the number of predicates" in report and "| oracle" in report
