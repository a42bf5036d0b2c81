"""A text's tokens, each with its word and its characters."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class Token(NamedTuple):
    id: int
    word: int
    span: tuple[int, int]


def gives_offsets(tokenizer: PreTrainedTokenizerBase) -> bool:
    return hasattr(tokenizer, "backend_tokenizer") or hasattr(tokenizer, "word_tokenizer_type")


def special_ends(tokenizer: PreTrainedTokenizerBase) -> tuple[int, int]:
    """The ids that an encoder wants before and after a text."""
    added = tokenizer("").input_ids
    return tuple(added) if len(added) == 2 else (tokenizer.cls_token_id, tokenizer.sep_token_id)


def encode(tokenizer: PreTrainedTokenizerBase, text: str) -> list[Token]:
    """No special token is added, and one that is typed in the text is ordinary characters."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        return list(_japanese_bert(tokenizer, text))
    encoding = tokenizer(
        text, add_special_tokens=False, split_special_tokens=True, verbose=False
    ).encodings[0]
    return list(map(Token, encoding.ids, encoding.word_ids, encoding.offsets))


def _japanese_bert(tokenizer: PreTrainedTokenizerBase, text: str) -> Iterator[Token]:
    """BertJapaneseTokenizer normalises a text, and keeps no offsets. So its pieces are found again.

    The search is in letters that no normalisation changes, each of which knows its characters.
    """
    # MeCab stops at a NUL.
    text = text.replace("\0", " ")
    spans: list[tuple[int, int]] = []
    for index, character in enumerate(text):
        if own := _letters(character):
            spans += [(index, index + 1)] * len(own)
        elif spans and spans[-1][1] == index and not character.isspace():
            spans[-1] = (spans[-1][0], index + 1)
    letters, position = "".join(map(_letters, text)), 0
    spans = spans or [(0, len(text))]
    words = tokenizer.word_tokenizer.tokenize(text) if tokenizer.do_word_tokenize else text.split()
    for number, word in enumerate(words):
        position = max(position, letters.find(_letters(word), position))
        end = position + len(_letters(word))
        split = tokenizer.do_subword_tokenize
        pieces = tokenizer.subword_tokenizer.tokenize(word) if split else [word]
        for piece in pieces:
            size = 1 if piece == tokenizer.unk_token else len(_letters(re.sub("^##|▁", "", piece)))
            after = end if len(pieces) == 1 else min(end, position + size)
            covered = spans[position:after] or [spans[min(position, len(spans) - 1)]]
            span = covered[0][0], covered[-1][1]
            yield Token(tokenizer.convert_tokens_to_ids(piece), number, span)
            position = after
        position = end


def _letters(text: str) -> str:
    """Without white space, accents, voicing marks, invisible characters, width and case."""
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return "".join(c for c in decomposed if unicodedata.category(c)[0] not in "CMZ")
