"""Phrases in a corpus: finding collocations by PMI, and finding known phrases in a text."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache

Phrase = tuple[str, ...]


def find_collocations(
    texts: Iterable[Sequence[str]], longest: int, min_count: int, share: float
) -> set[Phrase]:
    """The top `share` of the frequent n-grams of each length, by Levine et al.'s PMI.

    An n-gram's PMI is that of its weakest way of being cut into parts, so that a phrase does not
    count for holding a smaller one.
    """
    counts: Counter[Phrase] = Counter()
    corpus = [tuple(words) for words in texts]
    for n in range(1, longest + 1):
        grams = (words[i : i + n] for words in corpus for i in range(len(words) - n + 1))
        # A frequent n-gram starts with a frequent one, which keeps the table small.
        counts.update(gram for gram in grams if n == 1 or counts[gram[:-1]] >= min_count)
    total = sum(map(len, corpus))

    def log_p(gram: Phrase) -> float:
        return math.log(counts[gram] / total)

    @cache
    def best_cut(gram: Phrase) -> float:
        return max(log_p(gram[:i]) + best_parts(gram[i:]) for i in range(1, len(gram)))

    def best_parts(gram: Phrase) -> float:
        return log_p(gram) if len(gram) == 1 else max(log_p(gram), best_cut(gram))

    found: set[Phrase] = set()
    for n in range(2, longest + 1):
        pmi = {
            gram: log_p(gram) - best_cut(gram)
            for gram, count in counts.items()
            if len(gram) == n and count >= min_count and all(any(map(str.isalnum, w)) for w in gram)
        }
        ranked = sorted(pmi, key=lambda gram: (-pmi[gram], gram))
        found.update(gram for gram in ranked[: math.ceil(share * len(ranked))] if pmi[gram] > 0)
    return found


def match(words: Sequence[str], phrases: Collection[str], longest: int) -> Iterator[range]:
    """Where phrases stand in a text, longest first from the left. A phrase is its words, joined."""
    start = 0
    while start < len(words):
        joined, end = "", start
        for index in range(start, len(words)):
            joined += words[index]
            if len(joined) > longest:
                break
            end = index + 1 if joined in phrases else end
        if end > start:
            yield range(start, end)
        start = max(end, start + 1)
