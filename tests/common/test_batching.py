"""Batches, seeds and metrics."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from rolemask_common.basics.errors import UserError
from rolemask_common.config import seeds
from rolemask_common.modeling.batching import by_token_count
from rolemask_common.training.metrics import ClassScores, SpanScores
from rolemask_common.training.schedule import linear_schedule


@given(st.lists(st.integers(1, 300), max_size=80), st.integers(16, 2000))
def test_batches_hold_every_item_within_the_budget_and_with_little_padding(lengths, budget):
    batches = by_token_count(lengths, int, budget)
    assert sorted(n for batch in batches for n in batch) == sorted(lengths)
    for batch in batches:
        size = max(batch) * len(batch)
        assert size <= budget or len(batch) == 1
        assert size - sum(batch) <= max(0.1 * size, budget / 16)


@given(st.integers(1, 20), st.integers(1, 30))
def test_a_stream_shows_every_item_once_before_it_repeats_any(size, batch):
    stream = [i for step in range(size) for i in seeds.draw(size, step * batch, batch, 0, "mlm")]
    assert all(
        sorted(stream[i : i + size]) == list(range(size)) for i in range(0, len(stream), size)
    )


def test_seeds_are_a_list_or_a_range_and_never_a_count():
    assert seeds.parse_seeds("3") == [3]
    assert seeds.parse_seeds("0-2, 7 9") == seeds.parse_seeds("[0, 1, 2, 7, 9]") == [0, 1, 2, 7, 9]
    for text in ("", "ten", "5-2", "-1", "0-999999999"):
        with pytest.raises(UserError):
            seeds.parse_seeds(text)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=40))
def test_class_scores_equal_scikit_learns_and_drop_repeated_examples(pairs):
    metric, rows = ClassScores(), [(i, *pair, i % 2) for i, pair in enumerate(pairs)]
    for part in (rows, [], rows[:3]):
        metric.update(part)
    found = metric.compute()
    gold, predicted = zip(*pairs, strict=True)
    expected = f1_score(gold, predicted, labels=sorted(set(gold)), average="macro")
    assert found["f1"] == pytest.approx(100 * expected)
    assert found["accuracy"] == pytest.approx(100 * accuracy_score(*zip(*pairs, strict=True)))
    assert found["unseen_texts"] == len(pairs) // 2


def test_a_record_with_nothing_on_either_side_scores_100_in_the_means():
    metric = SpanScores()
    metric.update([(0, 0, 0, 0), (1, 0, 0, 2), (1, 0, 0, 2)])
    found = metric.compute()
    assert (found["f1"], found["mean_f1"], found["all_o"], found["records"]) == (0, 50, 2, 2)


def test_the_rate_rises_over_the_warm_up_and_then_falls():
    rates = [linear_schedule(step, 10, 0.2) for step in range(10)]
    assert rates == pytest.approx([1 / 3, 2 / 3, *(n / 8 for n in range(8, 0, -1))])
