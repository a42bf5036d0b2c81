"""The stored examples that every release must open."""

import json
import shutil

import pytest

import tiny
from domain_mask import Classifier
from rolemask_common.modeling.pretrained import resolve
from srl_decoder import read_records
from support import TESTS, read_json, read_lines

STORED = TESTS / "stored" / "1"


def test_format_1_of_srl_decoder_opens(srl, tmp_path):
    run, backbone = STORED / "srl", tiny.make("llama", tmp_path / "llama")
    records = read_records(run / "test-predictions.jsonl")
    assert [record.to_json() for record in records] == read_lines(run / "test-predictions.jsonl")
    start = ["predict", "--config", run / "config.yaml", "--backbone", backbone]
    start += ["--data.test", run / "test-predictions.jsonl"]
    for source in (["--model_dir", run / "model"], ["--ckpt_path", STORED / "srl.ckpt"]):
        assert srl.lines(*start, *source) == read_lines(run / "test-predictions.jsonl")
    assert f"{read_json(run / 'result.json')['scores']['test']['f1']:.2f}" in srl(
        "report", run, "--output", tmp_path
    )


def test_format_1_of_domain_mask_opens(mask, tmp_path):
    run, backbone = STORED / "mask", tiny.make("roberta", tmp_path / "roberta")
    expected = read_lines(run / "test-predictions.jsonl")
    found = Classifier.load(run / "model", backbone=str(backbone))(
        [row["text"] for row in expected]
    )
    for prediction, row in zip(found, expected, strict=True):
        assert prediction.probabilities == pytest.approx(row["probabilities"], abs=1e-5)
    scores = mask(
        "test", "--config", run / "config.yaml", "--model_dir", run, "--backbone", backbone
    )
    assert json.loads(scores)["f1"] == read_json(run / "result.json")["scores"]["test"]["f1"]


@pytest.mark.parametrize(
    ("name", "program", "family"),
    [("muon", "srl", "llama"), ("meta-tartan", "mask", "roberta"), ("tapt", "mask", "roberta")],
)
def test_a_checkpoint_of_format_1_resumes_to_the_result_that_its_run_had(
    request, models, tmp_path, name, program, family
):
    shell, run = request.getfixturevalue(program), STORED / "interrupted" / name
    start = ["fit", "--config", run / "config.yaml", "--model.backbone", models[family]]
    shell(*start, "--ckpt_path", run / "last.ckpt", "--output", tmp_path)
    assert "Resuming" in shell.err
    found, expected = read_json(tmp_path / "result.json"), read_json(run / "expected.json")
    assert found["scores"] == expected["scores"]
    assert dict(found["history"]["steps"]["loss"]) == pytest.approx(
        dict(expected["loss"]), abs=1e-5
    )


def test_a_sweep_of_format_1_keeps_its_finished_run_and_its_failure(srl, models, tmp_path):
    sweep = shutil.copytree(STORED / "sweep", tmp_path / "sweep")
    srl("report", sweep)
    assert "diverging/seed-0 failed: the" in (sweep / "report.md").read_text()

    # A model folder's revision is a hash of its files, which name transformers' version.
    identity = sweep / "llama/ps/seed-0/run.json"
    stored = read_json(identity)
    stored["identity"]["the backbone's revision"] = resolve(models["llama"]).revision
    identity.write_text(json.dumps(stored))
    start = ["sweep", sweep / "experiment.yaml", "--model.backbone", models["llama"]]
    listing = srl(*start, "--output", sweep, "--dry-run").splitlines()
    assert listing[:2] == ["finished   llama/ps/seed-0", "to run     llama/diverging/seed-0"]


def test_a_grids_record_of_format_1_opens(mask, tmp_path):
    shutil.copytree(STORED / "mask", tmp_path / "run")
    shutil.copy(STORED / "tuning.json", tmp_path)
    mask("report", tmp_path)
    (picked,) = (line for line in (tmp_path / "report.md").open() if "| picked |" in line)
    assert "75.00" in picked
