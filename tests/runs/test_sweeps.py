import csv
import http.server
import json
import os
import shutil
import signal
import threading
from pathlib import Path

import pytest
import torch

from domain_mask.corpus.readers import SAMPLES
from srl_decoder import Labeller, read_records
from support import (
    finish,
    predictions,
    read_json,
    read_lines,
    weights,
    with_tests_on_path,
    write_experiment,
    write_lines,
)

WITNESS = {"max_epochs": 3, "callbacks": [{"class_path": "outside.Witness"}]}
WITH_DROPOUT = {
    "srl": ("xlm-roberta", {"data": {"max_train": 12, "batch_size": 4}}),
    "mask": ("roberta", {"model": {"patience": None}, "data": {"max_train": 12, "batch_size": 4}}),
}


def outcomes(folder):
    runs = sorted(path.parent for path in folder.rglob("result.json"))
    results = [read_json(run / "result.json") for run in runs]
    return [(r["scores"], r["history"], r["best_epoch"]) for r in results], list(map(weights, runs))


@pytest.mark.slow
@pytest.mark.parametrize("program", ["srl", "mask"])
def test_killed_or_sharded_sweeps_end_as_an_undisturbed_one(
    request, program, models, tmp_path, monkeypatch
):
    shell, (family, sections) = request.getfixturevalue(program), WITH_DROPOUT[program]
    file = write_experiment(
        tmp_path / "e.yaml", models[family], {"a": {}}, "0-1", trainer=WITNESS, **sections
    )
    shell("sweep", file, "--output", tmp_path / "whole")
    scores, tensors = outcomes(tmp_path / "whole")
    assert scores[0] != scores[1]

    log = tmp_path / "epochs.log"
    environment = with_tests_on_path(WITNESS_LOG=str(log), WITNESS_KILL="1")
    killed = shell.start(
        "sweep", file, "--output", tmp_path / "killed", env=environment, start_new_session=True
    )
    killed.communicate(timeout=240)
    assert killed.returncode == -signal.SIGKILL
    assert not list(tmp_path.glob("killed/**/result.json"))
    checkpoint = next(tmp_path.glob("killed/**/last.ckpt"))
    validation = json.loads(shell("validate", "--config", file, "--ckpt_path", checkpoint))
    assert validation["f1"] == scores[0][1]["epochs"][0]["f1"]
    assert "to resume" in shell("sweep", file, "--output", tmp_path / "killed", "--dry-run")
    with monkeypatch.context() as patch:
        patch.setenv("WITNESS_LOG", str(log))
        shell("sweep", file, "--output", tmp_path / "killed")
    assert log.read_text().splitlines() == [
        f"{seed} {epoch}" for seed in (0, 1) for epoch in range(3)
    ]

    # Sharding is the same code for both programs, and starting processes is slow.
    sharded = ["shards"] if program == "mask" else []
    for name in sharded:
        start = ["sweep", file, "--output", tmp_path / name, "--shard"]
        for shard in [shell.start(*start, f"{i}/2", env=with_tests_on_path()) for i in (1, 2)]:
            finish(shard)
        assert len((tmp_path / name / "results.csv").read_text().splitlines()) == 3

    for name in ("killed", *sharded):
        found = outcomes(tmp_path / name)
        assert found[0] == scores
        torch.testing.assert_close(found[1], tensors, atol=0, rtol=0)
    assert not list(tmp_path.rglob("*.ckpt"))


@pytest.mark.slow
def test_finished_runs_are_skipped_and_changed_ones_refused(srl, models, tmp_path):
    records = [record.to_json() for record in read_records("sample")]
    corpus, out = write_lines(tmp_path / "corpus.jsonl", records), tmp_path / "out"
    conditions = {"base": {"model.method": "base"}, "ps": {"model": {"method": "ps"}}}
    file = write_experiment(
        tmp_path / "e.yaml", models["gpt_neox"], conditions, data={"corpus": str(corpus)}
    )
    start = ["sweep", file, "--output", out]

    listing = srl(*start, "--dry-run")
    assert listing.count("to run") == 2
    assert "for models" in listing
    assert not out.exists()

    def stamps():
        return [path.stat().st_mtime_ns for path in sorted(out.rglob("result.json"))]

    table, before = srl(*start, "--jobs=auto"), stamps()
    assert "Runs at once: " in srl.err
    assert srl(*start) == table
    assert "model.lr was 0.0004 and is 0.1" in srl.refuses(*start, "--model.lr=0.1")
    assert "same settings" in srl.refuses(*start, "--model.method=la")
    write_lines(corpus, records[1:])
    assert "data's hash" in srl.refuses(*start)
    assert stamps() == before
    write_lines(corpus, records)
    assert srl(*start, "--rerun", "ps") == table
    assert [a == b for a, b in zip(stamps(), before, strict=True)] == [True, False]

    run = next(out.glob("*/ps/seed-0"))
    assert (
        json.loads(srl("fit", "--config", run / "config.yaml"))
        == read_json(run / "result.json")["scores"]
    )
    assert srl("report", out) == table
    assert "another run" in srl.refuses("fit", "--config", run / "config.yaml", "--model.lr=0.1")


