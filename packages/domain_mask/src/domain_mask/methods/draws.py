"""What a step's batches are drawn from. Every draw depends on the seed and the step alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from domain_mask.masks.masking import Corrupter
from domain_mask.methods.caches import Caches
from domain_mask.methods.strategies import MaskableCorpus
from domain_mask.model.batch import (
    IGNORED,
    Example,
    MaskedText,
    TextBatch,
    masked_batch,
    text_batch,
)
from rolemask_common.basics.errors import UserError
from rolemask_common.config import seeds
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.training.data import Context, Data, MicroBatches, Position
from rolemask_common.training.settings import DataSettings

T = TypeVar("T")


class Texts(Data[Example, TextBatch]):
    """The labelled texts and the maskable ones."""

    def __init__(
        self,
        examples: Mapping[str, list[Example]],
        model: Pretrained,
        caches: Caches,
        settings: DataSettings,
        context: Context,
        mlm_size: int,
        meta_size: int,
    ) -> None:
        """The sizes are those of a corpus's batch, and of META-TARTAN's validation batches."""
        super().__init__(examples, settings, context)
        self.caches, self.mlm_size, self.meta_size = caches, mlm_size, meta_size
        self._labelled = {e.tokens.key for part in examples.values() for e in part if caches.states}
        self.corrupt, self.padding = Corrupter(model.tokenizer), model.tokenizer.pad_token_id

    def collate(self, examples: Sequence[Example]) -> TextBatch:
        cached = self.caches.states
        # Only the labelled texts' states are cached.
        keys = [example.tokens.key for example in examples]
        states = [cached[key] for key in keys] if cached and self._labelled >= set(keys) else None
        return text_batch(examples, self.padding, self.context.runtime.packing, states)

    def to_device(self, batch: TextBatch) -> TextBatch:
        batch = super().to_device(batch)
        if self.caches.states and batch.states is not None:
            batch.states = self.caches.states.on_device(batch.states)
        return batch


class Step:
    """One training step, as an objective's or a weighting's `batch` sees it."""

    def __init__(self, texts: Texts, position: Position) -> None:
        self._texts, self._position = texts, position
        self._seed = texts.context.seed
        self.epoch, self.corrupt = position.epoch, texts.corrupt
        self.number = position.epoch * texts.steps_per_epoch + position.in_epoch

    def random(self, *key: int | str) -> np.random.Generator:
        """A generator for this seed, step and key, which is alike on every rank."""
        return seeds.generator(self._seed, *key, self.number)

    def examples(self, split: str = "train") -> list[Example]:
        """A whole split: train or validation."""
        return self._texts.examples[split]

    def sample(self, split: str, count: int) -> list[Example]:
        """At most this many different examples of a split, numbered from 0."""
        examples = self.examples(split)
        order = self.random("sample", split).permutation(len(examples))[:count]
        return [replace(examples[i], index=slot) for slot, i in enumerate(order)]

    def labelled(self) -> list[Example]:
        """The end task's examples for this step. Pretraining does not change their order."""
        timetable = self._texts.context.timetable
        epoch = self.epoch - timetable.first_epoch(timetable.main)
        return self._texts.global_batch(epoch, self._position.in_epoch)

    def corpus(self, name: str) -> MaskableCorpus:
        return _named(name, self._texts.caches.corpora, "those that this regime masks")

    def texts(self, corpus: str, count: int | None = None) -> list[Example]:
        """Unmasked texts of any corpus, with no label. By default as many as MLM takes."""
        texts = _named(corpus, self._texts.caches.texts, "the corpora")
        count = count or self._texts.mlm_size
        indices = seeds.draw(len(texts), self.number * count, count, self._seed, "texts", corpus)
        return [Example(slot, texts[index], IGNORED) for slot, index in enumerate(indices)]

    def masked(self, corpus: str) -> list[MaskedText]:
        """Texts of a corpus, drawn apart from the labelled ones and masked anew."""
        own, size = self.corpus(corpus), self._texts.mlm_size
        stream = (self._seed, "mlm", list(self._texts.caches.corpora).index(corpus))
        indices = seeds.draw(len(own), self.number * size, size, *stream)
        masked = []
        for slot, index in enumerate(indices):
            text = own.text(index, self.epoch)
            ids, random = text.tokens.ids, seeds.generator(*stream, "mask", self.number, slot)
            corrupted, chosen = self.corrupt(ids, text.probabilities, text.units, random)
            masked.append(MaskedText(corrupted, chosen, [ids[i] for i in chosen]))
        return masked

    def validation_pair(self) -> list[list[Example]]:
        """Two batches that share no example, unless there is only one. Each is numbered from 0."""
        examples = self.examples("validation")
        order = self.random("meta").permutation(len(examples))
        size = max(2, min(len(order), 2 * self._texts.meta_size))
        return [
            [replace(examples[i], index=slot) for slot, i in enumerate(half)]
            for half in np.array_split(np.resize(order, size), 2)
        ]

    def batch(self, examples: Sequence[Example], whole: bool = False) -> MicroBatches[TextBatch]:
        """The loss is divided by the number of examples. It sees a `whole` batch at once."""
        return self._texts.micro_batches(examples, whole)

    def masked_batch(
        self, texts: Sequence[MaskedText], whole: bool = False
    ) -> MicroBatches[TextBatch]:
        """The loss is divided by the number of chosen tokens."""
        texts = [text for text in texts if text.chosen or whole]
        chosen = sum(len(text.chosen) for text in texts)
        parts = self._texts.for_this_rank(texts if chosen else [], whole)
        padding, packed = self._texts.padding, self._texts.context.runtime.packing
        batches = [masked_batch(part, padding, packed) for part in parts]
        return MicroBatches(batches, chosen, sum(map(len, texts)))


def _named(name: str, corpora: Mapping[str, T], which: str) -> T:
    if name not in corpora:
        names = ", ".join(map(repr, corpora)) or "there are none"
        raise UserError(
            f"an objective asks for the corpus {name!r}, which is not among {which}: {names}"
        )
    return corpora[name]
