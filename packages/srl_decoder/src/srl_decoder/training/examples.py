"""A corpus as examples, and the gold spans that no prediction can match."""

from collections.abc import Iterator
from dataclasses import dataclass

from srl_decoder.corpus.readers import unify_roles
from srl_decoder.features.examples import Example
from srl_decoder.model.recipe import Recipe
from srl_decoder.training.corpus import SrlCorpus


@dataclass(frozen=True)
class Examples:
    splits: dict[str, list[Example]]
    notes: list[str]

    @property
    def every(self) -> list[Example]:
        return [example for part in self.splits.values() for example in part]


def encode(corpus: SrlCorpus, recipe: Recipe) -> Examples:
    splits = {
        name: recipe.examples(unify_roles(records, recipe.roles), with_targets=True)
        for name, records in corpus.splits.items()
    }
    notes = [note for name, part in splits.items() for note in _misses(name, part, recipe)]
    if "train" in splits and recipe.learns_frames and not recipe.frames:
        notes.insert(0, "The corpus has no frames, so the frames option has nothing to learn.")
    return Examples(splits, notes)


def _misses(split: str, examples: list[Example], recipe: Recipe) -> Iterator[str]:
    """All of these stay in the recall's denominator."""
    roles, frames = set(recipe.roles), set(recipe.frames)
    unseen = [a.role for e in examples for a in e.record.arguments if a.role not in roles]
    if unseen:
        names = ", ".join(sorted(set(unseen)))
        yield (
            f"{len(unseen):,} {split} spans have a role that training never saw "
            f"({names}); they are misses."
        )
    given = [example.record.frame for example in examples if example.record.frame]
    if frames and (new := sum(frame not in frames for frame in given)):
        yield f"{new:,} {split} records have a frame that training never saw; they are misses."
    if far := sum(not e.sentence.reaches(a) for e in examples for a in e.record.arguments):
        fate = "they are not learned" if split == "train" else "they are misses"
        yield f"{far:,} {split} spans reach outside the window; {fate}."
    inside = 0
    for example in examples:
        starts, ends = map(set, zip(*example.sentence.words, strict=True))
        inside += sum(a.start not in starts or a.end not in ends for a in example.record.arguments)
    if inside:
        fate = "they are widened to whole words" if split == "train" else "they are misses"
        yield f"{inside:,} {split} spans do not start and end with a word; {fate}."
