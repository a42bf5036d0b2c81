"""The suggest, topics and evaluate commands. They read their texts before they import torch."""

import argparse
from collections.abc import Mapping
from functools import partial
from itertools import islice

from domain_mask.corpus import readers
from domain_mask.corpus.cells import NO_CLASS, PICKED, TYPICAL, is_blank
from domain_mask.corpus.corrections import renamed
from domain_mask.corpus.items import Item
from domain_mask.inference.commands import claim_workbook, own_cells
from domain_mask.inference.suggestions import suggestions
from rolemask_common.basics.errors import UserError, note, printable
from rolemask_common.basics.label_names import fold
from rolemask_common.cli.text_commands import AnsweredRows, dialect_of, open_texts
from rolemask_common.storage.encodings import require_among
from rolemask_common.storage.files import json_line
from rolemask_common.storage.result_table import result_table
from rolemask_common.storage.spreadsheets import Form, print_csv, write_workbook
from rolemask_common.storage.tables import InputText


def _read(options: argparse.Namespace) -> tuple[list[InputText], list[Item], int]:
    """The sound rows, their items, and the exit status."""
    pair = options.pair_column
    texts = readers.with_pairs(open_texts(options, (), also=[pair] if pair else []), pair)
    answers = AnsweredRows(options, texts, lambda some: some, None)
    rows = [text for text, sound in answers if sound]
    return rows, [readers.item_of(text, pair) for text in rows], answers.status


def suggest(options: argparse.Namespace) -> int:
    pair, workbook, column = options.pair_column, options.output, options.label_column
    claim_workbook(workbook, "CSV is printed")
    if fold(column) in map(fold, [options.text_column or "text", pair or ""]):
        raise UserError(f"the text and the label cannot both be the column {column}")
    rows, items, status = _read(options)
    if options.model:
        from domain_mask.inference.classifier import Classifier
        from domain_mask.inference.opening import open_model

        # The next round reads these texts again, and train reads those that are chosen.
        model = Classifier(open_model(options.model, options.backbone, options.device, True, True))
        texts, seconds = [i.text for i in items], [i.pair or "" for i in items] if pair else None
        places = model.suggest(texts, options.count, seconds, at_random=options.at_random)
        found = model([texts[n] for n in places], seconds and [seconds[n] for n in places])
        guesses = [{"guess": ", ".join(getattr(one, "labels", [one.label]))} for one in found]
    else:
        from domain_mask.inference.exploring import first_texts

        choose = partial(first_texts, encoders=options.encoders, device=options.device)
        places = suggestions(items, options.count, options.at_random, choose, TYPICAL)
        guesses = [{}] * len(places)
    if not places:
        raise UserError(f"{options.file}: it has no text that the model has not learned from")
    if len(places) < options.count:
        note(f"Only {len(places):,} different texts are new to the model")
    cells = [_to_label(own_cells(rows[place], options), column) for place in places]
    with result_table([name for _, ours in cells for name in ours]) as table:
        for (own, ours), guess, why in zip(cells, guesses, places.picked, strict=True):
            # train reads all of its files in one way, and a column with no name would be a riddle.
            table.add(own, ours if options.no_header else ours | guess | {PICKED: why})
        header, lines = next(iter(table)), islice(table, options.no_header, None)
        if workbook:
            classes = list(dict.fromkeys([*(model.labels if options.model else ()), NO_CLASS]))
            place = [fold(str(name)) for name in header].index(fold(column))
            write_workbook(workbook, lines, Form(place, classes))
        else:
            print_csv(lines)
    note(f"Fill in the column {column}. For a text that fits no class, write {NO_CLASS}")
    return status


def _to_label(
    own: Mapping[str, object], column: str
) -> tuple[dict[str, object], dict[str, object]]:
    """A row's cells with an empty label, and after those any label that it had."""
    column = next((name for name in own if fold(name) == fold(column)), column)
    earlier = {} if is_blank(own.get(column)) else {f"earlier {column}": str(own[column])}
    return {**own, column: ""}, dict(earlier)


def topics(options: argparse.Namespace) -> int:
    require_among(options.encoding, list(filter(None, [options.file, options.since])))
    rows, items, status = _read(options)
    since = None
    if options.since:
        _, since, old_status = _read(argparse.Namespace(**vars(options) | {"file": options.since}))
        status |= old_status

    from domain_mask.inference.exploring import find_topics

    found = find_topics(items, since, options.count, options.encoders, options.device)
    for topic in found:
        if options.format == "json":
            fields = {name: value for name, value in vars(topic).items() if name != "places"}
            print(json_line(fields | {"lines": [rows[place].line for place in topic.places]}))
            continue
        heading = f"{', '.join(topic.words)}  ({topic.size:,} of the texts, {topic.share:.1%})"
        print(printable("\n    ".join([heading.lstrip(), *topic.examples])), end="\n\n")
    if not found:
        note(f"No topic of {options.file} stands out as new since {options.since}")
    return status


def evaluate(options: argparse.Namespace) -> None:
    if len(options.model) > 2 or len(set(options.model)) < len(options.model):
        raise UserError("--model takes one model, or two different ones")
    columns = options.text_column, options.label_column, dialect_of(options), options.pair_column
    rows = readers.read_labelled(options.file, *columns, options.label_separator)

    from domain_mask.inference.classifier import Classifier
    from domain_mask.inference.evaluation import evaluated
    from rolemask_common.reporting.document import plain_text

    load = partial(Classifier.load, backbone=options.backbone, device=options.device)
    models, (rows,) = {m: load(m) for m in options.model}, renamed([rows], dict(options.rename))
    results, summary = evaluated(models, rows, options.output)
    print(json_line(results) if options.json else printable(plain_text(summary)))
    if not options.output:
        note("For the whole report, with each class's scores, add --output DIR")
