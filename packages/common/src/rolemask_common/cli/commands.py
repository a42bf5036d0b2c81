"""The commands that both programs have, and how every command ends.

Imports are late, so that the commands that need no torch start at once.
"""

import argparse
import gc
import io
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from rolemask_common.basics.errors import (
    OutOfTimeError,
    Terminated,
    UserError,
    distribution,
    explain,
    flush_or_discard,
    needing_training_libraries,
    note,
    show,
    silence_if_closed,
)
from rolemask_common.provenance import code
from rolemask_common.training.program import Program

TRAINER_COMMANDS = {
    "fit": "train, test the best epoch, and leave a run folder with the model",
    "validate": "score a trained model on the validation split",
    "test": "score a trained model on the test split",
    "predict": "print a trained model's predictions for the test split",
}

Handler = Callable[[argparse.Namespace], int | None]


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")


class Commands:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.parser = Parser(prog=program.name, description=program.summary, allow_abbrev=False)
        self.parser.add_argument("--version", action="version", version=_version(program))
        self._choices = self.parser.add_subparsers(metavar="COMMAND", required=True)
        for name, summary in TRAINER_COMMANDS.items():
            self._choices.add_parser(name, help=summary)
        self._add_shared()

    def add(self, name: str, summary: str, run: Handler, overrides: bool = False) -> Parser:
        """With `overrides`, options that the command doesn't know go to `fit`'s parser."""
        epilog = "Any option of fit may follow, such as --model.lr 1e-4." if overrides else None
        parser = self._choices.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        parser.set_defaults(run=run, program=self.program, takes_overrides=overrides)
        return parser

    def main(self, argv: Sequence[str] | None = None) -> int:
        arguments = list(sys.argv[1:] if argv is None else argv)
        # The libraries' imports make millions of objects, which frequent collections only slow.
        gc.set_threshold(100_000)
        if isinstance(sys.stdout, io.TextIOWrapper):
            if sys.stdout is sys.__stdout__ and isinstance(sys.stdout.buffer, io.RawIOBase):
                # Under PYTHONUNBUFFERED, a write that only partly fits would be no error.
                buffered = io.BufferedWriter(io.FileIO(sys.stdout.fileno(), "w", closefd=False))
                sys.stdout = io.TextIOWrapper(buffered, line_buffering=True)
            sys.stdout.reconfigure(encoding="utf-8")
        try:
            code.begin([self.program.name, *arguments])
            with needing_training_libraries("This command"):
                status = self._dispatch(arguments)
            sys.stdout.flush()
            return status or 0
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        except Terminated:
            return 128 + signal.SIGTERM
        except OutOfTimeError as ending:
            note(str(ending))
            return 1
        except Exception as error:
            if isinstance(error, BrokenPipeError) and silence_if_closed(sys.stdout):
                # Only what was to be printed is lost. Work with files prints through `show`.
                return 0
            has_batch_tokens = bool(arguments) and arguments[0] in TRAINER_COMMANDS
            if (message := explain(error, has_batch_tokens)) is None:
                raise
            show(f"{self.program.name}: {message}", sys.stderr)
            flush_or_discard(sys.stdout)
            return 2

    def _dispatch(self, arguments: list[str]) -> int | None:
        if arguments and arguments[0] in TRAINER_COMMANDS:
            from rolemask_common.training.cli import run_command

            run_command(self.program, arguments[0], arguments[1:])
            return None
        options, unknown = self.parser.parse_known_args(arguments)
        if unknown and not options.takes_overrides:
            raise UserError(f"unknown option {unknown[0]} (see {arguments[0]} --help)")
        options.overrides = unknown
        return options.run(options)

    def _add_shared(self) -> None:
        sweep = self.add("sweep", "run each condition × seed, then report", run_sweep, True)
        summary = "choose each condition's settings on validation data, then sweep with them"
        tune = self.add("tune", summary, _tune, True)
        for parser in (sweep, tune):
            parser.add_argument("experiment", help="a YAML file, or a shipped experiment's name")
            add_sweep_options(parser)
        summary = "fetch all that an experiment or a model needs"
        download = self.add("download", summary, _download, True)
        download.add_argument(
            "experiment",
            nargs="?" if self.program.shipped_model else None,
            default=self.program.shipped_model,
            metavar="WHAT",
            help="an experiment, a model folder, or a model's name on the hub",
        )
        add_scale_option(download, "both paper and cpu")

        report = self.add("report", "write the report again from result files", _report)
        report.add_argument("folders", nargs="+", type=Path, metavar="DIR")
        report.add_argument("--baseline", help="the condition that the others are compared with")
        report.add_argument("--output", type=Path, help="where to write (default: the first DIR)")
        report.add_argument(
            "--by",
            action="append",
            default=[],
            metavar="KEY",
            help="score each value of this key or column of your data; may be repeated",
        )

        diff = self.add("diff", "list the examples on which two runs or conditions differ", _diff)
        diff.add_argument(
            "runs", nargs=2, type=Path, metavar="RUN", help="a run's folder, or a condition's"
        )
        diff.add_argument(
            "--split", choices=("validation", "test"), help="default: validation, if both have it"
        )
        diff.add_argument("--format", choices=("json", "html"), default="json")

        dashboard = self.add("dashboard", "build the project's W&B workspace", _dashboard)
        dashboard.add_argument("--entity", default=os.environ.get("WANDB_ENTITY"))
        dashboard.add_argument("--project", help="default: WANDB_PROJECT, else rolemask")
        dashboard.add_argument("--url", help="replace the view at this address, and add no other")
        dashboard.add_argument("--dry-run", action="store_true", help="print it, and save nothing")

        cache = self.add("cache", "show the cache's sizes, or clear a part of it", _cache)
        cache.add_argument("--clear", nargs="+", metavar="NAME", help="entries, kinds, or all")


