"""The domain-mask command."""

import argparse
import json
import re
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from domain_mask.corpus.readers import NAMED, Labelled, read_labelled
from domain_mask.corpus.slips import refuse_slips
from domain_mask.inference import commands as use
from domain_mask.inference import inbox_commands as inbox
from domain_mask.masks.passes import Variant
from rolemask_common.basics.errors import UserError, note
from rolemask_common.basics.specs import Spec
from rolemask_common.cli.commands import (
    Commands,
    Parser,
    add_model_options,
    add_sweep_options,
    positive,
)
from rolemask_common.cli.text_commands import (
    add_table_options,
    add_text_options,
    dialect_of,
)
from rolemask_common.storage.files import json_line
from rolemask_common.storage.model_files import is_export, model_folder
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.training.program import Program

if TYPE_CHECKING:
    from domain_mask.training.pipeline import MaskPipeline
    from rolemask_common.reporting.report import Layout


def _pipeline() -> "type[MaskPipeline]":
    from domain_mask.training.pipeline import MaskPipeline

    return MaskPipeline


def _layout() -> "Layout":
    from domain_mask.reports.layout import LAYOUT

    return LAYOUT


PROGRAM = Program(
    "domain-mask",
    "Domain adaptation while fine-tuning, by masking what the pretrained model predicts worst.",
    _pipeline,
    _layout,
)


def main(argv: Sequence[str] | None = None) -> int:
    commands = Commands(PROGRAM)

    score = commands.add(
        "score", "print each token's log-probability and mask probability", use.score
    )
    score.add_argument("--model", required=True, metavar="NAME", help="a hub name or folder")
    score.add_argument("--variant", choices=get_args(Variant), default="word-l2r")
    score.add_argument(
        "--strategy", type=_spec, default="plt", help="as model.strategy is written (default: plt)"
    )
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

    classify = commands.add("classify", "print each text's label and probabilities", use.classify)
    classify.add_argument("--model", required=True, metavar="DIR", help="a model folder")
    classify.add_argument(
        "--format", choices=("json", "csv"), default="json", help="csv keeps FILE's own columns"
    )
    classify.add_argument("--explain", action="store_true", help="add the words that counted")
    suggest, topics, evaluate = _add_inbox_commands(commands)
    for parser in (classify, suggest):
        parser.add_argument(
            "--output", type=Path, metavar="FILE.xlsx", help="write the table as a new workbook"
        )
    for parser in (classify, suggest, evaluate):
        add_model_options(parser, several=True)
    for parser in (classify, suggest, topics, evaluate):
        parser.add_argument("--pair-column", help="the second text, for a model trained on pairs")

    for parser in (score, classify):
        add_text_options(parser)
        parser.add_argument(
            "--windows",
            action=argparse.BooleanOptionalAction,
            default=True,
            help="read all of a long text, in windows. --no-windows cuts it",
        )

    convert = commands.add("convert", "print a labelled file, corpus or run's split", _convert)
    convert.add_argument(
        "--split", choices=("train", "validation", "test"), help="only this split, as fit makes it"
    )
    summary = "compare plain fine-tuning, random masking and plt masking on a labelled file"
    compare = commands.add("compare", summary, _compare, overrides=True)
    train = commands.add("train", "find the best classifier that the time allows", _train)
    for parser in (convert, compare, evaluate):
        parser.add_argument("file", metavar="FILE", help="CSV, TSV, .xlsx or JSON")
    train.add_argument("files", nargs="*", metavar="FILE", help="CSV, TSV, .xlsx or JSON")
    for parser in (convert, compare, train, evaluate):
        parser.add_argument("--text-column", default="text")
        parser.add_argument("--label-column", default="label")
        add_table_options(parser)
    for parser in (train, evaluate):
        rename: dict[str, Any] = {"type": _old_and_new, "action": "append", "default": []}
        parser.add_argument("--rename", metavar="OLD=NEW", help="rename or merge a class", **rename)
    for parser in (convert, compare, train):
        parser.add_argument(
            "--new-classes",
            action="store_true",
            help="accept labels that look like slips for others",
        )
    for parser in (convert, train, evaluate):
        parser.add_argument(
            "--label-separator",
            type=_mark,
            metavar="MARK",
            help="a text has several labels, with this between, or [] for none",
        )
    compare.add_argument("--validation", metavar="FILE", help="default: a tenth of FILE")
    compare.add_argument("--test", metavar="FILE", help="default: a tenth of FILE")
    compare.add_argument("--model", metavar="NAME", help="the pretrained model")
    add_sweep_options(compare)
    _add_train_options(train)

    export = commands.add("export", "write a model as ONNX, or for transformers", _export)
    export.add_argument("folder", metavar="DIR", help="a model folder")
    export.add_argument("--output", required=True, type=Path, metavar="FOLDER")
    export.add_argument(
        "--format",
        choices=("onnx", "transformers"),
        help="onnx needs no torch (default: onnx for a blend, and otherwise transformers)",
    )
    export.add_argument(
        "--backbone", action="append", default=[], help="a backbone's new place; may be repeated"
    )
    export.add_argument(
        "--encoder",
        action="store_true",
        help="write the encoder that dapt adapted",
    )
    export.add_argument(
        "--member", action="store_true", help="write a blend's weightiest fine-tuned member alone"
    )
    return commands.main(argv)


