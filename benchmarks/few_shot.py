"""`train` against SetFit, on ten examples of each class of Banking77.

Each side trains, predicts the test split and gives its macro-F1. SetFit runs in its own
environment, so this module imports neither side at the top. `python -m benchmarks.few_shot DIR`
writes the two files alone.
"""

import json
import os
import random
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

SETFIT = ["setfit==1.2.0", "transformers<5"]
BODY = "sentence-transformers/all-mpnet-base-v2"
EXAMPLES_A_CLASS = 10


def write_sample(folder: Path) -> None:
    from domain_mask.corpus.readers import read_labelled
    from rolemask_common.storage.downloads import fetch_corpus
    from rolemask_common.storage.files import write_json_lines

    for path in fetch_corpus("banking77"):
        rows = read_labelled(path, label_column="category")
        if path.stem == "train":
            random.Random(0).shuffle(rows)
            by_class = ([r for r in rows if r.label == c] for c in sorted({r.label for r in rows}))
            rows = [row for own in by_class for row in own[:EXAMPLES_A_CLASS]]
        lines = ({"text": row.text, "label": row.label} for row in rows)
        write_json_lines(folder / f"{path.stem}.jsonl", lines)


def ours(settings: dict[str, Any]) -> Callable[[int], list[float]]:
    from domain_mask.cli import main

    folder = Path(settings["few_shot"])
    os.environ["ROLEMASK_CACHE"] = str(folder / "cache")

    def run(_: int) -> list[float]:
        files = [
            folder / "train.jsonl",
            "--test",
            folder / "test.jsonl",
            "--output",
            folder / "out",
        ]
        with redirect_stdout(sys.stderr):
            main(["train", *map(str, files), "--device", settings["device"]])
        return [json.loads((folder / "out/train.json").read_bytes())["scores"][-1]["f1"]]

    return run


def setfit(settings: dict[str, Any]) -> Callable[[int], list[float]]:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments
    from sklearn.metrics import f1_score

    folder = Path(settings["few_shot"])
    train, test = (
        Dataset.from_list(list(map(json.loads, (folder / name).read_bytes().splitlines())))
        for name in ("train.jsonl", "test.jsonl")
    )

    def run(_: int) -> list[float]:
        model = SetFitModel.from_pretrained(settings["setfit_body"], device=settings["device"])
        # The library's default would make 600,000 pairs.
        arguments = TrainingArguments(
            output_dir=str(folder / "setfit"),
            num_iterations=settings["setfit_iterations"],
            save_strategy="no",
            report_to="none",
        )
        Trainer(model=model, args=arguments, train_dataset=train).train()
        predicted = model.predict(list(test["text"]))
        return [round(100 * f1_score(list(test["label"]), predicted, average="macro"), 2)]

    return run


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]))
