"""The data module: labelled texts, MLM corpora, and the batches of one step."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from domain_mask.corpus import readers
from domain_mask.corpus.readers import Labelled
from domain_mask.corpus.splits import same_text, split_examples, subsample
from domain_mask.masks.masking import Corrupter
from domain_mask.model.batch import Example, MaskedText, TextBatch, masked_batch, text_batch
from domain_mask.model.network import TextNetwork
from domain_mask.model.tokens import Tokens
from domain_mask.regimes import TASK_TEXT
from domain_mask.strategies import MaskableText
from rolemask_common import seeds
from rolemask_common.errors import UserError, excerpt
from rolemask_common.modeling.batching import by_token_count, in_chunks
from rolemask_common.modeling.store import Store
from rolemask_common.training.data import SPLITS, Data, require_positive

_SHARD_TOKENS = 16384


@dataclass
class Share:
    """This rank's passes of a global batch, and what that batch's loss is divided by."""

    passes: list[Any]
    count: int


@dataclass
class Step:
    task: Share | None = None
    mlm: dict[str, Share] = field(default_factory=dict)
    head_fitting: Share | None = None
    """The validation batch that the fresh head is fitted on; an example's index is its place."""
    validation: Share | None = None


@dataclass
class Needs:
    """What the regime asks of each step."""

    corpora: list[str] = field(default_factory=list)
    lead_epochs: int = 0
    joint: bool = False
    meta: bool = False
    maskable: Callable[[list[Tokens], torch.device], list[MaskableText]] | None = None


