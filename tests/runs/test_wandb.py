"""What the real client writes. No test here names a W&B host."""

import json
import os
import socket
import struct
from pathlib import Path

import psutil
import pytest
import wandb
from click.testing import CliRunner
from wandb.cli.cli import cli
from wandb.proto.wandb_internal_pb2 import Record

from rolemask_common.training import tracking
from rolemask_common.training.callbacks import Progress
from srl_decoder import read_records
from support import read_json, write_experiment, write_lines

KEY = "0123456789abcdef0123456789abcdef01234567"


def read_run(path):
    """A .wandb file is a LevelDB log: blocks of 32 KiB, holding pieces with 7-byte headers."""
    data, position, pending, records = path.read_bytes(), 7, b"", []
    while position + 7 <= len(data):
        if (room := -position % 32768) and room < 7:
            position += room
            continue
        _, length, kind = struct.unpack_from("<IHB", data, position)
        pending += data[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):
            records.append(Record.FromString(pending))
            pending = b""

    def values(items):
        return {
            item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items
        }

    run = next(record.run for record in records if record.HasField("run"))
    history = [values(record.history.item) for record in records if record.HasField("history")]
    summary = {k: v for record in records for k, v in values(record.summary.update).items()}
    return run, values(run.config.update), history, summary


@pytest.mark.slow
def test_a_sweep_without_a_key_logs_offline_and_from_rank_0_alone(mask, models, tmp_path):
    del os.environ["WANDB_MODE"]
    os.environ.update(WANDB_PROJECT="mine", WANDB_BASE_URL="http://127.0.0.1:9")
    conditions = {name: {"model.strategy": name} for name in ("random", "plt")}
    file = write_experiment(
        tmp_path / "e.yaml", models["roberta"], conditions, data={"batch_size": 30}
    )
    mask("sweep", file, "--output", tmp_path, "--trainer.devices=2")
    assert "wandb sync " in mask.err
    for name in conditions:
        folder = tmp_path / "roberta" / name / "seed-0"
        (path,) = folder.glob("wandb/offline-run-*/*.wandb")
        run, config, history, summary = read_run(path)
        result = read_json(folder / "result.json")
        assert run.project == "mine"
        assert f"/e/the model-labelled sample/roberta/{name}-" in run.run_group
        assert (config["seed"], config["model"]["strategy"]) == (0, name)
        for series in ("loss", "weight/end task", "lr", "gradient_norm"):
            key = series.replace(" ", "_")
            logged = [[row["trainer/global_step"], row[key]] for row in history if key in row]
            assert logged == result["history"]["steps"][series]
        assert history[-1]["validation/f1"] == result["scores"]["validation"]["f1"]
        assert history[-1]["validation/loss"] == result["history"]["epochs"][-1]["loss"]
        assert summary["best_epoch"] == result["best_epoch"] == history[-1]["epoch"]
        assert not [key for row in history for key in row if " " in key]
        assert (config["program"], config["data_hash"]) == ("domain-mask", result["data"]["hash"])
        assert config["backbone_revision"] == result["backbone"]["revision"]
        assert summary["test/f1"] == result["scores"]["test"]["f1"]

    (path,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert read_run(path)[0].job_type == "summary"
    tables = {p.name.split("_")[0]: read_json(p) for p in path.parent.glob("files/media/table/*")}
    (row,) = (
        dict(zip(tables["significance"]["columns"], r, strict=True))
        for r in tables["significance"]["data"]
    )
    assert (row["condition"], row["verdict"]) == ("plt", "too few seeds (needs 6)")
    assert [cells[1] for cells in tables["results"]["data"]] == ["random", "plt"]
    assert tables["results"]["data"][1][2] == round(result["scores"]["test"]["f1"], 2)
    assert list(path.parent.glob("files/media/table/confusions_plt_*"))
    assert len(list(path.parent.glob("files/media/images/*.png"))) == 5


@pytest.mark.slow
def test_no_text_reaches_wandb_and_private_data_stays_offline(mask, srl, models, tmp_path):
    marker, out = "zqxjkvmarker", tmp_path / "out"
    del os.environ["WANDB_MODE"]
    os.environ.update(WANDB_API_KEY=KEY, WANDB_BASE_URL="http://127.0.0.1:9", WANDB_DIR=str(out))
    rows = [
        {"text": f"{marker} {'ab'[n % 2] * 5} {n}", "label": n % 2 + (n == 4)} for n in range(30)
    ]
    texts = write_lines(tmp_path / "rows.jsonl", rows)
    flags = ["--model", models["bert"], "--scale=sample", "--only=fine-tuning"]
    mask("compare", texts, "--output", out / "compare", *flags)
    assert marker in (out / "compare/report.md").read_text()
    assert "online" not in mask.err and "wandb sync" in mask.err
    mask("train", texts, "--output", out / "train", "--encoders", "--backbones")
    assert not list(out.glob("*/**/wandb/run-*")) and not list(out.glob("train/**/wandb"))

    os.environ["WANDB_MODE"] = "offline"
    records = [r.to_json() | {"text": r.text + marker} for r in read_records("sample")]
    corpora = {mask: texts, srl: write_lines(tmp_path / "records.jsonl", records)}
    for shell, corpus in corpora.items():
        file = write_experiment(tmp_path / "e.yaml", models["bert"], {"a": {}})
        (tmp_path / "grid.yaml").write_text("extends: e.yaml\nsweep: {grid: {model.lr: [0.1]}}")
        folder, data = out / shell.package, f"--data.corpus={corpus}"
        shell("fit", "--config", file, data, "--output", folder / "fit")
        shell("tune", tmp_path / "grid.yaml", data, "--output", folder / "tune")
    logged = [p for p in out.rglob("*") if "wandb" in p.relative_to(out).parts and p.is_file()]
    logged += [p for p in Path(os.environ["WANDB_DATA_DIR"]).rglob("*") if p.is_file()]
    assert sum(path.suffix == ".wandb" for path in logged) >= 10
    assert any(path.name.endswith(".table.json") for path in logged)
    assert not [path for path in logged if marker.encode() in path.read_bytes()]


def test_a_service_that_never_answers_costs_no_run_and_the_key_is_written_nowhere(
    srl, models, tmp_path
):
    del os.environ["WANDB_MODE"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        os.environ.update(WANDB_BASE_URL=address, WANDB_API_KEY=KEY, WANDB_INIT_TIMEOUT="1")
        assert srl.fit(tmp_path, models["llama"])["scores"]["test"]["records"]
    assert "could not start online" in srl.err
    assert "wandb sync " in srl.err
    assert KEY not in srl.err + srl.out
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and KEY.encode() in p.read_bytes()]


@pytest.mark.parametrize(
    ("mode", "key", "expected"),
    [
        ("", "", "offline"),
        ("", KEY, "online"),
        ("offline", KEY, "offline"),
        ("disabled", KEY, "disabled"),
        ("online", "", "offline"),
    ],
)
def test_the_mode_follows_wandbs_own_variables(mode, key, expected):
    os.environ.update(WANDB_MODE=mode, WANDB_API_KEY=key)
    assert tracking.choose_mode() == expected


def test_the_dashboard_is_defined_offline(mask):
    spec = json.loads(mask("dashboard", "--dry-run"))["section"]
    curves, seeds, tables = (s["panels"] for s in spec["panelBankConfig"]["sections"])
    assert ["weight/end_task"] in [panel["config"]["metrics"] for panel in curves]
    assert all("seed" in panel["config"]["xAxis"] for panel in seeds)
    assert '"significance"' in json.dumps(tables)
    assert [key["name"] for key in spec["runSets"][0]["grouping"]] == ["group"]
    assert "domain-mask" in json.dumps(spec["runSets"][0]["filters"])
    assert spec["settings"]["maxRuns"] == 100
    assert "--entity" in mask.refuses("dashboard")


@pytest.mark.parametrize("command", ["disabled", "offline"])
def test_the_users_own_settings_rule(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    del os.environ["WANDB_MODE"]
    os.environ.update(WANDB_API_KEY=KEY, WANDB_BASE_URL="http://127.0.0.1:9")
    os.environ["WANDB_CONFIG_DIR"] = str(tmp_path / "config")
    assert CliRunner().invoke(cli, [command]).exit_code == 0
    wandb.teardown()
    assert tracking.choose_mode() == command


def test_a_self_hosted_servers_key_is_found(tmp_path):
    (tmp_path / "settings").write_text("[default]\nbase_url = http://127.0.0.1:8080\n")
    (tmp_path / "netrc").write_text(f"machine 127.0.0.1:8080\n  login user\n  password {KEY}\n")
    del os.environ["WANDB_MODE"]
    os.environ.update(WANDB_CONFIG_DIR=str(tmp_path), NETRC=str(tmp_path / "netrc"))
    assert tracking.choose_mode() == "online"


def test_training_outlives_the_clients_service(srl, models, tmp_path, monkeypatch):
    os.environ.update(WANDB_MODE="offline", WANDB_FINISH_TIMEOUT="5")
    killed = []

    def kill_the_service(*_):
        for child in psutil.Process().children():
            if child.name() == "wandb-core" and not killed:
                child.kill()
                killed.append(child.wait(10))

    monkeypatch.setattr(Progress, "on_train_batch_end", kill_the_service)
    assert srl.fit(tmp_path, models["llama"], "--trainer.max_epochs=3")["epochs"] == 3
    assert killed


def test_a_resumed_offline_run_leaves_one_folder_with_the_whole_history(
    srl, models, tmp_path, monkeypatch
):
    os.environ["WANDB_MODE"] = "offline"

    def strike(self, trainer, *_):
        if trainer.current_epoch == 1:
            raise RuntimeError("struck")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="struck"):
        patch.setattr(Progress, "on_train_batch_end", strike)
        srl.fit(tmp_path, models["llama"], "--trainer.max_epochs=2")
    (first,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    result = srl.fit(tmp_path, models["llama"], "--trainer.max_epochs=2")
    (second,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    _, _, history, _ = read_run(second)
    assert second.name == first.name
    logged = [[row["trainer/global_step"], row["loss"]] for row in history if "loss" in row]
    assert logged == result["history"]["steps"]["loss"]
    assert [row["epoch"] for row in history if "validation/f1" in row] == [1, 2]
    srl.fit(tmp_path, models["llama"], "--overwrite=true")
    assert len(list(tmp_path.glob("wandb/offline-run-*/*.wandb"))) == 1


def test_two_corpora_log_two_sets_of_groups_and_seeds_share_one(mask, models, tmp_path):
    os.environ["WANDB_MODE"] = "offline"
    groups = {}
    for corpus, seed in (("films", 0), ("films", 1), ("books", 0)):
        rows = [{"text": f"{corpus} {i}", "label": "ab"[i % 2]} for i in range(20)]
        # Even two files with one name are told apart.
        file = write_lines(tmp_path / "data.jsonl", rows)
        run = tmp_path / corpus / str(seed) / "plain"
        flags = ["--model.regime=fine-tuning", f"--seed_everything={seed}"]
        mask.fit(run, models["bert"], "--data.corpus", file, *flags)
        (path,) = run.glob("wandb/offline-run-*/*.wandb")
        groups[corpus, seed] = read_run(path)[0].run_group
    assert groups["films", 0] == groups["films", 1] != groups["books", 0]
