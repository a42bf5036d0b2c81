"""Packed rows, and the states that stay on a device."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rolemask_common.modeling.batching import by_rows, round_up
from rolemask_common.modeling.collate import length_mask
from rolemask_common.modeling.packing import Packing

LENGTHS = st.lists(st.integers(1, 300), min_size=1, max_size=40)


@given(LENGTHS)
def test_packing_and_unpacking_gives_every_token_back(lengths):
    packing, real = Packing.of(lengths), length_mask(lengths)
    padded = torch.rand(*real.shape, 2)
    assert torch.equal(packing.unpack(packing.pack(padded))[real], padded[real])
    assert packing.source.shape[1] in (128, 256, 512)
    assert (packing.texts >= 0).sum() == sum(lengths)


@given(st.lists(st.integers(1, 90), min_size=1, max_size=8), st.booleans())
def test_a_token_sees_its_own_text_and_nothing_else(lengths, causal):
    packing = Packing.of(lengths)
    reach = torch.arange(1, max(lengths) + 1).expand(len(lengths), -1)
    attends = packing.attends(reach if causal else None)
    assert attends.any(2).all()
    width = attends.shape[1]
    for text, length in enumerate(lengths):
        row, first = divmod(int(packing.slots[text, 0]), width)
        expected = torch.zeros(length, width, dtype=torch.bool)
        own = torch.ones(length, length, dtype=torch.bool)
        expected[:, first : first + length] = own.tril() if causal else own
        assert torch.equal(attends[row, first : first + length], expected)


@given(LENGTHS, st.integers(16, 4000))
def test_batches_hold_every_text_and_pack_within_the_budget(lengths, budget):
    batches = by_rows(lengths, int, budget)
    assert sorted(n for batch in batches for n in batch) == sorted(lengths)
    for batch in batches:
        rows, width = Packing.of(batch).source.shape
        assert rows == 1 or rows * width <= budget
        assert len(batch) == 1 or len(batch) * max(batch) <= 2 * budget


def test_sizes_are_few_and_waste_less_than_a_quarter():
    assert all(count <= round_up(count) < 1.25 * count for count in range(1, 5000))
    assert len({round_up(count) for count in range(513, 1025)}) == 4


@pytest.mark.parametrize("room", [0, 10**9])
def test_states_are_the_same_whether_or_not_they_fit_the_device(srl, models, monkeypatch, room):
    _, plain = srl.build(models["llama"], "--model.options=[window]")
    monkeypatch.setattr("rolemask_common.modeling.resident.room_for_states", lambda _: room)
    _, packed = srl.build(models["llama"], "--model.options=[window]", "--data.packing=true")
    examples = plain.examples["train"][:9]
    carried = packed.collate(examples)
    assert carried.states.is_floating_point() == (room == 0)
    assert torch.equal(packed.to_device(carried).states, plain.collate(examples).states)
