import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import tiny
from domain_mask.masks.masking import Corrupter, rescale
from domain_mask.masks.phrases import find_collocations
from domain_mask.methods import strategies
from domain_mask.methods.strategies import MaskableCorpus, mask_probabilities
from domain_mask.model.tokens import Tokenizer, find_model
from support import draws

KNOWLEDGE = json.dumps({"class_path": "knowledge", "init_args": {"terms": "sample"}})


@pytest.mark.parametrize(
    ("scores", "mean", "expected"),
    [
        ([0.9, 0.1, 0.5, 0.5], 0.15, [0.27, 0.03, 0.15, 0.15]),
        ([1.0, 0.1, 0.1, 0.0], 0.5, [1, 0.3889, 0.3889, 0.2222]),
        ([1.0, 0.6, 0.0, 0.0], 0.6, [1, 1, 0.2, 0.2]),
        ([0, 0, 0, 0], 0.15, [0.15] * 4),
    ],
)
def test_f_gives_the_worked_examples(scores, mean, expected):
    assert rescale(np.array(scores), mean) == pytest.approx(expected, abs=5e-5)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.floats(0.01, 1))
def test_f_keeps_the_mean_the_range_and_the_order(scores, mean):
    found = rescale(np.array(scores), mean)
    assert found.mean() == pytest.approx(mean)
    assert ((found >= 0) & (found <= 1)).all()
    assert (np.diff(found[np.argsort(scores)]) >= -1e-12).all()


def test_tokens_are_chosen_at_their_probability_and_split_80_10_10(models):
    tokenizer = AutoTokenizer.from_pretrained(models["roberta"])
    corrupt, random, times = Corrupter(tokenizer), np.random.default_rng(0), 10_000
    ids, probabilities = [0, 50, 60, 70, 80, 90, 2], np.array([0, 0.02, 0.15, 0.5, 1, 0, 0])
    chosen_at, fates = np.zeros(7), []
    for _ in range(times):
        corrupted, chosen = corrupt(ids, probabilities, range(7), random)
        chosen_at[chosen] += 1
        assert all(corrupted[i] == ids[i] for i in range(7) if i not in chosen)
        fates += [(corrupted[i], ids[i]) for i in chosen]
    assert (
        abs(chosen_at / times - probabilities)
        <= 4 * np.sqrt(probabilities * (1 - probabilities) / times)
    ).all()
    masked = np.mean([new == tokenizer.mask_token_id for new, _ in fates])
    assert masked == pytest.approx(0.8, abs=0.012)
    assert np.mean([new == old for new, old in fates]) == pytest.approx(0.1, abs=0.01)
    assert {new for new, _ in fates} & set(tokenizer.all_special_ids) == {tokenizer.mask_token_id}


@pytest.mark.parametrize("strategy", ["random", "plt", "surprisal", "whole-word", "pmi", KNOWLEDGE])
def test_training_masks_at_the_mean_rate_and_anew_each_time(mask, models, strategy):
    _, data = mask.build(
        models["roberta"], "--model.strategy", strategy, "--data.mlm_batch_size=60"
    )
    steps = [draws(data, step).masked("task text") for step in range(40)]
    texts = [text for step in steps for text in step]
    rate = sum(len(text.chosen) for text in texts) / sum(len(text) - 2 for text in texts)
    assert rate == pytest.approx(0.15, abs=0.01)
    assert all(0 < i < len(text) - 1 for text in texts for i in text.chosen)
    assert len({tuple(text.ids) for text in texts}) > 600
    assert draws(data, 3).masked("task text") == steps[3]


@pytest.fixture
def tokenize(models):
    return Tokenizer(find_model(models["roberta"]).vocabulary)


def spelt(tokens, wanted):
    return "".join(tokens.text[a:b] for (a, b), w in zip(tokens.offsets, wanted, strict=True) if w)


def test_plt_follows_one_minus_p_and_surprisal_the_min_max_of_minus_log_p(tokenize):
    text, p = tokenize("x y z w"), np.array([0.9, 0.5, 0.01, 0.001])
    surprise = (-np.log(p) + np.log(0.9)) / (np.log(0.9) - np.log(0.001))
    for strategy, scores in (
        (strategies.PseudoLikelihood(), 1 - p),
        (strategies.Surprisal(), surprise),
    ):
        strategy.fit([text], lambda *_: [np.log(p)])
        assert mask_probabilities(strategy, text, 0.15) == pytest.approx(
            0.15 * scores / scores.mean()
        )


def masked_parts(strategy, texts, tokenize):
    """Every distinct thing that was masked in the first text, over many draws."""
    text = MaskableCorpus(strategy, tokenize.each(texts), None, 0.15, []).text(0)
    corrupt, random = Corrupter(tiny.tokenizer("roberta")), np.random.default_rng(0)
    drawn = (
        corrupt(text.tokens.ids, text.probabilities, text.units, random)[1] for _ in range(400)
    )
    return text, {
        spelt(text.tokens, [i + 1 in c for i in range(len(text.tokens.words))]) for c in drawn
    }


def test_whole_word_masks_a_words_tokens_together(tokenize):
    _, parts = masked_parts(strategies.WholeWord(), ["strong crf"], tokenize)
    assert parts == {"", "strong", "crf", "strongcrf"}


def test_knowledge_prefers_whole_terms_in_any_case(tokenize, tmp_path):
    (tmp_path / "terms.txt").write_text("beam search\r\nsearch\r\n\r\nuse\r\n")
    strategy = strategies.Knowledge(str(tmp_path / "terms.txt"))
    text, parts = masked_parts(strategy, ["users Beam Search"], tokenize)
    assert parts == {"", "users", "BeamSearch", "usersBeamSearch"}
    assert text.probabilities[-2] == pytest.approx(3 * text.probabilities[1])


def test_pmi_masks_the_corpus_own_collocations_together(tokenize):
    fillers = [f"the {word}" for word in "cat dog fox owl hen bee ant elk".split()]
    corpus = ["the hong kong"] + [f"{word} hong kong {word}" for word in "abcde"] + fillers
    _, parts = masked_parts(strategies.Collocations(), corpus, tokenize)
    assert parts == {"", "the", "hongkong", "thehongkong"}


def test_an_ngram_does_not_count_for_holding_a_collocation():
    # "a" is as common before hong kong as anywhere, while "new york city" is only ever whole.
    corpus = [["a", "hong", "kong"]] * 5 + [["hong", "kong"]] * 40 + [["a"]] * 200
    found = find_collocations(corpus + [["new", "york", "city"]] * 5, 3, 5, 1.0)
    assert {("hong", "kong"), ("new", "york", "city")} <= found
    assert ("a", "hong", "kong") not in found


@pytest.mark.parametrize("name", ["random", "plt", "whole-word", "pmi"])
def test_protected_text_is_never_masked_and_the_rest_keeps_the_rate(tokenize, name):
    text = tokenize("<< Parsers >> use ([[ trees ]], too)")
    noise = [-np.random.default_rng(0).random(len(text.words))]
    protect = ["<<", ">>", "[[", "]]"]
    found = MaskableCorpus(strategies.STRATEGIES[name](), [text], lambda *_: noise, 0.15, protect)
    probabilities = found.text(0).probabilities[1:-1]
    assert spelt(text, probabilities == 0) == "<<>>[[]]"
    assert probabilities[probabilities > 0].mean() == pytest.approx(0.15)