class MaskData(Data):
    locations = (*Data.locations, "unlabelled")

    def __init__(
        self,
        corpus: str = "acl-arc",
        train: str | None = None,
        validation: str | None = None,
        test: str | None = None,
        text_column: str = "text",
        label_column: str = "label",
        encoding: str = "utf-8",
        split_seed: int = 0,
        max_train: int | None = None,
        max_eval: int | None = None,
        task_text: bool = True,
        unlabelled: list[str] | None = None,
        batch_size: int = 64,
        mlm_batch_size: int | None = None,
        meta_batch_size: int = 32,
        batch_tokens: int | None = None,
        cache: bool = True,
    ) -> None:
        """The texts.

        Args:
            corpus: acl-arc, scierc, chemprot, sample, or a CSV, TSV or JSON Lines file.
            train: A training file, in place of the corpus.
            validation: A validation file. Without one, a tenth of a file is held out.
            test: A test file. Without one, a tenth of a file is held out.
            text_column: The column or key that holds the text.
            label_column: The one that holds the label.
            encoding: The files' encoding.
            split_seed: Decides the split. It is not the run's seed, so that all runs share a split.
            max_train: Use this many training texts.
            max_eval: Use this many of the corpus's texts for validation, and for the test.
            task_text: Whether the training texts are an MLM corpus in the TARTAN regimes.
            unlabelled: More MLM corpora, each with its own task weight.
            batch_size: Labelled texts in a step, over all devices.
            mlm_batch_size: Texts from each MLM corpus in a step. By default, batch_size.
            meta_batch_size: Texts in each of META-TARTAN's two validation batches.
            batch_tokens: Most tokens in one pass. It bounds memory, and does not change the step.
            cache: Keep token scores, and any frozen layers' output, on disk.
        """
        super().__init__(train or corpus, validation, test, batch_size, batch_tokens)
        require_positive(
            "data",
            max_train=max_train,
            max_eval=max_eval,
            mlm_batch_size=mlm_batch_size,
            meta_batch_size=meta_batch_size,
        )
        self.text_column, self.label_column, self.encoding = text_column, label_column, encoding
        self.split_seed, self.max_train, self.max_eval = split_seed, max_train, max_eval
        self.task_text, self.unlabelled, self.cache = task_text, unlabelled or [], cache
        self.mlm_batch_size, self.meta_batch_size = mlm_batch_size or batch_size, meta_batch_size
        self.needs = Needs()
        self.texts: dict[str, list[str]] = {}
        self.states: Store | None = None

    def read_file(self, source: str) -> list[Labelled]:
        return readers.read_labelled(source, self.text_column, self.label_column, self.encoding)

    def split_corpus(self) -> dict[str, list[Labelled]]:
        held_out = [name for name in SPLITS[1:] if name not in self.files]
        if self.corpus in readers.PUBLIC:
            splits = {name: readers.read_public(self.corpus, name) for name in ("train", *held_out)}
        else:
            sample = readers.SAMPLES / "citations.jsonl"
            examples = (
                readers.read_labelled(sample)
                if self.corpus == "sample"
                else self.read_file(self.corpus)
            )
            _check_classes(examples, self.corpus)
            splits = split_examples(examples, held_out, self.split_seed)
        return {
            name: subsample(
                part, self.max_train if name == "train" else self.max_eval, self.split_seed
            )
            for name, part in splits.items()
        }

    def read(self, needed: Sequence[str] = SPLITS) -> None:
        super().read(needed)
        if "train" not in needed:
            return
        self.labels = _check_classes(self.splits["train"], self.corpus)
        self.check_labels(self.labels)
        self.texts = {TASK_TEXT: [example.text for example in self.splits["train"]]}
        for number, source in enumerate(self.unlabelled, 1):
            name = Path(source).stem
            name = f"{name} {number}" if name in self.texts else name
            self.texts[name] = readers.read_domain_text(source, self.text_column, self.encoding)
        distinct = {name: {same_text(e.text) for e in part} for name, part in self.splits.items()}
        for name, part in self.splits.items():
            counts = Counter(example.label for example in part)
            self.remark(
                f"Classes in {name}: {', '.join(f'{c} {counts[c]:,}' for c in self.labels)}."
            )
        for name, other in (("validation", "train"), ("test", "train"), ("test", "validation")):
            if shared := sum(same_text(e.text) in distinct[other] for e in self.splits[name]):
                self.remark(
                    f"{shared:,} of {len(self.splits[name]):,} {name} texts also stand in {other}."
                )

    def check_labels(self, labels: list[str]) -> None:
        for name, part in self.splits.items():
            self.splits[name] = readers.unify_labels(part, labels)
            if new := next((e for e in self.splits[name] if e.label not in labels), None):
                raise UserError(f"{new.origin}: training never saw the class {excerpt(new.label)}")

    @property
    def available_corpora(self) -> list[str]:
        return [name for name in self.texts if name != TASK_TEXT or self.task_text]

    def content(self) -> object:
        return {name: [(e.text, e.label) for e in part] for name, part in self.splits.items()}

    def title(self) -> str:
        name = readers.NAMED.get(self.corpus, Path(self.corpus).name)
        return f"{name} ({len(self.splits['train']):,} training texts)"

    def bind(self, network: TextNetwork, needs: Needs) -> None:
        self.network, self.needs = network, needs
        tokenize, classes = network.tokenizer, {c: i for i, c in enumerate(network.labels)}
        seen = {same_text(example.text) for example in self.splits.get("train", [])}
        self.examples = {
            name: [
                Example(i, tokenize(e.text), classes[e.label], same_text(e.text) not in seen)
                for i, e in enumerate(part)
            ]
            for name, part in self.splits.items()
        }
        self.mlm_tokens = {name: list(map(tokenize, self.texts[name])) for name in needs.corpora}
        every = {name: [e.tokens for e in part] for name, part in self.examples.items()}
        for name, texts in (every | self.mlm_tokens).items():
            if name != TASK_TEXT and (cut := sum(text.cut > 0 for text in texts)):
                self.remark(
                    f"{cut:,} of {len(texts):,} {name} texts are cut "
                    f"at {tokenize.max_length} tokens."
                )

    def prepare(self) -> None:
        self.corrupt = Corrupter(self.network.tokenizer.backend)
        self.corpora = {}
        for name, texts in self.mlm_tokens.items():
            assert self.needs.maskable
            self.corpora[name] = self.needs.maskable(texts, self.place.device)
        if self.cache and self.network.encoder.frozen_layers:
            self.states = self._cache_states()

    def _cache_states(self) -> Store:
        """Labelled texts are never masked, so the frozen layers need to see each only once."""
        dtype = torch.promote_types(self.place.dtype, torch.float32)
        encoder = self.network.encoder.to(self.place.device, dtype)

        @torch.no_grad()
        def compute(texts: list[Tokens]) -> Iterator[Tensor]:
            for part in by_token_count(texts, len, self.token_budget):
                batch = self.collate([Example(0, text) for text in part]).to(self.place.device)
                states = encoder.lower(batch.ids, batch.mask)
                yield from (rows[: len(text)] for rows, text in zip(states, part, strict=True))

        distinct = {e.tokens.key: e.tokens for part in self.examples.values() for e in part}
        chunks = in_chunks(sorted(distinct.values(), key=len, reverse=True), len, _SHARD_TOKENS)
        store = states_store(self.network.pretrained.revision, encoder.frozen_layers, dtype)
        store.fill(
            list(chunks), compute, "Caching the frozen layers", encoder.width * dtype.itemsize
        )
        return store

    def collate(self, examples: list[Example]) -> TextBatch:
        states = [self.states[e.tokens.key] for e in examples] if self.states else None
        return text_batch(examples, self.network.tokenizer.backend.pad_token_id, states)

    def training_batch(self, epoch: int, index: int) -> Step:
        needs, number, step = self.needs, epoch * self.steps_per_epoch + index, Step()
        if epoch >= needs.lead_epochs:
            step.task = self._labelled(self.global_batch(epoch - needs.lead_epochs, index))
        if step.task is None or needs.joint:
            step.mlm = {
                name: self._masked(self.masked_texts(name, number)) for name in needs.corpora
            }
        if needs.meta:
            step.head_fitting, step.validation = map(
                self._labelled, self.validation_batches(number)
            )
        return step

    def masked_texts(self, corpus: str, step: int) -> list[MaskedText]:
        """A step's MLM batch, drawn apart from the labelled one and masked anew."""
        texts, size, masked = self.corpora[corpus], self.mlm_batch_size, []
        stream = (self.seed, "mlm", self.needs.corpora.index(corpus))
        for slot, index in enumerate(seeds.draw(len(texts), step * size, size, *stream)):
            text, random = texts[index], seeds.generator(*stream, "mask", step, slot)
            ids, chosen = self.corrupt(text.tokens.ids, text.probabilities, text.units, random)
            masked.append(MaskedText(ids, chosen, [text.tokens.ids[i] for i in chosen]))
        return masked

    def validation_batches(self, step: int) -> list[list[Example]]:
        """Two batches that share no example, unless there is only one."""
        examples = self.examples["validation"]
        order = seeds.generator(self.seed, "meta", step).permutation(len(examples))
        halves = np.array_split(
            np.resize(order, max(2, min(len(order), 2 * self.meta_batch_size))), 2
        )
        return [
            [Example(slot, examples[i].tokens, examples[i].label) for slot, i in enumerate(half)]
            for half in halves
        ]

    def _labelled(self, examples: list[Example]) -> Share:
        return Share([self.collate(part) for part in self.share(examples)], len(examples))

    def _masked(self, texts: list[MaskedText]) -> Share:
        padding = self.network.tokenizer.backend.pad_token_id
        parts = self.share([text for text in texts if text.chosen])
        return Share(
            [masked_batch(part, padding) for part in parts], sum(len(t.chosen) for t in texts)
        )


def states_store(revision: str, layers: int, dtype: torch.dtype) -> Store:
    return Store("states", {"revision": revision, "encoder_layers": layers, "dtype": str(dtype)})


def _check_classes(examples: list[Labelled], source: str) -> list[str]:
    labels = sorted({example.label for example in examples})
    if len(labels) < 2:
        raise UserError(
            f"{source}: every training text has the class {excerpt(labels[0])}; "
            "two classes are needed"
        )
    return labels


DATA = MaskData
