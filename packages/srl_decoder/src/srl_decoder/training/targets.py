"""Documents as the passages that labelling would read, with the right answers marked."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rolemask_common.basics.errors import UserError
from srl_decoder.corpus.records import CASES, NOMINATIVE, NOUN, Span
from srl_decoder.events.passages import NONE, OUTSIDE, UNKNOWN, Passage, windows
from srl_decoder.features.states import View
from srl_decoder.inference.reading import Read, Request, sentences_of, with_events
from srl_decoder.inference.with_torch import TorchParts
from srl_decoder.japanese.case_frames import OBJECT, SUBJECT, TOPIC
from srl_decoder.training.documents import EARLIER, Answers, Document, Text


class Lesson(NamedTuple):
    """`right` is [predicates, cases, answers]. A row with nothing right teaches nothing."""

    passage: Passage
    right: np.ndarray


def marked_passages(documents: Sequence[Document], parts: TorchParts) -> list[Lesson]:
    """The predicates are those that the labeller finds, and not the corpus's."""
    read = [[(text, one) for text in own for one in _sentences(text, parts)] for own in documents]
    sentences = [one for document in read for _, one in document]
    views = [View.whole(one.tokens) for one in sentences]
    parts.frozen.fill_views(views)
    states = {view.key: parts.frozen.store[view.key].float().numpy() for view in views}
    found = with_events(sentences, states, parts)
    with_predicates = (one.with_event_nouns() if NOUN in parts.flags else one for one in found)
    read = [[(text, next(with_predicates)) for text, _ in document] for document in read]
    marked = (
        Lesson(passage, _right(passage, document[first:]))
        for document in read
        for first, passage in windows([one.said(states) for _, one in document])
    )
    return [one for one in marked if one.right.any()]


def _sentences(text: Text, parts: TorchParts) -> list[Read]:
    found = sentences_of(Request(text.text, "a training text", 1), parts)
    if isinstance(found, UserError):
        raise found
    return found


def _right(passage: Passage, sentences: Sequence[tuple[Text, Read]]) -> np.ndarray:
    right = np.zeros((len(passage.asked), len(CASES), len(OUTSIDE) + len(passage.nouns)), bool)
    for row, (n, number) in enumerate(passage.asked):
        text, sentence = sentences[n]
        possible = np.append([True] * len(OUTSIDE), passage.pairs[1, row] >= 0)
        for case, answers in _answers(text, sentence, number).items():
            own = right[row, CASES.index(case)]
            for answer in answers:
                own[list(_indices(answer, case, passage, sentences, n))] = True
            own &= possible
            own[OUTSIDE.index(UNKNOWN)] |= bool(answers) and not own.any()
    return right


def _answers(text: Text, sentence: Read, number: int) -> Answers:
    copy, predicate = sentence.reading.copy, sentence.predicates[number]
    if predicate.kind == NOUN:
        noun, nothing = copy.back(predicate.span), Answers({case: [NONE] for case in CASES})
        marked = (a for span, a in text.events.items() if span.start < noun.end <= span.end)
        return next(marked, nothing) if text.marks_nouns else {}
    clauses = [one for one in sentence.predicates[number:] if one.kind != NOUN]
    start, *later = (copy.back(one.span).start for one in clauses[:2])
    own = (
        a for s, a in text.events.items() if s.start <= start < s.end <= min(later, default=s.end)
    )
    return next(own, {})


def _indices(
    answer: Span | str, case: str, passage: Passage, sentences: Sequence[tuple[Text, Read]], n: int
) -> Iterator[int]:
    """Where an answer for a predicate of sentence `n` is among the passage's."""
    if answer in OUTSIDE:
        yield OUTSIDE.index(answer)
        return
    nouns = [
        (index, sentences[at], at, sentences[at][1].reading.analysis.words[word])
        for index, (at, word) in enumerate(passage.nouns, len(OUTSIDE))
    ]
    if isinstance(answer, Span):
        inside = [
            index
            for index, (text, one), _, word in nouns
            if text is sentences[n][0]
            and answer.start < one.reading.copy.ends[word.end - 1] <= answer.end
        ]
        yield from inside[-1:]
        return
    assert answer == EARLIER
    marks = SUBJECT, TOPIC if case == NOMINATIVE else OBJECT
    topics = [
        index
        for index, (_, one), at, word in nouns
        if at < n and one.reading.copy.text.startswith(marks, word.end)
    ]
    yield from topics
    # The thing that a lone sentence leaves out is named nowhere in it.
    yield from [] if topics and case == NOMINATIVE else [OUTSIDE.index(UNKNOWN)]
