"""Labelling raw text with a trained model."""

import threading
from collections.abc import Sequence
from typing import Literal, get_args

from rolemask_common.basics.errors import UserError
from rolemask_common.basics.forks import delaying_forks
from rolemask_common.modeling.batching import in_chunks
from rolemask_common.storage.files import StrPath
from rolemask_common.storage.tables import given_texts
from srl_decoder.corpus.records import Record, Span
from srl_decoder.events.table import event_row
from srl_decoder.inference import display
from srl_decoder.inference.answering import answer
from srl_decoder.inference.opening import open_labeller
from srl_decoder.inference.parts import Parts
from srl_decoder.inference.reading import Offsets, Request
from srl_decoder.propbank.model import PropBank

Roles = Literal["own", "propbank"]

CHUNK_CHARACTERS = 8000


class Labeller:
    """Finds the predicates of Japanese texts, and their arguments. Threads may share one."""

    def __init__(self, parts: Parts, roles: Roles = "own") -> None:
        self._parts, self._roles, self._propbank = parts, roles, _propbank(parts, roles)
        self._lock = threading.Lock()

    @classmethod
    def load(
        cls,
        folder: StrPath | None = None,
        *,
        backbone: str | None = None,
        device: str | None = None,
        roles: Roles = "own",
        int8: bool = True,
        omitted: bool = True,
    ) -> "Labeller":
        """Open a model folder, an export or the one that ships. `backbone` names one that moved."""
        return cls(open_labeller(folder, backbone, device, int8, omitted), roles)

    def __call__(
        self, texts: Sequence[str], predicates: Sequence[Offsets | None] | None = None
    ) -> list[list[Record]]:
        """For each text, a record per predicate, with offsets into the text as it was given.

        `predicates` gives each text's own, as (start, end); for None they are found.
        """
        texts = given_texts(texts)
        if predicates is not None and len(predicates) != len(texts):
            raise UserError(f"{len(texts)} texts, but predicates for {len(predicates)}")
        given = [None] * len(texts) if predicates is None else list(predicates)
        requests = (Request(t, f"text {n}", n, given[n - 1]) for n, t in enumerate(texts, 1))
        labelled = []
        for chunk in in_chunks(requests, lambda request: len(request.text), CHUNK_CHARACTERS):
            for result in self.answer(chunk):
                if isinstance(result, UserError):
                    raise result
                labelled.append(result)
        return labelled

    def table(self, texts: Sequence[str]) -> list[dict[str, object]]:
        """A row for each argument, for `pandas.DataFrame`.

        A predicate with no argument has one too, and so has a text with no predicate.
        """
        texts = given_texts(texts)
        return [
            row
            for line, (text, found) in enumerate(zip(texts, self(texts), strict=True), 1)
            for record in found or [Record(text, None, line=line, sentence=Span(0, len(text)))]
            for row in display.rows(record)
        ]

    def events(self, texts: Sequence[str]) -> list[dict[str, object]]:
        """A row for each event, in the active voice, for `pandas.DataFrame`."""
        return [event_row(record) for records in self(texts) for record in records]

    def answer(self, requests: Sequence[Request]) -> list[list[Record] | UserError]:
        """Each text's records, or the error that it has."""
        with delaying_forks(), self._lock:
            return answer(requests, self._parts, self._propbank)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._parts, self._roles)


def _propbank(parts: Parts, roles: Roles) -> PropBank | None:
    if roles not in get_args(Roles):
        raise UserError(f"roles must be own or propbank, not {roles!r}")
    if roles == "own" or all(role.startswith("Arg") for role in parts.roles):
        return None
    if not parts.has_functions:
        raise UserError(
            "PropBank roles are made from Keyaki's functions, and this model has no SBJ"
        )
    return PropBank.load(parts.propbank_folder)
