"""The stored examples that every release must open."""

import json
import shutil

import pytest

import tiny
from domain_mask import Classifier, UserError
from domain_mask.auto.candidates import load_candidates
from domain_mask.reports.baselines import read_baselines
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.storage.formats import read_stamped
from srl_decoder import Labeller, read_records
from srl_decoder.inference.parts import SHIPPED
from srl_decoder.model.options import Position
from support import TESTS, predictions, read_json, read_lines

STORED, STORED_2 = TESTS / "stored" / "1", TESTS / "stored" / "2"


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


def test_a_blend_of_format_1_opens_whose_backbone_has_moved(mask, models, tmp_path):
    expected = read_json(STORED / "blend/expected.json")
    with pytest.raises(UserError, match="--backbone"):
        Classifier.load(STORED / "blend")
    (found,) = Classifier.load(STORED / "blend", backbone=models["roberta"])(expected["texts"])
    assert found.probabilities == pytest.approx(expected["probabilities"][0], abs=1e-5)
    mask("export", STORED / "blend", "--backbone", models["roberta"], "--output", tmp_path / "onnx")
    (exported,) = Classifier.load(tmp_path / "onnx")(expected["texts"])
    assert exported.probabilities == pytest.approx(found.probabilities, abs=0.02)
    export = ["export", STORED / "blend", "--format=transformers"]
    assert "--member" in mask.refuses(*export, "--output", tmp_path)


def test_a_comparison_of_format_1_has_its_rows_and_every_setting_of_today(mask, models, tmp_path):
    out = mask("report", STORED / "compare", "--output", tmp_path)
    assert all(figure in out for figure in ("13.33", "100.00", "62.22"))
    run = STORED / "compare/roberta/random/seed-0"
    today = mask.configure(models["roberta"], "--config", run / "config.yaml").settings()
    stored = read_stamped(run / "run.json", "domain-mask")["identity"]
    assert {name: stored[name] for name in today} == today


@pytest.mark.parametrize(("program", "family"), [("srl", "llama"), ("mask", "roberta")])
def test_the_migration_knows_every_option_that_the_first_release_lacked(
    request, models, program, family
):
    """A new option needs a migration, which gives old runs the value that they had."""
    shell = request.getfixturevalue(program)
    stored = read_stamped(STORED / program / "run.json", shell.cli.PROGRAM.name)["identity"]
    assert set(shell.configure(models[family]).settings()) <= set(stored)


def test_a_changed_default_changes_no_stored_model_and_no_stored_run(
    srl, models, tmp_path, monkeypatch
):
    start = [models["llama"], "--model.options=[position]", "--model.head_lr=0.1"]
    scores = srl.fit(tmp_path, *start)["scores"]["test"]
    monkeypatch.setattr(Position.__init__, "__defaults__", (5, 1.0))
    assert json.loads(srl("test", "--config", tmp_path / "config.yaml")) == scores
    refusal = srl.refuses("fit", "--config", tmp_path / "config.yaml")
    assert "model.options.position.limit was 32 and is 5" in refusal
    shipped = read_stamped(SHIPPED / "rolemask.json", "srl-decoder")["design"]["options"]
    assert shipped[2] == {"class_path": "position", "init_args": {"limit": 32, "scale": 10.0}}


def test_a_grids_record_of_format_1_opens(mask, tmp_path):
    shutil.copytree(STORED / "mask", tmp_path / "run")
    shutil.copy(STORED / "tuning.json", tmp_path)
    mask("report", tmp_path)
    (picked,) = (line for line in (tmp_path / "report.md").open() if " picked |" in line)
    assert "75.00" in picked


def test_an_adapted_run_of_format_2_opens_without_its_cache_or_its_backbone(mask, tmp_path):
    run = STORED_2 / "dapt"
    expected = read_lines(run / "test-predictions.jsonl")
    found = Classifier.load(run)([row["text"] for row in expected])
    for prediction, row in zip(found, expected, strict=True):
        assert prediction.probabilities == pytest.approx(row["probabilities"], abs=1e-5)
    loss = read_json(run / "result.json")["scores"]["test"]["mlm_loss_worst"]
    mask("report", run, "--output", tmp_path)
    assert f"{loss:.3f}" in (tmp_path / "report.md").read_text()


