"""Splitting one labelled file."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from domain_mask.corpus.readers import Labelled
from rolemask_common.seeds import derive


def same_text(text: str) -> str:
    """What two texts share if they differ only in white space or in how accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def split_examples(
    examples: list[Labelled], held_out: Sequence[str], seed: int
) -> dict[str, list[Labelled]]:
    """Give each held-out split a tenth of each class's texts. Equal texts stay together.

    A class with too few texts to spare one for each split stays in training.
    """
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        labels[same_text(example.text)][example.label] += 1
    classes = defaultdict(list)
    for text in sorted(labels, key=lambda text: derive(seed, "split", text)):
        classes[max(sorted(labels[text]), key=labels[text].__getitem__)].append(text)
    sides: dict[str, str] = {}
    for texts in classes.values():
        share = max(1, round(len(texts) / 10)) if len(texts) > len(held_out) else 0
        for index, name in enumerate(held_out):
            sides |= dict.fromkeys(texts[index * share :][:share], name)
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
