"""From an inbox with no labels to production, on Banking77.

`python -m benchmarks.inbox STUDY FOLDER` prints CSV, with a row for each condition and draw.
`rounds` also draws its curve in FOLDER. Settings are chosen with `--validation`.
"""

import argparse
import csv
import sys
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

import numpy as np
from matplotlib.axes import Axes

from domain_mask import Classifier, evaluate, suggest, topics, train
from domain_mask.auto.models import vectors_of
from domain_mask.corpus.items import Item
from domain_mask.corpus.readers import Labelled, classes_of, read_public
from domain_mask.corpus.splits import draw_by_class, same_text
from domain_mask.inference.opening import open_model
from rolemask_common.config.seeds import derive, generator, parse_seeds
from rolemask_common.reporting.document import Figure
from rolemask_common.storage.files import read_json

INBOX, VALIDATION = 9000, 2000
FIRST, A_ROUND, ROUNDS = 154, 77, 3
OLD, NEW, OF_A_NEW_CLASS = 3000, 1000, 30
MINUTES, ANSWER_AT = 60, 0.95

Figures = Iterator[tuple[str, dict[str, float]]]


@dataclass
class Draw:
    """`inbox` is shuffled."""

    seed: int
    folder: Path
    encoders: list[str] | None
    inbox: list[Labelled]
    test: list[Labelled]

    def train(self, name: str, rows: Sequence[Labelled], **options: Any) -> Classifier:
        """The states are cached, since every model reads the same test texts."""
        output = self.folder / f"{name}-{self.seed}"
        options |= {"output": output, "minutes": MINUTES, "encoders": self.encoders}
        with redirect_stdout(sys.stderr):
            train(_texts(rows), [row.label for row in rows], **options)
        return Classifier(open_model(output, None, None, windows=True, cache=True))

    def scores(self, model: Classifier) -> dict[str, float]:
        (found,) = evaluate(_texts(self.test), [row.label for row in self.test], model)["models"]
        scores = {"accuracy": found["accuracy"]}
        if "answered" in found:
            scores["answered"] = 100 * found["answered"] / found["rows"]
        if found.get("answered"):
            scores["answers_right"] = 100 * found["answered_right"] / found["answered"]
        return scores


def names(draw: Draw) -> Figures:
    classes = classes_of(draw.inbox)
    yield "names", draw.scores(draw.train("names", [], classes=classes))
    model = draw.train("names", [], classes=classes, unlabelled=_texts(draw.inbox))
    yield "names and unlabelled", draw.scores(model)


def first(draw: Draw) -> Figures:
    places = suggest(_texts(draw.inbox), FIRST)
    chosen = draw.train("chosen", [draw.inbox[place] for place in places], picked=places.picked)
    yield f"{FIRST} chosen", draw.scores(chosen)
    yield f"{FIRST} random", draw.scores(draw.train("random", draw.inbox[:FIRST]))


def rounds(draw: Draw) -> Figures:
    """Only the last model learns from the unlabelled texts too."""
    texts, places, picked = _texts(draw.inbox), list[int](), list[str]()

    def trained(**options: Any) -> tuple[Classifier, dict[str, float]]:
        rows = [draw.inbox[place] for place in places]
        model = draw.train("rounds", rows, picked=picked, answer_at=ANSWER_AT, **options)
        told = read_json(draw.folder / f"rounds-{draw.seed}/train.json")["history"][-1]
        if "accuracy" in told:
            told["reported"] = told.pop("accuracy")
        return model, draw.scores(model) | told

    choose = partial(suggest, texts, FIRST)
    for _ in range(ROUNDS + 1):
        more = choose()
        places += more
        picked += more.picked
        model, figures = trained()
        yield f"{len(places)} labels", figures
        choose = partial(model.suggest, texts, A_ROUND)
    yield f"{len(places)} labels and unlabelled", trained(unlabelled=texts)[1]


def answers(draw: Draw) -> Figures:
    rows = draw_by_class(draw.inbox, 10, 1, draw.seed)[0]
    yield "10 labels a class", draw.scores(draw.train("ten", rows, answer_at=ANSWER_AT))


def new_topics(draw: Draw) -> Figures:
    """A topic is the new class if most of its texts are. Any other is a false alarm."""
    sizes = defaultdict(list)
    for row in draw.inbox:
        sizes[row.label].append(row.text)
    label = generator(draw.seed, "class").choice(
        sorted(k for k, v in sizes.items() if len(v) >= OF_A_NEW_CLASS)
    )
    usual = [row.text for row in draw.inbox if row.label != label]
    mixed = sizes[label][:OF_A_NEW_CLASS] + usual[OF_A_NEW_CLASS:NEW]
    for count in (OLD, 500):
        since = partial(topics, since=usual[NEW : NEW + count])
        shares = [np.mean(np.array(topic.places) < OF_A_NEW_CLASS) for topic in since(mixed)]
        found, alarm = max(shares, default=0) > 0.5, bool(since(usual[:NEW]))
        yield f"{count} old texts", {"found": 100.0 * bool(found), "false_alarm": 100 * alarm}


