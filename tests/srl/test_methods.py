"""The five methods and our options, against plain transformers and against themselves."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import fugashi
import pytest
import torch
import unidic_lite
from transformers import AutoModel, AutoTokenizer

from rolemask_common.config.files import read_config
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.training.pipeline import assemble
from srl_decoder.cli import main
from srl_decoder.corpus.readers import read_records
from srl_decoder.model.tagger import Tagger
from srl_decoder.training.pipeline import SrlPipeline
from srl_decoder.training.settings import SrlDataSettings, SrlModelSettings
from support import ROOT, finish, predictions, read_json, weights, write_lines

METHODS = ["base", "eos", "la", "ps", "ps-attn"]
PUBLISHED = [(family, method, []) for family in ("gpt_neox", "llama") for method in METHODS]
DEEP = {"class_path": "depth", "init_args": {"layers": 2}}
LORA = {"class_path": "depth", "init_args": {"layers": 2, "lora_rank": 2}}
NEAR = {"class_path": "window", "init_args": {"before": 3, "after": 1}}
ALONE = [
    "position",
    "bidirectional",
    "bilstm",
    "prior",
    "frames",
    "repeat",
    "words",
    "morphology",
    NEAR,
    DEEP,
    LORA,
]


def shipped():
    model = read_config(ROOT / "experiments/srl-labeller/cpu.yaml")[0]["model"]
    for option in model["options"]:
        if isinstance(option, dict) and option["class_path"] == "depth":
            option["init_args"]["skip"] = 1  # The tiny model has three layers.
    return "xlm-roberta", model["method"], model["options"]


CASES = [
    *PUBLISHED,
    *[("llama", "ps", [option]) for option in ALONE],
    ("gpt_neox", "ps-attn", ["words", DEEP, NEAR]),
    ("gpt_neox", "ps", ["frames", "prior", "bilstm", "repeat", "bidirectional", "position"]),
    ("xlm-roberta", "ps", []),
    ("bert", "base", ["position"]),
    shipped(),
]


def flags(method, options):
    return [f"--model.method={method}", f"--model.options={json.dumps(options)}"]


def name(case):
    return "-".join([*case[:2], *(o if isinstance(o, str) else o["class_path"] for o in case[2])])


def plain_features(model, tokenizer, record, method):
    """The paper's recipe for one record, with none of our code."""
    words = [word.surface for word in fugashi.Tagger(f'-d "{unidic_lite.DICDIR}"')(record.text)]
    ids, before = tokenizer("").input_ids, 0
    opening = len(ids)
    for word in words:
        pieces = tokenizer(word, add_special_tokens=False).input_ids
        if before == record.predicate.start:
            first, visible = len(ids) - opening, len(ids) + len(pieces)
        ids, before = ids + pieces, before + len(word)
    mask = [int(method != "ps-attn" or i < visible) for i in range(len(ids))]
    h = model(torch.tensor([ids]), attention_mask=torch.tensor([mask]))[0][0, opening:]
    extra = {"eos": h[-1], "la": h.mean(0), "ps": h[first]}.get(method)
    return h if extra is None else torch.cat([h, extra.expand_as(h)], 1)


@pytest.mark.parametrize("cached", [True, False])
@pytest.mark.parametrize("case", PUBLISHED, ids=name)
def test_features_equal_a_plain_forward_pass(srl, models, case, cached):
    family, method, _ = case
    module, data = srl.build(models[family], *flags(method, []), f"--data.cache={cached}")
    model = AutoModel.from_pretrained(models[family], attn_implementation="eager")
    tokenizer = AutoTokenizer.from_pretrained(models[family])
    assert len(tokenizer("").input_ids) == (family == "llama")
    every = [example for part in data.examples.values() for example in part]
    texts = [example.record.text for example in every]
    examples = every[:3] + [e for e in every if texts.count(e.record.text) > 1][:6]
    with torch.no_grad():
        features = module.network.eval().features(data.collate(examples))
        for found, example in zip(features, examples, strict=True):
            expected = plain_features(model, tokenizer, example.record, method)
            torch.testing.assert_close(found[: len(expected)], expected, atol=1e-4, rtol=0)


def test_ps_attn_gives_the_papers_mask(srl, models, tmp_path):
    record = {
        "text": "私は友人を家に招いた。",
        "predicate": {"start": 7, "end": 9},
        "arguments": [],
    }
    file = write_lines(tmp_path / "one.jsonl", [record])
    _, data = srl.build(models["gpt_neox"], *flags("ps-attn", ["words"]), "--data.test", file)
    assert data.collate(data.examples["test"]).keys.tolist() == [[1, 1, 1, 1, 1, 1, 1, 0, 0]]


@pytest.fixture(scope="module")
def trained(models, tmp_path_factory):
    """Trains a case on first use."""
    root = tmp_path_factory.mktemp("trained")

    def run(case):
        folder = root / str(CASES.index(case))
        if not folder.exists():
            start = ["--data.corpus=sample", "--trainer.max_epochs=1", "--model.head_lr=0.1"]
            arguments = [*start, "--model.backbone", models[case[0]], *flags(*case[1:])]
            if case == shipped():
                arguments.append("--model.muon_lr=0.01")
            assert main(["fit", "--output", str(folder), *arguments]) == 0
        return folder

    return run


