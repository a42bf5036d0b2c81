"""Our models and masks in other people's code."""

import json
import shutil

import datasets
import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard
from transformers import AutoTokenizer, pipeline

import tiny
from domain_mask import Classifier, MaskingCollator, Scorer, UserError, add_mask_probabilities
from support import INPUTS, TESTS


@pytest.mark.parametrize(
    ("family", "flag"),
    [
        ("roberta", "--model.lora_rank=2"),
        ("bert", "--model.trained_layers=1"),
        ("xlm-roberta", "--model.dropout=0.2"),
    ],
)
def test_an_exported_model_gives_classifys_probabilities(mask, models, tmp_path, family, flag):
    mask.fit(tmp_path / "run", models[family], "--model.strategy=random", "--model.lr=0.03", flag)
    model = tmp_path / "run" / "model"
    expected = mask.lines("classify", INPUTS / "reviews.csv", "--model", model)
    mask("export", model, "--output", tmp_path / "plain")
    plain = pipeline("text-classification", str(tmp_path / "plain"), top_k=None)
    # XLM-R's own tokenizer cannot be told to read a typed special token as characters.
    for row in expected[: 4 if family == "xlm-roberta" else 5]:
        found = {entry["label"]: entry["score"] for entry in plain([row["text"]])[0]}
        assert found == pytest.approx(row["probabilities"], abs=1e-4)
    assert [vars(p) for p in Classifier.load(model)([row["text"] for row in expected])] == expected
    assert "in the way" in mask.refuses("export", model, "--output", tmp_path / "run")


def test_a_transformers_export_has_a_model_card_and_no_path(mask, tmp_path):
    backbone, run = tiny.make("deberta-v2", tmp_path / "my-deberta"), tmp_path / "run"
    terms = tmp_path / "terms.txt"
    terms.write_text("parser\n")
    strategy = {"class_path": "knowledge", "init_args": {"terms": str(terms)}}
    flags = ["--model.regime=mt-tartan", f"--model.strategy={json.dumps(strategy)}"]
    result = mask.fit(run, backbone, *flags)
    mask("export", run, "--output", tmp_path / "plain")
    card = (tmp_path / "plain/README.md").read_text()
    facts = [f"my-deberta at {result['backbone']['revision']}", result["data"]["title"]]
    facts += ["mt-tartan", "knowledge", f"{result['scores']['test']['f1']:.2f}"]
    assert all(fact in card for fact in [*facts, result["versions"].get("commit", "")])
    assert ModelCard(card).data.to_dict().keys() == {"library_name", "pipeline_tag"}
    for file in (tmp_path / "plain").iterdir():
        assert tmp_path.name.encode() not in file.read_bytes()
    # It has a convolution, which takes no mask of truth values.
    first, second = (Classifier.load(one)(["We parse it."])[0] for one in (run, tmp_path / "plain"))
    assert second.probabilities == pytest.approx(first.probabilities, abs=1e-4)

    mask("export", shutil.copytree(run / "model", tmp_path / "moved"), "--output", tmp_path / "b")
    assert "They are not recorded" in (tmp_path / "b/README.md").read_text()


def test_an_adapted_encoder_has_a_model_card(mask, tmp_path):
    mask("export", TESTS / "stored/2/dapt", "--encoder", "--output", tmp_path)
    card = (tmp_path / "README.md").read_text()
    assert all(fact in card for fact in ("fill-mask", "dapt, steps 2", "0ba5e83", "6.67"))
    assert "/models" not in card and "/cache" not in card


def test_the_collator_follows_the_plt_probabilities(models):
    texts = ["We parse it.", "A much longer text about parsers"]
    rows = add_mask_probabilities(
        datasets.Dataset.from_dict({"text": texts}), models["roberta"], protect=["long"]
    )
    collate, rows = MaskingCollator(AutoTokenizer.from_pretrained(models["roberta"])), list(rows)
    torch.manual_seed(0)
    batch = collate(rows * 3000)
    for index, scored in enumerate(Scorer(models["roberta"], protect=["long"])(texts)):
        chosen = (batch["labels"][index::2] != -100).double().mean(0).numpy()
        expected = np.pad(scored.mask_probs, (1, len(chosen) - len(scored.mask_probs) - 1))
        assert chosen == pytest.approx(expected, abs=0.025)
        assert batch["attention_mask"][index].sum() == len(scored.tokens) + 2
    with pytest.raises(UserError, match="remove_unused_columns"):
        collate([{"input_ids": [0, 2]}])