def growth(draw: Draw) -> Figures:
    """All but the encoder, whose time is in proportion to the texts. The time is the processor's.

    Banking77 is too small, so each text gets a number, and its vector gets noise.
    """
    real = vectors_of([row.item for row in draw.inbox], None, None)

    def made_up(items: Sequence[Item], *_: object) -> np.ndarray:
        vectors = real[[int(item.text.split()[-1]) % len(real) for item in items]]
        return vectors + 0.03 * generator("noise").standard_normal(vectors.shape, "f")

    for count in (10_000, 100_000):
        texts = [f"{draw.inbox[n % len(real)].text} {n}" for n in range(count + count // 2)]
        for name, old in (("topics", None), ("topics --since", texts[count:])):
            with patch("domain_mask.inference.exploring.vectors_of", made_up):
                started = time.process_time()
                topics(texts[:count], since=old)
                seconds = time.process_time() - started
                tracemalloc.start()
                topics(texts[:count], since=old)
            yield (
                f"{name} on {count}",
                {"seconds": seconds, "mb": tracemalloc.get_traced_memory()[1] / 1e6},
            )
            tracemalloc.stop()


def curve(figures: dict[str, list[dict[str, float]]]) -> Figure:
    """From `rounds`' conditions, whose names begin with their numbers of labels."""

    def draw(axes: Axes) -> None:
        labels = {
            int(name.split()[0]): draws
            for name, draws in figures.items()
            if name.endswith(" labels")
        }
        true = [mean(one["accuracy"] for one in draws) for draws in labels.values()]
        axes.plot(list(labels), true, "o-", label="on the test split")
        told = {count: draws for count, draws in labels.items() if "reported" in draws[0]}
        low, middle, high = (
            [mean(one[key] for one in draws) for draws in told.values()]
            for key in ("low", "reported", "high")
        )
        axes.plot(list(told), middle, "o--", color="C1", label="in the report, with its interval")
        axes.fill_between(list(told), low, high, color="C1", alpha=0.15, linewidth=0)
        axes.set(xlabel="labels", ylabel="accuracy, %", xticks=list(labels))
        axes.legend(frameon=False, loc="lower right")

    return Figure("rounds", "Accuracy by the number of labels", draw)


def _texts(rows: Sequence[Labelled]) -> list[str]:
    return [row.text for row in rows]


ANSWERS = ["accuracy", "answered", "answers_right"]
STUDIES: dict[str, tuple[Callable[[Draw], Figures], list[str]]] = {
    "names": (names, ["accuracy"]),
    "first": (first, ["accuracy"]),
    "rounds": (rounds, [*ANSWERS, "reported", "low", "high"]),
    "answers": (answers, ANSWERS),
    "new-topics": (new_topics, ["found", "false_alarm"]),
    "growth": (growth, ["seconds", "mb"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("folder", type=Path, help="a new one, for the models")
    parser.add_argument("--seeds", type=parse_seeds, default="0-4")
    parser.add_argument("--encoders", nargs="+", metavar="NAME", help="for train")
    parser.add_argument("--validation", action="store_true", help="score on training rows")
    options = parser.parse_args()
    (study, columns), figures = STUDIES[options.study], defaultdict(list)
    training, test = (read_public("banking77", split) for split in ("train", "test"))
    if options.validation:
        test = draw_by_class(training, VALIDATION // 77, 1, 0)[0]
    tested = {same_text(row.text) for row in test}
    training = [row for row in training if same_text(row.text) not in tested]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["condition", "seed", *columns])
    for seed in options.seeds:
        inbox = [training[n] for n in generator(seed, "inbox").permutation(len(training))[:INBOX]]
        draw = Draw(seed, options.folder, options.encoders, inbox, test)
        # suggest goes by the texts' hashes, so every draw would get the same random texts.
        with patch("domain_mask.linear.familiarity.derive", partial(derive, seed)):
            for condition, found in study(draw):
                cells = (f"{found[name]:.2f}" if name in found else "" for name in columns)
                writer.writerow([condition, seed, *cells])
                sys.stdout.flush()
                figures[condition].append(found)
    if study is rounds:
        curve(figures).save(options.folder)


if __name__ == "__main__":
    main()
