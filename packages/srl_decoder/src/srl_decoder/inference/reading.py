"""The first half of a text's way: its sentences, their frozen states and their predicates."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rolemask_common.errors import UserError
from srl_decoder.corpus.records import Record
from srl_decoder.events.omitted import Labelled
from srl_decoder.events.passages import Said
from srl_decoder.features.proposals import Proposal, choose
from srl_decoder.features.states import View, encode, word_states
from srl_decoder.features.tokens import Sentence
from srl_decoder.inference.parts import Parts
from srl_decoder.inference.sentences import (
    RawSentence,
    Request,
    given_predicates,
    read_sentences,
    tokenised,
)
from srl_decoder.japanese.events import Predicate, gather

States = dict[str, np.ndarray]
"""By the key of their view."""


@dataclass
class Read:
    """A sentence. Labelling adds a record for each of its predicates."""

    raw: RawSentence
    tokens: Sentence
    predicates: list[Predicate]
    records: list[Record] = field(default_factory=list)

    def word_states(self, states: States) -> np.ndarray:
        return word_states(self.tokens, states[View.whole(self.tokens).key])

    def labelled(self, states: States) -> Labelled:
        spans = [predicate.span for predicate in self.predicates]
        said = Said(self.raw.inflections, self.word_states(states), spans)
        return Labelled(said, self.raw.copy, self.records, self.raw.request.predicates is not None)


def read_texts(
    requests: Sequence[Request], parts: Parts
) -> tuple[list[list[Read] | UserError], States]:
    texts = [sentences_of(request, parts) for request in requests]
    sentences = [one for text in texts if isinstance(text, list) for one in text]
    open_ones = [one for one in sentences if one.raw.request.predicates is None]
    needed = sentences if parts.search else open_ones if parts.finder else []
    states = encode([View.whole(one.tokens) for one in needed], parts.encoder, parts.batching)
    find_events(open_ones, states, parts)
    return texts, states


def sentences_of(request: Request, parts: Parts) -> list[Read] | UserError:
    """They have the user's own predicates, and no others yet."""
    try:
        whole = read_sentences(request, parts.tokenizer.segment)
        pairs = [pair for raw in whole for pair in tokenised(raw, parts.tokenizer)]
        given = given_predicates(request, [raw for raw, _ in pairs])
    except UserError as error:
        return error
    return [Read(*pair, own) for pair, own in zip(pairs, given, strict=True)]


def find_events(sentences: Sequence[Read], states: States, parts: Parts) -> None:
    """Give each sentence its predicates."""
    if parts.finder:
        proposed = [(one, Proposal.of(one.raw.words)) for one in sentences]
        sentences = [one for one, proposal in proposed if proposal.candidates]
        proposals = [proposal for _, proposal in proposed if proposal.candidates]
        chosen = choose(parts.finder, proposals, [one.word_states(states) for one in sentences])
    else:
        chosen = [one.raw.inflections.by_rules for one in sentences]
    for one, candidates in zip(sentences, chosen, strict=True):
        one.predicates = gather(candidates, one.raw.inflections)
        if "LGS" not in parts.roles:
            # Only a model of Keyaki's functions has learned an auxiliary's own arguments.
            one.predicates = [event._replace(parts=event.parts[:1]) for event in one.predicates]
