"""`nlp.add_pipe("rolemask")`. spaCy finds this module by its entry point."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import minibatch

import srl_decoder
from srl_decoder.corpus.records import Argument, Omitted, Record, from_json
from srl_decoder.events.table import event_row

_RECORDS = "rolemask"


@dataclass(frozen=True)
class Event:
    """A span has the tokens that ours touches, and its role as its label."""

    predicate: Span
    arguments: list[Span]
    omitted: list[Span]
    """Those that the text says elsewhere. The `record` has the others too."""
    record: Record

    @property
    def row(self) -> dict[str, object]:
        return event_row(self.record)


def _events(doc: Doc) -> list[Event] | None:
    """A Doc keeps plain JSON, so that it can be saved, and sent between processes."""
    if _RECORDS not in doc.user_data:
        return None

    def span(start: int, end: int, label: str) -> Span:
        found = doc.char_span(start, end, label, alignment_mode="expand")
        assert found is not None
        return found

    def spans(own: Iterable[Argument | Omitted]) -> list[Span]:
        return [span(one.start or 0, one.end, one.role) for one in own if one.end]

    text = {"text": doc.text}
    records = (from_json(json.loads(one) | text, "a Doc") for one in doc.user_data[_RECORDS])
    return [
        Event(
            span(r.predicate.start, r.predicate.end, "V"),
            spans(r.arguments),
            spans(r.omitted or ()),
            r,
        )
        for r in records
        if r.predicate
    ]


@Language.factory(
    "rolemask",
    default_config={"model": None, "roles": "own", "omitted": True},
    assigns=["doc._.events"],
)
class EventFinder:
    def __init__(
        self,
        nlp: Language,
        name: str,
        model: str | None,
        roles: Literal["own", "propbank"],
        omitted: bool,
    ) -> None:
        # Not on import, which spaCy does for every pipeline, with this component or without.
        Doc.set_extension("events", getter=_events, force=True)
        self.labeller = srl_decoder.Labeller.load(model, roles=roles, omitted=omitted)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 128) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            for doc, records in zip(batch, self.labeller([doc.text for doc in batch]), strict=True):
                doc.user_data[_RECORDS] = [json.dumps(r.to_json() | {"text": ""}) for r in records]
                yield doc
