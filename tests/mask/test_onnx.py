"""An exported classifier against its source in torch."""

import json
import subprocess
import sys

import numpy as np
import pytest

import tiny
from domain_mask import Classifier, train
from topics import columns, examples

TEXTS = [*columns(examples(30, seed=3))[0], "", "月が回る。", "owl " * 600]


def table(classifier, texts=TEXTS):
    return np.array([list(found.probabilities.values()) for found in classifier(texts)])


def check(mask, source, output, *flags):
    mask("export", source, "--output", output, *flags)
    export = Classifier.load(output)
    together = table(export)
    assert abs(together - table(Classifier.load(source))).max() < 0.05
    alone = np.concatenate([table(export, [text]) for text in TEXTS])
    assert alone == pytest.approx(together, abs=1e-5)
    return export


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_blend_needs_nothing_else(mask, models, tmp_path, monkeypatch, family):
    source, output = tmp_path / "run", tmp_path / "export"
    train(*columns(examples(60)), output=source, encoders=[models[family]], backbones=[])
    export = check(mask, source, output)
    assert export([""])[0].unfamiliar is True
    script = f"""
import sys
for name in ("torch", "transformers", "onnx", "sklearn", "scipy", "rich"):
    sys.modules[name] = None
from domain_mask.cli import main
sys.exit(main(["classify", "-", "--model", {str(output)!r}]))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], input=TEXTS[0].encode())
    assert json.loads(printed)["label"] == export(TEXTS[:1])[0].label
    assert "is an export already" in mask.refuses("export", output, "--output", tmp_path / "a")
    monkeypatch.setattr("domain_mask.inference.export_check.LARGEST_GAP", -1)
    assert "nothing was written" in mask.refuses("export", source, "--output", output)
    assert table(Classifier.load(output)) == pytest.approx(table(export))


def test_an_export_that_fails_on_the_held_out_rows_alone_is_not_written_in_8_bits(
    mask, tmp_path, monkeypatch
):
    """Here 8 bits spoil one token, which the texts of a class have and no packaged text has."""
    monkeypatch.setattr("domain_mask.linear.stacking._LEAST_SHARE", 0)
    monkeypatch.setattr("domain_mask.auto.finished.earns_its_cost", lambda *_: True)
    monkeypatch.setattr("domain_mask.inference.export_check.LARGEST_GAP", 1)
    backbone = tiny.make("bert", tmp_path / "bert")
    texts = [f"{'猫犬'[number % 2] * (3 + number // 2)}" for number in range(40)]
    source, labels = tmp_path / "run", ["cat", "dog"] * 20
    # TF-IDF is left with nothing to tell them by.
    monkeypatch.setattr("domain_mask.auto.search.MOST_TERMS", 1)
    train(texts, labels, output=source, encoders=[backbone], backbones=[])
    cat, dog = tiny.tokenizer("bert").convert_tokens_to_ids(["猫", "犬"])

    def spoil(encoder, _):
        table = encoder.get_input_embeddings().weight.data
        table[cat] = table[dog]

    monkeypatch.setattr("domain_mask.inference.onnx_export.quantise", spoil)
    mask("export", source, "--output", tmp_path / "export")
    assert [one.label for one in Classifier.load(tmp_path / "export")(texts)] == labels
    assert "points on 40 held-out rows. So it is written in floating point" in mask.err
    (source / "doubtful-labels.csv").unlink()
    mask("export", source, "--output", tmp_path / "export")
    assert "held-out rows are not at hand" in mask.err


def test_a_frozen_deberta_with_a_convolution_trains_and_exports(mask, tmp_path, monkeypatch):
    monkeypatch.setattr("domain_mask.linear.stacking._LEAST_SHARE", 0)
    monkeypatch.setattr("domain_mask.auto.finished.earns_its_cost", lambda *_: True)
    source, backbone = tmp_path / "run", tiny.make("deberta-v2", tmp_path / "deberta")
    train(*columns(examples(30)), output=source, encoders=[backbone], backbones=[])
    check(mask, source, tmp_path / "export")
    assert (tmp_path / "export/encoder-1.onnx").exists()


@pytest.mark.slow
@pytest.mark.parametrize("family", ["roberta", "distilbert", "modernbert", "deberta-v2"])
@pytest.mark.parametrize("design", [[], ["--model.lora_rank=2", "--model.pooling=mean"]])
def test_a_fine_tuned_network(mask, tmp_path, family, design):
    backbone = tiny.make(family, tmp_path / family, conv_kernel_size=0)
    mask.fit(tmp_path / "run", backbone, "--model.regime=fine-tuning", "--model.lr=0.02", *design)
    check(mask, tmp_path / "run", tmp_path / "export", "--format=onnx")
