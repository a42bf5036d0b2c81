"""A text's sentences, each with what it leaves unwritten put back, and analysed."""

from collections.abc import Iterator
from typing import NamedTuple

from rolemask_common.modeling.segmenter import Segmenter
from srl_decoder.corpus.records import Span
from srl_decoder.japanese.analysis import Analysis, analyse
from srl_decoder.japanese.gaps import close_gaps
from srl_decoder.japanese.inflection import chain_of
from srl_decoder.japanese.normalise import Normalised, normalise
from srl_decoder.japanese.predicates import final_noun, find_predicates
from srl_decoder.japanese.sentences import split_sentences


class Reading(NamedTuple):
    """The `analysis` is of the normalised `copy`."""

    copy: Normalised
    analysis: Analysis
    closing: frozenset[str] = frozenset()
    """In an earlier part of a sentence, the marks of the sentence's last predicate."""

    def parts(self, segment: Segmenter, *kept: list[int] | range) -> list["Reading"]:
        """A reading of each of these selections of its characters."""
        words = self.analysis.words
        last = [chain_of(words, one.span(words)).marks for one in find_predicates(words)[-1:]]
        copies = [self.copy.only(characters) for characters in kept]
        closing = self.closing.union(*last)
        parts = (_read(copy, segment)._replace(closing=closing) for copy in copies)
        return [part for part in parts if part.analysis.words]


def read_text(text: str, segment: Segmenter, completes: bool) -> Iterator[Reading]:
    """If it `completes` them, a sentence gets any copula or verb that it leaves out."""
    whole = close_gaps(normalise(text), segment)
    for span in split_sentences(whole.text, segment):
        reading = _read(whole.only(range(span.start, span.end)), segment)
        if (copy := _rewritten(reading, completes)) is not reading.copy:
            reading = _read(copy, segment)
        if reading.analysis.words:
            yield from _without_gaps(reading, segment) if completes else [reading]


def _read(copy: Normalised, segment: Segmenter) -> Reading:
    return Reading(copy, analyse(copy.text, segment(copy.text)))


def _rewritten(reading: Reading, completes: bool) -> Normalised:
    copy, words = reading.copy, reading.analysis.words
    noun = final_noun(words) if completes else None
    for word in reversed(words):
        written = word.value("write")
        added = "だ" if word is noun else written or (completes and word.value("add"))
        if added:
            copy = copy.with_unsaid(added, Span(word.start, word.end))
        if written or word.has("SPEAKER") or (completes and word.has("drop")):
            copy = copy.only([*range(word.start), *range(word.end, len(copy.text))])
    return copy


def _without_gaps(reading: Reading, segment: Segmenter) -> Iterator[Reading]:
    """父はビールを、母はワインを飲んだ is two sentences, and each has the verb."""
    text, words = reading.analysis
    gaps = [word for word in words if word.has("GAP")]
    verbs = (one for one in find_predicates(words) if one.kind == "verb") if gaps else iter(())
    verb = next((one.span(words) for one in verbs if one.span(words).start > gaps[0].end), None)
    if verb is None:
        yield reading
        return
    shared = range(verb.start, words[chain_of(words, verb).end - 1].end)
    kept = [*range(gaps[0].start), *shared], range(gaps[0].end, len(text))
    first, others = reading.parts(segment, *kept)
    yield first
    yield from _without_gaps(others, segment)
