"""A corpus as token ids, and the recipe that says how."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace

from domain_mask.corpus.readers import TASK_TEXT, Labelled
from domain_mask.corpus.splits import same_text
from domain_mask.methods.objectives import Objective
from domain_mask.methods.regimes import Pretraining, Stage
from domain_mask.model.batch import Example
from domain_mask.model.network import Design
from domain_mask.model.tokens import Tokenizer, Tokens
from domain_mask.training.corpus import MaskCorpus, with_labels
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.provenance.sources import is_outside
from rolemask_common.storage.files import short_origin


@dataclass(frozen=True)
class Recipe:
    model: Pretrained
    design: Design
    corpora: list[str]
    """The names of the corpora that are masked."""
    stages: list[Stage]
    pretraining: Pretraining | None = None

    @property
    def objectives(self) -> list[Objective]:
        return list(dict.fromkeys(one for stage in self.stages for one in stage.objectives))

    @property
    def has_outside_objectives(self) -> bool:
        """Those may ask for any corpus."""
        return any(is_outside(type(objective).__module__) for objective in self.objectives)

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.model.vocabulary, self.design["max_length"])


@dataclass(frozen=True)
class Examples:
    splits: dict[str, list[Example]]
    corpora: dict[str, list[Tokens]]
    notes: list[str]
    training: list[Labelled]
    held_out: list[Tokens]
    """The test texts that no MLM corpus has."""


def encode(corpus: MaskCorpus, recipe: Recipe) -> Examples:
    tokenize, labels = recipe.tokenizer, recipe.design["labels"]
    classes = {label: index for index, label in enumerate(labels)}
    seen = {same_text(example.text) for example in corpus.splits.get("train", [])}
    splits = {
        name: [
            Example(
                index,
                replace(tokenize(e.text), label=e.label, extra=e.extra),
                classes[e.label],
                unseen=same_text(e.text) not in seen,
                id=short_origin(e.origin)
                if e.extra.get("id") in (None, "")
                else str(e.extra["id"]),
            )
            for index, e in enumerate(part)
        ]
        for name, part in with_labels(corpus.splits, labels).items()
    }
    labelled = {name: [example.tokens for example in part] for name, part in splits.items()}
    names = list(corpus.texts) if recipe.has_outside_objectives else recipe.corpora
    domain = {n: tokenize.all_of(corpus.texts[n]) for n in names if n != TASK_TEXT}
    notes = [*_cut_notes(labelled, tokenize), *window_notes(corpus.texts, domain)]
    corpora = {n: labelled["train"] if n == TASK_TEXT else domain[n] for n in names}
    known = {same_text(text) for texts in corpus.texts.values() for text in texts}
    held_out = [text for text in labelled.get("test", []) if same_text(text.text) not in known]
    return Examples(splits, corpora, notes, corpus.splits.get("train", []), held_out)


def _cut_notes(named: Mapping[str, list[Tokens]], tokenizer: Tokenizer) -> list[str]:
    return [
        f"{cut:,} of {len(texts):,} {name} texts are cut at {tokenizer.max_length} tokens."
        for name, texts in named.items()
        if (cut := sum(text.cut > 0 for text in texts))
    ]


def window_notes(texts: Mapping[str, list[str]], windows: Mapping[str, Sized]) -> list[str]:
    return [
        f"The {len(texts[name]):,} texts of {name} are read whole, in {len(own):,} windows."
        for name, own in windows.items()
        if len(own) > len(texts[name])
    ]
