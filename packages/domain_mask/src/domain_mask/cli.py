"""The domain-mask command."""

import argparse
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, get_args

from domain_mask.corpus.readers import read_labelled
from domain_mask.masks.passes import Variant
from rolemask_common.commands import (
    Commands,
    add_model_options,
    add_sweep_options,
    positive,
    run_sweep,
)
from rolemask_common.errors import note, printable
from rolemask_common.program import Program
from rolemask_common.storage.files import json_line
from rolemask_common.storage.tables import Text
from rolemask_common.text_commands import (
    Answers,
    add_table_options,
    add_text_options,
    dialect_of,
    error_result,
    open_texts,
)

if TYPE_CHECKING:
    from domain_mask.inference.classifier import Prediction
    from domain_mask.inference.scorer import ScoredText
    from domain_mask.training.pipeline import MaskPipeline
    from rolemask_common.reporting.report import Layout


def _pipeline() -> "type[MaskPipeline]":
    from domain_mask.training.pipeline import MaskPipeline

    return MaskPipeline


def _layout() -> "Layout":
    from domain_mask.report import LAYOUT

    return LAYOUT


PROGRAM = Program(
    "domain-mask",
    "Domain adaptation while fine-tuning, by masking what the pretrained model predicts worst.",
    _pipeline,
    _layout,
)

_CHUNK_CHARACTERS = 200_000

ResultT = TypeVar("ResultT", "ScoredText", "Prediction")


def main(argv: Sequence[str] | None = None) -> int:
    commands = Commands(PROGRAM)

    score = commands.add("score", "print each token's log-probability and mask probability", _score)
    score.add_argument("--model", required=True, metavar="NAME", help="a hub name or folder")
    score.add_argument("--variant", choices=get_args(Variant), default="word-l2r")
    score.add_argument("--mean", type=float, default=0.15, help="the mean mask probability")
    score.add_argument(
        "--protect",
        action="append",
        default=[],
        metavar="TEXT",
        help="never mask this; may be repeated",
    )
    score.add_argument(
        "--spacing",
        type=positive,
        metavar="WORDS",
        help="approximate, by masking words this far apart together",
    )
    score.add_argument("--max-length", type=positive, help="in tokens (default: the model's)")
    score.add_argument("--format", choices=("json", "text", "html"), default="json")
    score.add_argument("--device", help="cpu or cuda (default: a GPU if there is one)")

    classify = commands.add("classify", "print each text's label and probabilities", _classify)
    classify.add_argument("--model", required=True, metavar="DIR", help="a model folder")
    add_model_options(classify)

    for parser in (score, classify):
        add_text_options(parser)

    convert = commands.add("convert", "print a labelled file as it is read", _convert)
    summary = "compare plain fine-tuning, random masking and plt masking on a labelled file"
    compare = commands.add("compare", summary, _compare, overrides=True)
    for parser in (convert, compare):
        parser.add_argument("file", metavar="FILE", help="CSV, TSV, .xlsx or JSON")
        parser.add_argument("--text-column", default="text")
        parser.add_argument("--label-column", default="label")
        add_table_options(parser)
    compare.add_argument("--validation", metavar="FILE", help="default: a tenth of FILE")
    compare.add_argument("--test", metavar="FILE", help="default: a tenth of FILE")
    compare.add_argument("--model", metavar="NAME", help="the pretrained model")
    add_sweep_options(compare)

    export = commands.add("export", "write a model as a plain transformers folder", _export)
    export.add_argument("folder", metavar="DIR", help="a model folder")
    export.add_argument("--output", required=True, type=Path, metavar="FOLDER")
    export.add_argument("--backbone", help="the backbone's new name or folder, if it has moved")
    return commands.main(argv)


def _answers(
    options: argparse.Namespace, texts: Iterator[Text], model: Callable[[list[str]], list[ResultT]]
) -> Answers[ResultT]:
    return Answers(options, texts, lambda some: model([t.text for t in some]), _CHUNK_CHARACTERS)


def _counting_cuts(answers: Answers[ResultT]) -> Iterator[tuple[Text, ResultT | None]]:
    """Say at the end how many texts were cut."""
    cut: list[str] = []
    for text, result in answers:
        if result and result.cut:
            cut.append(text.origin)
        yield text, result
    if cut:
        note(f"{len(cut):,} texts were cut at the length limit. The first: {cut[0]}")


def _print_json(answers: Answers[ResultT]) -> None:
    for text, result in _counting_cuts(answers):
        print(json_line(text.kept | vars(result) if result else error_result(text)), flush=True)


def _score(options: argparse.Namespace) -> int:
    texts = open_texts(options, ("tokens", "log_probs", "mask_probs", "offsets", "cut"))

    from domain_mask.inference.scorer import Scorer
    from domain_mask.masks.heat import heat_pieces, legend
    from rolemask_common.reporting.document import Document, Sentences

    names = ("variant", "mean", "protect", "spacing", "max_length", "device")
    scorer = Scorer(options.model, **{name: getattr(options, name) for name in names})
    answers = _answers(options, texts, scorer)
    scored = (result for _, result in _counting_cuts(answers) if result)
    coloured = (heat_pieces(s.text, s.offsets, s.mask_probs, options.mean) for s in scored)
    if options.format == "html":
        part = Sentences("", list(coloured), legend(options.mean))
        print(Document(f"Mask probabilities under {options.model}", [part]).html(), end="")
    elif options.format == "text":
        from rich.console import Console
        from rich.text import Text as Styled

        console = Console(force_terminal=True, color_system="256", soft_wrap=True)
        for pieces in coloured:
            styles = ("black on rgb({},{},{})".format(*p.colour) if p.hint else "" for p in pieces)
            console.print(
                Styled.assemble(*zip((printable(p.text) for p in pieces), styles, strict=True))
            )
    else:
        _print_json(answers)
    return answers.status


def _classify(options: argparse.Namespace) -> int:
    texts = open_texts(options, ("label", "probabilities", "cut"))

    from domain_mask.inference.classifier import Classifier

    classifier = Classifier.load(options.model, backbone=options.backbone, device=options.device)
    answers = _answers(options, texts, classifier)
    _print_json(answers)
    return answers.status


def _convert(options: argparse.Namespace) -> None:
    examples = read_labelled(
        options.file, options.text_column, options.label_column, dialect_of(options)
    )
    for example in examples:
        print(json_line({"text": example.text, "label": example.label}))
    counts = Counter(example.label for example in examples)
    classes = ", ".join(f"{label} {count:,}" for label, count in sorted(counts.items()))
    note(f"{len(examples):,} examples in {len(counts):,} classes: {classes}")


def _compare(options: argparse.Namespace) -> int:
    names = ("validation", "test", "text_column", "label_column", "encoding", "quoting")
    data = {"corpus": options.file} | {n: getattr(options, n) for n in names if getattr(options, n)}
    if options.no_header:
        data["header"] = False
    flags = [f"--data={json.dumps(data)}"]
    if options.model:
        flags.append(f"--model.backbone={options.model}")
    options.experiment, options.overrides = "mask-compare", flags + options.overrides
    options.output = options.output or options.runs / f"compare-{Path(options.file).stem}"
    options.keep_model = options.keep_model or options.output / "model"
    return run_sweep(options)


def _export(options: argparse.Namespace) -> None:
    from domain_mask.inference.classifier import export
    from domain_mask.model.network import TextNetwork

    export(TextNetwork.load(options.folder, options.backbone), options.output)
    note(f"The transformers model is in {options.output}")
