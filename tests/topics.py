"""Made-up rows whose labels follow from their words."""

import random

import numpy as np

WORDS = {"fruit": "apple pear plum fig", "tool": "saw drill file axe", "bird": "owl wren crow jay"}
FILLER = "the a of this that was it with very some old new".split()


def text_about(*topics, draw, filler=4):
    words = [draw.choice(WORDS[topic].split()) for topic in topics for _ in range(2)]
    return " ".join([*draw.choices(FILLER, k=filler), *words])


def examples(count, seed=0, **options):
    draw = random.Random(seed)
    topics = [list(WORDS)[number % 3] for number in range(count)]
    return [{"text": text_about(t, draw=draw, **options), "label": t} for t in topics]


def columns(rows):
    return [row["text"] for row in rows], [row["label"] for row in rows]


def meaning(_, items):
    """In place of an encoder: each text's words and name of each topic, and a little noise."""
    kinds = [[topic, *words.split()] for topic, words in WORDS.items()] + [["car", "bus"], ["雨"]]
    counts = [[sum(word in item.text for word in own) for own in kinds] for item in items]
    noise = [[random.Random(f"{n} {item.text}").gauss(0, 0.1) for n in range(9)] for item in items]
    vectors = np.hstack([counts, noise], dtype="f")
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