def test_an_outside_method_goes_from_yaml_to_a_reloaded_model_beside_a_failing_one(
    srl, models, tmp_path
):
    product = {"class_path": "outside.Product", "init_args": {"gain": 0.5}}
    conditions = {
        "broken": {"model.method": "outside.Broken"},
        "product": {"model.method": product},
    }
    file = write_experiment(
        tmp_path / "e.yaml", models["llama"], conditions, model={"head_lr": 0.1}
    )
    assert srl.status("sweep", file, "--output", tmp_path, "--keep-model", tmp_path / "model") == 1
    assert "product" in srl.out
    page = (tmp_path / "report.html").read_text()
    assert "broken/seed-0 failed: RuntimeError: a bug in &lt;my&gt; method" in page
    run = next(tmp_path.glob("*/product/seed-0"))
    assert weights(run)["method.gain"] != 0.5
    expected = predictions(run)
    spans = [[(r["predicate"]["start"], r["predicate"]["end"])] for r in expected]
    found = Labeller.load(tmp_path / "model")([r["text"] for r in expected], spans)
    assert [[(a.start, a.end, a.role) for a in r.arguments] for (r,) in found] == [
        [tuple(a.values()) for a in r["arguments"]] for r in expected
    ]


def test_an_outside_strategy_goes_from_yaml_to_a_reloaded_model(mask, models, tmp_path):
    late = {"class_path": "outside.Late", "init_args": {"power": 2}}
    file = write_experiment(tmp_path / "e.yaml", models["bert"], {"late": {"model.strategy": late}})
    mask("sweep", file, "--output", tmp_path)
    assert "What late masks" in (tmp_path / "report.html").read_text()
    run = next(tmp_path.glob("*/late/seed-0"))
    shown = read_json(run / "result.json")["details"]["sentences"][0]["mask_probs"]
    assert shown == sorted(shown)
    assert shown[0] < shown[-1]
    expected = run / "test-predictions.jsonl"
    for found, wanted in zip(
        mask.lines("classify", expected, "--model", run / "model"),
        read_lines(expected),
        strict=True,
    ):
        assert found["probabilities"] == pytest.approx(wanted["probabilities"], abs=1e-5)


@pytest.mark.slow
def test_compare_takes_a_users_file_to_a_report(mask, models, tmp_path):
    file = tmp_path / "引用 data.csv"
    with file.open("w", encoding="cp932", newline="") as out:
        rows = [(r["label"], r["text"] + " 例") for r in read_lines(SAMPLES / "citations.jsonl")]
        csv.writer(out).writerows([("Intent", "Sentence"), *rows])
    columns = ["--text-column=sentence", "--label-column=intent", "--encoding=cp932"]
    out = mask(
        "compare",
        file,
        *columns,
        "--model",
        models["bert"],
        "--runs",
        tmp_path,
        "--seeds=0",
        "--trainer.max_steps=1",
    )
    assert "fine-tuning, but 1 seed is too few" in out
    assert "Classes in train: Background 12" in mask.err
    assert (tmp_path / "compare-引用 data" / "model" / "rolemask.json").exists()


@pytest.mark.slow
def test_after_download_a_sweep_needs_no_network(srl, models, tmp_path):
    """The hub is a server of our own, which is gone by the time of the sweep."""
    folder, commit = Path(models["gpt_neox"]), "a" * 40

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path, names = self.path.split("?")[0], sorted(p.name for p in folder.iterdir())
            if "/tree/" in path:
                listing = [
                    {"type": "file", "path": n, "oid": commit, "size": (folder / n).stat().st_size}
                    for n in names
                ]
                body = json.dumps(listing).encode()
            elif path.startswith("/api/"):
                body = json.dumps(
                    {"id": "lab/tiny", "sha": commit, "siblings": [{"rfilename": n} for n in names]}
                ).encode()
            else:
                body = (folder / path.split("/")[-1]).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", f'"{abs(hash(path))}"')
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    hub = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {
        "HF_HOME": str(tmp_path / "hf"),
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
    }
    environment |= {"no_proxy": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    file = write_experiment(tmp_path / "e.yaml", "lab/tiny", {"ps": {}})
    srl.process("download", file, env=environment)
    hub.shutdown()
    hub.server_close()
    assert "| tiny " in srl.process("sweep", file, "--output", tmp_path / "out", env=environment)
    assert read_json(next(tmp_path.rglob("result.json")))["backbone"]["revision"] == commit

    shutil.rmtree(tmp_path / "hf")
    offline = srl.start("download", file, env=environment)
    assert "network" in offline.communicate(timeout=120)[1]
    assert offline.returncode == 2
