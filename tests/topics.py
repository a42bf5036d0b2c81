"""Made-up rows whose labels follow from their words."""

import random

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
