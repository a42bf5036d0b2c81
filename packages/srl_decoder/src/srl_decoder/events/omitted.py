"""The arguments that a clause leaves unsaid, from elsewhere in its text or from outside it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rolemask_common.arrays import softmax
from rolemask_common.modeling.batching import by_token_count
from srl_decoder.corpus.records import CASES, PERSONS, REFERENTS, Argument, Omitted, Record, Span
from srl_decoder.events.passages import OUTSIDE, Passage, Said, inputs_of, windows
from srl_decoder.features.calibration import Calibrations
from srl_decoder.features.seams import OmittedNetwork
from srl_decoder.japanese.normalise import Normalised
from srl_decoder.japanese.phrases import noun_phrase, phrase, words_of

_BATCH_WORDS = 2048
_LEAST = {"ガ": 0.3, "ヲ": 0.5, "ニ": 0.5}
_LEAST_FOR_A_PERSON = 0.47
"""The probability that an answer needs. The writer and the reader are too easy a guess."""
_DOUBTED, _SURE = 0.1, 0.6


class Labelled(NamedTuple):
    """A sentence, with a record for each of its predicates. `given` ones are the user's."""

    said: Said
    copy: Normalised
    records: list[Record]
    given: bool


@dataclass(frozen=True)
class Search:
    network: OmittedNetwork
    calibration: Calibrations = field(default_factory=Calibrations)

    def __call__(self, texts: Sequence[Sequence[Labelled]]) -> None:
        """Replace each record with one that has `omitted`, whose offsets are into its text."""
        read = [
            (text[first:][: len(passage.sentences)], passage)
            for text in texts
            for first, passage in windows([sentence.said for sentence in text])
        ]
        for batch in by_token_count(read, lambda one: len(one[1]), _BATCH_WORDS):
            odds = iter(softmax(self.network(*inputs_of([passage for _, passage in batch]))))
            for sentences, passage in batch:
                for n, number in passage.asked:
                    records = sentences[n].records
                    answers = _Answers(sentences, passage, n, next(odds))
                    records[number] = self._completed(records[number], answers)

    def _completed(self, record: Record, answers: "_Answers") -> Record:
        words = answers.sentence.said.inflections.words
        stated = tuple(
            a for a in record.arguments if answers.sentence.given or not answers.doubts(a)
        )
        filled = {_case(a.role, phrase(record.text, words, a).particle) for a in stated}
        omitted = []
        for case in CASES:
            answer, probability = answers.best(case, stated)
            is_person = answer < len(OUTSIDE) and OUTSIDE[answer] in PERSONS
            least = max(_LEAST[case], _LEAST_FOR_A_PERSON * is_person)
            if case not in filled and probability >= least:
                line = self.calibration.persons if is_person else self.calibration.omitted
                found = Omitted(case, _role(case, record), line(probability))
                omitted.append(answers.described(found, answer))
        # Nothing is both the subject and the object.
        likeliest = {
            o.text or o.referent: o for o in sorted(omitted, key=lambda o: o.confidence or 0)
        }
        kept = (one for one in omitted if one.referent == "someone" or one in likeliest.values())
        return replace(record, arguments=stated, omitted=tuple(kept))


def _case(function: str, particle: str | None) -> str | None:
    if function == "SBJ":
        return "ガ"
    if function in ("OB2", "LGS") or (particle or "").startswith(("に", "へ")):
        return "ニ"
    return "ヲ" if function == "OB1" else None


def _role(case: str, record: Record) -> str:
    return {"ガ": "SBJ", "ヲ": "OB1"}.get(case, "LGS" if record.voice == "passive" else "OB2")


@dataclass(frozen=True)
class _Answers:
    """The `odds` [cases, answers] of one predicate in the passage's sentence `number`."""

    sentences: Sequence[Labelled]
    passage: Passage
    number: int
    odds: np.ndarray

    @property
    def sentence(self) -> Labelled:
        return self.sentences[self.number]

    def best(self, case: str, stated: Sequence[Argument]) -> tuple[int, float]:
        """The likeliest answer that names something new. Mentions of one noun count together."""
        odds = self.odds[CASES.index(case)]
        taken = {
            index
            for a in stated
            if case == "ニ" or a.role in ("SBJ", "OB1")
            for index in self._at_head(a)
        }
        taken |= {index for a in stated if a.role == "THT" for index in self._within(a)}
        totals, first = Counter[str](), dict[str, int]()
        for index in np.argsort(-odds)[:8].tolist():
            if index not in taken and (name := self._name(index)):
                totals[name] += odds.item(index)
                first.setdefault(name, index)
        return next(((first[name], total) for name, total in totals.most_common(1)), (0, 0.0))

    def doubts(self, argument: Argument) -> bool:
        """Whether the tagger's subject or object is unlikely, and another answer is not."""
        case = {"SBJ": "ガ", "OB1": "ヲ"}.get(argument.role)
        if not (case and (own := list(self._at_head(argument)))):
            return False
        if self.odds[CASES.index(case), own].sum() >= _DOUBTED:
            return False
        other, probability = self.best(case, [argument])
        return probability > _SURE and self._name(other) not in map(self._name, own)

    def described(self, omitted: Omitted, answer: int) -> Omitted:
        if answer < len(OUTSIDE):
            return replace(omitted, referent=OUTSIDE[answer])
        n, word = self.passage.nouns[answer - len(OUTSIDE)]
        copy, words = self.sentences[n].copy, self.sentences[n].said.inflections.words
        whole = noun_phrase(words, word)
        span, head = copy.back(whole), copy.back(phrase(copy.text, words, whole).head)
        return replace(omitted, **vars(span), text=copy.original[span.start : span.end], head=head)

    def _name(self, answer: int) -> str | None:
        if answer < len(OUTSIDE):
            return OUTSIDE[answer] if OUTSIDE[answer] in REFERENTS else None
        for n, index in self.passage.nouns[answer - len(OUTSIDE) :][:1]:
            words = self.sentences[n].said.inflections.words
            span = noun_phrase(words, index)
            return self.sentences[n].copy.text[span.start : span.end]
        return None

    def _at_head(self, argument: Argument) -> Iterator[int]:
        inflections = self.sentence.said.inflections
        head = phrase(inflections.text, inflections.words, argument).head
        return self._within(Span(head.start, argument.end))

    def _within(self, span: Span) -> Iterator[int]:
        own = words_of(self.sentence.said.inflections.words, span)
        nouns = enumerate(self.passage.nouns, len(OUTSIDE))
        return (index for index, (n, word) in nouns if n == self.number and word in own)
