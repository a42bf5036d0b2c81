"""A backbone, a method and options that fit together, and the examples that they make."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypedDict

from torch import Tensor

from rolemask_common.basics.errors import UserError
from rolemask_common.basics.specs import Spec
from rolemask_common.modeling.families import FAMILIES
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.provenance import plugins
from srl_decoder.corpus import bio
from srl_decoder.corpus.records import Record
from srl_decoder.features.examples import NO_FRAME, Example, ExampleMaker, Rows
from srl_decoder.features.plan import Plan
from srl_decoder.features.tokens import Sentence, Tokenizer
from srl_decoder.model.batch import Batch, make_batch
from srl_decoder.model.methods import METHODS, Method
from srl_decoder.model.options import OPTIONS, Frames, Option


class PartSpecs(TypedDict):
    method: Spec
    options: list[Spec]


class Design(PartSpecs):
    """A recipe as a model folder stores it."""

    dictionary: str
    roles: list[str]
    frames: list[str]
    prefixed_words: bool
    """Whether a decoder's tokenizer puts what opens a text, such as `▁`, before every word."""


def build_parts(method: Spec, options: Sequence[Spec]) -> tuple[Method, list[Option]]:
    built = [plugins.build(option, Option, OPTIONS) for option in options]
    if len({type(option) for option in built}) < len(built):
        raise UserError("model.options names an option twice")
    return plugins.build(method, Method, METHODS), built


def resolve_parts(method: Spec, options: Sequence[Spec]) -> PartSpecs:
    return {
        "method": plugins.resolve(method, Method, METHODS),
        "options": [plugins.resolve(option, Option, OPTIONS) for option in options],
    }


class Recipe:
    """Needs the backbone's configuration and tokenizer, but none of its weights."""

    def __init__(
        self,
        model: Pretrained,
        dictionary: str,
        method: Spec,
        options: Sequence[Spec],
        roles: Sequence[str] = (),
        frames: Sequence[str] = (),
        prefixed_words: bool = False,
    ) -> None:
        self.model = model.require(FAMILIES, "It cannot be split at its last layer. These can")
        self.dictionary = dictionary
        self.method, self.options = build_parts(method, options)
        self.learns_frames = any(isinstance(option, Frames) for option in self.options)
        self.roles, self.frames = list(roles), list(frames) if self.learns_frames else []
        self.tags = bio.tag_names(roles)
        self._tag_ids = {name: index for index, name in enumerate(self.tags)}
        self._frame_ids = {name: index for index, name in enumerate(self.frames)}
        self.design = Design(
            dictionary=dictionary,
            **resolve_parts(method, options),
            roles=self.roles,
            frames=self.frames,
            prefixed_words=prefixed_words,
        )
        self.plan = Plan.start(model.config.num_hidden_layers, not model.family.causal)
        for option in self.options:
            option.change(self.plan)
        self.example = ExampleMaker(self.plan, self._restrict)
        hides = type(self.method).visible is not Method.visible
        if hides and (self.plan.bidirectional or self.plan.repeat):
            raise UserError(
                "a method that hides what follows the predicate, as ps-attn does, cannot be "
                "combined with bidirectional, repeat or an encoder, which are there to show it"
            )

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(
            self.model.vocabulary, self.dictionary, self.plan, self.design["prefixed_words"]
        )

    def examples(self, records: Sequence[Record], with_targets: bool = False) -> list[Example]:
        sentences: dict[str, Sentence] = {}
        examples = []
        for index, record in enumerate(records):
            if record.text not in sentences:
                sentences[record.text] = self.tokenizer(record.text, record.origin)
            example = self.example(index, record, sentences[record.text])
            examples.append(self._with_targets(example) if with_targets else example)
        return examples

    def _restrict(self, example: Example) -> Example:
        own = type(self.method).attention is not Method.attention
        return replace(
            example,
            visible=self.method.visible(example),
            attention=self.method.attention if own else None,
            masks_frozen_layers=own and self.method.masks_frozen_layers,
        )

    def _with_targets(self, example: Example) -> Example:
        sentence, record = example.sentence, example.record
        learnable = (a for a in record.arguments if a.role in self.roles and sentence.reaches(a))
        word_tags = bio.tag_words(sentence.words, learnable)
        tags = [self._tag_ids[tag] for tag in bio.expand(word_tags, sentence.tagged_words)]
        return replace(example, tags=tags, frame=self._frame_ids.get(record.frame or "", NO_FRAME))

    def batch(
        self, examples: Sequence[Example], states: Tensor, packed: bool, rows: Rows | None = None
    ) -> Batch:
        """`states` is padded already. `rows` are the examples', if they have been made."""
        extras = {n: t for option in self.options for n, t in option.extras(examples).items()}
        return make_batch(examples, states, rows or Rows.of(examples, self.plan), extras, packed)
