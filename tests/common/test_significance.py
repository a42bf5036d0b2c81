import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rolemask_common.reporting import significance
from rolemask_common.reporting.results import spread

A = [0.701, 0.688, 0.724, 0.695, 0.731, 0.672, 0.710, 0.699, 0.716, 0.690]
B = [0.735, 0.702, 0.719, 0.741, 0.760, 0.698, 0.707, 0.752, 0.729, 0.733]


def test_the_worked_comparison():
    found = significance.compare(A, B)
    assert (spread(A, 5), spread(B, 5)) == ("0.70260 ± 0.01789", "0.72760 ± 0.02092")
    assert found.difference == pytest.approx(0.0250)
    assert found.interval == pytest.approx((0.0107, 0.0393), abs=5e-5)
    assert (found.wins, found.sign_flip_p) == (8, 0.0078125)
    assert found.welch_p == pytest.approx(0.01032, abs=5e-6)
    assert found.welch_p == pytest.approx(stats.ttest_ind(A, B, equal_var=False).pvalue)


def test_welch_on_the_published_acl_arc_figures():
    unit = np.resize([-1, 1], 10) * 0.9**0.5
    found = significance.compare(0.703 + 0.022 * unit, 0.733 + 0.029 * unit)
    assert round(found.welch_p, 4) == 0.0186


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=9))
def test_sign_flip_equals_listing_every_pattern(tenths):
    sums = [np.dot(signs, tenths) for signs in itertools.product([1, -1], repeat=len(tenths))]
    expected = np.mean(np.abs(sums) >= abs(sum(tenths)))
    assert significance.sign_flip(np.array(tenths) / 10) == expected


def test_sign_flip_with_many_seeds_is_near_the_t_test():
    for seeds in (40, 60):
        differences = np.random.default_rng(1).normal(0.3, 1, seeds)
        expected = stats.ttest_1samp(differences, 0).pvalue
        assert significance.sign_flip(differences) == pytest.approx(expected, abs=0.01)


def test_holm_and_the_seeds_that_it_needs():
    assert significance.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert [significance.seeds_needed(n) for n in (1, 2, 4, 8)] == [6, 7, 8, 9]


def test_one_seed_or_no_variance_gives_no_invented_figure():
    assert significance.compare([1], [2]).interval is None
    same = significance.compare([1, 1, 1], [1, 1, 1])
    assert (same.welch_p, same.sign_flip_p, same.wins) == (None, 1.0, 0)


def test_the_bootstrap_agrees_with_scipys():
    random = np.random.default_rng(0)
    right = [(random.random(300) < rate).astype(float) for rate in (0.6, 0.7)]
    sides = [np.stack([r, np.ones(300), np.ones(300)], 1)[None, :, None] for r in right]
    peer = stats.bootstrap([100 * (right[1] - right[0])], np.mean, method="percentile", rng=random)
    assert significance.bootstrap(*sides) == pytest.approx(tuple(peer.confidence_interval), abs=0.8)
