"""A backbone's tokenizer, as using a model needs it: through `tokenizers` alone."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from tokenizers import Tokenizer

from rolemask_common.basics.errors import UserError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class Token(NamedTuple):
    id: int
    word: int
    span: tuple[int, int]


@dataclass(frozen=True)
class Vocabulary:
    name: str
    backend: Tokenizer | PreTrainedTokenizerBase
    """Only Japanese BERT's is transformers' own."""
    embedded: int
    """How many ids have an embedding."""
    max_tokens: int
    ends: tuple[int, int]
    """The ids that an encoder wants before and after a text."""
    opening: tuple[int, ...] = ()
    """Those that a decoder wants before it."""
    padding: int = 0
    unknown: int = 0
    special: frozenset[int] = frozenset()

    @classmethod
    def of(
        cls, name: str, tokenizer: PreTrainedTokenizerBase, embedded: int, max_tokens: int
    ) -> Vocabulary:
        # This call also leaves the backend without truncation or padding.
        added, start = tokenizer("").input_ids, tokenizer.bos_token_id
        # Qwen2's tokenizer makes up an unknown token if its files name none.
        unknown = tokenizer.unk_token_id or 0
        return cls(
            name,
            getattr(tokenizer, "backend_tokenizer", tokenizer),
            embedded,
            max_tokens,
            ends=tuple(added)
            if len(added) == 2
            else (tokenizer.cls_token_id, tokenizer.sep_token_id),
            opening=(start,) if tokenizer("a").input_ids[0] == start else (),
            padding=tokenizer.pad_token_id or 0,
            unknown=unknown if unknown < embedded else 0,
            special=frozenset(tokenizer.all_special_ids) - {tokenizer.unk_token_id},
        )

    def encode(self, text: str) -> list[Token]:
        """No special token is added, and one that is typed in the text is ordinary characters."""
        if not isinstance(self.backend, Tokenizer):
            return list(_japanese_bert(self.backend, text))
        # transformers turns it off with each call of its own.
        if not self.backend.encode_special_tokens:
            self.backend.encode_special_tokens = True
        encoding = self.backend.encode(text, add_special_tokens=False)
        tokens = zip(encoding.ids, encoding.word_ids, encoding.offsets, strict=True)
        return [plain for token in tokens for plain in self._ordinary(Token._make(token), text)]

    def _ordinary(self, token: Token, text: str) -> list[Token]:
        """A Unigram vocabulary holds its special tokens as pieces, and finds them in any text."""
        if token.id not in self.special and token.id != self.unknown:
            return [token]
        piece, (start, end) = self.piece(token.id), token.span
        if token.id == self.unknown and unicodedata.normalize("NFKC", text[start:end]) != piece:
            return [token]
        spans = pairwise(range(start, end + 1)) if end - start == len(piece) else repeat(token.span)
        pairs = zip(piece, spans, strict=False)
        return [Token(self.id_of(character), token.word, span) for character, span in pairs]

    def piece(self, token: int) -> str:
        """As the vocabulary spells it."""
        if isinstance(self.backend, Tokenizer):
            return self.backend.id_to_token(token) or ""
        return self.backend.convert_ids_to_tokens(token)

    def id_of(self, piece: str) -> int:
        if not isinstance(self.backend, Tokenizer):
            return self.backend.convert_tokens_to_ids(piece)
        return self.unknown if (found := self.backend.token_to_id(piece)) is None else found

    def check_ids(self, ids: Iterable[int]) -> None:
        if max(ids, default=0) >= self.embedded:
            backend = self.backend
            size = backend.get_vocab_size() if isinstance(backend, Tokenizer) else len(backend)
            raise UserError(
                f"{self.name}: its tokenizer has {size:,} tokens, and its embeddings only "
                f"{self.embedded:,}. After adding tokens, call resize_token_embeddings and save "
                "the model too"
            )

    def without_prefix(self) -> Vocabulary:
        """The same, except that it does not open a text with `▁` or a space."""
        whole = json.loads(self.backend.to_str())
        steps = {name: _unprefixed(whole[name]) for name in ("normalizer", "pre_tokenizer")}
        if all(whole[name] == step for name, step in steps.items()):
            return self
        return replace(self, backend=Tokenizer.from_str(json.dumps(whole | steps)))


def _unprefixed(step: Any) -> Any:
    if isinstance(step, list):
        return list(map(_unprefixed, step))
    if not isinstance(step, dict):
        return step
    if step.get("type") == "Prepend":
        return {"type": "Sequence", "normalizers": []}
    off = {"prepend_scheme": "never", "add_prefix_space": False}
    return {name: off.get(name, _unprefixed(value)) for name, value in step.items()}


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
