"""Further test sets, the user's own keys, and what a report says of its runs."""

import csv
import itertools
import json
import re
import sys

import numpy as np
import pytest
import torch
import transformers
from sklearn.metrics import f1_score

from domain_mask import Scorer, UserError
from domain_mask.corpus.readers import SAMPLES
from rolemask_common.provenance.code import reload_edited
from rolemask_common.reporting import significance
from rolemask_common.reporting.document import Table
from rolemask_common.reporting.numbers import with_numbers
from srl_decoder import Labeller, read_records
from support import (
    ROOT,
    draws,
    read_lines,
    train,
    weights,
    write_experiment,
    write_lines,
)


@pytest.fixture
def manual(tmp_path, monkeypatch):
    """The classes of extending.md, as the module that it names."""
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    (tmp_path / "lab").mkdir()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    (tmp_path / "lab/my_module.py").write_text(code, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path / "lab")
    monkeypatch.delitem(sys.modules, "my_module", raising=False)
    reload_edited()


def with_genres(rows):
    return [row | {"genre": ("speech", "news", None)[n % 3]} for n, row in enumerate(rows)]


def table_under(heading, report):
    block = report.split(heading)[1].split("\n\n")[1]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines()]


@pytest.mark.slow
def test_a_finished_sweep_is_scored_again_by_file_by_key_and_by_example(mask, models, tmp_path):
    rows = with_genres(read_lines(SAMPLES / "citations.jsonl"))
    data, other = (
        write_lines(tmp_path / "d.jsonl", rows),
        write_lines(tmp_path / "o.jsonl", rows[:30]),
    )
    conditions = {"plain": {"model.regime": "fine-tuning"}, "plt": {"model.head_lr": 0.1}}
    file = write_experiment(
        tmp_path / "e.yaml", models["bert"], conditions, "0-1", data={"corpus": str(data)}
    )
    out = tmp_path / "out"
    sweep, also = ["sweep", file, "--output", out], ["--also-test", f"other={other}"]
    assert "trains nothing" in mask.refuses(*sweep, *also)
    mask(*sweep)
    stamps = {path: path.stat().st_mtime_ns for path in out.rglob("weights.safetensors")}
    assert "on other (o.jsonl, 30 examples" in mask(*sweep, *also, "--seeds=0-2")
    assert stamps == {path: path.stat().st_mtime_ns for path in out.rglob("weights.safetensors")}
    run = out / "bert/plt/seed-1"
    expected = json.loads(mask("test", "--config", run / "config.yaml", "--data.test", other))
    listed = list(csv.DictReader((out / "results.csv").open(encoding="utf-8-sig")))
    assert float(listed[-1]["other_f1"]) == pytest.approx(expected["f1"], abs=1e-3)

    mask("report", out, "--by", "Genre")
    report = (out / "report.md").read_text()
    assert "## Against plain, on other" in report
    by_genre = {row[0]: row for row in table_under("by Genre, on other", report)}
    news = [
        [line for line in read_lines(path) if line["genre"] == "news"]
        for path in out.glob("bert/plt/*/also-test/other/test-predictions.jsonl")
    ]
    sides = [[[line[key] for line in own] for key in ("gold", "label")] for own in news]
    mean = np.mean(
        [100 * f1_score(*pair, labels=sorted(set(pair[0])), average="macro") for pair in sides]
    )
    assert by_genre["news"][3].startswith(f"{mean:.2f} ±")
    assert by_genre["news"][1] == by_genre["(none)"][1] == "10"
    assert "no stored prediction" in mask.refuses("report", out, "--by", "colour")

    tokenizer = transformers.AutoTokenizer.from_pretrained(models["bert"])
    training = mask.lines("convert", run, "--split=train")
    tokens = sum(min(128, len(tokenizer(row["text"]).input_ids)) for row in training)
    size = sum(tensor.numel() for tensor in weights(out / "bert/plain/seed-0").values())
    assert table_under("Cost of a run", report)[2][:3] == ["plain", f"{size:,}", f"{tokens:,}"]
    assert int(listed[-1]["tokens"]) > 2 * tokens
    assert "model.head\\_lr: 0.1" in table_under("## Settings", report)[-1][1]
    ranked = [float(row[3]) for row in table_under("words that plt masks", report)[2:]]
    assert ranked == sorted(ranked, reverse=True) and ranked[0] > ranked[-1]

    found = mask.lines("diff", out / "bert/plain", out / "bert/plt")
    by_seed = [
        mask.lines("diff", out / f"bert/plain/seed-{n}", out / f"bert/plt/seed-{n}") for n in (0, 1)
    ]
    ids = [line["id"] for lines in by_seed for line in lines]
    counts = [line["seeds"]["differ"] for line in found]
    assert counts == [ids.count(line["id"]) for line in found] == sorted(counts, reverse=True)
    assert {line["id"] for line in found} == set(ids) != set()

    mask(*sweep, "--only=plt", "--seeds=1", "--rerun", "plt")
    assert not (run / "also-test").exists()
    assert len((out / "results.csv").read_text().splitlines()) == 5


