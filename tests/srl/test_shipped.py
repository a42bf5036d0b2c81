"""The labeller in the package. Only the slow tests fetch its backbone."""

import json
import os

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForMaskedLM

import tiny
from rolemask_common.config.files import read_config
from srl_decoder import Labeller, read_records
from srl_decoder.corpus.evaluation import score_pairs
from srl_decoder.corpus.splits import split_records
from srl_decoder.inference.parts import SHIPPED
from srl_decoder.model.recipe import resolve_parts
from support import INPUTS, ROOT, read_json, read_lines

CARD = read_json(SHIPPED / "rolemask.json")


def test_it_is_small_in_half_precision_and_of_the_recipe_that_make_trains():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 25e6
    assert {t.dtype for t in load_file(SHIPPED / "weights.safetensors").values()} == {torch.half}
    recipe = read_config(ROOT / "experiments/srl-labeller/cpu.yaml")[0]["model"]
    assert CARD["design"]["options"] == resolve_parts("base", recipe["options"])["options"]
    assert CARD["backbone"]["name"] == recipe["backbone"]


def test_its_weights_fit_a_backbone_of_the_real_width(srl, models, tmp_path):
    sizes = {"hidden_size": 768, "num_hidden_layers": 12, "intermediate_size": 8}
    config = AutoConfig.from_pretrained(models["xlm-roberta"], **sizes)
    AutoModelForMaskedLM.from_config(config).save_pretrained(tmp_path)
    tiny.tokenizer("xlm-roberta").save_pretrained(tmp_path)
    labeller = Labeller.load(backbone=str(tmp_path), int8=False, roles="propbank")
    ((record,),) = labeller(["姉は医者です。"], [[(4, 6)]])
    assert (record.lemma, record.frame) == ("だ", "895")


@pytest.fixture(scope="module")
def labeller():
    return Labeller.load()


@pytest.mark.slow
def test_a_copulas_subject_with_no_model_named(srl):
    output = srl.process("label", "-", stdin=(INPUTS / "copula.txt").open())
    record = json.loads(output)
    assert record["predicate"] == {"start": 4, "end": 6}
    assert [(a["role"], a["text"]) for a in record["arguments"]] == [
        ("SBJ", "姉は"),
        ("PRD", "医者"),
    ]


@pytest.mark.slow
def test_raw_text(labeller):
    cases = read_lines(INPUTS / "raw-text.jsonl")
    found = [
        {
            "text": records[0].text,
            "predicate_starts": [record.predicate.start for record in records],
            "sentences": len({record.sentence for record in records}),
        }
        for records in labeller([case["text"] for case in cases])
    ]
    assert found == cases


@pytest.mark.slow
def test_a_negated_past(labeller):
    ((record,),) = labeller(["薬を飲まなかった。"])
    assert (record.lemma, record.negated, record.tense) == ("飲む", True, "past")
    assert [(a.role, a.text, a.particle) for a in record.arguments] == [("OB1", "薬を", "を")]


@pytest.mark.slow
def test_fifty_sentences_get_their_stored_records():
    """They are the labeller's own earlier output in floating point, and so model-labelled."""
    stored = read_lines(INPUTS / "shipped-records.jsonl")
    texts = list(dict.fromkeys(record["text"] for record in stored))
    found = [record.to_json() for own in Labeller.load(int8=False)(texts) for record in own]
    ours, theirs = (
        [a.pop("confidence") for r in rs for a in r["arguments"] + r["omitted"]]
        for rs in (found, stored)
    )
    assert len(texts) == 50 and found == stored
    assert ours == pytest.approx(theirs, abs=1e-3)


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("ROLEMASK_DATA"), reason="needs a mirror of Keyaki")
def test_its_f1_on_keyaki(labeller):
    """On the first 500 validation records. Over all of them its card says 80.7."""
    gold = split_records(read_records("keyaki-copulas"), "sentence")["validation"][:500]
    found = labeller([record.text for record in gold], [[record.predicate] for record in gold])
    f1 = score_pairs([(record, own) for record, (own,) in zip(gold, found, strict=True)])["f1"]
    assert f1 > 78
