"""BIO tags: from spans, to token ids, and back."""

from collections.abc import Iterable, Sequence

from srl_decoder.corpus.records import Argument

OUTSIDE = "O"

Offsets = Sequence[tuple[int, int]]


def tag_names(roles: Iterable[str]) -> list[str]:
    return [OUTSIDE, *(f"{prefix}-{role}" for role in roles for prefix in "BI")]


def continuation(tag: str) -> str:
    """The tag of whatever carries on from `tag`."""
    return OUTSIDE if tag == OUTSIDE else f"I{tag[1:]}"


def may_follow(before: str | None, tag: str) -> bool:
    """I-X may follow only B-X or I-X, and cannot open a sequence (`before` is None)."""
    return not tag.startswith("I-") or (before is not None and continuation(before) == tag)


def tag_words(words: Offsets, arguments: Iterable[Argument]) -> list[str]:
    """A span that starts or ends inside a word takes the whole word, unless another has it."""
    tags = [OUTSIDE] * len(words)
    for argument in arguments:
        prefix = "B"
        for index, (start, end) in enumerate(words):
            if start < argument.end and argument.start < end and tags[index] == OUTSIDE:
                tags[index], prefix = f"{prefix}-{argument.role}", "I"
    return tags


def expand(word_tags: Sequence[str], token_words: Sequence[int]) -> list[str]:
    """BIO expansion: a word's first id has its tag, and each extra id has its I tag, or O."""
    return [
        continuation(word_tags[word]) if i and token_words[i - 1] == word else word_tags[word]
        for i, word in enumerate(token_words)
    ]


def chunks(tags: Sequence[str]) -> list[tuple[int, int, str]]:
    """(first, last, role) of each span in a legal sequence."""
    found: list[tuple[int, int, str]] = []
    for index, tag in enumerate(tags):
        if tag != OUTSIDE:
            found.append((found.pop()[0] if tag[0] == "I" else index, index, tag[2:]))
    return found