def test_a_blend_of_format_2_opens(models):
    expected = read_json(STORED_2 / "blend/expected.json")
    (found,) = Classifier.load(STORED_2 / "blend", backbone=models["roberta"])(expected["texts"])
    assert found.probabilities == pytest.approx(expected["probabilities"][0], abs=1e-5)


def test_a_sweep_of_format_3_opens_with_the_source_that_it_kept(srl, models, tmp_path, monkeypatch):
    sweep = TESTS / "stored/3/sweep"
    run = sweep / "llama/doubled/seed-0"
    shutil.copy(run / "plug-ins.txt", tmp_path / "stored_idea.py")
    monkeypatch.syspath_prepend(tmp_path)
    start = ["predict", "--config", run / "config.yaml", "--backbone", models["llama"]]
    assert srl.lines(*start) == predictions(run)
    assert "by genre, on other" in srl("report", sweep, "--by=genre", "--output", tmp_path / "out")


def test_a_blend_and_baselines_of_format_3_open():
    folder = TESTS / "stored/3"
    expected = read_json(folder / "blend/expected.json")
    (found,) = Classifier.load(folder / "blend")(expected["texts"])
    assert found.probabilities == pytest.approx(expected["probabilities"][0], abs=1e-5)
    assert [line["name"] for line in read_baselines(folder)["baselines"]] == ["TF-IDF", "frozen"]


def test_a_folder_of_format_4_opens_with_its_vectors_and_goes_on(mask, tmp_path):
    folder = shutil.copytree(TESTS / "stored/4/train", tmp_path / "train")
    expected = read_json(folder / "expected.json")
    found = Classifier.load(folder)(expected["texts"])
    assert [one.unfamiliar for one in found] == expected["unfamiliar"] == [False, True]
    for one, probabilities in zip(found, expected["probabilities"], strict=True):
        assert one.probabilities == pytest.approx(probabilities, abs=1e-5)
    flags = ["--blank-is-unlabelled", "--output", folder, "--encoders", "--backbones"]
    mask("train", folder / "rows.jsonl", *flags)
    assert "self-trained TF-IDF: f1" in mask.err
    mask("train", folder / "rows.jsonl", STORED / "blend/rows.jsonl", *flags)
    assert "60 rows add to the 15" in mask.err


def test_a_fine_tuned_candidate_of_format_1_had_no_unlabelled_text():
    done = load_candidates(STORED / "blend/candidates").values()
    assert [one.unlabelled for one in done if one.is_tuned] == [0]


def test_a_class_path_of_an_earlier_release_still_names_its_class(srl, mask, models, tmp_path):
    old = {"class_path": "srl_decoder.methods.PredicateStart", "init_args": {"token": "last"}}
    srl.fit(tmp_path, models["llama"], f"--model.method={json.dumps(old)}")
    card = read_json(tmp_path / "model/rolemask.json")
    assert card["design"]["method"] == old | {"class_path": "ps"}
    card["design"]["method"] = old
    (tmp_path / "model/rolemask.json").write_text(json.dumps(card | {"format_version": 1}))
    assert srl.lines("predict", "--config", tmp_path / "config.yaml") == predictions(tmp_path)
    pipeline = mask.configure(models["bert"], "--model.regime=domain_mask.regimes.Tapt").pipeline
    assert pipeline.plug_ins()["model.regime"]["class_path"] == "tapt"


def test_exports_of_format_4_open():
    expected = read_json(TESTS / "stored/4/labeller-export/expected.json")
    ((record,),) = Labeller.load(TESTS / "stored/4/labeller-export")([expected["text"]])
    assert [[one.text, one.role] for one in record.arguments] == expected["arguments"]
    # This one is of the blend of format 2.
    expected = read_json(STORED_2 / "blend/expected.json")
    found = Classifier.load(TESTS / "stored/4/classifier-export")(expected["texts"])
    for one, probabilities in zip(found, expected["probabilities"], strict=True):
        assert one.probabilities == pytest.approx(probabilities, abs=0.03)


def test_a_blend_of_format_4_for_marked_entities_opens_and_is_exported(mask, tmp_path):
    folder = TESTS / "stored/4/marked"
    expected = read_json(folder / "expected.json")
    (found,) = Classifier.load(folder)(expected["texts"])
    assert found.probabilities == pytest.approx(expected["probabilities"][0], abs=1e-5)
    mask("export", folder, "--output", tmp_path)
    assert Classifier.load(tmp_path)(expected["texts"])[0].label == found.label
