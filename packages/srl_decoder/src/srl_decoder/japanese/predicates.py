"""The words of a sentence that are, or may be, its predicates."""

from collections.abc import Sequence
from typing import NamedTuple

from rolemask_common.modeling.segmenter import Word
from srl_decoder.corpus.records import COPULA, Span
from srl_decoder.japanese.analysis import Tagged

KINDS = ("verb", "adjective", "adjectival-noun", COPULA)
MAX_WORDS = 4

_BY_RULES = dict(zip(("VERB", "ADJECTIVE", "ADJECTIVAL_NOUN", "COPULA"), KINDS, strict=True))
_POSSIBLE = {f"MAYBE_{tag}": kind for tag, kind in _BY_RULES.items()}


class Candidate(NamedTuple):
    """The words from `first` to `last`, as a predicate of one of the KINDS."""

    first: int
    last: int
    kind: str

    def span(self, words: Sequence[Word]) -> Span:
        return Span(words[self.first].start, words[self.last].end)


def find_predicates(words: Sequence[Tagged]) -> list[Candidate]:
    """What the rules alone take for predicates."""
    found: list[Candidate] = []
    for last, word in enumerate(words):
        if kind := _kind(word, _BY_RULES):
            first = last - word.has("JOINED")
            for tag in ("#接尾辞", "AFTER_PREFIX") if kind != COPULA else ():
                first -= first > 0 and words[first].has(tag)
            if found and found[-1].last >= first:
                first = found.pop().first
            found.append(Candidate(first, last, kind))
    return found


def certain_predicates(words: Sequence[Tagged]) -> list[Candidate]:
    """Verbs that look like a particle or a noun. A treebank has too few to learn them from."""
    certain = ((n, _kind(word, _BY_RULES)) for n, word in enumerate(words) if word.has("CERTAIN"))
    return [Candidate(index, index, kind) for index, kind in certain if kind]


def propose_predicates(words: Sequence[Tagged], by_rules: list[Candidate]) -> list[Candidate]:
    """Broad rules, for a model to choose among. Candidates may overlap."""
    found = list(by_rules)
    for last, word in enumerate(words):
        if kind := _kind(word, _POSSIBLE):
            found.append(Candidate(last, last, kind))
            if word.has("IDIOM"):
                found.append(Candidate(last - 2, last, kind))
            for first in range(last - 1, max(last - MAX_WORDS, -1), -1):
                if word.has("FUNCTION") or words[first].has("FUNCTION"):
                    break
                found.append(Candidate(first, last, kind))
    return sorted({(c.first, c.last): c for c in reversed(found)}.values())


def _kind(word: Tagged, kinds: dict[str, str]) -> str | None:
    return next((kind for tag, kind in kinds.items() if tag in word.tags), None)


def final_noun(words: Sequence[Tagged]) -> Tagged | None:
    """The noun that ends a statement with no copula, as 古都 does in 京都は日本の古都。

    With no full stop and no subject, it is a title or a name.
    """
    said = [word for word in words if not word.has("#補助記号", "#記号")]
    if not said or not said[-1].has("MAY_END") or _kind(said[-1], _BY_RULES):
        return None
    after = [word.subpos for word in words if word.start >= said[-1].end]
    has_subject = any(word.has("SUBJECT_MARK") for word in said)
    return said[-1] if "括弧閉" not in after and (has_subject or "句点" in after) else None
