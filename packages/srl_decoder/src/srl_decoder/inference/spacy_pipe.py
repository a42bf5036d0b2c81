"""`nlp.add_pipe("rolemask")`. spaCy finds this module by its entry point."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import minibatch

from rolemask_common.basics.errors import UserError, note
from rolemask_common.storage.formats import CARD
from rolemask_common.storage.model_files import copy_model, model_folder
from srl_decoder.corpus.records import Argument, Omitted, Record
from srl_decoder.events.table import event_row
from srl_decoder.inference.doc_records import store_records, stored_records

if TYPE_CHECKING:
    from srl_decoder.inference.labeller import Labeller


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
    if (records := stored_records(doc)) is None:
        return None

    def span(start: int, end: int, label: str) -> Span:
        tokens = doc.char_span(start, end, label, alignment_mode="expand")
        assert tokens is not None
        return tokens

    def spans(phrases: Iterable[Argument | Omitted]) -> list[Span]:
        return [span(p.start or 0, p.end, p.role) for p in phrases if p.end]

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


def _add_extensions() -> None:
    """Not on import, which spaCy does for every pipeline, with this component or without."""
    Doc.set_extension("rolemask_events", getter=_events, force=True)
    if not Doc.has_extension("events"):
        Doc.set_extension("events", getter=_events)
    elif _events not in Doc.get_extension("events"):
        note("doc._.events is another extension, and stays. Use doc._.rolemask_events")


@Language.factory(
    "rolemask",
    default_config={"model": None, "roles": "own", "omitted": True},
    assigns=["doc._.events", "doc._.rolemask_events"],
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
        _add_extensions()
        self._folder = None if model is None else model_folder(model).absolute()
        self._roles, self._omitted = roles, omitted
        # `spacy.load` gives the first folder's name, and only then the copy's. If no copy comes,
        # the first text raises this error.
        with suppress(UserError):
            _ = self.labeller

    @cached_property
    def labeller(self) -> "Labeller":
        from srl_decoder.inference.labeller import Labeller

        return Labeller.load(self._folder, roles=self._roles, omitted=self._omitted)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 128) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            for doc, records in zip(batch, self.labeller([doc.text for doc in batch]), strict=True):
                store_records(doc, records)
                yield doc

    def to_disk(self, path: Path, *, exclude: Iterable[str] = ()) -> None:
        """A saved pipeline has a copy of its model, unless that is the one that ships."""
        from srl_decoder.inference.parts import PROGRAM

        if self._folder:
            if not (self._folder / CARD).is_file():
                raise UserError(f"{self._folder} holds no model, so the pipeline cannot be saved")
            copy_model(self._folder, Path(path), PROGRAM)

    def from_disk(self, path: Path, *, exclude: Iterable[str] = ()) -> "EventFinder":
        if self._folder and Path(path).is_dir():
            self._folder = Path(path).absolute()
            vars(self).pop("labeller", None)
        _ = self.labeller
        return self
