"""Our models and masks in other people's code."""

import datasets
import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, pipeline

from domain_mask import Classifier, MaskingCollator, Scorer, UserError, add_mask_probabilities
from support import INPUTS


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
