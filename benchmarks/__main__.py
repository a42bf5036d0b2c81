"""`make bench`."""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from scipy.stats import spearmanr

from benchmarks import classify, counts, few_shot, real_sizes, score, start
from benchmarks.peers import peer_python
from benchmarks.race import Side, race, summary
from domain_mask.corpus.readers import PUBLIC, SAMPLES, read_labelled, read_public
from domain_mask.model.tokens import find_model
from rolemask_common.modeling import hardware
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.modeling.segmenter import segmenter
from rolemask_common.storage.files import write_json_lines
from srl_decoder.corpus.readers import read_records
from srl_decoder.corpus.splits import first_sentences, split_records, text_hash

Row = dict[str, Any]

# Our side, the baseline, rounds, how closely the two must agree, and the ratio to reach.
RACES = {
    "srl-epoch": ("srl.epoch", "srl.plain_epoch", 2, 1e-3, 10),
    "srl-table": ("srl.table", "srl.plain_table", 2, 5e-3, 5),
    "crf-loss": ("crf.loss", "crf.plain_loss", 5, 1e-3, 4),
    "crf-decode": ("crf.decode", "crf.plain_decode", 5, 0, 2),
    "tartan-step": ("tartan.step", "tartan.plain_step", 2, 5e-3, 2.5),
    "label": ("srl.label", "srl.plain_label", 2, 0, 2),
    "labeller": ("labeller.ours", "labeller.in_floating_point", 3, 0.03, 1.2),
}
NAMES = [*RACES, "score", "growth", "rates", "counts", "start"]
ON_REQUEST = ["setfit"]
"""SetFit needs hours on two cores."""
SPACINGS = (6, 8, 12)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES + ON_REQUEST)}"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON line for each")
    parser.add_argument("--device", help="cpu or cuda (default: a GPU if there is one)")
    parser.add_argument("--labeller", help="a trained model (default: the one that ships)")
    parser.add_argument(
        "--real-sizes",
        action="store_true",
        help="random-weight models with the shapes of OpenCALM-7B and roberta-base",
    )
    parser.add_argument("--decoder", help="one decoder in place of SmolLM2-135M and pythia-70m")
    parser.add_argument("--encoder", default="distilbert/distilroberta-base")
    parser.add_argument("--layers", type=int, help="give those models this many layers")
    parser.add_argument("--sample-data", action="store_true", help="download no corpus")
    parser.add_argument(
        "--setfit-iterations",
        type=int,
        default=20,
        help="pairs of each kind that SetFit draws for an example (default: its paper's 20)",
    )
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - {*NAMES, *ON_REQUEST}:
        parser.error(f"no benchmark is called {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        settings = _settings(options, Path(scratch))
        for name in options.names or NAMES:
            for row in _run(name, settings):
                print(json.dumps(row) if options.json else _line(row), flush=True)


def _settings(options: argparse.Namespace, scratch: Path) -> Row:
    device = hardware.pick_device(options.device)
    records = read_records("sample" if options.sample_data else "keyaki")
    records.sort(key=lambda record: text_hash(record.text))
    short = first_sentences(records, 1500, lambda record: len(segmenter()(record.text)) <= 40)
    for name, part in (("records", short), ("unfiltered", records[:1000])):
        write_json_lines(scratch / f"{name}.jsonl", (record.to_json() for record in part))
    corpus = "sample" if options.sample_data else "acl-arc"
    labelled = (
        read_public(corpus, "train")
        if corpus in PUBLIC
        else read_labelled(SAMPLES / "citations.jsonl")
    )
    texts = sorted({example.text for example in labelled})
    drawn = random.Random(0).sample(texts, 20)
    settings = {
        "device": device.type,
        "half": hardware.suited_precision(device) != "32-true",
        "scratch": str(scratch),
        "records": str(scratch / "records.jsonl"),
        "unfiltered": str(scratch / "unfiltered.jsonl"),
        "available": len(split_records(short, "sentence")["train"]),
        "texts": corpus,
        "sentences": [drawn[:10], drawn[10:]],
        "labeller": options.labeller,
        "decoder": options.decoder or "HuggingFaceTB/SmolLM2-135M-Instruct",
        "small_decoder": options.decoder or "EleutherAI/pythia-70m",
        "encoder": options.encoder,
        "setfit_iterations": options.setfit_iterations,
    }
    if options.real_sizes:
        japanese = [record.text for record in records]
        depth = {"num_hidden_layers": options.layers} if options.layers else {}
        for key, family, shape, lines in (
            ("decoder", "gpt_neox", real_sizes.OPEN_CALM_7B, japanese),
            ("encoder", "roberta", real_sizes.ROBERTA_BASE, texts),
        ):
            tokenizer = real_sizes.train_tokenizer(family, lines)
            settings[key] = real_sizes.build(
                family, shape | depth, tokenizer, scratch / family, device.type
            )
        settings["small_decoder"] = settings["decoder"]
        torch.cuda.empty_cache()
    print(json.dumps(hardware.describe(device)), file=sys.stderr)
    return settings


def _run(name: str, settings: Row) -> Iterator[Row]:
    if name in RACES:
        first, second, rounds, tolerance, reach = RACES[name]
        settings = settings | {"rounds": rounds}
        if settings["half"] and first.startswith("srl."):
            tolerance = 0.25 if name == "label" else 0.05
        with Side.start(first, settings) as ours, Side.start(second, settings) as baseline:
            yield {"name": name, **race(ours, baseline, rounds, tolerance), "reach": reach}
    elif name == "score":
        yield from _scores(settings)
    elif name == "growth":
        tenth = min(192, settings["available"] // 10)
        small, large = (_alone("scaling.growth", settings | {"count": n * tenth}) for n in (1, 10))
        for index, part in enumerate(("cache", "epoch", "memory")):
            unit = 1e6 if part == "memory" else 1
            values = [round(side[index] / unit, 1) for side in (small, large)]
            ratio = round(large[index] / small[index], 2)
            yield {
                "name": f"growth-{part}",
                "ratio": ratio,
                "mb" if index == 2 else "seconds": values,
            }
        yield from classify.rows(Path(settings["scratch"]))
    elif name == "setfit":
        yield _against_setfit(settings)
    elif name == "start":
        yield from start.rows(settings)
    elif name == "counts":
        yield from counts.rows(settings)
    elif name == "rates":
        product, *passes = _alone("scaling.rates", settings)
        for part, rate in zip(("score", "cache"), passes, strict=True):
            yield {
                "name": f"rate-{part}",
                "ratio": round(rate / product, 2),
                "gflops": [round(rate), round(product)],
            }


def _alone(name: str, settings: Row) -> list[float]:
    with Side.start(name, settings) as side:
        return side.run(0)


def _against_setfit(settings: Row) -> Row:
    folder, body = Path(settings["scratch"], "few-shot"), resolve(few_shot.BODY)
    few_shot.write_sample(folder)
    body.fetch_weights()
    settings = settings | {"few_shot": str(folder), "setfit_body": body.name}
    python = peer_python(Path(sys.prefix) / "setfit", few_shot.SETFIT)
    with (
        Side.start("few_shot.ours", settings) as ours,
        Side.start("few_shot.setfit", settings, python) as baseline,
    ):
        scores = [side.run(0)[0] for side in (ours, baseline)]
    return {
        "name": "setfit",
        **summary(ours, baseline),
        "f1": scores,
        "iterations": settings["setfit_iterations"],
    }


def _scores(settings: Row) -> Iterator[Row]:
    model = find_model(settings["encoder"])
    model.fetch_weights()
    settings = settings | {"encoder_folder": str(model.folder)}
    python = score.minicons_python(Path(sys.prefix) / "minicons")
    rounds = len(settings["sentences"])
    with (
        Side.start("score.ours", settings) as ours,
        Side.start("score.minicons", settings, python) as baseline,
    ):
        yield {"name": "score", **race(ours, baseline, rounds, 1e-3), "reach": 2}
    exact = [value for values in ours.values for value in values]
    for spacing in SPACINGS:
        with Side.start("score.ours", settings | {"spacing": spacing}) as side:
            values = [value for number in range(rounds) for value in side.run(number)]
        correlation = round(float(spearmanr(exact, values).statistic), 4)
        yield {
            "name": f"score-spacing-{spacing}",
            **summary(side, baseline),
            "spearman": correlation,
        }


def _line(row: Row) -> str:
    def shown(key: str, value: object) -> str:
        joint = " to " if key == "spread" else " / "
        return f"{key} {joint.join(map(str, value)) if isinstance(value, list) else value}"

    rest = ", ".join(
        shown(key, value) for key, value in row.items() if key not in ("name", "ratio")
    )
    ratio = "" if row["ratio"] is None else f"{row['ratio']:.2f}×"
    return f"{row['name']:<22}{ratio:>8}  {rest}"


if __name__ == "__main__":
    main()
