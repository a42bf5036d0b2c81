import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForMaskedLM, AutoTokenizer

from domain_mask import Scorer
from domain_mask.masks.likelihood import TokenScorer
from domain_mask.masks.passes import exact_passes, merge_passes
from domain_mask.model.tokens import Tokenizer, find_model
from support import INPUTS, read_lines

TEXTS = ["We parse it.", "Unlike them , we tag whole words", "a", "We pause it."]


@pytest.mark.parametrize("variant", ["original", "word-l2r"])
def test_distilroberta_agrees_with_minicons(variant):
    reference = read_lines(INPUTS / "pll-distilroberta.jsonl")
    scorer = Scorer("distilbert/distilroberta-base", variant=variant, cache=False)
    for found, row in zip(scorer([row["text"] for row in reference]), reference, strict=True):
        assert found.tokens == row["tokens"]
        assert found.log_probs == pytest.approx(row[variant.replace("-", "_")], abs=1e-3)
        assert np.mean(found.mask_probs) == pytest.approx(0.15)


@pytest.mark.parametrize("variant", ["original", "whole-word", "word-l2r"])
@pytest.mark.parametrize("family", ["roberta", "bert", "xlm-roberta"])
def test_scores_equal_one_plain_pass_per_token(models, family, variant):
    model = AutoModelForMaskedLM.from_pretrained(models[family])
    tokenizer = AutoTokenizer.from_pretrained(models[family])
    for text, found in zip(TEXTS, Scorer(models[family], variant=variant)(TEXTS), strict=True):
        encoding, expected = tokenizer(text), []
        ids, words = encoding.input_ids, encoding.word_ids()
        for t in range(1, len(ids) - 1):
            first = {"original": len(ids), "whole-word": 0, "word-l2r": t}[variant]
            hidden = [i == t or (i >= first and w == words[t]) for i, w in enumerate(words)]
            masked = torch.tensor(ids).masked_fill(torch.tensor(hidden), tokenizer.mask_token_id)
            expected.append(model(masked[None]).logits[0, t].log_softmax(0)[ids[t]].item())
        assert found.log_probs == pytest.approx(expected, abs=1e-4)


@given(
    st.lists(st.integers(1, 4), max_size=30),
    st.integers(2, 9),
    st.sampled_from(["original", "whole-word", "word-l2r"]),
)
def test_merged_passes_score_each_token_once_and_keep_words_apart(sizes, spacing, variant):
    words = [word for word, size in enumerate(sizes) for _ in range(size)]
    merged = merge_passes(exact_passes(words, variant), words, spacing)
    assert sorted(token for one in merged for token in one.scored) == list(range(len(words)))
    for one in merged:
        assert set(one.scored) <= set(one.masked)
        assert all(np.diff(sorted({words[token] for token in one.masked})) >= spacing)


def test_the_approximate_scorer_is_exact_when_no_words_are_far_enough_apart(models):
    exact, wide, close = (Scorer(models["roberta"], spacing=s)(TEXTS)[1] for s in (None, 50, 2))
    assert wide.log_probs == pytest.approx(exact.log_probs, abs=1e-5)
    assert close.log_probs != pytest.approx(exact.log_probs, abs=1e-5)


def test_an_interrupted_scoring_resumes_and_scores_no_text_twice(models, cache, monkeypatch):
    monkeypatch.setattr("domain_mask.masks.likelihood._SHARD_TOKENS", 1)
    model = find_model(models["roberta"])
    texts, scored, score = Tokenizer(model.vocabulary).each(TEXTS * 2), [], TokenScorer._score

    def interrupted(self, todo):
        if len(scored) == 2 and self is first:
            raise KeyboardInterrupt
        scored.extend(text.text for text in todo)
        return score(self, todo)

    monkeypatch.setattr(TokenScorer, "_score", interrupted)
    with pytest.raises(KeyboardInterrupt):
        (first := TokenScorer(model))(texts)
    resumed = TokenScorer(model)(texts)
    assert sorted(scored) == sorted(TEXTS)
    torch.testing.assert_close(resumed, TokenScorer(model, cache=False)(texts))


@pytest.mark.parametrize("family", ["roberta", "bert", "xlm-roberta"])
def test_special_tokens_typed_as_text_are_ordinary_characters(models, family):
    tokenizer = Tokenizer(find_model(models[family]).vocabulary)
    inner = tokenizer("The <mask> strap [MASK] snapped </s> [SEP] <pad> at once.").ids[1:-1]
    assert not set(inner) & set(find_model(models[family]).tokenizer.all_special_ids)


def test_japanese_words_come_from_unidic(models):
    tokens = Tokenizer(find_model(models["xlm-roberta"]).vocabulary)("母は駅で新聞。")
    words = {}
    for word, (start, end) in zip(tokens.words, tokens.offsets, strict=True):
        words.setdefault(word, set()).update(tokens.text[start:end])
    assert list(words.values()) == [set(word) for word in ["母", "は", "駅", "で", "新聞", "。"]]


def test_score_prints_json_html_and_colours(mask, models, tmp_path):
    file = tmp_path / "texts.txt"
    file.write_text("A <b>bold</b> [red]claim\x1b[2J\n\n" + "long " * 30 + "\n")
    start = ["score", file, "--model", models["roberta"], "--max-length=40", "--no-windows"]
    short, long = mask.lines(*start, "--mean=0.3")
    assert len(short["tokens"]) == len(short["log_probs"]) == len(short["mask_probs"])
    assert np.mean(short["mask_probs"]) == pytest.approx(0.3)
    assert (short["cut"], len(long["tokens"])) == (0, 38)
    assert long["cut"] > 0
    assert "1 texts were cut" in mask.err
    assert "line 3" in mask.err
    page = mask(*start, "--format=html")
    assert "<b>" not in page
    assert "&lt;" in page
    coloured = mask(*start, "--format=text")
    assert "\x1b[30;48;5;" in coloured
    assert "\x1b[2J" not in coloured
