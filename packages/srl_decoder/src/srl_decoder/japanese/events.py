"""One predicate for each event, where the treebank may have a clause for each auxiliary."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from rolemask_common.words import Word
from srl_decoder.corpus.keyaki import COMPLEMENT
from srl_decoder.corpus.records import COPULA, Argument, Record, Span
from srl_decoder.japanese.inflection import Inflections
from srl_decoder.japanese.nouns import is_person
from srl_decoder.japanese.phrases import noun_phrase, phrase, words_of
from srl_decoder.japanese.predicates import Candidate

_OWN_CLAUSES = frozenset({"せる", "させる", "しめる", "貰う", "頂く", "欲しい"})
"""The auxiliaries to which Keyaki gives a subject and an object of their own."""
_CHANGES = frozenset({"成る", "為る"})
_BY_RULE = 0.5
"""The confidence of an argument that no network found."""
_ONE_EACH = frozenset({"SBJ", "OB1", "LGS", COMPLEMENT})


class Predicate(NamedTuple):
    """An event's, in its sentence. Each of its `parts` is tagged, and their arguments are joined.

    `given` is the user's own span in the text, after its place among theirs.
    """

    span: Span
    kind: str | None
    parts: tuple[Span, ...]
    given: tuple[int, Span] | None = None


def gather(chosen: Sequence[Candidate], inflections: Inflections) -> list[Predicate]:
    """The events among the predicates that a model, or the rules, chose."""
    words, found, end = inflections.words, list[Predicate](), 0
    for candidate in _with_missed(chosen, inflections):
        own = candidate.span(words)
        whole = _with_complement(candidate, words).span(words)
        if candidate.first < end and whole == own and not _is_a_verb_of_its_own(words, candidate):
            found[-1] = _with_parts(found[-1], own)
            continue
        if _is_a_particle(words, candidate):
            continue
        event = Predicate(whole, candidate.kind, (own,))
        if words[candidate.first].base == "の":
            noun = words[candidate.first - 1]
            event = Predicate(whole := Span(noun.start, noun.end), "adjectival-noun", (own,))
        if found and _is_complement_of(found[-1], candidate, words, whole):
            event = _with_parts(event, *found.pop().parts)
        end = inflections.chain(whole).end
        auxiliaries = (w for w in words[candidate.last + 1 : end] if w.lemma in _OWN_CLAUSES)
        found.append(_with_parts(event, *(Span(w.start, w.end) for w in auxiliaries)))
    return found


def join(
    record: Record, parts: Sequence[Record], inflections: Inflections, roles: Collection[str]
) -> Record:
    """The event's record with the arguments of its labelled parts. The likelier of two stays.

    A model whose `roles` are not Keyaki's has given them all to the content word.
    """
    assert record.predicate
    if "LGS" not in roles:
        return replace(record, arguments=parts[0].arguments, frame=parts[0].frame)
    words, marks = inflections.words, inflections.marks(record.predicate)
    start, end = record.predicate.start, words[inflections.chain(record.predicate).end - 1].end
    offered = [
        own if (own := _of_event(argument, part, record, words, marks)).role in roles else argument
        for part in parts
        for argument in part.arguments
        if argument.end <= start or end <= argument.start
    ]
    kept: list[Argument] = []
    for argument in sorted(offered, key=lambda one: -(one.confidence or 0)):
        taken = {one.role for one in kept} & _ONE_EACH if len(parts) > 1 else ()
        apart = all(one.end <= argument.start or argument.end <= one.start for one in kept)
        if apart and argument.role not in taken:
            kept.append(argument)
    if "passive" in marks and "LGS" not in {one.role for one in kept}:
        kept = _with_agent(kept, words_of(words, record.predicate)[0], words)
    return replace(record, arguments=tuple(sorted(kept)), frame=parts[0].frame)


def _with_agent(arguments: list[Argument], verb: int, words: Sequence[Word]) -> list[Argument]:
    """Someone with に just before a passive is its agent, which the tagger often misses."""
    if verb < 2 or (words[verb - 1].lemma, words[verb - 1].subpos) != ("に", "格助詞"):
        return arguments
    noun, end = words[verb - 2], words[verb - 1].end
    if own := next((one for one in arguments if one.start < end and noun.start < one.end), None):
        is_agent = own.role == "OBL" and own.end == end and is_person(noun)
        return [replace(a, role="LGS") if a is own and is_agent else a for a in arguments]
    start = max([noun_phrase(words, verb - 2).start, *(a.end for a in arguments if a.end < end)])
    is_noun = noun.pos in ("名詞", "代名詞", "接尾辞")
    return [*arguments, Argument(start, end, "LGS", _BY_RULE)] if is_noun else arguments


def _of_event(
    argument: Argument, part: Record, event: Record, words: Sequence[Word], marks: frozenset[str]
) -> Argument:
    """An auxiliary's object is whoever acts. The に of なる marks no object."""
    assert part.predicate and event.predicate
    if argument.role not in ("OB1", "OB2"):
        return argument
    particle = phrase(part.text, words, argument).particle or ""
    if part.predicate.start >= event.predicate.end:
        if "passive" in marks and "に" in particle:
            return replace(argument, role="LGS")
        if not marks.isdisjoint({"causative", "receiving"}):
            return replace(
                argument, role="OB1" if "を" in particle else "OB2", event_role="subject"
            )
    becomes = words[words_of(words, event.predicate)[-1]].lemma == "成る"
    return (
        replace(argument, role=COMPLEMENT) if becomes and particle[:1] in ("に", "と") else argument
    )


