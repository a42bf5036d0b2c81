import itertools
import math
import tracemalloc
from collections import Counter

import pytest
import torch
import torchcrf

from benchmarks import counts
from srl_decoder.corpus import bio
from srl_decoder.features.spans import SpanOdds
from srl_decoder.model.crf import CRF

TAGS = ["O", "B-a", "I-a", "B-b", "I-b"]
LENGTHS = [5, 1, 3, 4]
MASK = torch.arange(5) < torch.tensor(LENGTHS)[:, None]


def legal(path, inside=None):
    names = ["O"] + [TAGS[tag] for tag in path]
    for t, (before, tag) in enumerate(itertools.pairwise(names)):
        if tag[0] == "I" and before[1:] != tag[1:]:
            return False
        if inside is not None and inside[t] and (tag[0] == "B" or before[1:] != tag[1:]):
            return False
    return True


def every_path(crf, emissions, length, inside=None):
    paths = [p for p in itertools.product(range(len(TAGS)), repeat=length) if legal(p, inside)]
    tags = torch.tensor(paths)
    scores = emissions[torch.arange(length), tags].sum(1)
    scores = scores + crf.transitions[tags[:, :-1], tags[:, 1:]].sum(1)
    return paths, scores + crf.start_transitions[tags[:, 0]] + crf.end_transitions[tags[:, -1]]


def problem(seed, reach, tags=TAGS, dtype=torch.float64):
    torch.manual_seed(seed)
    crf = CRF(tags).to(dtype)
    for parameter in crf.parameters():
        torch.nn.init.normal_(parameter)
    emissions = (torch.rand(4, 5, len(tags), dtype=dtype) * 2 - 1) * reach
    # Odd seeds push every emission to the limit, where weights underflow first.
    return crf, (emissions.sign() * reach if seed % 2 else emissions).requires_grad_()


@pytest.mark.parametrize("reach", [1, 30, 100, 5000])
@pytest.mark.parametrize("seed", range(4))
def test_likelihood_gradients_and_best_path_equal_those_from_listing_legal_paths(seed, reach):
    crf, emissions = problem(seed, reach)
    expected, gold, best = [], torch.zeros(4, 5, dtype=torch.long), []
    for row, length in enumerate(LENGTHS):
        paths, scores = every_path(crf, emissions[row], length)
        chosen = torch.randint(len(paths), ()).item()
        gold[row, :length] = torch.tensor(paths[chosen])
        expected.append(scores[chosen] - scores.logsumexp(0))
        best.append(list(paths[scores.argmax()]))
    found, weights = crf(emissions, gold, MASK, "none"), torch.tensor([1.0, -2.0, 0.5, 3.0])
    torch.testing.assert_close(found, torch.stack(expected))
    inputs = [emissions, *crf.parameters()]
    torch.testing.assert_close(
        torch.autograd.grad((found * weights).sum(), inputs),
        torch.autograd.grad((torch.stack(expected) * weights).sum(), inputs),
    )
    assert crf.decode(emissions, MASK) == best


def test_a_forbidden_tag_with_a_large_emission_leaves_the_gradient_finite():
    crf = CRF(TAGS)
    emissions = torch.full((1, 300, 5), -100.0)
    emissions[0, ::2, 2] = emissions[0, 1::2, 4] = 100.0
    emissions.requires_grad_()
    crf(emissions, torch.zeros(1, 300, dtype=torch.long)).backward()
    # Each position's marginals add up to 1, as does the gold tag.
    torch.testing.assert_close(emissions.grad.sum(2), torch.zeros(1, 300), atol=1e-5, rtol=0)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean", "token_mean"])
@pytest.mark.parametrize("reach", [1, 100])
def test_with_nothing_forbidden_it_is_pytorch_crf(reach, reduction):
    crf, emissions = problem(0, reach, list("abcdefg"), torch.float32)
    peer = torchcrf.CRF(7, batch_first=True)
    peer.load_state_dict(crf.state_dict())
    tags = torch.randint(7, (4, 5))
    ours, theirs = (model(emissions, tags, MASK, reduction) for model in (crf, peer))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-5)
    torch.testing.assert_close(
        torch.autograd.grad(ours.sum(), [emissions, *crf.parameters()]),
        torch.autograd.grad(theirs.sum(), [emissions, *peer.parameters()]),
        atol=1e-4,
        rtol=1e-4,
    )
    assert crf.decode(emissions, MASK) == peer.decode(emissions, MASK)


