"""The pretrained models that suit a language."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from domain_mask.auto.fetching import Part, fetch, is_here
from domain_mask.corpus.items import Item, Language, Shape
from domain_mask.linear.embedding_in_torch import TorchEmbedder
from domain_mask.linear.tfidf_fitting import fit_tfidf
from domain_mask.model.tokens import require_family
from rolemask_common.basics.errors import UserError, note
from rolemask_common.modeling.hardware import Runtime, pick_device
from rolemask_common.modeling.pretrained import Pretrained, resolve
from rolemask_common.modeling.sentence_encoders import Reading, declared_reading

_ENGLISH_ENCODERS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/roberta-base",
)
_OTHER_ENCODERS = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/xlm-roberta-base",
)
_ENGLISH_BACKBONES = ("distilbert/distilroberta-base", "FacebookAI/roberta-base")
_OTHER_BACKBONES = ("FacebookAI/xlm-roberta-base",)
_LONGEST_WAIT = 600

T = TypeVar("T")


@dataclass(frozen=True)
class FrozenEncoder:
    """`declared` is how a sentence encoder asks to be read. Any other has None."""

    model: Pretrained
    layers: int
    declared: Reading | None

    @property
    def is_for_sentences(self) -> bool:
        return self.declared is not None

    def embedder(self, shape: Shape, runtime: Runtime, cache: bool = False) -> TorchEmbedder:
        return TorchEmbedder(
            self.model, self.layers, self.declared or Reading(), shape, runtime, cache
        )


def find_encoder(name: str) -> FrozenEncoder:
    """A masked language model's top third serves its own task, so it is left off."""
    model = resolve(name, online=False)
    depth = model.config.num_hidden_layers
    if model.tokenizer.cls_token_id is None or model.tokenizer.sep_token_id is None:
        raise UserError(
            f"{name} is no encoder: its tokenizer has no tokens to open and close a text"
        )
    declared = declared_reading(model)
    return FrozenEncoder(model, depth if declared else max(1, round(depth * 2 / 3)), declared)


def _find_backbone(name: str) -> Pretrained:
    return require_family(resolve(name, online=False))


@dataclass
class ModelFinder:
    """Looks models up until `deadline`, on the monotonic clock."""

    language: Language
    deadline: float = math.inf
    late: list[str] = field(default_factory=list)
    """Those that the hub did not describe in time."""

    def encoders(self, named: Sequence[str] | None, most: int | None = None) -> list[FrozenEncoder]:
        suited = _ENGLISH_ENCODERS if self.language == "English" else _OTHER_ENCODERS
        found = self._available("encoder", find_encoder, named, suited[:most])
        return list({encoder.model.revision: encoder for encoder in found}.values())

    def backbones(self, named: Sequence[str] | None) -> list[str]:
        suited = _ENGLISH_BACKBONES if self.language == "English" else _OTHER_BACKBONES
        return [model.name for model in self._available("backbone", _find_backbone, named, suited)]

    def _available(
        self,
        part: Part,
        find: Callable[[str], T],
        named: Sequence[str] | None,
        suited: Sequence[str],
    ) -> Iterator[T]:
        """A model that the user named has to exist. One of our choice may be missing."""
        for name in suited if named is None else named:
            try:
                if not (os.path.isdir(name) or is_here(part, name)):
                    note(f"Looking up {name}")
                    fetch(part, name, min(self.deadline - time.monotonic(), _LONGEST_WAIT))
                yield find(name)
            except TimeoutError:
                self.late.append(name)
                note(f"Going on without {name}, since the hub did not give it in time")
            except UserError as error:
                if named is not None:
                    raise
                note(f"Going on without {error}")


def vectors_of(
    items: Sequence[Item], named: Sequence[str] | None, device: str | None
) -> np.ndarray:
    """For texts with no model: by the language's quickest encoder, or with none by TF-IDF."""
    shape, runtime = Shape.of(items), Runtime.suited(pick_device(device))
    found = ModelFinder(shape.language).encoders(named, most=1)
    parts = [encoder.embedder(shape, runtime, cache=True)(items) for encoder in found]
    return np.hstack(parts or [fit_tfidf(items, shape)(items, with_unknown=False)])
