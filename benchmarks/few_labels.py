"""`train` with few labels on Banking77: unlabelled texts, `suggest`, and unfamiliar texts.

`python -m benchmarks.few_labels STUDY FOLDER` prints CSV, with a row for each condition and draw.
`suggest` also draws its curve in FOLDER.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from matplotlib.axes import Axes

from domain_mask import Classifier, train
from domain_mask.corpus.readers import Labelled, read_public
from domain_mask.corpus.splits import draw_by_class, same_text
from domain_mask.inference.opening import open_model
from rolemask_common.config.seeds import generator, parse_seeds
from rolemask_common.reporting.document import Figure

MINUTES = 15
ROUNDS = 3
KNOWN_CLASSES = 20

Figures = Iterator[tuple[str, float]]


@dataclass
class Draw:
    seed: int
    folder: Path
    training: list[Labelled]
    test: list[Labelled]

    def labels(self, count: int) -> list[Labelled]:
        return draw_by_class(self.training, count, 1, self.seed)[0]

    def train(
        self, name: str, rows: Sequence[Labelled], unlabelled: Sequence[str] = ()
    ) -> Classifier:
        """The states are cached, since every model reads the same test texts."""
        output = self.folder / f"{name}-{self.seed}"
        labels = [row.label for row in rows]
        with redirect_stdout(sys.stderr):
            train(_texts(rows), labels, unlabelled=unlabelled, output=output, minutes=MINUTES)
        return Classifier(open_model(output, None, None, windows=True, cache=True))

    def accuracy(self, classifier: Classifier) -> float:
        pairs = zip(classifier(_texts(self.test)), self.test, strict=True)
        return 100 * mean(found.label == row.label for found, row in pairs)


def unlabelled(draw: Draw) -> Figures:
    """The unlabelled texts are the rest of the training split, less any that the test split has."""
    tested = {same_text(row.text) for row in draw.test}
    texts = [text for text in _texts(draw.training) if same_text(text) not in tested]
    for count in (5, 10):
        rows = draw.labels(count)
        yield f"{count} labels", draw.accuracy(draw.train(f"{count}", rows))
        yield f"{count} labels and unlabelled", draw.accuracy(draw.train(f"{count}", rows, texts))


def suggest(draw: Draw) -> Figures:
    """From two labels a class, each round adds as many as there are classes."""
    start = draw.labels(2)
    rows, count, classifier = start, len(start) // 2, draw.train("suggest", start)
    yield f"{len(rows)} at the start", draw.accuracy(classifier)
    taken = set(_texts(start))
    rest = [row for row in draw.training if row.text not in taken]
    shuffled = [rest[n] for n in generator(draw.seed, "random labels").permutation(len(rest))]
    for done in range(1, ROUNDS + 1):
        rows = rows + [
            rest[place] for place in classifier.suggest(_texts(rest), count, at_random=0)
        ]
        classifier = draw.train("suggest", rows)
        yield f"{len(rows)} by suggest", draw.accuracy(classifier)
        random = start + shuffled[: done * count]
        yield f"{len(random)} at random", draw.accuracy(draw.train("random", random))


def unfamiliar(draw: Draw) -> Figures:
    classes = sorted({row.label for row in draw.training})
    known = set(generator(draw.seed, "classes").choice(classes, KNOWN_CLASSES, replace=False))
    classifier = draw.train("known", [row for row in draw.labels(10) if row.label in known])
    tests = {
        "own classes": [row for row in draw.test if row.label in known],
        "other classes": [row for row in draw.test if row.label not in known],
        "ACL-ARC": read_public("acl-arc", "test"),
    }
    for name, rows in tests.items():
        yield name, 100 * mean(bool(found.unfamiliar) for found in classifier(_texts(rows)))


def curve(accuracies: dict[str, list[float]]) -> Figure:
    """From each of `suggest`'s conditions, whose name begins with its number of labels."""

    def draw(axes: Axes) -> None:
        for way in ("by suggest", "at random"):
            own = [name for name in accuracies if name.endswith((way, "at the start"))]
            labels = [int(name.split()[0]) for name in own]
            axes.plot(labels, [mean(accuracies[name]) for name in own], "o-", label=way)
        axes.set(xlabel="labels", ylabel="accuracy, %", xticks=labels)
        axes.legend(frameon=False)

    return Figure("suggest", "Accuracy by the number of labels", draw)


def _texts(rows: Sequence[Labelled]) -> list[str]:
    return [row.text for row in rows]


STUDIES: dict[str, tuple[Callable[[Draw], Figures], str]] = {
    "unlabelled": (unlabelled, "accuracy"),
    "suggest": (suggest, "accuracy"),
    "unfamiliar": (unfamiliar, "unfamiliar"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("folder", type=Path, help="a new one, for the models")
    parser.add_argument("--seeds", type=parse_seeds, default="0-4")
    options = parser.parse_args()
    study, figure = STUDIES[options.study]
    splits = [read_public("banking77", split) for split in ("train", "test")]
    print("condition", "seed", figure, sep=",")
    values = defaultdict(list)
    for seed in options.seeds:
        for condition, value in study(Draw(seed, options.folder, *splits)):
            print(condition, seed, f"{value:.2f}", sep=",", flush=True)
            values[condition].append(value)
    if study is suggest:
        curve(values).save(options.folder)


if __name__ == "__main__":
    main()