@pytest.mark.parametrize("seed", [0, 2, 4, 6, 8])
def test_decoding_and_span_confidence_respect_words(seed):
    crf, emissions = problem(seed, 2)
    inside = (torch.rand(4, 5) < 0.4) & MASK
    inside[:, 0] = False
    decoded = crf.decode(emissions, MASK, inside)
    tables = crf.decoder().posteriors(emissions.detach().numpy(), MASK.numpy(), inside.numpy())
    chosen = 0
    for row, length in enumerate(LENGTHS):
        paths, scores = every_path(crf, emissions[row], length, inside[row])
        assert decoded[row] == list(paths[scores.argmax()])
        expected = Counter()
        for path, probability in zip(paths, scores.softmax(0).tolist(), strict=True):
            expected.update(dict.fromkeys(bio.chunks([TAGS[tag] for tag in path]), probability))
        odds = SpanOdds(TAGS, *(table[row] for table in tables))
        assert {span: odds.of(*span) for span in expected} == pytest.approx(dict(expected))
        for threshold in (0.5, 0.3, 0.05):
            wanted, taken = [], set()
            for (first, last, role), probability in expected.most_common():
                if probability > threshold and not taken & set(range(first, last + 1)):
                    wanted.append((first, last, role))
                    taken.update(range(first, last + 1))
            assert [span[1:] for span in odds.likely(threshold)] == sorted(wanted)
            chosen += len(wanted)
    assert chosen


def test_half_precision_emissions_do_not_overflow():
    emissions = torch.full((1, 900, 5), 100.0, dtype=torch.float16)
    with torch.autocast("cpu", torch.float16):
        likelihood = CRF(TAGS)(emissions, torch.zeros(1, 900, dtype=torch.long))
    assert likelihood.dtype == torch.float32
    assert math.isfinite(likelihood.item())


@pytest.mark.parametrize("length", [1, 2, 5, 37, 300])
@pytest.mark.parametrize("reach", [1, 49])
def test_the_scan_by_halves_gives_the_same_likelihood_and_gradients(length, reach):
    torch.manual_seed(length)
    crf, _ = problem(length, 1)
    emissions = (
        reach * torch.randn(4, length, 5, dtype=torch.float64).clamp(-1, 1)
    ).requires_grad_()
    mask = torch.arange(length) < torch.tensor([[length], [1], [(length + 1) // 2], [length]])
    gold, inputs = torch.zeros(4, length, dtype=torch.long), [emissions, *crf.parameters()]
    plain, halves = (crf(emissions, gold, mask, "none", by_halves) for by_halves in (False, True))
    torch.testing.assert_close(halves, plain)
    torch.testing.assert_close(
        torch.autograd.grad(halves.sum(), inputs), torch.autograd.grad(plain.sum(), inputs)
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_scan_stays_finite_however_far_apart_the_emissions_are(seed):
    crf, _ = problem(seed, 1)
    emissions = (5000 * torch.randn(6, 200, 5, dtype=torch.float64)).requires_grad_()
    emissions.data[0, ::2, 2] = emissions.data[0, 1::2, 4] = 30_000
    gold, mask = torch.zeros(6, 200, dtype=torch.long), torch.ones(6, 200, dtype=torch.bool)
    likelihood = crf(emissions, gold, mask, by_halves=True)
    likelihood.backward()
    assert -math.inf < likelihood <= crf(emissions, gold, mask) + 1e-6
    assert emissions.grad.sum(2).abs().max() < 1e-6


def test_the_scan_takes_a_few_more_operations_for_twice_the_length():
    def operations(length):
        emissions, found = torch.zeros(2, length, 5, requires_grad=True), counts.Counts()
        gold, mask = torch.zeros(2, length, dtype=torch.long), torch.ones(2, length).bool()
        with counts._Operations(found):
            CRF(TAGS)(emissions, gold, mask, by_halves=True).backward()
        return found.operations

    assert operations(512) - operations(256) == operations(16) - operations(8) < 10


def test_a_thousand_roles_hold_no_table_of_tag_pairs_for_each_word():
    tags = bio.tag_names(map(str, range(1000)))
    decoder, emissions = CRF(tags).decoder(), torch.randn(20, 6, len(tags)).numpy()
    mask = torch.ones(20, 6, dtype=torch.bool).numpy()
    tracemalloc.start()
    try:
        decoder.best(emissions, mask, ~mask)
        marginal, _ = decoder.posteriors(emissions, mask, ~mask)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # One table of tag pairs for each sentence would be 20 of these.
    assert peak <= 6 * 4 * len(tags) ** 2
    assert marginal.sum(2) == pytest.approx(1)
