"""The srl-decoder command."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rolemask_common.basics.errors import UserError, note, printable
from rolemask_common.cli.commands import Commands, add_encoding_option, add_model_options, positive
from rolemask_common.cli.text_commands import add_text_options
from rolemask_common.modeling.segmenter import DEFAULT_DICTIONARY, segmenter
from rolemask_common.reporting.scores import Counts
from rolemask_common.storage.files import json_line
from rolemask_common.storage.formats import CARD
from rolemask_common.storage.model_files import is_export, model_folder
from rolemask_common.storage.ownership import is_stamped
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.training.program import Program
from srl_decoder.corpus import cases, conll, evaluation
from srl_decoder.corpus.readers import read_records, read_splits, unify_roles, with_predicates
from srl_decoder.corpus.records import Record
from srl_decoder.events.table import row_confidence
from srl_decoder.inference import command

if TYPE_CHECKING:
    from rolemask_common.reporting.report import Layout
    from srl_decoder.training.pipeline import SrlPipeline


def _pipeline() -> "type[SrlPipeline]":
    from srl_decoder.training.pipeline import SrlPipeline

    return SrlPipeline


def _layout() -> "Layout":
    from srl_decoder.reports.layout import LAYOUT

    return LAYOUT


_SHIPPED = Path(__file__).parent / "shipped"
PROGRAM = Program(
    "srl-decoder",
    "Japanese semantic role labelling with a decoder and a CRF.",
    _pipeline,
    _layout,
    _SHIPPED,
)


def main(argv: Sequence[str] | None = None) -> int:
    commands = Commands(PROGRAM)

    convert = commands.add("convert", "print records, from any format that is read", _convert)
    convert.add_argument(
        "path", metavar="PATH", help="a file, a folder, -, a corpus's name, or a run"
    )
    convert.add_argument(
        "--to",
        choices=("records", "conll", "text"),
        default="records",
        help="text prints each distinct text once",
    )
    convert.add_argument(
        "--split",
        choices=("train", "validation", "test"),
        help="only this split: a run's or a corpus's own, or else that of the split by sentence",
    )
    convert.add_argument("--dictionary", default=DEFAULT_DICTIONARY, help="for conll's words")

    evaluate = commands.add("evaluate", "score predicted records against gold ones", _evaluate)
    evaluate.add_argument("gold", metavar="GOLD")
    evaluate.add_argument("predicted", metavar="PREDICTED")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")
    evaluate.add_argument(
        "--raw", action="store_true", help="PREDICTED is label's: match predicates by their start"
    )
    evaluate.add_argument(
        "--copulas-apart",
        action="store_true",
        help="count found copulas that GOLD lacks apart, not as errors",
    )

    label = commands.add("label", "find the predicates and roles of raw text", command.label)
    summary = "count what the texts say of each topic, and what they ask for"
    summarise = commands.add("summarise", summary, command.summarise)
    for parser in (label, summarise):
        add_text_options(parser, keeps_columns=parser is label)
        parser.add_argument(
            "--speaker-column", metavar="NAME", help="name the writer and the reader by this column"
        )
        parser.add_argument(
            "--conversation-column", metavar="NAME", help="read the rows that share it together"
        )
        parser.add_argument(
            "--model",
            metavar="DIR",
            help="a model folder or an export (default: the one that ships)",
        )
        add_model_options(parser)
        parser.add_argument(
            "--jobs", type=positive, default=1, metavar="N", help="label in N processes, on CPUs"
        )
    summarise.add_argument("--by", metavar="COLUMN", help="set its groups side by side")
    summarise.add_argument("--format", choices=("text", "html", "csv"), default="text")
    summarise.set_defaults(keep_columns=[], roles="own", int8=True, omitted=True)
    label.add_argument(
        "--format", choices=("records", "text", "html", "csv"), help="default: records"
    )
    label.add_argument(
        "--output", type=Path, metavar="FILE.xlsx", help="write the events as a workbook to correct"
    )
    label.add_argument(
        "--roles",
        choices=("own", "propbank"),
        default="own",
        help="the model's own roles, or PropBank's with frames",
    )
    label.add_argument(
        "--given-predicates", action="store_true", help="FILE has records: label their predicates"
    )
    label.add_argument(
        "--no-int8",
        dest="int8",
        action="store_false",
        help="run torch in floating point, on a CPU too",
    )
    label.add_argument(
        "--no-omitted", dest="omitted", action="store_false", help="look for no unsaid arguments"
    )

    summary = "add a predicate finder, int8 and PropBank roles to a labeller, and halve its size"
    finish = commands.add("finish", summary, _finish)
    finish.add_argument("model", type=Path, metavar="DIR", help="a model folder, which is replaced")
    finish.add_argument(
        "--corpus", help="one that marks every predicate (default: that of the model's run)"
    )
    finish.add_argument(
        "--no-propbank", dest="propbank", action="store_false", help="use the one that ships"
    )

    summary = "train the search for omitted arguments, and add it to a labeller"
    omitted = commands.add("fit-omitted", summary, _fit_omitted)
    omitted.add_argument(
        "--corpus", nargs="+", default=["wac", "keyaki-events"], help="names, or KNP files"
    )
    omitted.add_argument("--epochs", type=int, choices=range(1, 101), metavar="N", default=8)
    omitted.add_argument("--seed", type=int, default=0)

    export = commands.add("export", "write a labeller as a folder that needs no torch", _export)
    export.add_argument("--backbone", help="the backbone's new name or folder, if it has moved")

    adapt = commands.add("adapt", "teach a labeller your corrections of its output", _adapt)
    adapt.add_argument(
        "file", metavar="FILE", help="label's event table, as .xlsx or CSV, or its records, edited"
    )
    adapt.add_argument(
        "--all-checked", action="store_true", help="the rows that you left alone are right too"
    )
    for name in ("speaker", "conversation"):
        adapt.add_argument(f"--{name}-column", metavar="NAME", help="as label was given it")
    adapt.add_argument("--seed", type=int, default=0)

    for parser in (omitted, export, adapt):
        default = "" if parser is export else "the one in --output, or else "
        parser.add_argument(
            "--model",
            type=Path,
            default=_SHIPPED if parser is export else None,
            metavar="DIR",
            help=f"a model folder (default: {default}the one that ships)",
        )
        parser.add_argument("--output", type=Path, metavar="DIR", required=True)
    for parser in (omitted, adapt):
        parser.add_argument(
            "--overwrite", action="store_true", help="replace the labeller in --output with another"
        )
    for parser in (adapt, convert, evaluate):
        add_encoding_option(parser)
    return commands.main(argv)


def _records(options: argparse.Namespace) -> list[Record]:
    run = RunFolder(Path(options.path), PROGRAM.name)
    if run.identity.is_file():
        from rolemask_common.training.corpus import split_of_run
        from srl_decoder.training.corpus import read_corpus
        from srl_decoder.training.settings import SrlDataSettings

        return split_of_run(run, options.split, SrlDataSettings, read_corpus)
    if options.split:
        return read_splits(options.path, options.encoding)[options.split]
    return read_records(options.path, options.encoding)


def _convert(options: argparse.Namespace) -> None:
    records = _records(options)
    if options.to == "conll":
        segment = segmenter(options.dictionary)
        lines = [conll.write_columns(record, segment) for record in with_predicates(records)]
    elif options.to == "text":
        if broken := next((r for r in records if "\n" in r.text or "\r" in r.text), None):
            raise UserError(f"{broken.origin}: a text with a line break cannot stand on one line")
        lines = list(dict.fromkeys(record.text for record in records))
    else:
        lines = [json_line(record.to_json()) for record in records]
    for line in lines:
        # A file or a pipe gets the text as it is.
        print(printable(line) if sys.stdout.isatty() else line)


def _evaluate(options: argparse.Namespace) -> None:
    gold, predicted = (
        with_predicates(read_records(path, options.encoding))
        for path in (options.gold, options.predicted)
    )
    if not gold:
        raise UserError(f"{options.gold}: no record has a predicate")
    if all(map(cases.has_slots, gold)):
        scores = cases.score_slots(gold, predicted)
        rows = cases.judged_rows(gold, predicted)
        if judged := [(row_confidence(record), right) for record, right in rows if record.event]:
            scores["row_calibration_error"] = evaluation.calibration_error(judged)
        _print_scores(scores, {}, options.json)
        return
    predicted = unify_roles(predicted, [a.role for record in gold for a in record.arguments])
    pairs = (evaluation.pair_found if options.raw else evaluation.pair_records)(gold, predicted)
    kept = [
        (g, p) for g, p in pairs if g or not (options.copulas_apart and p and p.kind == "copula")
    ]
    scores = evaluation.score_pairs(kept)
    if judged := evaluation.judged_arguments(kept):
        scores["calibration_error"] = evaluation.calibration_error(judged)
    scores |= cases.score_persons(kept)
    if options.copulas_apart:
        scores["copulas_apart"] = len(pairs) - len(kept)
    alone = {
        "gold": [g for g, p in kept if g and not p],
        "predicted": [p for g, p in kept if p and not g],
    }
    for side, records in alone.items():
        if records:
            note(
                f"{len(records):,} {side} records have no partner, and count as errors. "
                f"The first: {records[0].origin}"
            )
    roles = evaluation.breakdown(kept, lambda _, argument: argument.role)
    _print_scores(scores, roles, options.json)


def _print_scores(scores: dict[str, float], roles: dict[str, Counts], as_json: bool) -> None:
    if as_json:
        by_role = {role: {**counts._asdict(), "f1": counts.f1} for role, counts in roles.items()}
        print(json_line(scores | {"by_role": by_role}))
        return
    for name, value in (scores | {f"f1 of {role}": c.f1 for role, c in roles.items()}).items():
        digits = 3 if name.endswith("error") else 2 if isinstance(value, float) else 0
        print(printable(f"{name:<26}{value:>8.{digits}f}"))


def _finish(options: argparse.Namespace) -> None:
    from srl_decoder.training.finish import finish

    print(json.dumps(finish(options.model, options.corpus, options.propbank), indent=1))


def _starting_model(options: argparse.Namespace) -> Path:
    """What the labeller in the output folder has learned is given up only when the user says so."""
    output, named = options.output, options.model
    if model_folder(output) != output:
        raise UserError(f"{output} is a run folder, whose own model would hide the new one")
    if options.overwrite or not is_stamped(output / CARD, PROGRAM.name):
        return named or _SHIPPED
    if is_export(output, PROGRAM.name):
        raise UserError(f"{output} holds an export. Choose another folder, or give --overwrite")
    if named and model_folder(named).resolve() != output.resolve():
        raise UserError(
            f"{output} holds another labeller than {named}. Leave out --model to go on from it, "
            "or give --overwrite to replace it"
        )
    note(f"Going on from the labeller in {output}.")
    return output


def _fit_omitted(options: argparse.Namespace) -> None:
    from srl_decoder.training.fit_omitted import fit_omitted

    settings = options.corpus, options.epochs, options.seed
    print(json.dumps(fit_omitted(_starting_model(options), options.output, *settings), indent=1))


def _export(options: argparse.Namespace) -> None:
    from srl_decoder.inference.export import export

    agreement = export(options.model, options.output, options.backbone)
    note(
        f"The export is in {options.output}. On the sample's sentences, it agrees with its source "
        f"to an F1 of {agreement:.1f}."
    )


def _adapt(options: argparse.Namespace) -> None:
    from srl_decoder.training.event_rows import is_event_table, read_event_table

    turn_columns = options.speaker_column, options.conversation_column
    if is_event_table(options.file, options.encoding):
        table = read_event_table(options.file, options.encoding, *turn_columns)

        from srl_decoder.training.adapt_table import adapt_table

        settings = options.output, options.seed, options.all_checked
        scores = adapt_table(table, _starting_model(options), *settings)
    elif any(turn_columns):
        raise UserError(f"{options.file}: records have no columns to name. An event table does")
    else:
        from srl_decoder.training.adapt import adapt

        records = with_predicates(read_records(options.file, options.encoding))
        scores = adapt(records, _starting_model(options), options.output, options.seed)
    print(printable(json.dumps(scores, indent=1, ensure_ascii=False)))