def _with_parts(event: Predicate, *spans: Span) -> Predicate:
    starts = {part.start for part in event.parts}
    return event._replace(parts=(*event.parts, *(s for s in spans if s.start not in starts)))


def _with_missed(chosen: Sequence[Candidate], inflections: Inflections) -> list[Candidate]:
    """What has a tense, a denial or a mood, or ends the sentence, is a predicate for certain."""
    words, found = inflections.words, list(chosen)
    taken = {index for one in chosen for index in range(one.first, one.last + 1)}
    for candidate in inflections.by_rules:
        if taken.isdisjoint(range(candidate.first, candidate.last + 1)):
            chain = inflections.chain(candidate.span(words))
            is_last = all(word.pos in ("補助記号", "記号") for word in words[chain.end :])
            before, word = words[candidate.first - 1], words[candidate.last]
            greets = before.pos == "感動詞" or (word.lemma == "済む" and chain.negated)
            in_particle = before.lemma in ("に", "と") and chain.marks == {"polite"} and not is_last
            has_subject = before.lemma == "が" and candidate.kind == "adjectival-noun"
            if (chain.marks or chain.negated or is_last or has_subject) and not (
                greets or in_particle
            ):
                found.append(candidate)
    return sorted(found)


def _is_a_particle(words: Sequence[Word], candidate: Candidate) -> bool:
    """The の of 医者の姉, and what is left of のような and といった. That of 最大の寺 is none."""
    before, word = words[candidate.first - 1], words[candidate.first]
    after = [word.pos for word in words[candidate.last + 1 : candidate.last + 3]]
    if word.base == "の":
        return not (before.pos == "形状詞" or "形状詞可能" in before.detail)
    likens = "様" in (before.lemma, word.lemma) and before.lemma in ("様", "の") and "名詞" in after
    return likens or ((before.lemma, word.base) == ("と", "いう") and after == ["助動詞", "名詞"])


def _is_a_verb_of_its_own(words: Sequence[Word], candidate: Candidate) -> bool:
    """The 行く of 歩いて行く, which an auxiliary would write in kana."""
    word = words[candidate.first]
    moves = word.base in ("見る", "来る", "行く", "行ける", "上げる", "置く")
    return moves and words[candidate.first - 1].lemma == "て"


def _with_complement(candidate: Candidate, words: Sequence[Word]) -> Candidate:
    """広くする, 静かになる, お世話になる and ログインできる are each one predicate."""
    first = candidate.first
    if 0 < first == candidate.last and words[first].lemma == "出来る":
        while first and re.fullmatch("[ァ-ー]+", words[first - 1].base):
            first -= 1
        acts = first == candidate.last and words[first - 1].detail.startswith("サ変")
        return candidate._replace(first=first - acts)
    if first == 0 or first < candidate.last or words[first].lemma not in _CHANGES:
        return candidate
    prefix, noun, before = ([Word(0, 0)] * 2 + list(words[max(0, first - 3) : first]))[-3:]
    if before.pos == "形容詞" and before.form.startswith("連用形"):
        return candidate._replace(first=first - 1)
    if before.lemma not in ("に", "だ") or before.end - before.start > 1:
        return candidate
    if prefix.lemma == "御" and words[first].lemma == "成る":
        return candidate._replace(first=first - 3)
    adjectival = noun.pos == "形状詞" and noun.subpos != "助動詞語幹"
    adjectival = adjectival or (before.pos == "助動詞" and "形状詞可能" in noun.detail)
    return candidate._replace(first=first - 2) if adjectival else candidate


def _is_complement_of(
    earlier: Predicate, candidate: Candidate, words: Sequence[Word], whole: Span
) -> bool:
    """Whether the earlier predicate lies in this one, or is the に of 息子を医者にする."""
    link = words[candidate.first - 1]
    is_link = earlier.kind == COPULA and earlier.span == Span(link.start, link.end)
    return earlier.span.end > whole.start or (is_link and words[candidate.last].lemma in _CHANGES)
