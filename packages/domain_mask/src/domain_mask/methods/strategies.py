"""Masking strategies. Each says how much it wants each token; f then sets the mean rate."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from domain_mask.corpus.readers import read_terms
from domain_mask.masks import phrases
from domain_mask.masks.masking import Floats, rescale
from domain_mask.masks.passes import LogProbs, Variant
from domain_mask.model.tokens import Tokens
from rolemask_common.basics.errors import UserError
from rolemask_common.storage.files import digest


class Strategy:
    """`random`: every token alike. Subclass it to add a strategy.

    Arrays cover the tokens between a text's special ones.
    """

    shares_excess = True
    """Whether what a probability has above 1 goes to the other tokens, or is dropped."""

    def fit(self, texts: Sequence[Tokens], log_probs: LogProbs) -> None:
        """See the whole corpus, before any text is asked about."""

    def scores(self, text: Tokens) -> Floats:
        """How much each token is wanted, from 0 up. Only the ratios matter."""
        return np.ones(len(text.words))

    def scores_in_epoch(self, text: Tokens, epoch: int) -> Floats:
        """Override this in place of `scores` to follow the epoch, which counts from 0.

        It is then asked each time that a text is drawn, where `scores` is asked once.
        """
        return self.scores(text)

    def units(self, text: Tokens) -> Sequence[int]:
        """A number from 0 for each token. Tokens with the same number are masked together."""
        return range(len(text.words))

    def inputs(self) -> dict[str, str]:
        """A hash of each thing that it depends on, by name, so that a change to one is noticed."""
        return {}


class PseudoLikelihood(Strategy):
    """`plt`: 1 − P(t). With `spacing`, P is approximate and several times cheaper."""

    def __init__(self, variant: Variant = "word-l2r", spacing: int | None = None) -> None:
        self.variant, self.spacing = variant, spacing

    def fit(self, texts: Sequence[Tokens], log_probs: LogProbs) -> None:
        found = log_probs(texts, self.variant, self.spacing)
        self.log_probs = {text.key: values for text, values in zip(texts, found, strict=True)}

    def scores(self, text: Tokens) -> Floats:
        return -np.expm1(self.log_probs[text.key])


class Surprisal(PseudoLikelihood):
    """`surprisal`: −log P(t), less the smallest such value in the text."""

    def scores(self, text: Tokens) -> Floats:
        log_probs = self.log_probs[text.key]
        # f divides by the sum, so dividing by the range first would change nothing.
        return log_probs.max(initial=-np.inf) - log_probs


class SurprisalFromZero(PseudoLikelihood):
    """`surprisal-from-zero`: −log P(t), as in the authors' code. What passes 1 is dropped."""

    shares_excess = False

    def scores(self, text: Tokens) -> Floats:
        return -self.log_probs[text.key]


class WholeWord(Strategy):
    """`whole-word`: a word's tokens are masked together."""

    def units(self, text: Tokens) -> Sequence[int]:
        return text.words


class PhraseStrategy(Strategy):
    """Whole words, except that a known phrase is one unit, and is wanted `weight` times as much."""

    def __init__(self, weight: float) -> None:
        if weight < 0:
            raise UserError(f"a phrase's weight cannot be negative: {weight}")
        self.weight = weight

    def remember(self, found: Iterable[str]) -> None:
        # Without case and spaces, a phrase matches however a tokenizer cuts it into words.
        self.phrases = {"".join(phrase.casefold().split()) for phrase in found}
        self.longest = max(map(len, self.phrases), default=0)

    def spans(self, text: Tokens) -> list[slice]:
        words = words_of(text)
        found = phrases.match([word for word, _ in words], self.phrases, self.longest)
        return [slice(words[span[0]][1][0], words[span[-1]][1][-1] + 1) for span in found]

    def scores(self, text: Tokens) -> Floats:
        scores = super().scores(text)
        for span in self.spans(text):
            scores[span] = self.weight
        return scores

    def units(self, text: Tokens) -> Sequence[int]:
        units = np.array(text.words, dtype=int)
        for span in self.spans(text):
            units[span] = units[span.start]
        return units.tolist()