def prepared(tagger, cache):
    pipeline = SrlPipeline(SrlModelSettings(), SrlDataSettings("sample", cache=cache))
    return assemble(pipeline, pipeline.read(), 0, Runtime(), 1, list, tagger).data


@pytest.mark.slow
def test_every_case(trained, subtests):
    """One test, so that one worker trains each case once and one new process reloads them all."""
    for case in CASES:
        with subtests.test(name(case)):
            check_batch_and_cache(Tagger.load(trained(case)))
    for case in PUBLISHED:
        with subtests.test(name(case)):
            check_what_changed(trained(case))
    script = "import sys\nfrom srl_decoder.cli import main\nfor run in sys.argv[1:]:\n"
    script += "    assert main(['predict', '--model_dir', run, '--data.corpus=sample']) == 0"
    command = [sys.executable, "-c", script, *(str(trained(case) / "model") for case in CASES)]
    out = finish(subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8"))
    expected = [predictions(trained(case)) for case in CASES]
    assert all(any(record["arguments"] for record in records) for records in expected)
    assert [json.loads(line) for line in out.splitlines()] == sum(expected, [])  # noqa: RUF017


@torch.no_grad()
def check_batch_and_cache(tagger):
    cached, direct = prepared(tagger, True), prepared(tagger, False)
    examples = cached.examples["test"][:8]
    assert len(set(map(len, examples))) > 1
    batch = cached.collate(examples)
    for example, emissions, record in zip(
        examples, tagger(batch)[1], tagger.decode(*tagger(batch), batch=batch), strict=True
    ):
        for data in (cached, direct):
            alone = data.collate([example])
            found = tagger(alone)[1][0]
            torch.testing.assert_close(found, emissions[: len(found)], atol=1e-4, rtol=0)
            assert tagger.decode(*tagger(alone), batch=alone) == [record]


def check_what_changed(run):
    tagger = Tagger.load(run)
    backbone = AutoModel.from_pretrained(tagger.pretrained.name)
    last = {f"top.layers.0.{n}": t for n, t in backbone.layers[-1].state_dict().items()}
    saved = weights(run)
    assert {n for n in saved if not n.startswith(("head.", "crf."))} == set(last)
    assert all(not torch.equal(saved[n], t) for n, t in last.items())
    norm = getattr(backbone, "norm", None) or backbone.final_layer_norm
    assert torch.equal(tagger.top.norm.weight, norm.weight)


def test_training_moves_no_frozen_weight_and_loads_none_when_the_cache_is_built(srl, models):
    module, data = srl.build(models["llama"])
    module.network.loss(data.collate(data.examples["train"][:4])).backward()
    assert module.network.top.norm.weight.grad is None
    assert "layers" not in vars(data.frozen)
    loaded = sum(p.numel() for p in module.network.top.parameters())
    backbone = AutoModel.from_pretrained(models["llama"])
    assert loaded == sum(
        p.numel() for p in [*backbone.layers[-1].parameters(), backbone.norm.weight]
    )


def test_training_without_the_cache_gives_the_same_weights(srl, models, tmp_path):
    for cache in ("true", "false"):
        srl.fit(
            tmp_path / cache,
            models["llama"],
            "--model.method=ps-attn",
            f"--data.cache={cache}",
            "--trainer.precision=64",
        )
    torch.testing.assert_close(
        weights(tmp_path / "true"), weights(tmp_path / "false"), atol=1e-6, rtol=0
    )


def test_a_model_learns_its_training_set(srl, models, tmp_path):
    file = write_lines(tmp_path / "few.jsonl", [r.to_json() for r in read_records("sample")[:8]])
    files = [f"--data.{split}={file}" for split in ("train", "validation", "test")]
    rates = ["--model.lr=0.01", "--model.head_lr=0.03", "--trainer.max_epochs=50"]
    result = srl.fit(
        tmp_path / "run", models["gpt_neox"], *files, *rates, *flags("ps", ["words", "position"])
    )
    assert result["scores"]["test"]["f1"] > 90


def test_a_backbone_that_cannot_be_split_is_refused(srl, models, tmp_path):
    folder = Path(shutil.copytree(models["llama"], tmp_path / "other"))
    config = read_json(folder / "config.json") | {"model_type": "opt"}
    (folder / "config.json").write_text(json.dumps(config))
    message = srl.refuses("fit", "--data.corpus=sample", "--model.backbone", folder)
    assert "opt model" in message
    assert "cannot be split" in message


@pytest.mark.parametrize("precision", ["bf16-mixed", "64-true"])
def test_other_precisions_train_and_reload(srl, models, tmp_path, precision):
    result = srl.fit(
        tmp_path, models["llama"], f"--trainer.precision={precision}", "--trainer.max_steps=2"
    )
    assert result["hardware"]["precision"] == precision
    assert json.loads(srl("test", "--config", tmp_path / "config.yaml")) == result["scores"]["test"]
