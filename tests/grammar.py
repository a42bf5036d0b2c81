"""What the rules of grammar alone make of a text."""

from rolemask_common.modeling.segmenter import segmenter
from srl_decoder.japanese.events import gather
from srl_decoder.japanese.inflection import inflect
from srl_decoder.japanese.predicates import find_predicates
from srl_decoder.japanese.reading import read_text


def readings(text):
    return list(read_text(text, segmenter(), completes=True))


def events_by_start(text):
    """Each event's offset in the text, and its record's fields."""
    for copy, analysis, closing in readings(text):
        spans = [one.span for one in gather(find_predicates(analysis.words), analysis.words)]
        for span, inflection in zip(spans, inflect(analysis, spans, closing), strict=True):
            yield copy.starts[span.start], inflection.fields


def events(text):
    """Each as its normal form and all that is not plain."""
    described = (
        [one["normal_form"], "not" * one["negated"], one["voice"], one["tense"], *one["modality"]]
        for _, one in events_by_start(text)
    )
    plain = ("", "active", "non-past")
    return "; ".join(" ".join(mark for mark in marks if mark not in plain) for marks in described)
