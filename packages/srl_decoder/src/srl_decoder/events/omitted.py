"""The arguments that a clause leaves unsaid, from elsewhere in its text or from outside it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from rolemask_common.basics.arrays import softmax
from rolemask_common.modeling.batching import by_token_count
from srl_decoder.corpus.records import (
    ACCUSATIVE,
    CASES,
    DATIVE,
    NOMINATIVE,
    NOUN,
    PERSONS,
    REFERENTS,
    Argument,
    Omitted,
    Record,
    Span,
)
from srl_decoder.events.passages import NONE, OUTSIDE, Passage, Said, inputs_of, windows
from srl_decoder.features.calibration import Calibrations
from srl_decoder.features.seams import ResolverNetwork
from srl_decoder.japanese.analysis import Analysis
from srl_decoder.japanese.event_nouns import noun_arguments
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.joining import BY_RULE
from srl_decoder.japanese.phrases import noun_phrase, phrase, surface_case, words_of
from srl_decoder.japanese.reading import Reading

_BATCH_WORDS = 2048
_LEAST = (0.3, 0.5, 0.5)
_LEAST_FOR_A_PERSON = 0.52
"""The probability that each case needs, as set on the validation splits and everyday passages.

The writer and the reader are too easy a guess.
"""
_LEAST_FOR_A_TOPIC = 0.05
_LEAST_FOR_A_THING = 0.3
"""A noun that is so likely to have no subject at all is a thing, as the 施設 of 市の施設 is."""
_DOUBTED, _SURE = 0.1, 0.6


class Labelled(NamedTuple):
    """A sentence, with a record for each of its predicates. `given` ones are the user's."""

    said: Said
    records: Sequence[Record]
    given: bool


def resolve(
    texts: Sequence[Sequence[Labelled]],
    network: ResolverNetwork,
    flags: Sequence[str],
    calibration: Calibrations,
) -> list[list[Record]]:
    """The records of all the texts' sentences, with `omitted`, whose offsets are into its text."""
    sentences = [sentence for text in texts for sentence in text]
    records = [list(sentence.records) for sentence in sentences]
    read = [
        (start + first, passage)
        for start, text in zip(accumulate(map(len, texts), initial=0), texts, strict=False)
        for first, passage in windows([sentence.said for sentence in text])
    ]
    for batch in by_token_count(read, lambda pair: len(pair[1]), _BATCH_WORDS):
        odds = iter(softmax(network(*inputs_of([passage for _, passage in batch], flags))))
        for first, passage in batch:
            for n, number in passage.asked:
                event = passage.sentences[n].predicates[number]
                answers, own = _Answers(passage, n, event, next(odds)), records[first + n]
                given = sentences[first + n].given
                if own[number].kind == NOUN:
                    own[number] = replace(own[number], arguments=answers.linked(), omitted=())
                else:
                    own[number] = _completed(own[number], answers, given, calibration)
    return [own for own, one in zip(records, sentences, strict=True) if not one.said.earlier_line]


def _completed(record: Record, answers: "_Answers", given: bool, lines: Calibrations) -> Record:
    stated = tuple(a for a in record.arguments if given or not answers.doubts(a, record))
    filled = {surface_case(a.role, phrase(*answers.analysis, a).particle) for a in stated}
    roles = "SBJ", "OB1", "LGS" if record.voice == "passive" else "OB2"
    omitted = []
    for case, role, least in zip(CASES, roles, _LEAST, strict=True):
        answer, probability = answers.best(case, stated)
        is_person = answer < len(OUTSIDE) and OUTSIDE[answer] in PERSONS
        if case not in filled and probability >= max(least, _LEAST_FOR_A_PERSON * is_person):
            line = lines.persons if is_person else lines.omitted
            omitted.append(answers.described(Omitted(case, role, line(probability)), answer))
    # Nothing is both the subject and the object.
    likeliest = {o.text or o.referent: o for o in sorted(omitted, key=lambda o: o.confidence or 0)}
    kept = (one for one in omitted if one.referent == "someone" or one in likeliest.values())
    return replace(record, arguments=stated, omitted=tuple(kept))