def _version(program: Program) -> str:
    return f"{program.name} ({distribution()} {version(distribution())})"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _jobs(text: str) -> int | str:
    return text if text == "auto" else positive(text)


def _named_file(text: str) -> tuple[str, str]:
    name, _, file = text.partition("=")
    if not (re.fullmatch(r"\w[\w.-]{0,39}", name) and file) or name in ("validation", "test"):
        raise argparse.ArgumentTypeError(f"{text!r} is not a short name of its own, = and a file")
    return name, file


def add_encoding_option(parser: Parser) -> None:
    parser.add_argument("--encoding", default="utf-8", help="the input's encoding, such as cp932")


def add_model_options(parser: Parser, several: bool = False) -> None:
    """With `several`, a model may have more than one backbone."""
    text = "the backbone's new name or folder, if it has moved" + several * "; may be repeated"
    parser.add_argument("--backbone", action="append" if several else "store", help=text)
    parser.add_argument("--device", help="cpu or cuda (default: a GPU if there is one)")


def add_scale_option(parser: Parser, default: str = "what this machine can hold") -> None:
    parser.add_argument("--scale", choices=("paper", "cpu", "sample"), help=f"default: {default}")


def add_sweep_options(parser: Parser) -> None:
    add_scale_option(parser)
    add = parser.add_argument
    add("--output", type=Path, help="the sweep folder (default: RUNS/NAME/SCALE)")
    add("--runs", type=Path, default=Path("runs"), help="where sweep folders go (default: runs)")
    add("--seeds", help="a list or a range, such as 0 or 0-9")
    add("--only", nargs="+", default=[], metavar="NAME", help="these conditions or backbones")
    add("--rerun", nargs="+", default=[], metavar="CONDITION", help="train these again, or all")
    add(
        "--same-code",
        action="store_true",
        help="your word that the code's changes alter no result, so that stored runs stay",
    )
    add(
        "--also-test",
        nargs="+",
        action="extend",
        type=_named_file,
        default=[],
        metavar="NAME=FILE",
        help="train nothing, and score the finished models on this test set too",
    )
    add(
        "--shard",
        default="1/1",
        metavar="I/N",
        help="run share I of N of the seeds, counting from 1",
    )
    add("--jobs", type=_jobs, default=1, help="runs at once, or auto for as many as fit")
    add("--dry-run", action="store_true", help="list the runs and the disk that they need")
    add(
        "--time-steps",
        nargs="?",
        type=positive,
        const=3,
        metavar="N",
        help="a dry run that also times N steps of each condition (default: 3)",
    )
    add("--keep-model", type=Path, metavar="DIR", help="copy the best model on validation here")


def run_sweep(options: argparse.Namespace) -> int:
    from rolemask_common.sweeps.sweep import sweep

    return sweep(options)


def _tune(options: argparse.Namespace) -> int:
    from rolemask_common.sweeps.tune import tune

    return tune(options)


def _diff(options: argparse.Namespace) -> None:
    from rolemask_common.reporting.differences import print_differences

    answers = options.program.layout().answers
    print_differences(answers, options.program.name, options.runs, options.split, options.format)


def _download(options: argparse.Namespace) -> None:
    from rolemask_common.sweeps.download import download

    download(options)


def _report(options: argparse.Namespace) -> None:
    from rolemask_common.reporting.report import REPORT_STAMP, claim_report, write_report
    from rolemask_common.reporting.results import SWEEP_FILE, collect
    from rolemask_common.storage.formats import write_stamped
    from rolemask_common.storage.ownership import is_stamped

    results = collect(options.program.name, options.folders, options.baseline)
    folder = options.output or options.folders[0]
    claim_report(folder, options.program.name)
    if not is_stamped(folder / SWEEP_FILE, options.program.name):
        write_stamped(folder / REPORT_STAMP, options.program.name, {})
    write_report(options.program.layout(), results, folder, by=options.by)


def _dashboard(options: argparse.Namespace) -> None:
    from rolemask_common.cli.dashboard import dashboard

    dashboard(options)


def _cache(options: argparse.Namespace) -> None:
    from rolemask_common.basics.progress import human_size
    from rolemask_common.storage import cache

    for name in options.clear or []:
        show(f"Cleared {name}: {human_size(cache.clear(name))}")
    sizes = {name: cache.folder_size(path) for name, path in cache.entries().items()}
    for name, size in sizes.items():
        print(f"{human_size(size):>12}  {name}")
    print(f"{human_size(sum(sizes.values())):>12}  in {cache.cache_root()}")
