"""A yardstick for the classifiers: TF-IDF with logistic regression, on a public corpus.

`python -m benchmarks.tfidf [CORPUS]` prints CSV: scikit-learn's defaults, and the best of eight
settings on the validation split.
"""

import argparse
from itertools import product

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import Pipeline, make_pipeline

from domain_mask.corpus.readers import PUBLIC, Labelled, read_public


def _fit(examples: list[Labelled], words: int, weights: str | None, c: float) -> Pipeline:
    model = make_pipeline(
        TfidfVectorizer(ngram_range=(1, words)),
        LogisticRegression(C=c, class_weight=weights, max_iter=1000),
    )
    return model.fit([e.text for e in examples], [e.label for e in examples])


def _f1(model: Pipeline, examples: list[Labelled]) -> float:
    predicted = model.predict([e.text for e in examples])
    return 100 * f1_score([e.label for e in examples], predicted, average="macro")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", choices=PUBLIC, default="acl-arc")
    corpus = parser.parse_args().corpus
    train, validation, test = (read_public(corpus, s) for s in ("train", "validation", "test"))
    models = {s: _fit(train, *s) for s in product((1, 2), (None, "balanced"), (1, 10))}
    best = max(models, key=lambda settings: _f1(models[settings], validation))
    print("condition,longest_ngram,class_weight,c,f1,validation_f1")
    for name, settings in (("defaults", (1, None, 1)), ("tuned", best)):
        scores = (f"{_f1(models[settings], split):.4f}" for split in (test, validation))
        print(name, *settings, *scores, sep=",")


if __name__ == "__main__":
    main()
