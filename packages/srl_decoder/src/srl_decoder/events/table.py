"""The event table: a row for each event, in the active voice."""

from srl_decoder.corpus.records import Argument, Omitted, Record
from srl_decoder.japanese.roles import EVENT_ROLES

COLUMNS = ("line", "sentence", "normal_form", "negated", "tense", "modality", *EVENT_ROLES)


def event_row(record: Record) -> dict[str, object]:
    """A cell that has several phrases, or modalities, has them in order with commas between."""
    assert record.sentence
    phrases = [(one.event_role, _without_particle(one)) for one in record.arguments]
    phrases += [(one.event_role, named(one)) for one in record.omitted or ()]
    return {
        "line": record.line,
        "sentence": record.text[record.sentence.start : record.sentence.end],
        "normal_form": record.normal_form,
        "negated": record.negated,
        "tense": record.tense,
        "modality": ", ".join(record.modality or ()) or None,
        **{
            column: ", ".join(text for role, text in phrases if role == column) or None
            for column in EVENT_ROLES
        },
    }


def named(omitted: Omitted) -> str:
    return omitted.text or f"({omitted.referent})"


def _without_particle(argument: Argument) -> str:
    assert argument.text and argument.head
    text, after_head = argument.text, argument.head.end - argument.start
    at = text.rfind(argument.particle, after_head) if argument.particle else len(text)
    # The particle is not found if the text spells it oddly.
    return text[: max(at, after_head)].rstrip("、，, \u3000")