class Knowledge(PhraseStrategy):
    """`knowledge`: the terms of a list, from a file with one a line."""

    def __init__(self, terms: str, weight: float = 3.0, encoding: str = "utf-8") -> None:
        super().__init__(weight)
        self.source, self.encoding = terms, encoding

    @cached_property
    def terms(self) -> list[str]:
        return read_terms(self.source, self.encoding)

    def inputs(self) -> dict[str, str]:
        return {"the term list's hash": digest(self.terms)}

    def fit(self, texts: Sequence[Tokens], log_probs: LogProbs) -> None:
        self.remember(self.terms)


class Collocations(PhraseStrategy):
    """`pmi`: the corpus's own collocations are masked whole, so no word gives away the rest."""

    def __init__(
        self, longest: int = 5, min_count: int = 5, share: float = 0.5, weight: float = 1.0
    ) -> None:
        super().__init__(weight)
        self.search = (longest, min_count, share)

    def fit(self, texts: Sequence[Tokens], log_probs: LogProbs) -> None:
        distinct = {text.key: text for text in texts}.values()
        corpus = ([word for word, _ in words_of(text)] for text in distinct)
        self.remember(map("".join, phrases.find_collocations(corpus, *self.search)))


def words_of(text: Tokens) -> list[tuple[str, list[int]]]:
    """Each word, in lower case, with its tokens."""
    groups = [list(g) for _, g in groupby(range(len(text.words)), key=text.words.__getitem__)]
    spelt = (text.text[text.offsets[g[0]][0] : text.offsets[g[-1]][1]] for g in groups)
    return [(word.strip().casefold(), g) for word, g in zip(spelt, groups, strict=True)]


@dataclass
class MaskableText:
    """`probabilities` and `units` cover every id, the special ones included."""

    tokens: Tokens
    probabilities: Floats
    units: Sequence[int]


class MaskableCorpus:
    """A corpus with the strategy that was fitted to it."""

    def __init__(
        self,
        strategy: Strategy,
        texts: Sequence[Tokens],
        log_probs: LogProbs,
        rate: float,
        protect: Sequence[str],
    ) -> None:
        self.strategy, self.texts, self.rate, self.protect = strategy, texts, rate, protect
        strategy.fit(texts, log_probs)
        follows_epoch = type(strategy).scores_in_epoch is not Strategy.scores_in_epoch
        self._fixed = None if follows_epoch else [self._maskable(text, 0) for text in texts]

    def __len__(self) -> int:
        return len(self.texts)

    def text(self, index: int, epoch: int = 0) -> MaskableText:
        return self._fixed[index] if self._fixed else self._maskable(self.texts[index], epoch)

    def _maskable(self, text: Tokens, epoch: int) -> MaskableText:
        probabilities = mask_probabilities(self.strategy, text, self.rate, self.protect, epoch)
        return MaskableText(text, np.pad(probabilities, 1), [0, *self.strategy.units(text), 0])


def check_rate(rate: float) -> None:
    if not 0 < rate <= 1:
        raise UserError(f"the mean mask rate is a share, above 0 and at most 1, not {rate}")


def mask_probabilities(
    strategy: Strategy, text: Tokens, rate: float, protect: Sequence[str] = (), epoch: int = 0
) -> Floats:
    """0 for a token that touches a protected string. The others average `rate`."""
    scores = np.asarray(strategy.scores_in_epoch(text, epoch), dtype=np.float64)
    if scores.shape != (len(text.words),) or not (np.isfinite(scores) & (scores >= 0)).all():
        raise UserError(f"{type(strategy).__name__}.scores must give each token a number from 0 up")
    starts, ends = np.array(text.offsets, dtype=int).reshape(-1, 2).T
    maskable = np.ones(len(scores), dtype=bool)
    for string in filter(None, [protect] if isinstance(protect, str) else protect):
        # A window's text may be a long document.
        near = starts.min(initial=len(text.text)) - len(string), ends.max(initial=0) + len(string)
        for found in re.compile(f"(?={re.escape(string)})").finditer(text.text, *near):
            maskable &= (ends <= found.start()) | (starts >= found.start() + len(string))
    probabilities = np.zeros(len(scores))
    probabilities[maskable] = rescale(scores[maskable], rate, strategy.shares_excess)
    return probabilities


STRATEGIES: dict[str, type[Strategy]] = {
    "random": Strategy,
    "plt": PseudoLikelihood,
    "surprisal": Surprisal,
    "surprisal-from-zero": SurprisalFromZero,
    "whole-word": WholeWord,
    "knowledge": Knowledge,
    "pmi": Collocations,
}
