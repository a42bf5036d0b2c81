"""What a labeller's report shows besides its scores."""

from collections import Counter, defaultdict

from rolemask_common.training.pipeline import Analysis
from rolemask_common.training.task import Prediction
from srl_decoder.corpus import evaluation
from srl_decoder.corpus.mistakes import mistakes
from srl_decoder.corpus.oracle import tag_alike
from srl_decoder.corpus.records import Argument, Record, from_json
from srl_decoder.training.examples import Examples


def analyse(examples: Examples, predictions: list[Prediction]) -> Analysis:
    every = examples.every
    sentences = {example.record.text: example.sentence for example in every}

    def distance(record: Record, argument: Argument) -> int:
        assert record.predicate
        word_at = sentences[record.text].word_at
        return word_at(argument.start) - word_at(record.predicate.start)

    gold = [example.record for example in examples.splits["test"]]
    pairs = [(g, from_json(p, g.origin)) for g, p in zip(gold, predictions, strict=True)]
    wrong = Counter(mistake for pair in pairs for mistake in mistakes(*pair))
    # Over all splits, since a split by record parts a sentence's predicates.
    predicates = Counter(text for text, _ in {(e.record.text, e.record.predicate) for e in every})

    def by_predicates(answers: list[Record]) -> dict[int, list[int]]:
        """Correct, predicted and gold spans; records with no predicted span; and all records."""
        rows = defaultdict(list)
        for record, answer in zip(gold, answers, strict=True):
            counts = evaluation.count(record, answer)
            rows[predicates[record.text]].append((*counts, not counts.predicted, 1))
        return {number: list(map(sum, zip(*own, strict=True))) for number, own in rows.items()}

    details: dict[str, object] = {
        "mistakes": [[*mistake, count] for mistake, count in wrong.most_common()],
        "by_role": evaluation.breakdown(pairs, lambda _, argument: argument.role),
        "by_distance": evaluation.breakdown(pairs, distance),
        "by_predicates": by_predicates([predicted for _, predicted in pairs]),
        "oracle": by_predicates(tag_alike(gold)),
        "positions": Counter(distance(e.record, a) for e in every for a in e.record.arguments),
        "frame_accuracy": evaluation.score_pairs(pairs).get("frame_accuracy"),
    }
    numbers = {text: index for index, text in enumerate(dict.fromkeys(g.text for g in gold))}
    return Analysis(details, [[numbers[g.text], 0, *evaluation.count(g, p)] for g, p in pairs], [])
