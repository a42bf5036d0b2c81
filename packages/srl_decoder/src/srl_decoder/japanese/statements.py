"""What an event says of its topic, in a form that can be counted and read: 狭い, ない, 使えない."""

from srl_decoder.corpus.records import Span
from srl_decoder.japanese.analysis import Analysis
from srl_decoder.japanese.conjugation import conjugated
from srl_decoder.japanese.entities import name_of, nouns_of, phrase_alone
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.lemmas import normal_form

_SUFFIXES = {"易い": "やすい", "難い": "にくい", "辛い": "にくい", "たい": "たい"}
_OPPOSITES = {"ある": "ない", "ない": "ある"}


def statement(analysis: Analysis, event: Inflection, is_of_object: bool, after: int) -> str | None:
    """The event before this one ends at the word `after`."""
    said = _said(analysis, event, is_of_object, after)
    for index in range(after + 1, event.first):
        # What there is only one of, 1台しかない, is not missing.
        if said and analysis.words[index].has("しか"):
            return f"{_noun_before(analysis, index, index - 2) or ''}しか{said}"
    return said


def is_own_wish(said: str) -> bool:
    """Whether the statement is of what the writer would like to do."""
    return said.endswith(("たい", "たくない")) and not phrase_alone(said).words[-1].has("ADJECTIVE")


def is_feeling(said: str) -> bool:
    return any(word.has("FEELS", "MOOD") for word in phrase_alone(said).words)


def _said(analysis: Analysis, event: Inflection, is_of_object: bool, after: int) -> str | None:
    text, words = analysis
    main, is_denied = words[event.main], event.denial is not None
    if main.has("WRAPS"):
        # Of 狭く感じた, if 狭く is no event of its own.
        felt = [word for word in words[after : event.first] if word.has("FELT")][-1:]
        if not felt:
            return None
        said = normal_form(text, felt, felt[0].base)
        return _denied(said, felt[0].has("#形容詞")) if is_denied else said
    if main.has("FUNCTION"):
        noun = _noun_before(analysis, event.main, after)
        return noun and (_denied(noun, is_adjective=False) if is_denied else noun)
    said = event.normal_form
    if main.has("成る") and event.first == event.main:
        noun = _noun_before(analysis, event.main, after)
        said = f"{noun}になる" if noun else said
    if is_denied and said in _OPPOSITES:
        return _OPPOSITES[said]
    is_adjective = main.has("#形容詞", "#形容詞的")
    if not is_adjective and (main.has("#動詞") or said.endswith("する")) and said != "お願い":
        said, is_adjective = _with_auxiliaries(said, analysis, event, is_of_object)
        if not is_adjective:
            return conjugated(said, "denied") if is_denied else said
    return _denied(said, is_adjective) if is_denied else said


def _noun_before(analysis: Analysis, index: int, after: int) -> str | None:
    words = analysis.words
    first = max(0, min(after, index - 1))
    nouns = nouns_of(analysis, Span(words[first].start, words[index - 1].end)) if index else []
    return name_of(analysis.text, nouns[-1]) if nouns else None


def _with_auxiliaries(
    verb: str, analysis: Analysis, event: Inflection, is_of_object: bool
) -> tuple[str, bool]:
    """With those that change what is said, and whether the result is an adjective."""
    own = analysis.words[event.main : event.end]
    if "passive" in event.marks and is_of_object and "causative" not in event.marks:
        verb = conjugated(verb, "passive")
    if suffix := next((_SUFFIXES[w.lemma] for w in own[1:] if w.lemma in _SUFFIXES), None):
        return conjugated(verb, "stem") + suffix, True
    # 分かる and できる are potentials already.
    if "ability" in event.marks and (verb.endswith("する") or not own[0].has("HAPPENS")):
        verb = conjugated(verb, "potential")
    return verb, False


def _denied(said: str, is_adjective: bool) -> str:
    return f"{said[:-1]}くない" if is_adjective and said.endswith("い") else f"{said}ではない"