def _add_inbox_commands(commands: Commands) -> tuple[Parser, Parser, Parser]:
    suggest = commands.add("suggest", "print the texts most worth labelling next", inbox.suggest)
    add = suggest.add_argument
    reader = suggest.add_mutually_exclusive_group()
    reader.add_argument("--model", metavar="DIR", help="with none, the first texts to label")
    add("--count", type=positive, default=100, metavar="N", help="default: 100")
    add("--at-random", type=int, metavar="N", help="to score on (default: a fifth, with a model)")
    add("--label-column", default="label", help="the empty column to fill in")
    add_text_options(suggest)

    topics = commands.add("topics", "print groups of like texts, or the new ones", inbox.topics)
    add = topics.add_argument
    add("--since", metavar="OLD", help="only the groups that this file's texts lack")
    add("--count", type=positive, metavar="N", help="the most groups (default: by the texts)")
    add("--format", choices=("text", "json"), default="text")
    add("--device", help="cpu or cuda (default: a GPU if there is one)")
    add_text_options(topics, keeps_columns=False)
    topics.set_defaults(keep_columns=[])
    for owner in (reader, topics):
        owner.add_argument("--encoders", nargs="*", metavar="NAME", help="default: by language")

    evaluate = commands.add("evaluate", "score stored models on labelled rows", inbox.evaluate)
    add = evaluate.add_argument
    add("--model", required=True, nargs="+", action="extend", metavar="DIR", help="one, or two")
    add("--json", action="store_true", help="print the scores as one line of JSON")
    add("--output", type=Path, metavar="DIR", help="write the whole report there")
    return suggest, topics, evaluate


def _old_and_new(text: str) -> tuple[str, str]:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"{text!r} is not OLD=NEW")
    return text.partition("=")[::2]


def _add_train_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--output", type=Path, metavar="DIR", help="default: runs/train-FILE, after the first")
    add("--minutes", type=_minutes, default=10.0, help="the time to take (default: 10)")
    add(
        "--metric", choices=("f1", "accuracy"), default="f1", help="what to choose for; f1 is macro"
    )
    add("--classes", metavar="FILE", help="the classes' names, and any descriptions")
    add("--answer-at", type=float, metavar="SHARE", help="the accuracy that answers must have")
    add("--validation", metavar="FILE", help="more rows to learn from and choose on")
    add("--test", metavar="FILE", help="rows that are scored once, at the end")
    add(
        "--unlabelled",
        action="append",
        default=[],
        metavar="FILE",
        help="texts with no label, to learn from too; may be repeated",
    )
    add(
        "--blank-is-unlabelled", action="store_true", help="a row with a blank label is such a text"
    )
    add("--pair-column", help="a second text in each row")
    add("--encoders", nargs="*", metavar="NAME", help="frozen ones (default: by the language)")
    add("--backbones", nargs="*", metavar="NAME", help="to fine-tune: a small one, and a large one")
    add("--device", help="cpu or cuda (default: a GPU if there is one)")
    add("--overwrite", action="store_true", help="start again, in a folder that train has used")


