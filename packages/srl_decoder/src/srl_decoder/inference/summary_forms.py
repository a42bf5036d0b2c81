"""A summary as a page, as text and as a table."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import jinja2

from rolemask_common.basics.errors import printable
from rolemask_common.storage.result_table import joined_header
from srl_decoder.events.summary import MOST_SENTENCES, Kind, Line, Summary

_LINES, _LINES_A_TOPIC, _TASKS = 30, 8, 1000
_PAGE_BYTES = 5_000_000
_WISHES: dict[Kind, str] = {
    "asked": "Requests and wishes",
    "hoped": "What writers hope to do",
}


def as_page(summary: Summary, title: str) -> str:
    """With as many of each line's sentences as keep it small."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    shown = {"lines": _LINES, "lines_a_topic": _LINES_A_TOPIC, "tasks": _TASKS}
    parts: dict[str, object] = {
        "differences": summary.differences(),
        "topics": summary.topics,
        "shown": shown,
    }
    parts["wishes"] = {heading: summary.lines(kind) for kind, heading in _WISHES.items()}
    template = environment.get_template("summary.html")
    for sentences in (MOST_SENTENCES, 50, 10, 3, 1):
        page = printable(template.render(parts, summary=summary, title=title, sentences=sentences))
        if len(page.encode()) < _PAGE_BYTES:
            break
    return page


def as_lines(summary: Summary) -> Iterator[str]:
    """What the page shows, without the sentences."""
    groups = summary.groups if len(summary.groups) > 1 else []

    def counted(counts: Counter[str], words: str) -> str:
        each = ", ".join(f"{group} {counts[group]:,}" for group in groups)
        return f"{counts.total():>6,}  {words}" + (f"  ({each})" if groups else "")

    def said(line: Line) -> str:
        return counted(line.counts, f"{line.topic} {line.statement}".strip())

    def first(lines: list[str], most: int) -> list[str]:
        more = [f"{'':>6}  … {len(lines) - most:,} more in --format csv"]
        return lines[:most] + more * (len(lines) > most)

    yield counted(summary.texts, "texts")
    if summary.tasks:
        yield "\nWho is to do what"
        tasks = ((f"line {t.quote.line}", t.who, t.what, t.deadline) for t in summary.tasks)
        yield from first(["  " + "  ".join(filter(None, task)) for task in tasks], _TASKS)
    for group, lines in summary.differences().items():
        yield f"\nWhat sets {group} apart"
        yield from map(said, lines[:_LINES])
    yield "\nTopics"
    for topic in summary.topics[:_LINES]:
        yield counted(topic.counts, topic.name)
        own = [counted(line.counts, line.statement) for line in topic.lines]
        yield from (f"    {line}" for line in first(own, _LINES_A_TOPIC))
    for kind, heading in _WISHES.items():
        yield f"\n{heading}"
        yield from first(list(map(said, summary.lines(kind))), _LINES)


def as_table(summary: Summary) -> Iterator[list[object]]:
    """Every line and every task, after a header."""
    groups = summary.groups if len(summary.groups) > 1 else []
    of_tasks = ["who", "deadline", "conversation", "line"] if summary.tasks else []
    yield [*joined_header(["kind", "topic", "statement", "count", *of_tasks], groups)]
    said = (line for topic in summary.topics for line in topic.lines)
    for kind, lines in (("said", said), *((kind, summary.lines(kind)) for kind in _WISHES)):
        for line in lines:
            counts = (line.counts[group] for group in groups)
            yield [kind, line.topic, line.statement, line.total, *[""] * len(of_tasks), *counts]
    for task in summary.tasks:
        own = task.who, task.deadline, task.conversation, task.quote.line
        yield [task.kind, "", task.what, "", *own, *[""] * len(groups)]
