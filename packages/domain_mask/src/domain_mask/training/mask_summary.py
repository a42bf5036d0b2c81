"""What a strategy masks in a corpus, as a result stores it."""

from collections import defaultdict
from statistics import fmean

from domain_mask.methods.strategies import MaskableCorpus, words_of

_SHOWN_TEXTS = 4
_SHOWN_WORDS = 25
_LEAST_COUNT = 5


def summarise(corpus: MaskableCorpus) -> dict[str, object]:
    """By the mask probabilities of the first epoch."""
    distinct = list({text.key: index for index, text in enumerate(corpus.texts)}.values())
    shown = [_shown(corpus, index) for index in distinct[:_SHOWN_TEXTS]]
    return {"sentences": shown, "words": _ranked_words(corpus, distinct)}


def _shown(corpus: MaskableCorpus, index: int) -> dict[str, object]:
    """Of a long document, only the window."""
    text = corpus.text(index)
    tokens = text.tokens
    start, end = (tokens.offsets[0][0], tokens.offsets[-1][1]) if tokens.offsets else (0, 0)
    return {
        "text": tokens.text[start : None if tokens.cut else end],
        "offsets": [(first - start, last - start) for first, last in tokens.offsets],
        "mask_probs": text.probabilities[1:-1].round(4).tolist(),
    }


def _ranked_words(corpus: MaskableCorpus, indices: list[int]) -> list[list[object]]:
    """Rows of (rank, word, count, its tokens' mean probability), from both ends of the ranking."""
    found = defaultdict(list)
    for text in map(corpus.text, indices):
        probabilities = text.probabilities[1:-1].tolist()
        for word, tokens in words_of(text.tokens):
            if any(character.isalnum() for character in word):
                found[word].append(fmean(probabilities[token] for token in tokens))
    counts = sorted(map(len, found.values()), reverse=True)
    # A small corpus has too few words that are that common.
    least = min(_LEAST_COUNT, min(counts[: 2 * _SHOWN_WORDS], default=1))
    means = {word: round(fmean(own), 4) for word, own in found.items() if len(own) >= least}
    ranked = sorted(means, key=lambda word: (-means[word], -len(found[word]), word))
    rows = [[rank, word, len(found[word]), means[word]] for rank, word in enumerate(ranked, 1)]
    return rows[:_SHOWN_WORDS] + rows[_SHOWN_WORDS:][-_SHOWN_WORDS:]
