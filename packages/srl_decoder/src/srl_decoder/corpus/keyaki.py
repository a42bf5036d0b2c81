"""Records from the trees of the Keyaki Treebank. docs/formats.md gives the rules."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from rolemask_common.basics.errors import UserError, excerpt
from rolemask_common.storage.files import StrPath, location
from srl_decoder.corpus.records import COPULA, Argument, Omitted, Record, Span, make_record

FUNCTIONS = frozenset({"SBJ", "SBJ2", "OB1", "OB2", "LGS", "TMP", "LOC", "MSR", "ADV"})
HEAD_NOUNS = frozenset({"N", "NPR", "PRO", "NML", "NUMCLP"})
COMPLEMENT = "PRD"
KNOWN_FUNCTIONS = FUNCTIONS | {COMPLEMENT, "OBL", "THT"}
MAX_DEPTH = 500

_TOKEN = re.compile(r"[()]|[^() \t]+")
_READING = re.compile("（[ぁ-ゖー]+）")
_CASE_MARK = re.compile(r"\*([^\x00-\x7f]+\*)?")


@dataclass(slots=True)
class Node:
    start: int
    end: int = 0
    label: str = ""
    leaf: str = ""
    children: list["Node"] = field(default_factory=list)
    role: str | None = None
    """One that a transform gave it, in place of the treebank's."""
    omitted: tuple[Omitted, ...] | None = None
    """What a transform found that its clause leaves unsaid."""

    @property
    def filled(self) -> bool:
        return self.end > self.start

    def is_a(self, *parts: str) -> bool:
        return _parts(self.label)[: len(parts)] == parts

    @property
    def function(self) -> str | None:
        return next((part for part in _parts(self.label)[1:] if part in FUNCTIONS), None)


@cache
def _parts(label: str) -> tuple[str, ...]:
    return tuple(re.split("[;=]", label)[0].split("-"))


def read_trees(
    lines: Iterable[tuple[int, str]],
    path: StrPath,
    copulas: bool = False,
    transform: Callable[[Node, str], None] | None = None,
) -> Iterator[Record]:
    """With `copulas`, each tree's clauses with a copula follow its other ones."""
    for tree, text, origin in _trees(lines, path):
        if transform:
            transform(tree, text)
        name = next(
            (child.leaf.split(";")[0] for child in tree.children if child.label == "ID"), ""
        )
        clauses = [(*clause, None) for clause in _clauses(tree, [], _predicate)]
        with_copula = _clauses(tree, [], _copula) if copulas else []
        for number, (predicate, arguments, omitted, kind) in enumerate(
            [*clauses, *((*clause, COPULA) for clause in with_copula)], 1
        ):
            record_id = f"{name}#{number}" if name else None
            yield make_record(
                text, predicate, arguments, origin, id=record_id, kind=kind, omitted=omitted
            )


def _trees(lines: Iterable[tuple[int, str]], path: StrPath) -> Iterator[tuple[Node, str, str]]:
    stack: list[Node] = []
    text, origin = "", ""
    for number, line in lines:
        for token in _TOKEN.findall(line):
            if token == "(":
                if not stack:
                    text, origin = "", location(path, number)
                elif len(stack) >= MAX_DEPTH:
                    raise UserError(f"{origin}: a tree more than {MAX_DEPTH} levels deep")
                stack.append(Node(len(text)))
            elif not stack:
                raise UserError(
                    f"{location(path, number)}: {excerpt(token)} stands outside any tree"
                )
            elif token == ")":
                node = stack.pop()
                node.end = len(text)
                if stack:
                    stack[-1].children.append(node)
                else:
                    yield node, text, origin
            elif not stack[-1].label:
                stack[-1].label = token
            else:
                stack[-1].leaf += token
                if stack[-1].label != "ID" and not token.startswith("*"):
                    text += _READING.sub("", token)
    if stack:
        raise UserError(f"{origin}: the tree that starts here is never closed")


def _clauses(
    node: Node, later_sisters: list[Node], find: Callable[[list[Node]], Span | None]
) -> Iterator[tuple[Span, list[Argument], tuple[Omitted, ...] | None]]:
    if node.label.startswith("IP-") and (predicate := find(node.children)):
        complement = _complement(node.children) if find is _copula else None
        arguments = [
            Argument(child.start, child.end, role)
            for child, own in with_roles(node)
            if child.filled and (role := COMPLEMENT if child is complement else own)
        ]
        yield predicate, arguments + _relativised(node, later_sisters), node.omitted
    for index, child in enumerate(node.children):
        if child.children:
            yield from _clauses(child, node.children[index + 1 :], find)


def with_roles(clause: Node) -> list[tuple[Node, str | None]]:
    pairs = zip(clause.children, [*clause.children[1:], None], strict=False)
    return [(child, child.role or _role(child, following)) for child, following in pairs]


def _complement(children: list[Node]) -> Node | None:
    return next((child for child in children if COMPLEMENT in _parts(child.label)), None)


def _copula(children: list[Node]) -> Span | None:
    """In a clause with no other predicate, the first written auxiliary after the complement."""
    complement = _complement(children)
    if complement is None or _predicate(children):
        return None
    auxiliaries = (c for c in children if c.is_a("AX") and c.filled and c.end >= complement.end)
    return next((Span(child.start, child.end) for child in auxiliaries), None)


def _predicate(children: list[Node]) -> Span | None:
    for category in ("VB", "ADJI", "ADJN"):
        for index, child in enumerate(children):
            if child.is_a(category) and child.filled:
                light = [c for c in children[index + 1 : index + 2] if c.is_a("VB0")]
                return Span(child.start, light[0].end if light and category == "VB" else child.end)
    return None


def _role(child: Node, following: Node | None) -> str | None:
    if child.is_a("PP"):
        marked = following and following.is_a("NP") and _CASE_MARK.fullmatch(following.leaf)
        return (following.function if following and marked else None) or child.function or "OBL"
    if child.is_a("NP"):
        return child.function
    if child.is_a("ADVP"):
        return "ADV"
    return "THT" if child.is_a("CP", "THT") else None


def _relativised(clause: Node, later_sisters: list[Node]) -> list[Argument]:
    """In a relative clause, the gap's role belongs to the noun that the clause modifies."""
    gaps = [c.function for c in clause.children if c.leaf == "*T*" and c.function]
    heads = [s for s in later_sisters if s.filled and _parts(s.label)[0] in HEAD_NOUNS]
    if clause.is_a("IP", "REL") and gaps and heads:
        return [Argument(heads[0].start, heads[-1].end, gaps[0])]
    return []
