"""Labelling raw text with a trained model."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from torch import Tensor

from rolemask_common.errors import UserError
from rolemask_common.modeling import hardware
from rolemask_common.modeling.batching import in_chunks
from rolemask_common.storage.files import StrPath
from rolemask_common.storage.tables import given_texts
from srl_decoder.corpus.records import Record, Span
from srl_decoder.features.batch import Example
from srl_decoder.features.frozen import FrozenLayers, View
from srl_decoder.features.tokens import Sentence
from srl_decoder.inference import display
from srl_decoder.inference import int8 as integers
from srl_decoder.inference.finder import Proposal
from srl_decoder.inference.parts import SHIPPED, Parts
from srl_decoder.inference.sentences import Offsets, RawSentence, Request, Wanted, read_sentences
from srl_decoder.propbank.convert import KNOWN_FUNCTIONS, convert
from srl_decoder.propbank.model import PropBank
from srl_decoder.tagger import Tagger
from srl_decoder.text.predicates import find_predicates

Roles = Literal["own", "propbank"]

CHUNK_CHARACTERS = 8000


@dataclass
class _Prepared:
    """A sentence that needs the model. With a proposal, its predicates are still to be chosen."""

    raw: RawSentence
    tokens: Sentence
    proposal: Proposal | None


class Labeller:
    """Finds the predicates of Japanese texts, and their arguments. Threads may share one."""

    def __init__(
        self,
        parts: Parts | Tagger,
        device: str | None = None,
        roles: Roles = "own",
        int8: bool = True,
    ) -> None:
        self._parts = parts if isinstance(parts, Parts) else Parts(parts)
        self._options = (device, roles, int8)
        self._runtime = hardware.Runtime.suited(hardware.pick_device(device))
        self._tagger = self._parts.tagger.to(self._runtime.device).eval()
        self._propbank = _propbank(self._parts, roles)
        self._frozen = FrozenLayers(
            self._tagger.pretrained, self._tagger.recipe.plan, self._runtime
        )
        # Loading now keeps a failure of the backbone apart from the errors of single texts.
        layers = self._frozen.layers
        if int8 and self._parts.int8 and integers.is_available(self._runtime.device):
            integers.quantise(layers, self._parts.int8)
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
        return cls(Parts.load(folder, backbone), device, roles, int8)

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
        """Each text's records, or the error that it has."""
        with self._lock:
            prepared = list(map(self._prepare, requests))
            sentences = [one for own in prepared if isinstance(own, list) for one in own]
            labelled = iter(self._label(sentences, self._choose_predicates(sentences)))
        return [
            _in_order([pair for _ in own for pair in next(labelled)])
            if isinstance(own, list)
            else own
            for own in prepared
        ]

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds what was trained. The backbone is loaded again from its own files."""
        state = {name: tensor.cpu() for name, tensor in self._tagger.trained_state().items()}
        others = {name: value for name, value in vars(self._parts).items() if name != "tagger"}
        return _unpickle, (self._tagger.card(), state, others, self._options)

    def _prepare(self, request: Request) -> list[_Prepared] | UserError:
        tokenizer, prepared = self._tagger.recipe.tokenizer, []
        try:
            for raw in read_sentences(request, tokenizer.segment):
                proposal = None
                if request.predicates is None and self._parts.finder:
                    proposal = Proposal.of(raw.words)
                elif request.predicates is None:
                    raw.wanted = [
                        Wanted(c.span(raw.words), c.kind) for c in find_predicates(raw.words)
                    ]
                if raw.wanted or (proposal and proposal.candidates):
                    tokens = tokenizer(raw.text, request.origin, raw.words)
                    prepared.append(_Prepared(raw, tokens, proposal))
        except UserError as error:
            return error
        return prepared

    def _choose_predicates(self, sentences: list[_Prepared]) -> dict[str, Tensor]:
        """Settle the proposals, and give the states that were computed for that."""
        undecided = [(one, one.proposal) for one in sentences if one.proposal]
        if not (self._parts.finder and undecided):
            return {}
        states = self._frozen.of_sentences(one.tokens for one, _ in undecided)
        rows = [word_states(one.tokens, states) for one, _ in undecided]
        choices = self._parts.finder.choose([proposal for _, proposal in undecided], rows)
        for (one, _), chosen in zip(undecided, choices, strict=True):
            one.raw.wanted = [Wanted(c.span(one.raw.words), c.kind) for c in chosen]
        return states

    def _label(
        self, sentences: list[_Prepared], known: dict[str, Tensor]
    ) -> list[list[tuple[Wanted, Record]]]:
        examples = [
            self._tagger.recipe.example(0, one.raw.record(wanted), one.tokens)
            for one in sentences
            for wanted in one.raw.wanted
        ]
        records = iter(self._predict(examples, self._frozen(examples, known)))
        return [
            [(wanted, self._finish(one.raw, wanted, next(records))) for wanted in one.raw.wanted]
            for one in sentences
        ]

    def _finish(self, raw: RawSentence, wanted: Wanted, record: Record) -> Record:
        if self._propbank:
            record = convert(record, raw.words, self._propbank)
        return raw.in_text(record, wanted)

    def _predict(self, examples: list[Example], states: list[Tensor]) -> list[Record]:
        found: dict[int, Record] = {}
        runtime, recipe = self._runtime, self._tagger.recipe
        budget = 2 * runtime.batch_tokens
        for part in runtime.micro_batches(range(len(examples)), lambda i: len(examples[i]), budget):
            own = [examples[i] for i in part]
            batch = recipe.batch(own, [states[i] for i in part], runtime.packing)
            with runtime.autocast():
                records = self._tagger.predict(
                    batch.to(runtime.device), confidence=True, threshold=self._parts.threshold
                )
            found.update(zip(part, records, strict=True))
        return [found[index] for index in range(len(examples))]


def word_states(sentence: Sentence, states: dict[str, Tensor]) -> Tensor:
    """[words, hidden], from what `FrozenLayers.of_sentences` gave."""
    return states[View.whole(sentence).key][sentence.tagged.start : sentence.tagged.stop]


def _in_order(pairs: list[tuple[Wanted, Record]]) -> list[Record]:
    """The user's own predicates keep the user's order."""
    return [record for _, record in sorted(pairs, key=lambda pair: pair[0].given or ())]


def _propbank(parts: Parts, roles: Roles) -> PropBank | None:
    if roles not in get_args(Roles):
        raise UserError(f"roles must be own or propbank, not {roles!r}")
    own = parts.tagger.recipe.roles
    if roles == "own" or all(role.startswith("Arg") for role in own):
        return None
    if unknown := sorted(set(own) - KNOWN_FUNCTIONS):
        raise UserError(
            f"PropBank roles are made from Keyaki's functions, and this model has {unknown[0]}"
        )
    return PropBank.load(parts.propbank_folder or SHIPPED)


def _unpickle(
    card: dict[str, Any], state: dict[str, Tensor], others: dict[str, Any], options: tuple[Any, ...]
) -> Labeller:
    tagger = Tagger.from_card(card, Path(os.devnull))
    tagger.load_trained(state, "a pickled labeller")
    return Labeller(Parts(tagger, **others), *options)
