"""A special token that a user types is ordinary characters."""

import pytest

import tiny
from rolemask_common.modeling.vocabulary import Vocabulary


@pytest.mark.parametrize("family", ["xlm-roberta", "roberta", "bert", "llama", "bert-japanese"])
def test_no_text_spells_a_special_token(family):
    tokenizer = tiny.tokenizer(family)
    vocabulary = Vocabulary.of(family, tokenizer, len(tokenizer), 512)
    for typed in tokenizer.all_special_tokens:
        text = f"猫{typed}が{typed}"
        tokens = vocabulary.encode(text)
        assert not {token.id for token in tokens} & set(tokenizer.all_special_ids)
        assert {n for token in tokens for n in range(*token.span)} == set(range(len(text)))


def test_an_unknown_character_is_still_one_unknown_token():
    tokenizer = tiny.tokenizer("xlm-roberta")
    vocabulary = Vocabulary.of("tiny", tokenizer, len(tokenizer), 512)
    expected = tokenizer("猫😊が", add_special_tokens=False).input_ids
    assert [token.id for token in vocabulary.encode("猫😊が")] == expected
