"""Patterns over a row of words, each of which is a set of tags. README.md has the notation."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

Tags = Collection[str]
Matcher = Callable[[Sequence[Tags], int], Iterator[int]]
"""From a position, each place where a match can end, the longest first."""

ANY = "."
PASSED = "PASSED"
"""A word with this tag may stand anywhere in a match, though the pattern does not name it."""

_PIECE = re.compile(r"\(\?<?[=!]|[()|?*]|\{\d+\}|[^\s()|?*{]+")
_LONGEST_RUN = 16


class Pattern(NamedTuple):
    ends: Matcher
    first: frozenset[str]
    """Its first word has one of these tags."""
    may_be_empty: bool = False

    @classmethod
    def of(cls, text: str) -> "Pattern":
        """In `left [words] right`, only the words in brackets are the match."""
        pieces = deque(
            _PIECE.findall(re.sub(r"^(.*)\[(.*)\](.*)$", r"(?<= \1) (\2) (?= \3)", text))
        )
        pattern = _either(pieces, 1)
        if pieces:
            raise ValueError(f"{text}: a bracket has no partner")
        return pattern

    def end(self, words: Sequence[Tags], start: int) -> int | None:
        return next(self.ends(words, start), None)


def _either(pieces: deque[str], step: int) -> Pattern:
    """With a `step` of -1, it is matched from right to left."""
    options = [_sequence(pieces, step)]
    while pieces and pieces[0] == "|":
        pieces.popleft()
        options.append(_sequence(pieces, step))
    if len(options) == 1:
        return options[0]
    return Pattern(
        lambda words, at: (end for option in options for end in option.ends(words, at)),
        frozenset().union(*(option.first for option in options)),
        any(option.may_be_empty for option in options),
    )


def _sequence(pieces: deque[str], step: int) -> Pattern:
    parts = []
    while pieces and pieces[0] not in ")|":
        part = _group(pieces, step) if pieces[0][0] == "(" else _word(pieces.popleft(), step)
        if pieces and pieces[0][0] in "?*{":
            count = pieces.popleft()
            part = _up_to({"?": 1, "*": _LONGEST_RUN}.get(count) or int(count[1:-1]), part)
        parts.append(part)
    pattern, *others = parts[::step] or [Pattern(lambda _, at: iter([at]), frozenset(), True)]
    for part in others:
        pattern = _then(pattern, part)
    return pattern


def _then(left: Pattern, right: Pattern) -> Pattern:
    return Pattern(
        lambda words, at: (end for gap in left.ends(words, at) for end in right.ends(words, gap)),
        left.first | right.first if left.may_be_empty else left.first,
        left.may_be_empty and right.may_be_empty,
    )


def _up_to(most: int, part: Pattern) -> Pattern:
    def ends(words: Sequence[Tags], at: int, left: int = most) -> Iterator[int]:
        for gap in part.ends(words, at) if left else ():
            yield from ends(words, gap, left - 1)
        yield at

    return Pattern(ends, part.first, True)


def _group(pieces: deque[str], step: int) -> Pattern:
    opening = pieces.popleft()
    inner = _either(pieces, step if opening == "(" else -1 if "<" in opening else 1)
    pieces.popleft()

    def looks(words: Sequence[Tags], at: int) -> Iterator[int]:
        if (inner.end(words, at) is None) == opening.endswith("!"):
            yield at

    return inner if opening == "(" else Pattern(looks, frozenset(), True)


def _word(text: str, step: int) -> Pattern:
    tests = [(frozenset(t.lstrip("~").split(",")), t.startswith("~")) for t in text.split("&")]

    def ends(words: Sequence[Tags], at: int) -> Iterator[int]:
        while 0 <= (index := at - (step < 0)) < len(words):
            at += step
            for tags, is_excluded in tests:
                if tags.isdisjoint(words[index]) != is_excluded:
                    break
            else:
                yield at
            if PASSED not in words[index]:
                return

    return Pattern(ends, next((tags for tags, excluded in tests if not excluded), frozenset(ANY)))
