"""White space that breaks a word or a clause, as hard wrapping and text from a PDF have it."""

import re

from rolemask_common.modeling.segmenter import Segmenter, Word
from srl_decoder.japanese.normalise import Normalised

_JAPANESE = "々ぁ-ヿ一-鿿、。"
_GAP = re.compile(rf"(?<=[{_JAPANESE}])(?:[ \u3000]|\r?\n)(?=[{_JAPANESE}])")
_CONTEXT = 12


def close_gaps(copy: Normalised, segment: Segmenter) -> Normalised:
    """A gap that could end a sentence stays."""
    gaps = list(_GAP.finditer(copy.text))
    if not gaps:
        return copy
    dropped = {index for gap in gaps if _breaks(gap, segment) for index in range(*gap.span())}
    return copy.only([index for index in range(len(copy.text)) if index not in dropped])


def ends_a_clause(words: list[Word]) -> bool:
    return any(word.form.startswith("終止形") or word.subpos == "終助詞" for word in words[-1:])


def _breaks(gap: re.Match[str], segment: Segmenter) -> bool:
    text, (start, end) = gap.string, gap.span()
    around = text[max(0, start - 2 * _CONTEXT) : start], text[end : end + _CONTEXT]
    before, after = (_GAP.sub("", part) for part in around)
    alone = segment(before)
    word = next(word for word in segment(before + after) if word.end > len(before))
    finished = ends_a_clause(alone)
    if gap[0] == " ":
        # Words may all be set apart, so only a polite ending ends a sentence here.
        polite = any(w.lemma in ("です", "ます") for w in alone[-2:])
        return not (finished and polite) or word.pos in ("助詞", "助動詞", "補助記号")
    # だから and でも open a sentence.
    if word.start < len(before) or (word.pos == "助動詞" and word.lemma not in ("だ", "です")):
        return True
    if finished or alone[-1].subpos == "句点":
        return False
    unfinished = alone[-1].subpos in ("格助詞", "係助詞", "読点") and "\n" in gap[0]
    return unfinished or word.pos in ("助詞", "助動詞", "補助記号") or word.subpos == "非自立可能"
