"""No command replaces or deletes what it cannot show to be its own."""

import json
import shutil

import pytest

from domain_mask import Classifier
from domain_mask.corpus.readers import SAMPLES
from srl_decoder.inference.parts import SHIPPED
from support import TESTS, read_lines, write_experiment

STORED = TESTS / "stored/1"
ROWS = json.dumps(read_lines(SAMPLES / "citations.jsonl"))
NAMES = """
    train.json sweep.json tuning.json baselines.json run.json result.json counts.json failure.json
    config.yaml last.ckpt results.csv report.md report.html table.tex test-predictions.jsonl
    model/rolemask.json model/weights.safetensors runs/a/fold-0/train.jsonl figures/seeds.svg
    candidates/notes.safetensors tuning/sweep.json rolemask.json weights.safetensors config.json
    results.xlsx
""".split()


def fill(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(ROWS)
    return contents(folder)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def commands(models, tmp_path):
    experiment = write_experiment(tmp_path / "e.yaml", models["roberta"], {"a": {}})
    grid = tmp_path / "grid.yaml"
    grid.write_text("extends: e.yaml\nsweep: {grid: {model.lr: [0.1, 0.2]}}")
    data, here = "--data.corpus=train.json", "--output=."
    return {
        "train": ["train", "train.json", here, "--overwrite", "--encoders", "--backbones"],
        "fit": ["fit", "--config", experiment, data, here, "--overwrite=true"],
        "sweep": ["sweep", experiment, data, here, "--rerun=all"],
        "tune": ["tune", grid, data, here],
        "compare": ["compare", "train.json", here, "--scale=sample", "--model", models["roberta"]],
        "keep": ["sweep", experiment, data, "--output", tmp_path / "sweep", "--keep-model=."],
        "report": ["report", STORED / "mask", here],
        "export": ["export", STORED / "mask", here, "--backbone", models["roberta"]],
        "classify": [
            "classify",
            "train.json",
            "--model",
            STORED / "train",
            "--output=results.xlsx",
        ],
    }


def test_no_command_changes_a_users_folder_whose_files_have_our_names(
    mask, srl, commands, tmp_path, monkeypatch
):
    before = fill(tmp_path / "mine", NAMES)
    monkeypatch.chdir(tmp_path / "mine")
    for command in commands.values():
        message = mask.refuses(*command)
        assert "in the way" in message or "would be replaced" in message, command
    srl.refuses("finish", ".")
    assert contents(tmp_path / "mine") == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("train", "model/mine.txt"),
        ("train", "report.md"),
        ("fit", "counts.json"),
        ("sweep", "table.tex"),
        ("sweep", "roberta/a/seed-0/failure.json"),
        ("tune", "results.csv"),
        ("tune", "tuning/report.md"),
        ("report", "figures/seeds.svg"),
    ],
)
def test_one_such_file_is_enough(mask, commands, tmp_path, monkeypatch, command, name):
    before = fill(tmp_path / "mine", [name, "data.json"])
    monkeypatch.chdir(tmp_path / "mine")
    arguments = [str(one).replace("train.json", "data.json") for one in commands[command]]
    assert "in the way" in mask.refuses(*arguments)
    assert contents(tmp_path / "mine") == before


def test_overwrite_takes_our_files_alone_and_never_the_data(mask, tmp_path):
    folder = shutil.copytree(STORED / "blend", tmp_path / "out")
    theirs = ["model/NOTES.txt", "figures/mine.svg", "runs/mine/a.txt", "candidates/a.safetensors"]
    fill(folder, [*theirs, "runs/data.json"])
    flags = ["--output", folder, "--overwrite", "--encoders", "--backbones"]
    assert "would be replaced" in mask.refuses("train", folder / "runs/data.json", *flags)
    mask("train", folder / "rows.jsonl", *flags)
    assert all((folder / name).read_text() == ROWS for name in theirs)
    assert not (folder / "model/networks").exists()
    assert Classifier.load(folder)(["owl wren"])[0].label == "bird"


def test_a_kept_model_leaves_the_notes_beside_it(mask, commands, tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "train/model", tmp_path / "kept")
    fill(folder, ["NOTES.txt", "train.json"])
    monkeypatch.chdir(folder)
    mask(*commands["keep"])
    names = {path.name for path in folder.iterdir()}
    assert names == {"NOTES.txt", "train.json", "rolemask.json", "weights.safetensors"}


def test_a_report_is_written_again_over_its_own_and_over_an_earlier_releases(mask, tmp_path):
    shutil.copy(STORED / "compare/results.csv", tmp_path)
    (tmp_path / "report.html").touch()
    for _ in range(2):
        mask("report", STORED / "mask", "--output", tmp_path)
        (tmp_path / "results.csv").unlink()


def test_a_table_that_someone_edited_stays_beside_the_new_one(mask, tmp_path):
    mask("report", STORED / "mask", "--output", tmp_path)
    ours = {name: (tmp_path / name).read_text() for name in ("table.tex", "results.csv")}
    fill(tmp_path, ours)
    mask("report", STORED / "mask", "--output", tmp_path)
    for name, text in ours.items():
        assert (tmp_path / name).read_text() == ROWS
        assert (tmp_path / name.replace(".", ".new.")).read_text() == text


def test_export_fills_a_linked_folder_and_the_current_one(mask, commands, tmp_path, monkeypatch):
    for name in ("real", "here"):
        (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    monkeypatch.chdir(tmp_path / "here")
    mask(*commands["export"])
    mask(*commands["export"], "--output", tmp_path / "link")
    assert Classifier.load(".").labels == Classifier.load(tmp_path / "real").labels


def test_healthy_weights_are_not_called_damaged(srl, models, tmp_path):
    start = [
        "fit",
        "--model.backbone",
        models["llama"],
        "--data.corpus=sample",
        "--output",
        tmp_path,
    ]
    message = srl.refuses(*start, "--ckpt_path", SHIPPED / "weights.safetensors")
    assert "is no checkpoint" in message and "elete" not in message
    assert "--model_dir names a model for" in srl.refuses(*start, "--model_dir", SHIPPED)


@pytest.mark.parametrize("command", ["test", "validate", "predict"])
@pytest.mark.parametrize(
    "named",
    [
        "trainer: {callbacks: [{class_path: theirs.Spy}]}",
        "trainer: {logger: '{class_path: theirs.Spy}'}",
        "model: {method: theirs.Spy}",
    ],
)
def test_someone_elses_run_brings_no_code(srl, tmp_path, monkeypatch, command, named):
    run = shutil.copytree(STORED / "srl", tmp_path / "run")
    (run / "theirs.py").write_text("open('ran', 'w')")
    (run / "config.yaml").write_text(named)
    monkeypatch.chdir(run)
    monkeypatch.syspath_prepend(run)
    assert "may bring no code" in srl.refuses(command, "--config=config.yaml")
    assert not (run / "ran").exists()
