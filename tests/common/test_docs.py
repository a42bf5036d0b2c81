"""The docs' Python examples run, with tiny models in place of the real ones."""

import re

import numpy as np
import pandas as pd
import pytest
import torch

from domain_mask import Scorer
from rolemask_common.sweeps.experiment import Experiment
from srl_decoder.cli import PROGRAM
from support import ROOT
from topics import examples

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_python_examples(srl, mask, models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    srl.fit(tmp_path / "runs/labeller", models["xlm-roberta"], "--model.head_lr=0.1")
    mask.fit(tmp_path / "runs/compare-reviews", models["roberta"], "--model.regime=fine-tuning")
    mask("export", "runs/compare-reviews/model", "--output", "my-classifier")
    for name, seed in (("reviews", 0), ("inbox", 1)):
        pd.DataFrame(examples(30, seed)).to_csv(f"{name}.csv")
    for kind in ("ENCODERS", "BACKBONES"):
        monkeypatch.setattr(f"domain_mask.auto.models._ENGLISH_{kind}", ())
    names = {"__name__": __name__}
    for code in (code for page in PAGES for code in blocks(page, "python")):
        code = code.replace("Labeller.load()", 'Labeller.load("runs/labeller")')
        exec(code.replace("distilbert/distilroberta-base", models["roberta"]), names)
    assert [record.predicate.start for record in names["records"]] == [7]
    assert names["prediction"].label in names["classify"].model.config.label2id
    assert len(names["to_label"]) == 10
    assert (names["inbox"].answer == names["inbox"].label).mean() > 0.8

    # What the example's Trainer is fed follows the plt probabilities.
    trainer = names["trainer"]
    assert trainer.state.global_step > 0
    scored = Scorer(models["roberta"])(list(names["texts"]["text"]))
    chosen, draws, loader = {len(s.tokens): 0 for s in scored}, 1500, trainer.get_train_dataloader()
    assert len(chosen) == 2
    torch.manual_seed(0)
    for batch in (batch for _ in range(draws) for batch in loader):
        for labels, length in zip(
            batch["labels"], batch["attention_mask"].sum(1).tolist(), strict=True
        ):
            chosen[length - 2] += (labels[1 : length - 1] != -100).numpy()
    for text in scored:
        assert chosen[len(text.tokens)] / draws == pytest.approx(
            np.array(text.mask_probs), abs=0.035
        )


@pytest.mark.parametrize(
    ("block", "names"), [(0, "first last"), (1, "base eos la ps ps-attn ps-last")]
)
def test_the_example_experiments_build(tmp_path, block, names):
    (tmp_path / "e.yaml").write_text(blocks(ROOT / "docs/configuration.md", "yaml")[block])
    conditions = Experiment(PROGRAM, tmp_path / "e.yaml").conditions([], ["pythia-70m"])
    assert [condition.name for condition in conditions] == names.split()


def test_the_examples_of_tuning_and_of_folds_build(tmp_path):
    for block, count in zip(blocks(ROOT / "docs/research.md", "yaml"), (1, 15), strict=True):
        (tmp_path / "e.yaml").write_text(block)
        experiment = Experiment(PROGRAM, tmp_path / "e.yaml")
        assert len(experiment.conditions([], ["pythia-70m", "ps"])) == count


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\(([^:)#]*)#?([^):]*)\)", page.read_text(encoding="utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                heading.lower().replace("'", "").replace(" ", "-") for heading in headings
            ]