def _spec(text: str) -> Spec:
    import yaml

    from rolemask_common.config.plain_yaml import PlainLoader

    try:
        return yaml.load(text, PlainLoader) if text.lstrip().startswith("{") else text
    except yaml.YAMLError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is broken YAML") from error


def _mark(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it cannot be empty")
    return text


def _minutes(text: str) -> float:
    if not re.fullmatch(r"\d{1,5}(\.\d+)?", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0 and below 100,000")
    return float(text)


def _train(options: argparse.Namespace) -> None:
    started = time.monotonic()

    from domain_mask.auto.command import train

    train(options, started)


def _examples(options: argparse.Namespace) -> list[Labelled]:
    run, split = RunFolder(Path(options.file), PROGRAM.name), options.split
    is_named = options.file in NAMED and not run.path.is_file()
    if not (split or is_named or run.identity.is_file()):
        columns = options.text_column, options.label_column, dialect_of(options)
        examples = read_labelled(options.file, *columns, separator=options.label_separator)
        if not options.new_classes:
            refuse_slips([examples], "add --new-classes")
        return examples
    if options.label_separator:
        raise UserError("--label-separator is for a whole file: fit's splits have one label a text")

    from domain_mask.training.corpus import read_corpus
    from domain_mask.training.settings import MaskDataSettings
    from rolemask_common.training.corpus import split_of_run
    from rolemask_common.training.settings import SPLITS

    if run.identity.is_file():
        return split_of_run(run, split, MaskDataSettings, read_corpus)
    names = ("text_column", "label_column", "encoding", "quoting", "new_classes")
    own = {name: getattr(options, name) for name in names}
    corpus = read_corpus(
        MaskDataSettings(options.file, header=not options.no_header, **own), SPLITS
    )
    return [example for name in ([split] if split else SPLITS) for example in corpus.splits[name]]


def _convert(options: argparse.Namespace) -> None:
    examples = _examples(options)
    for example in examples:
        label = example.labels if options.label_separator else example.label
        print(json_line({"text": example.text, "label": label}))
    counts = Counter(label for example in examples for label in example.labels)
    classes = ", ".join(f"{label} {count:,}" for label, count in sorted(counts.items()))
    note(f"{len(examples):,} examples in {len(counts):,} classes: {classes}")


def _compare(options: argparse.Namespace) -> int:
    names = ("validation", "test", "text_column", "label_column", "encoding", "quoting")
    data = {"corpus": options.file} | {n: getattr(options, n) for n in names if getattr(options, n)}
    if options.no_header:
        data["header"] = False
    if options.new_classes:
        data["new_classes"] = True
    flags = [f"--data={json.dumps(data)}"]
    if options.model:
        flags.append(f"--model.backbone={options.model}")
    options.experiment, options.overrides = "mask-compare", flags + options.overrides
    options.output = options.output or options.runs / f"compare-{Path(options.file).stem}"
    options.keep_model = options.keep_model or options.output / "model"

    from domain_mask.auto.baselines import add_baselines
    from rolemask_common.sweeps.sweep import sweep
    from rolemask_common.training.tracking import offline_unless_asked

    with offline_unless_asked():
        return sweep(options, lambda corpus, folder: add_baselines(corpus, folder, options.model))


def _export(options: argparse.Namespace) -> None:
    from domain_mask.auto.blend_files import is_blend
    from domain_mask.inference.export import export_classifier, export_encoder, exportable
    from domain_mask.inference.onnx_export import export_onnx

    folder, output = model_folder(options.folder), options.output
    if is_export(folder, PROGRAM.name):
        raise UserError(f"{folder} is an export already")
    whole_blend = is_blend(folder) and not (options.member or options.encoder)
    if (options.format or ("onnx" if whole_blend else "transformers")) == "onnx":
        if options.encoder:
            raise UserError("--encoder writes a transformers folder, and no ONNX")
        source = exportable(folder, member=True) if options.member else folder
        gap = export_onnx(source, output, options.backbone)
        note(f"The export is in {output}. Its probabilities are within {gap:.3f} of its source's.")
        return
    if options.encoder:
        export_encoder(folder, output)
    else:
        export_classifier(exportable(folder, options.member), output, options.backbone)
    note(f"The transformers model is in {output}")
