"""Labelling raw text with a trained model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from rolemask_common.errors import UserError
from rolemask_common.modeling import hardware
from rolemask_common.modeling.batching import in_chunks
from rolemask_common.storage.files import StrPath
from srl_decoder.corpus.records import Record, Span, make_record
from srl_decoder.features.batch import Example
from srl_decoder.features.frozen import FrozenLayers
from srl_decoder.features.tokens import check_length
from srl_decoder.inference.predicates import find_predicates, split_sentences
from srl_decoder.tagger import Tagger

SpanT = TypeVar("SpanT", bound=Span)
Offsets = Sequence[Span | tuple[int, int]]

_CHUNK_CHARACTERS = 8000


class Labeller:
    """Finds the predicates of Japanese texts, and their arguments."""

    def __init__(self, tagger: Tagger, device: str | None = None) -> None:
        chosen = hardware.pick_device(device)
        self._runtime = hardware.Runtime.suited(chosen)
        self._tagger = tagger.to(chosen).eval()
        self._frozen = FrozenLayers(tagger.pretrained, tagger.recipe.plan, self._runtime)

    @classmethod
    def load(
        cls, folder: StrPath, *, backbone: str | None = None, device: str | None = None
    ) -> "Labeller":
        """Open a model folder. `backbone` names the pretrained model again if it has moved."""
        return cls(Tagger.load(folder, backbone), device)

    def __call__(
        self, texts: Sequence[str], predicates: Sequence[Offsets | None] | None = None
    ) -> list[list[Record]]:
        """For each text, a record per predicate, with offsets into the text as it was given.

        `predicates` gives each text's own, as (start, end); for None they are found.
        """
        if isinstance(texts, str):
            raise TypeError("give a list of texts, not one string")
        if predicates is not None and len(predicates) != len(texts):
            raise UserError(f"{len(texts)} texts, but predicates for {len(predicates)}")
        given = predicates or [None] * len(texts)
        return list(self.stream((t, f"text {i}", given[i]) for i, t in enumerate(texts)))

    def stream(self, texts: Iterable[tuple[str, str, Offsets | None]]) -> Iterator[list[Record]]:
        """(text, its location, its predicates) → its records, a chunk of texts at a time."""
        prepared = ((text, self._examples(text, origin, given)) for text, origin, given in texts)
        for chunk in in_chunks(prepared, lambda item: len(item[0]), _CHUNK_CHARACTERS):
            labelled = iter(self._predict([e for _, found in chunk for _, e in found]))
            for text, found in chunk:
                yield [_in_line(next(labelled), text, start) for start, _ in found]

    def _examples(self, text: str, origin: str, given: Offsets | None) -> list[tuple[int, Example]]:
        """Each predicate's example, with the offset of its sentence."""
        recipe, sentences = self._tagger.recipe, list(split_sentences(text))
        wanted: list[tuple[Span, Span, str | None]] = []
        for sentence in sentences if given is None else []:
            part = text[sentence.start : sentence.end]
            check_length(part, origin)
            found = find_predicates(recipe.tokenizer.segment(part))
            wanted += [(sentence, span, kind) for span, kind in found]
        for offsets in given or []:
            span = Span(*offsets) if isinstance(offsets, Sequence) else offsets
            make_record(text, span, [], origin)
            sentence = next((s for s in sentences if span.start < s.end), sentences[-1])
            wanted.append((sentence, _shifted(span, -sentence.start), None))
        records = [
            Record(text[s.start : s.end], span, kind=kind, origin=origin)
            for s, span, kind in wanted
        ]
        return list(zip((s.start for s, _, _ in wanted), recipe.examples(records), strict=True))

    def _predict(self, examples: list[Example]) -> list[Record]:
        states = self._frozen(examples)
        found: dict[int, Record] = {}
        device = self._runtime.device
        budget = 2 * self._runtime.batch_tokens
        for part in self._runtime.micro_batches(
            range(len(examples)), lambda i: len(examples[i]), budget
        ):
            batch = self._tagger.recipe.batch(
                [examples[i] for i in part], [states[i] for i in part], self._runtime.packing
            ).to(device)
            with self._runtime.autocast():
                found.update(zip(part, self._tagger.predict(batch, confidence=True), strict=True))
        return [found[index] for index in range(len(examples))]


def _shifted(span: SpanT, offset: int) -> SpanT:
    return replace(span, start=span.start + offset, end=span.end + offset)


def _in_line(record: Record, text: str, offset: int) -> Record:
    assert record.predicate
    arguments = tuple(_shifted(argument, offset) for argument in record.arguments)
    return replace(
        record, text=text, predicate=_shifted(record.predicate, offset), arguments=arguments
    )
