"""Who is to act: the reader in a request, and the writer in a promise such as 送ります."""

from dataclasses import replace
from itertools import pairwise

from srl_decoder.corpus.records import DATIVE, NOMINATIVE, Omitted, Record, Span
from srl_decoder.japanese.analysis import Analysis
from srl_decoder.japanese.entities import phrase_alone
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.phrases import phrase
from srl_decoder.japanese.reading import Reading

_BY_GRAMMAR = 0.9


def with_actor(record: Record, reading: Reading, event: Inflection) -> Record:
    """For an event that is not quoted."""
    analysis = reading.analysis
    if "request" in event.marks:
        # In 考えさせてください, the writer asks for leave.
        is_own = "causative" not in event.marks and any(
            word.has("せる") for word in analysis.words[event.main : event.end]
        )
        record = _without_thing_as_subject(record, analysis)
        record = _with_subject(record, "writer" if is_own else "reader", event)
        return _with_called_reader(record, reading)
    if _is_promise(record, analysis, event):
        return _with_subject(replace(record, modality=["intention"]), "writer", event)
    offers = any(word.tags >= {"ます", "WILL"} for word in analysis.words[event.main : event.end])
    return _with_subject(record, "writer", event) if offers else record


def _is_promise(record: Record, analysis: Analysis, event: Inflection) -> bool:
    is_plain = event.marks <= {"polite", "humble", "causative"} and event.denial is None
    if not (is_plain and analysis.words[event.main].has("PROMISES")):
        return False
    if stated := [one for one in record.arguments if one.event_role == "subject"]:
        return all(phrase(*analysis, one).word.has("WRITER", "WRITERS") for one in stated)
    unsaid = [one for one in record.omitted or () if one.event_role == "subject"]
    has_object = any(one.event_role == "object" for one in record.participants)
    if "humble" in event.marks or any(one.referent == "writer" for one in unsaid):
        return True
    return has_object and not any(one.text for one in unsaid)


def _with_subject(record: Record, person: str, event: Inflection) -> Record:
    if record.omitted is None or any(one.event_role == "subject" for one in record.arguments):
        return record
    for one in record.omitted:
        if one.event_role == "subject" and (one.referent == person or _is_called(one, person)):
            return record
    case, role = (DATIVE, "OB2") if "receiving" in event.marks else (NOMINATIVE, "SBJ")
    actor = Omitted(case, role, _BY_GRAMMAR, referent=person, event_role="subject")
    others = (
        one
        for one in record.omitted
        if one.event_role != "subject" and one.case != case and one.referent != person
    )
    return replace(record, omitted=(actor, *others))


def _without_thing_as_subject(record: Record, analysis: Analysis) -> Record:
    """In 結果は連絡してください, nothing is asked of the result."""
    has_object = any(one.event_role == "object" for one in record.arguments)
    for one in (one for one in record.arguments if one.event_role == "subject"):
        found = phrase(*analysis, one)
        may_act = found.last.has("PERSON", "ORGANISATION", "#固有名詞", "#代名詞", "LETTERS")
        if not may_act and (found.particle or "").endswith(("は", "も")):
            thing = replace(one, event_role=None if has_object else "object")
            omitted = record.omitted and tuple(
                o for o in record.omitted if o.event_role != "object"
            )
            arguments = tuple(thing if other is one else other for other in record.arguments)
            return replace(record, arguments=arguments, omitted=omitted)
    return record


def _with_called_reader(record: Record, reading: Reading) -> Record:
    """The reader of 次に岸田さん、話してください is 岸田さん, however many are listening."""
    called = [word for word in reading.analysis.words if word.has("CALLED")]
    if not (called and record.omitted) or any(a.end < b.start - 1 for a, b in pairwise(called)):
        return record
    span = reading.copy.back(Span(called[0].start, called[-1].end))
    text = reading.copy.original[span.start : span.end]
    omitted = tuple(
        replace(one, referent=None, text=text, head=span, **vars(span))
        if (one.referent, one.event_role) == ("reader", "subject")
        else one
        for one in record.omitted
    )
    return replace(record, omitted=omitted)


def _is_called(omitted: Omitted, person: str) -> bool:
    """Whether the text itself addresses the reader by name, as in 田中さん、送ってください."""
    words = phrase_alone(omitted.text).words if omitted.text and omitted.span else ()
    return person == "reader" and any(word.has("/人名") for word in words)
