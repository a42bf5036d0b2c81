"""A baseline for the classifiers: TF-IDF with logistic regression, on a public corpus.

`python -m benchmarks.tfidf [CORPUS]` prints CSV: scikit-learn's defaults, and the best of eight
settings on the validation split.
"""

import argparse
from itertools import product
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import Pipeline, make_pipeline

from domain_mask.corpus.readers import PUBLIC, Labelled, read_public

GRID: dict[str, list[Any]] = {
    "tfidfvectorizer__ngram_range": [(1, 1), (1, 2)],
    "logisticregression__class_weight": [None, "balanced"],
    "logisticregression__C": [1, 10],
}


def pipeline() -> Pipeline:
    return make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=1000))


def _fit(examples: list[Labelled], settings: tuple[object, ...]) -> Pipeline:
    model = pipeline().set_params(**dict(zip(GRID, settings, strict=True)))
    return model.fit([e.text for e in examples], [e.label for e in examples])


def f1(model: Pipeline, examples: list[Labelled]) -> float:
    predicted = model.predict([e.text for e in examples])
    return 100 * f1_score([e.label for e in examples], predicted, average="macro")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", choices=PUBLIC, default="acl-arc")
    corpus = parser.parse_args().corpus
    train, validation, test = (read_public(corpus, s) for s in ("train", "validation", "test"))
    models = {settings: _fit(train, settings) for settings in product(*GRID.values())}
    best = max(models, key=lambda settings: f1(models[settings], validation))
    print("condition,longest_ngram,class_weight,c,f1,validation_f1")
    for name, settings in (("defaults", next(iter(models))), ("tuned", best)):
        scores = (f"{f1(models[settings], split):.4f}" for split in (test, validation))
        (_, longest), *rest = settings
        print(name, longest, *rest, *scores, sep=",")


if __name__ == "__main__":
    main()