def test_the_manuals_option_reads_a_records_own_key(srl, models, manual, tmp_path):
    records = with_genres([record.to_json() for record in read_records("sample")])
    corpus, run = write_lines(tmp_path / "r.jsonl", records), tmp_path / "run"
    flags = ["--model.options=[my_module.Spoken]", "--model.head_lr=0.1"]
    plain = srl.fit(tmp_path / "plain", models["llama"], *flags)
    result = srl.fit(run, models["llama"], *flags, "--data.corpus", corpus)
    assert weights(run)["options.0.bias"].any()
    assert not weights(tmp_path / "plain")["options.0.bias"].any()
    assert result["data"]["hash"] == plain["data"]["hash"]
    genres = {(r["text"], r["predicate"]["start"]): r["genre"] for r in records}
    labelled = srl.lines("label", corpus, "--given-predicates", "--model", run)
    for line in (*read_lines(run / "test-predictions.jsonl"), *labelled):
        assert line["genre"] == genres[line["text"], line["predicate"]["start"]]
    assert "| speech " in srl("report", run, "--by=genre", "--output", tmp_path / "report")

    write_lines(corpus, [record | {"genre": "news"} for record in records])
    assert "own keys" in srl.refuses("fit", "--config", run / "config.yaml")


@pytest.mark.parametrize("family", ["llama", "gpt_neox"])
@pytest.mark.parametrize("packing", ["false", "true"])
def test_the_manuals_attention_mask_is_transformers_own(
    srl, models, manual, cache, family, packing
):
    flags = ["--model.method=my_module.UpToThePredicate", f"--data.packing={packing}"]
    module, data = srl.build(models[family], *flags, "--data.max_train=6", "--data.max_eval=1")
    examples = data.examples["train"]
    with torch.no_grad():
        features = module.network.eval().features(data.to_device(data.collate(examples)))
        reference = transformers.AutoModel.from_pretrained(models[family])
        for example, own in zip(examples, features, strict=True):
            sentence, size = example.sentence, len(example)
            early = sentence.tagged.start + example.predicate.stop
            mask = torch.ones(size, size, dtype=torch.bool).tril()
            mask[:early, :early] = True
            states = reference(torch.tensor([sentence.ids]), attention_mask=mask[None, None])[0][0]
            tagged = states[sentence.tagged.start :]
            torch.testing.assert_close(own[: len(tagged)], tagged, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("options", ["[]", "[words, {class_path: window, init_args: {before: 2}}]"])
def test_a_mask_of_ones_own_can_be_ps_attn(srl, models, options):
    found = []
    for method in ("ps-attn", "outside.HidesWhatFollows"):
        flags = [f"--model.method={method}", f"--model.options={options}", "--data.max_train=6"]
        module, data = srl.build(models["llama"], *flags, "--data.max_eval=1")
        batch = data.collate(data.examples["train"])
        found.append(module.network.eval().features(batch)[batch.mask])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["llama", "xlm-roberta"])
def test_a_model_with_its_own_mask_is_stored_and_labels(srl, models, manual, tmp_path, family):
    flags = [
        "--model.method=my_module.UpToThePredicate",
        "--model.head_lr=0.1",
        "--data.max_train=20",
    ]
    srl.fit(tmp_path / "run", models[family], *flags)
    expected = read_lines(tmp_path / "run/test-predictions.jsonl")
    spans = [[tuple(line["predicate"].values())] for line in expected]
    found = Labeller.load(tmp_path / "run")([line["text"] for line in expected], spans)
    assert [[(a.start, a.end, a.role) for a in record.arguments] for (record,) in found] == [
        [tuple(a.values()) for a in line["arguments"]] for line in expected
    ]


