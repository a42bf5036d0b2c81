"""The dates that the tagger gave to no event, as it may in a long chain of clauses."""

from collections.abc import Sequence
from dataclasses import replace

from srl_decoder.corpus.records import Argument, Record, Span
from srl_decoder.japanese.analysis import Tagged
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.joining import BY_RULE
from srl_decoder.japanese.links import describes_noun


def with_lost_dates(
    records: Sequence[Record], words: Sequence[Tagged], events: Sequence[Inflection]
) -> list[Record]:
    """A date is the next event's. After a comma, it passes over those that describe a noun."""
    records = list(records)
    for last in (index for index, word in enumerate(words) if word.has("DATED")):
        first = last
        while first and words[first - 1].has("IN_DATE"):
            first -= 1
        date = Span(words[first].start, words[last].end)
        later = [n for n, event in enumerate(events) if event.first > last]
        # A clause that is an argument holds the dates of its own events.
        holders = (one for record in records for one in record.arguments if one.overlaps(date))
        if not later or any(one.end <= words[events[later[0]].first].start for one in holders):
            continue
        if any(word.has("#読点") for word in words[last + 1 : last + 2]):
            later = [n for n in later if not describes_noun(words, events[n])] or later
        record = records[later[0]]
        if not any(one.overlaps(date) for one in record.arguments):
            arguments = [*record.arguments, Argument(date.start, date.end, "TMP", BY_RULE)]
            records[later[0]] = replace(record, arguments=tuple(sorted(arguments)))
    return records
