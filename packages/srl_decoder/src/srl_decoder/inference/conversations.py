"""The rows of a table as turns, each with who speaks to whom and with the turns before it."""

from collections import defaultdict
from collections.abc import Iterable

from rolemask_common.storage.tables import InputText
from srl_decoder.events.passages import EARLIER_SENTENCES
from srl_decoder.inference.reading import Request


def as_turns(
    texts: Iterable[InputText], speaker: str | None, conversation: str | None
) -> dict[int, Request]:
    """By their line. With no column that names the conversation, all the rows are one."""
    conversations = defaultdict(list)
    for text in (text for text in texts if not text.error):
        name = cell(text, conversation)
        # A row whose conversation is blank belongs to none.
        conversations[name or (text.line if conversation else None)].append(text)
    turns = {}
    for rows in conversations.values():
        speakers = {cell(row, speaker) for row in rows}
        alone = [Request(row.text, row.origin, row.line, None, row.kept) for row in rows]
        for number, (row, request) in enumerate(zip(rows, alone, strict=True)):
            writer = cell(row, speaker)
            reader = (speakers - {writer}).pop() if len(speakers) == 2 and writer else ""
            people = {k: name for k, name in (("writer", writer), ("reader", reader)) if name}
            earlier = alone[max(0, number - EARLIER_SENTENCES) : number]
            turns[row.line] = request._replace(people=people, earlier=earlier)
    return turns


def cell(text: InputText, column: str | None) -> str:
    value = text.kept.get(column) if column else None
    return "" if value is None else str(value).strip()
