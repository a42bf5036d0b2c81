"""`train` against tuned TF-IDF and against each frozen encoder alone, on the test split.

`python -m benchmarks.train DATA FOLDER` prints CSV. A `train` that has ended there is not repeated.
"""

import argparse
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from sklearn.model_selection import GridSearchCV

from benchmarks import few_shot, tfidf
from domain_mask.auto.candidates import load_candidates
from domain_mask.auto.combining import Combination
from domain_mask.corpus.readers import Labelled, read_labelled, read_public
from domain_mask.linear.embedding_in_torch import TorchEmbedder
from domain_mask.linear.pool import Pool, as_table
from domain_mask.linear.scoring import score
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.storage.files import read_json, write_json_lines

MINUTES = {"acl-arc": 20, "acl-arc-400": 10, "scierc": 30, "banking77-10": 10}


def _write_splits(data: str, folder: Path) -> None:
    if data == "banking77-10":
        few_shot.write_sample(folder)
        return
    corpus = data.removesuffix("-400")
    train, validation, test = (read_public(corpus, s) for s in ("train", "validation", "test"))
    pooled = train + validation if data == corpus else random.Random(0).sample(train, 400)
    for name, rows in (("train", pooled), ("test", test)):
        lines = ({"text": row.text, "label": row.label} for row in rows)
        write_json_lines(folder / f"{name}.jsonl", lines)


def _tuned_tfidf(train: list[Labelled], test: list[Labelled]) -> float:
    search = GridSearchCV(tfidf.pipeline(), tfidf.GRID, scoring="f1_macro")
    return tfidf.f1(search.fit([e.text for e in train], [e.label for e in train]), test)


def _encoders(output: Path, train: list[Labelled], test: list[Labelled]) -> Iterator[float]:
    pool = Pool.of(train)
    for one in load_candidates(output / "candidates").values():
        if one.about["kind"] == "encoder":
            embedder = TorchEmbedder.described(one.about, pool.shape, Runtime())
            scores = embedder.scores([row.item for row in test], one.arrays["weights"])
            scores += one.arrays["bias"]
            alone = Combination.of([one], pool, "f1")
            odds = alone.decision.probabilities(alone.weights[one.name] * scores + alone.bias)
            yield score(as_table(test, pool.labels), alone.decision.choose(odds), "f1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=MINUTES)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    data, folder = options.data, options.folder
    _write_splits(data, folder)
    files, output = [folder / "train.jsonl", folder / "test.jsonl"], folder / "out"
    if not (output / "report.html").exists():
        flags = [files[0], "--test", files[1], "--minutes", MINUTES[data], "--output", output]
        command = [sys.executable, "-m", "domain_mask", "train", *map(str, flags)]
        subprocess.run(command, check=True, stdout=sys.stderr)
    result, (train, test) = read_json(output / "train.json"), map(read_labelled, files)
    scores = {entry["name"]: entry for entry in result["scores"]}
    held_out, blend = scores["the blend"], scores["the blend, on the test split"]
    figures = {
        "f1": blend["f1"],
        "margin": blend["margin"],
        "tuned_tfidf_f1": _tuned_tfidf(train, test),
        "best_encoder_f1": max(_encoders(output, train, test)),
        "held_out_f1": held_out["f1"],
        "minutes": result["seconds"] / 60,
    }
    print("data", *figures, sep=",")
    print(data, *(f"{value:.2f}" for value in figures.values()), sep=",")


if __name__ == "__main__":
    main()
