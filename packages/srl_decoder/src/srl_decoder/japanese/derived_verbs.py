"""The verb that a potential or a short causative is made from."""

import re

from rolemask_common.modeling.segmenter import Word, segmenter

_PLAIN_ENDINGS = str.maketrans("えけげせてねべめれ", "うくぐすつぬぶむる")
_FROM_CAUSATIVE = str.maketrans("かがたなばまらわ", "くぐつぬぶむるう")


def plain_verb(word: Word) -> str | None:
    """For a potential verb such as 使える, the verb that it is made from."""
    base = word.base
    if word.pos != "動詞" or len(base) < 3 or base[-1] != "る":
        return None
    plain = base[:-2] + base[-2].translate(_PLAIN_ENDINGS)
    lemma = word.lemma.partition("-")[0]
    made = plain != base[:-1] and lemma[-1:] == plain[-1] and not lemma.endswith(base[-2:])
    return plain if made else None


def short_causative(word: Word) -> str | None:
    """The plain verb, if this one may be its causative: 待たす is short for 待たせる."""
    base = word.base
    if word.pos != "動詞" or not re.search("[一-鿿].?[かがたなばまらわ]す$", base):
        return None
    plain = base[:-2] + base[-2].translate(_FROM_CAUSATIVE)
    found = segmenter()(plain)
    # The dictionary also has classical verbs, such as 伸ぶ, under their modern lemmas.
    is_verb = len(found) == 1 and found[0].pos == "動詞" and found[0].lemma[-1] == plain[-1]
    return plain if is_verb else None
