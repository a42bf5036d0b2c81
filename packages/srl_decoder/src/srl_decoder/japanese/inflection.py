"""What a predicate's own form, its auxiliaries and the clauses after it say of its event."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from srl_decoder.corpus.records import NOUN, Span
from srl_decoder.japanese import lemmas
from srl_decoder.japanese.analysis import Analysis, Tagged
from srl_decoder.japanese.chains import MARKS, MODALITIES, Chain, read_chain
from srl_decoder.japanese.phrases import main_word, words_of
from srl_decoder.japanese.predicates import Candidate, find_predicates

_UNREAL_OR_PAST = {"past", *MODALITIES} - {"ability", "difficulty"}


class Inflection(NamedTuple):
    """The predicate runs from the word `first` to `main`, and its auxiliaries end before `end`."""

    first: int
    main: int
    end: int
    marks: frozenset[str]
    denial: int | None
    lemma: str
    normal_form: str

    @property
    def fields(self) -> dict[str, object]:
        """Those of its record."""
        voices = (voice for voice in ("causative", "passive") if voice in self.marks)
        return {
            "lemma": self.lemma,
            "normal_form": self.normal_form,
            "negated": self.denial is not None,
            "voice": "-".join(voices) or "active",
            "tense": None if NOUN in self.marks else "past" if "past" in self.marks else "non-past",
            "modality": [name for name in MODALITIES if name in self.marks],
        }


def inflect(
    analysis: Analysis, predicates: Sequence[Span], closing: frozenset[str] = frozenset()
) -> list[Inflection]:
    """`closing` has the marks of the sentence's last predicate, if that lies beyond these words."""
    text, words = analysis
    clauses = find_predicates(words) if predicates else []
    inflections = []
    for predicate in predicates:
        first, main = words_of(words, predicate)[0], main_word(words, predicate)
        chain = _with_shared(words, chain_of(words, predicate))
        later = _led_to(words, chain.end, clauses)
        marks = _with_later(words, main, chain, later, closing)
        own = words[first : main + 1]
        lemma = lemmas.lemma(text, own, chain.end > main + 1 and "causative" not in marks)
        forms = lemma, lemmas.normal_form(text, own, lemma)
        inflections.append(Inflection(first, main, chain.end, marks, chain.denial, *forms))
    return inflections


def chain_of(words: Sequence[Tagged], predicate: Span) -> Chain:
    """With the marks that its words have by themselves, as 伺う is humble."""
    first, main = words_of(words, predicate)[0], main_word(words, predicate)
    # The する of 広くする and 静かにする is the content word, and that of 勉強する is not.
    is_light = main > first and words[main].has("LIGHT")
    is_light = is_light and not words[main - 1].has("#形容詞", "#助動詞", "#助詞", "#接頭辞")
    chain = read_chain(tuple(words), main - is_light)
    end = max(chain.end, main + 1)
    own = frozenset(MARKS).intersection(tag for word in words[first:end] for tag in word.tags)
    return Chain(end, chain.marks | own, chain.denial)


def _with_shared(words: Sequence[Tagged], chain: Chain) -> Chain:
    """In 騒いだり走ったりしない, the last auxiliaries are those of both verbs."""
    if not any(word.has("SHARES") for word in words[chain.end : chain.end + 1]):
        return chain
    last = next((n for n in range(chain.end + 1, len(words)) if words[n].has("SHARED")), None)
    if last is None:
        return chain
    shared = read_chain(tuple(words), last)
    denials = [one.denial for one in (chain, shared) if one.denial is not None]
    return Chain(chain.end, chain.marks | shared.marks, denials[0] if len(denials) == 1 else None)


def _led_to(words: Sequence[Tagged], start: int, clauses: list[Candidate]) -> Iterator[Chain]:
    """Those of the later clauses that can give their tense, and do not just describe a noun."""
    for clause in clauses:
        if clause.first >= start and not words[clause.last].has("NO_EVENT"):
            chain = chain_of(words, clause.span(words))
            is_inner = any(word.has("NOUN", "#接頭辞", "と") for word in words[chain.end :][:1])
            is_apart = any(word.has("#読点") for word in words[start : clause.first])
            if not (is_inner and (is_apart or clause.kind != "verb")):
                yield chain


def _with_later(
    words: Sequence[Tagged],
    main: int,
    chain: Chain,
    later: Iterator[Chain],
    closing: frozenset[str],
) -> frozenset[str]:
    """With what it takes from a later clause: in 来て、話した, the coming is past too."""
    supposes = {"condition"} == chain.marks & {"condition", "wish"}
    supposes = supposes and words[chain.end - 1].has("た", "WHEN")
    if not (supposes or _goes_on(words, chain)):
        return chain.marks
    marks = next((one.marks for one in later if not _goes_on(words, one)), closing)
    if supposes:
        # In 窓を開けたら、海が見えた, the window was opened.
        happened = marks & _UNREAL_OR_PAST == {"past"}
        return chain.marks - {"condition"} | {"past"} if happened else chain.marks
    acts = words[main].has("#動詞") and not words[main].has("HAPPENS") and not chain.marks
    return chain.marks | marks & ({"past", "request"} if acts else {"past"})


def _goes_on(words: Sequence[Tagged], chain: Chain) -> bool:
    """Whether the clause ends in a form with no tense, such as 来て or 入れ."""
    if "past" in chain.marks or chain.end == len(words):
        return False
    return words[chain.end].has("GOES_ON") or words[chain.end - 1].has("BARE")
