"""Teaching the rules, the tagger and the resolver from corrected events, with general text too."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property

from torch import Tensor

from rolemask_common.basics.errors import UserError
from srl_decoder.corpus.records import NOMINATIVE, Span
from srl_decoder.events.conventions import Rules
from srl_decoder.events.passages import NONE, Passage
from srl_decoder.features.states import View
from srl_decoder.inference.reading import Read, Request, sentences_of
from srl_decoder.inference.with_torch import TorchParts
from srl_decoder.model.omitted import Resolver
from srl_decoder.training import omitted
from srl_decoder.training.adapt import TaggedPart, general_parts, general_texts, train_tagger
from srl_decoder.training.checking import f1_of
from srl_decoder.training.corrected_events import CorrectedText, context_of
from srl_decoder.training.corrections import as_tagged
from srl_decoder.training.documents import Answers, Document, Text
from srl_decoder.training.rules import learn
from srl_decoder.training.targets import marked_passages

_TAGGER_RATE = 2.5e-5
_CHANGED_COPIES = 3
"""A row that the user changed has more to teach than one that was right."""


class Teacher:
    """Each method starts from the labeller as it first was, and leaves `parts` so."""

    def __init__(self, parts: TorchParts, texts: Sequence[CorrectedText], seed: int) -> None:
        self._parts, self._seed, self._earlier = parts, seed, list(parts.conventions)
        general = [Request(text, "general text", 1) for text in general_texts()]
        # All the frozen states are computed at once, and then read from the cache.
        every = self._sentences([*general, *(text.request for text in texts)])
        parts.frozen.fill_views(View.whole(sentence.tokens) for sentence in every)
        self._rehearsed, self._watched = general_parts(parts, seed)
        halves = self._rehearsed, self._watched
        self.general = [one for half in halves for one in half.checked(self._earlier, True)]

    def tagged(self, texts: Sequence[CorrectedText]) -> TaggedPart:
        records = [one.record for text in texts for one in text.corrections]
        return TaggedPart.of(as_tagged(records, self._parts), self._parts)

    def rules(self, own: TaggedPart) -> Rules:
        return learn(own.checked(self._earlier), self.general, self._parts.roles)

    def has_more_for_the_tagger(self, own: TaggedPart, rules: Rules) -> bool:
        pairs = own.pairs([*self._earlier, rules])
        return any(set(right.arguments) != set(found.arguments) for right, found in pairs)

    def tagger(self, own: TaggedPart, rules: Rules) -> tuple[dict[str, Tensor], float]:
        """Its weights, and its F1 with its earlier answers on general text."""
        tagger, watched = self._parts.network, self._watched
        first = deepcopy(tagger.trained_state())
        records, states = [*self._rehearsed.found], [*self._rehearsed.states]
        right = own.in_the_taggers_roles([*self._earlier, rules])
        for record, found, rows in zip(right, own.found, own.states, strict=True):
            copies = 1 if set(record.arguments) == set(found.arguments) else _CHANGED_COPIES
            records += [record] * copies
            states += [rows] * copies
        weights = train_tagger(tagger, records, states, _TAGGER_RATE, self._seed)
        agreement = f1_of(list(zip(watched.found, replace(watched).found, strict=True)))
        tagger.load_trained(first, "the first tagger")
        return weights, agreement

    def resolver(self, texts: Sequence[CorrectedText]) -> Resolver | None:
        trained = self._parts.finishing.resolver
        changed = [text for text in texts if any(one.is_changed for one in text.corrections)]
        documents = list(map(_document, [*texts, *changed * (_CHANGED_COPIES - 1)]))
        if not (trained and (lessons := marked_passages(documents, self._parts))):
            return None
        return omitted.train_further(trained, lessons, self._general_passages, self._seed)

    @cached_property
    def _general_passages(self) -> list[Passage]:
        # Only a passage that has an answer is given, though these answers go unused.
        anything: Answers = {NOMINATIVE: [NONE]}
        documents = [
            [Text(text, {Span(at, at + 1): anything for at in range(len(text))})]
            for text in general_texts()
        ]
        return [lesson.passage for lesson in marked_passages(documents, self._parts)]

    def _sentences(self, requests: Iterable[Request]) -> list[Read]:
        read = (sentences_of(request, self._parts) for request in requests)
        return [one for own in read if not isinstance(own, UserError) for one in own]


def _document(text: CorrectedText) -> Document:
    """A turn and those before it are one text."""
    context = context_of(text.request)

    def moved(span: Span) -> Span:
        return Span(span.start + len(context), span.end + len(context))

    events: dict[Span, Answers] = {}
    for _, record, answers, _ in text.corrections:
        assert record.predicate
        events[moved(Span(record.predicate.start, record.predicate.start + 1))] = {
            case: [one if isinstance(one, str) else moved(one) for one in own]
            for case, own in answers.items()
        }
    return [Text(context + text.request.text, events)]
