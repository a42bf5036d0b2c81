"""Labelling raw text with a trained model."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from rolemask_common.arrays import pad_states
from rolemask_common.errors import UserError
from rolemask_common.modeling.batching import in_chunks
from rolemask_common.storage.files import StrPath
from rolemask_common.storage.tables import given_texts
from srl_decoder.corpus.records import Record, Span
from srl_decoder.features.examples import Example, Rows
from srl_decoder.features.proposals import Proposal, choose
from srl_decoder.features.states import View, encode, rows_of, word_states
from srl_decoder.features.tokens import Sentence
from srl_decoder.inference import display
from srl_decoder.inference.parts import Parts
from srl_decoder.inference.sentences import Offsets, RawSentence, Request, Wanted, read_sentences
from srl_decoder.propbank.convert import KNOWN_FUNCTIONS, convert
from srl_decoder.propbank.model import PropBank
from srl_decoder.text.predicates import Candidate, find_predicates

Roles = Literal["own", "propbank"]

CHUNK_CHARACTERS = 8000


States = dict[str, np.ndarray]
"""By the key of their view."""


class _Read(NamedTuple):
    """A sentence that needs the model. With a proposal, its predicates are still to be chosen."""

    text: int
    raw: RawSentence
    tokens: Sentence
    predicates: list[Wanted] | Proposal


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
    ) -> "Labeller":
        """Open a model folder, or the one that ships. `backbone` names a backbone that moved."""
        from srl_decoder.inference.with_torch import open_parts

        return cls(open_parts(folder, backbone, device, int8), roles)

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

    def answer(self, requests: Sequence[Request]) -> list[list[Record] | UserError]:
        """Each text's records, or the error that it has. This is the whole way of a text."""
        parts = self._parts
        with self._lock:
            read = [self._read(number, request) for number, request in enumerate(requests)]
            sentences = [one for own in read if isinstance(own, list) for one in own]
            undecided = (one for one in sentences if isinstance(one.predicates, Proposal))
            whole = [View.whole(one.tokens) for one in undecided]
            states = encode(whole, parts.encoder, parts.batching)
            pairs = self._with_predicates(sentences, states)
            examples = [parts.example(0, one.raw.record(own), one.tokens) for one, own in pairs]
            unseen = [view for view in map(View.of, examples) if view.key not in states]
            records = self._tag(examples, states | encode(unseen, parts.encoder, parts.batching))
            found: list[list[Record]] = [[] for _ in requests]
            # The user's own predicates keep the user's order.
            tagged = sorted(zip(pairs, records, strict=True), key=lambda one: one[0][1].given or ())
            for (sentence, predicate), record in tagged:
                if self._propbank:
                    record = convert(record, sentence.raw.words, self._propbank)
                found[sentence.text].append(sentence.raw.in_text(record, predicate))
        return [own if isinstance(own, UserError) else found[n] for n, own in enumerate(read)]

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._parts, self._roles)

    def _read(self, number: int, request: Request) -> list[_Read] | UserError:
        tokenizer, found = self._parts.tokenizer, []
        predicates: list[Wanted] | Proposal
        try:
            for raw in read_sentences(request, tokenizer.segment):
                if request.predicates is not None:
                    predicates = raw.given
                elif not self._parts.finder:
                    predicates = _wanted(find_predicates(raw.words), raw)
                elif not (predicates := Proposal.of(raw.words)).candidates:
                    continue
                if predicates:
                    tokens = tokenizer(raw.text, request.origin, raw.words)
                    found.append(_Read(number, raw, tokens, predicates))
        except UserError as error:
            return error
        return found

    def _with_predicates(
        self, sentences: list[_Read], states: States
    ) -> list[tuple[_Read, Wanted]]:
        undecided = [
            (s.tokens, s.predicates) for s in sentences if isinstance(s.predicates, Proposal)
        ]
        rows = [word_states(tokens, states[View.whole(tokens).key]) for tokens, _ in undecided]
        finder, proposals = self._parts.finder, [proposal for _, proposal in undecided]
        chosen = iter(choose(finder, proposals, rows) if finder else [])
        return [
            (one, predicate)
            for one in sentences
            for predicate in (
                one.predicates
                if isinstance(one.predicates, list)
                else _wanted(next(chosen), one.raw)
            )
        ]

    def _tag(self, examples: list[Example], states: States) -> list[Record]:
        parts, found = self._parts, dict[int, Record]()
        numbers, budget = range(len(examples)), 2 * parts.batching.tokens
        for batch in parts.batching(numbers, lambda number: len(examples[number]), budget):
            own = [examples[number] for number in batch]
            rows = Rows.of(own, parts.example.plan)
            padded = pad_states([states[View.of(one).key][rows_of(one)] for one in own])
            emissions, fields = parts.tagger(padded, rows, own)
            records = parts.decoder.records(
                own, emissions, rows.mask, rows.inside, confidence=True, threshold=parts.threshold
            )
            for number, record, more in zip(batch, records, fields, strict=True):
                found[number] = replace(record, **more)
        return [found[number] for number in numbers]


def _wanted(candidates: list[Candidate], sentence: RawSentence) -> list[Wanted]:
    return [Wanted(candidate.span(sentence.words), candidate.kind) for candidate in candidates]


def _propbank(parts: Parts, roles: Roles) -> PropBank | None:
    if roles not in get_args(Roles):
        raise UserError(f"roles must be own or propbank, not {roles!r}")
    own = {tag[2:] for tag in parts.decoder.tags[1:]}
    if roles == "own" or all(role.startswith("Arg") for role in own):
        return None
    if unknown := sorted(own - KNOWN_FUNCTIONS):
        raise UserError(
            f"PropBank roles are made from Keyaki's functions, and this model has {unknown[0]}"
        )
    return PropBank.load(parts.propbank_folder)