@pytest.mark.parametrize(("regime", "layers"), [("fine-tuning", 1), ("meta-tartan", "null")])
def test_a_contrastive_loss_sees_its_whole_batch_of_domain_text(
    mask, models, manual, tmp_path, regime, layers
):
    (tmp_path / "manuals.txt").write_text("\n".join(f"Valve {n} opens." for n in range(20)))
    flags = ["--model.objectives=[my_module.Contrast]", f"--model.regime={regime}"]
    flags += [f"--model.trained_layers={layers}", "--model.strategy=random", "--model.dropout=0"]
    flags += [f"--data.unlabelled=[{tmp_path / 'manuals.txt'}]", "--data.batch_size=8"]
    losses = []
    for more in (["--data.batch_tokens=20"], ["--data.packing=true"]):
        module, data = mask.build(models["roberta"], *flags, *more)
        assert {example.tokens.text[:5] for example in draws(data).texts("manuals")} == {"Valve"}
        losses.append(train(module, data, 1)["loss/Contrast"])
    assert losses[0] == pytest.approx(losses[1], abs=1e-4) and losses[0][0] > 0.01
    with pytest.raises(UserError, match="'task text', 'manuals'"):
        draws(data).texts("manual")


def test_score_takes_any_strategy(mask, models, tmp_path):
    texts = [f"New York is {'big ' * n}today" for n in range(8)]
    (tmp_path / "t.txt").write_text("\n".join(texts))
    start = ["score", tmp_path / "t.txt", "--model", models["bert"], "--strategy"]
    plt, late = mask.lines(*start, "plt"), mask.lines(*start, "outside.Late")
    assert [line["log_probs"] for line in late] == [line["log_probs"] for line in plt]
    ramp = np.arange(len(late[0]["tokens"]))
    assert late[0]["mask_probs"] == pytest.approx(0.15 * ramp / ramp.mean())
    spec = {"class_path": "pmi", "init_args": {"weight": 3, "share": 1}}
    found = [line["mask_probs"] for line in mask.lines(*start, json.dumps(spec))]
    assert found == [one.mask_probs for one in Scorer(models["bert"], strategy=spec)(texts)]
    assert any(len(set(own)) > 1 for own in found)
    assert "neither a class path" in mask.refuses(*start, "pmj")


@pytest.mark.parametrize("seed", range(5))
def test_the_smallest_difference_is_where_the_test_turns(seed):
    differences = np.random.default_rng(seed).normal(0.2, 2, 8)
    least = significance.smallest_detectable(differences, lambda p: 2 * p)
    signs = np.array(list(itertools.product([-1, 1], repeat=8)))

    def p(size):
        moved = differences - differences.mean() + size * np.sign(differences.mean())
        return (np.abs(signs @ moved) >= abs(moved.sum()) - 1e-9).mean()

    assert 2 * p(least) <= 0.05 < 2 * p(least - 0.01)


def test_a_table_for_wandb_has_numbers_and_plain_names():
    header = ["condition", "macro F1", "ΔF1", "95% interval", "wins", "Holm p", "verdict"]
    rows = [
        ["10", "5.42 ± 1.77†", "", "-1.50 to +2.00", "3 of 5", "< 0.0001", "significant"],
        ["20", "1,006.00", "+0.58", "–", "1 of 5", "0.5000", "not significant"],
    ]
    names, found = with_numbers(Table("results", "", header, rows))
    assert dict(zip(names, zip(*found, strict=True), strict=True)) == {
        "condition": ("10", "20"),
        "macro_F1": (5.42, 1006),
        "macro_F1_sd": (1.77, None),
        "delta_F1": (None, 0.58),
        "95_interval_low": (-1.5, None),
        "95_interval_high": (2, None),
        "wins": (3, 1),
        "wins_of": (5, 5),
        "Holm_p": (0.0001, 0.5),
        "verdict": ("significant", "not significant"),
    }
