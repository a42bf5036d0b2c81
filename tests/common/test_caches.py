"""Caches, and the faults that they have to survive."""

import multiprocessing
import os
import resource
import shutil
import signal
import time
from typing import NamedTuple

import pytest
import torch

import tiny
from rolemask_common.basics.errors import UserError, explain
from rolemask_common.modeling.segmenter import Segmenter, Word
from rolemask_common.modeling.store import Store
from rolemask_common.storage import files


class Item(NamedTuple):
    number: int

    @property
    def key(self):
        return str(self.number)

    def __len__(self):
        return 500


CHUNKS = [[Item(2 * i), Item(2 * i + 1)] for i in range(6)]


def fill(before=lambda items: None):
    def compute(items):
        before(items)
        return [torch.full((500, 2), float(item.number)) for item in items]

    store = Store("states", {"test": 1})
    store.fill(CHUNKS, compute, "Test", 8)
    assert [store[str(n)].mean() for n in range(12)] == list(range(12))
    return store


def in_child(work):
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


def redone():
    found = []
    fill(found.extend)
    return [item.number for item in found]


def test_a_killed_build_loses_one_chunk(cache):
    child = in_child(lambda: fill(lambda items: items[0].number == 8 and os.kill(os.getpid(), 9)))
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert redone() == [8, 9, 10, 11]
    assert redone() == []


def test_two_processes_share_one_build(cache, tmp_path):
    both = multiprocessing.get_context("fork").Barrier(2)

    def record(items):
        mine = tmp_path / f"by-{os.getpid()}"
        if not mine.exists():
            both.wait(60)
        with mine.open("a") as file:
            print(*(item.number for item in items), file=file)
        time.sleep(0.01)

    for child in [in_child(lambda: fill(record)) for _ in range(2)]:
        child.join()
        assert child.exitcode == 0
    shares = [path.read_text().split() for path in tmp_path.glob("by-*")]
    assert len(shares) == 2
    assert sorted(map(int, shares[0] + shares[1])) == list(range(12))


@pytest.mark.parametrize("left", [0, 40, -100])
def test_a_truncated_shard_is_noticed_and_rebuilt(cache, capsys, left):
    shard = next(fill().folder.glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:left])
    assert len(redone()) == 2
    assert "damaged" in capsys.readouterr().err


def test_a_full_disk_leaves_old_files_whole_and_no_new_ones(cache, tmp_path):
    result = tmp_path / "out" / "result.json"
    files.write_json(result, "old")

    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        for write in (fill, lambda: files.write_json(result, "x" * 5000)):
            with pytest.raises(Exception) as failure:
                write()
            assert "too large" in explain(failure.value)

    child = in_child(work)
    child.join()
    assert child.exitcode == 0
    assert [path.read_text() for path in result.parent.iterdir()] == ['"old"\n']
    assert redone() == list(range(12))


def test_the_size_is_said_first_and_refused_if_it_cannot_fit(cache, capsys):
    with pytest.raises(UserError, match=r"will take .* GB .* is free"):
        Store("states", {}).fill(CHUNKS, lambda items: 1 / 0, "Test", 10**12)
    fill()
    assert "will take 48.0 kB" in capsys.readouterr().err


def test_a_changed_model_or_tokenizer_meets_no_stale_cache(srl, cache, tmp_path):
    def states(*arguments):
        _, data = srl.build(tmp_path / "model", *arguments)
        return data.collate(data.examples["train"][:3]).states

    seen = []
    for seed, tokenizer in ((0, "gpt_neox"), (1, "gpt_neox"), (1, "llama")):
        tiny.make("gpt_neox", tmp_path / "model", seed)
        tiny.tokenizer(tokenizer).save_pretrained(tmp_path / "model")
        seen.append(states())
        torch.testing.assert_close(seen[-1], states("--data.cache=false"), atol=1e-5, rtol=0)
    assert not torch.equal(seen[0], seen[1])
    assert seen[1].shape != seen[2].shape


def test_a_changed_dictionary_meets_no_stale_cache(srl, models, cache, monkeypatch):
    srl.build(models["llama"], "--model.options=[words]")
    monkeypatch.setattr(
        Segmenter, "__call__", lambda _, text: [Word(i, i + 1) for i in range(len(text))]
    )
    _, data = srl.build(models["llama"], "--model.options=[words]")
    example = data.examples["train"][0]
    assert data.collate([example]).states.shape[1] == 1 + len(example.record.text)


def test_the_cache_command_shows_and_clears(mask, cache):
    fill()
    shutil.copytree(next(cache.glob("states/*")), cache / "scores" / "other")
    assert len(mask("cache").splitlines()) == 3
    mask("cache", "--clear", "states")
    assert [path.parent.name for path in cache.glob("*/*")] == ["scores"]
    assert "no entry" in mask.refuses("cache", "--clear", "..")
