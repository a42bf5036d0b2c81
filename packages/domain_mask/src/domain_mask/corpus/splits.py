"""Splitting one labelled file."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import cycle

from domain_mask.corpus.readers import Labelled
from rolemask_common.basics.errors import UserError, excerpt
from rolemask_common.config.seeds import derive, generator


def same_text(text: str) -> str:
    """What two texts share if they differ only in white space or in how accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def split_examples(
    examples: list[Labelled], held_out: Sequence[str], seed: int
) -> dict[str, list[Labelled]]:
    """Give each held-out split a tenth of each class's texts. Equal texts stay together.

    A class with too few texts to spare one for each split stays in training.
    """
    sides: dict[str, str] = {}
    for texts in _by_class(examples, seed):
        share = max(1, round(len(texts) / 10)) if len(texts) > len(held_out) else 0
        for index, name in enumerate(held_out):
            sides |= dict.fromkeys(texts[index * share :][:share], name)
    return _sorted_out(examples, sides, held_out)


def fold_examples(
    examples: list[Labelled], folds: Sequence[str], seed: int
) -> dict[str, list[Labelled]]:
    """Deal each class's texts round the folds, of which `folds` names each one's split.

    A class of one or two texts stays in training.
    """
    dealt = [text for texts in _by_class(examples, seed) if len(texts) > 2 for text in texts]
    return _sorted_out(examples, dict(zip(dealt, cycle(folds))), ("validation", "test"))


def _by_class(examples: list[Labelled], seed: int) -> list[list[str]]:
    """The distinct texts of each class, shuffled."""
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        labels[same_text(example.text)][example.label] += 1
    classes = defaultdict(list)
    for text in sorted(labels, key=lambda text: derive(seed, "split", text)):
        classes[max(sorted(labels[text]), key=labels[text].__getitem__)].append(text)
    return list(classes.values())


def _sorted_out(
    examples: list[Labelled], sides: dict[str, str], held_out: Sequence[str]
) -> dict[str, list[Labelled]]:
    return {
        name: [e for e in examples if sides.get(same_text(e.text), "train") == name]
        for name in ("train", *held_out)
    }


def subsample(examples: list[Labelled], count: int | None, seed: int) -> list[Labelled]:
    """At most `count` examples, in order, with the classes in proportion and none left out."""
    sizes, seen = Counter(e.label for e in examples), Counter[str]()
    ranks = {}
    for index in sorted(range(len(examples)), key=lambda i: derive(seed, "subsample", i)):
        label = examples[index].label
        ranks[index] = seen[label] / sizes[label]
        seen[label] += 1
    return [examples[index] for index in sorted(sorted(ranks, key=ranks.__getitem__)[:count])]


def draw_by_class(
    examples: list[Labelled], count: int, parts: int, seed: int
) -> list[list[Labelled]]:
    """`parts` draws of `count` examples of each class. No text is drawn twice."""
    classes, seen = defaultdict(list), set()
    for index in generator(seed, "labels").permutation(len(examples)).tolist():
        if (text := same_text(examples[index].text)) not in seen:
            seen.add(text)
            classes[examples[index].label].append(index)
    for label in sorted({example.label for example in examples}):
        if len(classes[label]) < count * parts:
            raise UserError(
                f"data.labels_per_class needs {count * parts} different texts of each class, and "
                f"{excerpt(label)} has {len(classes[label])}"
            )
    drawn = (
        [index for own in classes.values() for index in own[part * count :][:count]]
        for part in range(parts)
    )
    return [[examples[index] for index in sorted(indices)] for indices in drawn]