@dataclass(frozen=True)
class _Answers:
    """The `odds` [cases, answers] of one predicate in the passage's sentence `number`."""

    passage: Passage
    number: int
    event: Inflection
    odds: np.ndarray

    @property
    def analysis(self) -> Analysis:
        return self.passage.sentences[self.number].reading.analysis

    def best(self, case: str, stated: Sequence[Argument]) -> tuple[int, float]:
        """The likeliest answer that names something new. Mentions of one noun count together."""
        odds = self.odds[CASES.index(case)]
        taken = {
            index
            for a in stated
            if case == DATIVE or a.role in ("SBJ", "OB1")
            for index in self._at_head(a)
        }
        taken |= {index for a in stated if a.role == "THT" for index in self._within(a)}
        totals, first = Counter[str](), dict[str, int]()
        for index in np.argsort(-odds)[:8].tolist():
            if index not in taken and (name := self._name(index)):
                if case == DATIVE and self._is_time(index):
                    continue  # A date with に tells when, and is not what a clause leaves unsaid.
                totals[name] += odds.item(index)
                first.setdefault(name, index)
        ranked = [(first[name], total) for name, total in totals.most_common(2)]
        if case == NOMINATIVE and self._goes_on_telling(ranked):
            return ranked[1][0], BY_RULE
        return next(iter(ranked), (0, 0.0))

    def _goes_on_telling(self, ranked: Sequence[tuple[int, float]]) -> bool:
        """Whether the writer comes first and the last sentence's person second, in a plain story.

        The everyday passages tell mostly of their writers, and the network leans that way.
        """
        if len(ranked) < 2 or self.event.marks != {"past"}:
            return False
        (likeliest, _), (other, probability) = ranked
        if likeliest != OUTSIDE.index("writer") or other < len(OUTSIDE):
            return False
        n, word = self.passage.nouns[other - len(OUTSIDE)]
        is_told_of = self.passage.sentences[n].reading.analysis.words[word].has("TOLD_OF")
        return is_told_of and n == self.number - 1 and probability >= _LEAST_FOR_A_TOPIC

    def linked(self) -> tuple[Argument, ...]:
        """An event noun's arguments."""
        nouns = enumerate(self.passage.nouns, len(OUTSIDE))
        odds = {word: self.odds[:, at].tolist() for at, (n, word) in nouns if n == self.number}
        is_event = self.odds[0, OUTSIDE.index(NONE)] < _LEAST_FOR_A_THING
        return noun_arguments(self.analysis.words, self.event, odds) if is_event else ()

    def doubts(self, argument: Argument, record: Record) -> bool:
        """Whether the tagger's subject or object is unlikely, and another answer is not."""
        is_beside = record.predicate and argument.end == record.predicate.start
        if is_beside and phrase(*self.analysis, argument).is_plain_noun:
            return False  # It could belong to no other predicate.
        case = {"SBJ": NOMINATIVE, "OB1": ACCUSATIVE}.get(argument.role)
        if not (case and (own := list(self._at_head(argument)))):
            return False
        if self.odds[CASES.index(case), own].sum() >= _DOUBTED:
            return False
        other, probability = self.best(case, [argument])
        return probability > _SURE and self._name(other) not in map(self._name, own)

    def described(self, omitted: Omitted, answer: int) -> Omitted:
        if answer < len(OUTSIDE):
            return replace(omitted, referent=OUTSIDE[answer])
        (copy, analysis, _), whole = self._noun(answer)
        span, head = copy.back(whole), copy.back(phrase(*analysis, whole).head)
        omitted = replace(omitted, text=copy.original[span.start : span.end])
        sentence, _ = self.passage.nouns[answer - len(OUTSIDE)]
        if line := self.passage.sentences[sentence].earlier_line:
            return replace(omitted, line=line)
        return replace(omitted, **vars(span), head=head)

    def _name(self, answer: int) -> str | None:
        if answer < len(OUTSIDE):
            return OUTSIDE[answer] if OUTSIDE[answer] in REFERENTS else None
        if answer - len(OUTSIDE) >= len(self.passage.nouns):
            return None
        reading, span = self._noun(answer)
        return reading.copy.text[span.start : span.end]

    def _noun(self, answer: int) -> tuple[Reading, Span]:
        n, word = self.passage.nouns[answer - len(OUTSIDE)]
        reading = self.passage.sentences[n].reading
        return reading, noun_phrase(reading.analysis.words, word)

    def _is_time(self, answer: int) -> bool:
        if answer < len(OUTSIDE):
            return False
        n, word = self.passage.nouns[answer - len(OUTSIDE)]
        noun = self.passage.sentences[n].reading.analysis.words[word]
        return noun.has("TIME") and not noun.has("PLACE", "PERSON")

    def _at_head(self, argument: Argument) -> Iterator[int]:
        return self._within(Span(phrase(*self.analysis, argument).head.start, argument.end))

    def _within(self, span: Span) -> Iterator[int]:
        own = words_of(self.analysis.words, span)
        nouns = enumerate(self.passage.nouns, len(OUTSIDE))
        return (index for index, (n, word) in nouns if n == self.number and word in own)
