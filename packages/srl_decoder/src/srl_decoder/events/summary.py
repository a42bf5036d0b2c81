"""Counts of what many texts say of each topic, and of what they ask for."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from srl_decoder.corpus.records import Record, Span
from srl_decoder.events.table import row_confidence
from srl_decoder.japanese.entities import is_pronoun
from srl_decoder.japanese.statements import is_feeling, is_own_wish

Kind = Literal["said", "asked", "hoped"]
"""What is so; what is requested or wished for; and what the writers would like to do."""

MOST_SENTENCES = 200
"""How many of its sentences a line keeps for each group."""

_ASKS = {"request", "wish"}
_NO_FACT = {"intention", "obligation", "permission", "question", "condition", "needless"}
_AROUND, _LONGEST_MARK = 60, 100
_MOST_ALIKE = 2
"""How many lines of a single sentence may have one statement, among a group's differences."""
_PRIOR = 2
"""A line counts as if so many more sentences had been shared out as those of its statement are."""


class Quote(NamedTuple):
    """A sentence of the text on `line`, as pieces that are in turn plain and marked."""

    line: int
    pieces: tuple[str, ...]


@dataclass
class Line:
    topic: str
    statement: str
    counts: Counter[str] = field(default_factory=Counter)
    """The number of sentences, by their group."""
    quotes: dict[str, list[Quote]] = field(default_factory=dict)
    evidence: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """As `counts`, where a doubtful event, or one among many in its text, counts for less."""

    @property
    def total(self) -> int:
        return self.counts.total()


class Task(NamedTuple):
    conversation: str
    who: str
    what: str
    deadline: str
    kind: str
    quote: Quote


class Topic(NamedTuple):
    name: str
    counts: Counter[str]
    lines: list[Line]


class Summary:
    def __init__(self) -> None:
        self.texts, self.tasks, self.unused = Counter[str](), list[Task](), 0
        self._lines: dict[Kind, dict[tuple[str, str], Line]] = {k: {} for k in get_args(Kind)}

    def add(self, records: Sequence[Record], group: str) -> None:
        """One text's."""
        self.texts[group] += 1
        counted = set()
        for record in records:
            kind = _kind(record)
            for topic in _topics(record, kind) if kind else ():
                assert kind and record.statement
                key = topic, record.statement
                if (kind, key, record.sentence) not in counted:
                    counted.add((kind, key, record.sentence))
                    line = self._lines[kind].setdefault(key, Line(*key))
                    line.counts[group] += 1
                    line.evidence[group] += row_confidence(record) / math.sqrt(len(records))
                    if line.counts[group] <= MOST_SENTENCES:
                        line.quotes.setdefault(group, []).append(_quote(record))
        self.unused += not counted

    def add_tasks(self, records: Iterable[Record], conversation: str) -> None:
        for record in records:
            modality = record.modality or []
            kind = next((name for name in ("request", "intention") if name in modality), None)
            if record.statement and record.tense != "past" and (kind or record.deadline):
                subjects = (one for one in record.omitted or () if one.event_role == "subject")
                unnamed = next((f"({one.referent})" for one in subjects if one.referent), "")
                what = " ".join(filter(None, (record.object_entity, record.statement)))
                task = record.subject_entity or unnamed, what, record.deadline or "", kind or "due"
                self.tasks.append(Task(conversation, *task, _quote(record)))

    @property
    def groups(self) -> list[str]:
        return [group for group, _ in self.texts.most_common()]

    def lines(self, kind: Kind) -> list[Line]:
        """The commonest first."""
        return sorted(self._lines[kind].values(), key=lambda line: (-line.total, not line.topic))

    @property
    def topics(self) -> list[Topic]:
        by_topic = defaultdict(list)
        for line in self.lines("said"):
            by_topic[line.topic].append(line)
        topics = (
            Topic(name, sum((line.counts for line in lines), Counter()), lines)
            for name, lines in by_topic.items()
        )
        return sorted(topics, key=lambda topic: -topic.counts.total())

    def differences(self) -> dict[str, list[Line]]:
        """For each group, the lines that it has more than its share of, the most telling first.

        Most lines are rare, so a line's share leans towards that of its statement: if 狭い is
        mostly said in bad reviews, one 洗面台 that is 狭い tells more than one that is 普通.
        A topic that others name too counts for more.
        The writer's own feelings are left out, since they only repeat the verdict.
        """
        by_statement = defaultdict[str, Counter[str]](Counter)
        said = self.lines("said")
        for line in said:
            by_statement[line.statement] += line.counts
        mentions = {topic.name: topic.counts.total() for topic in self.topics}
        everything = sum(by_statement.values(), Counter())

        def weight(line: Line, group: str) -> float:
            usual = everything[group] / everything.total()
            share = usual
            for counts in (by_statement[line.statement], line.counts):
                share = (counts[group] + _PRIOR * share) / (counts.total() + _PRIOR)
            familiarity = mentions[line.topic] / (mentions[line.topic] + 1)
            return line.evidence[group] * familiarity * share * math.log(share / usual)

        weighed = [(weight(one, g), g, one) for one in said for g in one.counts]
        telling, gaps = defaultdict[str, list[Line]](list), defaultdict[str, float](float)
        alike = Counter[tuple[str, str]]()
        for gap, group, line in sorted(weighed, key=lambda one: -one[0]):
            alike[group, line.statement] += line.counts[group] == 1
            is_repeat = line.counts[group] == 1 and alike[group, line.statement] > _MOST_ALIKE
            if gap > 0 and not (is_repeat or is_feeling(line.topic) or is_feeling(line.statement)):
                telling[group].append(line)
                gaps[group] += gap / self.texts[group]
        return dict(sorted(telling.items(), key=lambda item: -gaps[item[0]]))


def _kind(record: Record) -> Kind | None:
    modality = set(record.modality or ())
    if not record.statement:
        return None
    if modality & _ASKS:
        return (
            "hoped" if modality & _ASKS == {"wish"} and is_own_wish(record.statement) else "asked"
        )
    return None if modality & _NO_FACT or record.link == "purpose" else "said"


def _topics(record: Record, kind: Kind) -> list[str]:
    """A request or a wish needs none. また利用したい is one line, whatever place it means."""
    assert record.predicate
    objects = (one for one in record.arguments if one.event_role == "object")
    if kind == "hoped" and not any(one.end <= record.predicate.start for one in objects):
        return [""]
    names = [name for name in (record.topic or "").split(", ") if not is_pronoun(name)]
    return names or ([] if kind == "said" else [""])


def _quote(record: Record) -> Quote:
    """With its predicate, subject and object marked, and a long stretch between them cut short."""
    assert record.sentence and record.predicate and record.line
    named = (one for one in record.participants if one.event_role in ("subject", "object"))
    spans = [Span(one.start, one.head.end) for one in named if one.head and one.start is not None]
    start, pieces = record.sentence.start, []
    for span in sorted([record.predicate, *spans]):
        if start <= span.start and span.end <= record.sentence.end:
            marked = max(span.start, span.end - _LONGEST_MARK)
            pieces += [_short(record.text[start:marked]), record.text[marked : span.end]]
            start = span.end
    return Quote(record.line, (*pieces, _short(record.text[start : record.sentence.end])))


def _short(text: str) -> str:
    return text if len(text) <= 2 * _AROUND else f"{text[:_AROUND]} … {text[-_AROUND:]}"
