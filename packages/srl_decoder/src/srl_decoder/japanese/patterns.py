"""Patterns over a row of words, each of which is a set of tags. README.md has the notation."""

import re
from collections import deque
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from typing import NamedTuple

Tags = Collection[str]
Matcher = Callable[[Sequence[Tags], int], int | None]
"""From a position, the place where the match ends. As in `re`, repeats take all that they can."""

ANY = "."
PASSED = "PASSED"
"""A word with this tag may stand anywhere in a match, though the pattern does not name it."""

_PIECE = re.compile(r"\(\?<?[=!]|[()|?*]|\{\d+\}|[^\s()|?*{]+")
_LONGEST_RUN = 16


class Pattern(NamedTuple):
    end: Matcher
    first: frozenset[str]
    """Its first word has one of these tags."""
    needs: tuple[frozenset[str], ...]
    """It fits nowhere in a row that lacks all the tags of one of these."""

    @classmethod
    def of(cls, text: str) -> "Pattern":
        """In `left [words] right`, only the words in brackets are the match."""
        pieces = deque(
            _PIECE.findall(re.sub(r"^(.*)\[(.*)\](.*)$", r"(?<= \1) (\2) (?= \3)", text))
        )
        whole = _either(pieces, 1)
        if pieces:
            raise ValueError(f"{text}: a bracket has no partner")
        return cls(whole.before(_here), whole.first, whole.needs)


class _Part(NamedTuple):
    before: Callable[[Matcher], Matcher]
    """From a matcher of all that follows the part, one that starts with the part."""
    first: frozenset[str] = frozenset()
    needs: tuple[frozenset[str], ...] = ()
    may_be_empty: bool = True


def _here(_: Sequence[Tags], at: int) -> int:
    return at


def _or_else(one: Matcher, other: Matcher) -> Matcher:
    return lambda words, at: other(words, at) if (end := one(words, at)) is None else end


def _either(pieces: deque[str], step: int) -> _Part:
    """With a `step` of -1, it is matched from right to left."""
    options = [_sequence(pieces, step)]
    while pieces and pieces[0] == "|":
        pieces.popleft()
        options.append(_sequence(pieces, step))
    if len(options) == 1:
        return options[0]
    one_of_each = zip(*(option.needs for option in options), strict=False)
    return _Part(
        lambda rest: reduce(_or_else, (option.before(rest) for option in options)),
        frozenset().union(*(option.first for option in options)),
        tuple(frozenset().union(*needs) for needs in one_of_each),
        any(option.may_be_empty for option in options),
    )


def _sequence(pieces: deque[str], step: int) -> _Part:
    parts = []
    while pieces and pieces[0] not in ")|":
        part = _group(pieces, step) if pieces[0][0] == "(" else _word(pieces.popleft(), step)
        if pieces and pieces[0][0] in "?*{":
            count = pieces.popleft()
            part = _up_to({"?": 1, "*": _LONGEST_RUN}.get(count) or int(count[1:-1]), part)
        parts.append(part)
    return reduce(_then, parts[::step] or [_Part(lambda rest: rest)])


def _then(left: _Part, right: _Part) -> _Part:
    return _Part(
        lambda rest: left.before(right.before(rest)),
        left.first | right.first if left.may_be_empty else left.first,
        left.needs + right.needs,
        left.may_be_empty and right.may_be_empty,
    )


def _up_to(most: int, part: _Part) -> _Part:
    def before(rest: Matcher) -> Matcher:
        run = rest
        for _ in range(most):
            run = _or_else(part.before(run), rest)
        return run

    return _Part(before, part.first)


def _group(pieces: deque[str], step: int) -> _Part:
    opening = pieces.popleft()
    inner = _either(pieces, step if opening == "(" else -1 if "<" in opening else 1)
    pieces.popleft()
    if opening == "(":
        return inner
    look, is_excluded = inner.before(_here), opening.endswith("!")

    def before(rest: Matcher) -> Matcher:
        return lambda words, at: (
            rest(words, at) if (look(words, at) is None) == is_excluded else None
        )

    # What stands beside a match in `left [words] right` is often nothing.
    if look is _here and not is_excluded:
        return inner
    return _Part(before, needs=() if is_excluded else inner.needs)


def _word(text: str, step: int) -> _Part:
    tests = [(frozenset(t.lstrip("~").split(",")), t.startswith("~")) for t in text.split("&")]
    needs, behind = tuple(tags for tags, is_excluded in tests if not is_excluded), step < 0

    def before(rest: Matcher) -> Matcher:
        def match(words: Sequence[Tags], at: int) -> int | None:
            if not 0 <= at - behind < len(words):
                return None
            word = words[at - behind]
            for tags, is_excluded in tests:
                if tags.isdisjoint(word) != is_excluded:
                    break
            else:
                if (end := rest(words, at + step)) is not None:
                    return end
            return match(words, at + step) if PASSED in word else None

        return match

    return _Part(before, needs[0] if needs else frozenset(ANY), needs, may_be_empty=False)
