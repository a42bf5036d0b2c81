"""An exported labeller against its source in torch, and where it is used."""

import json
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import time
import tomllib
import urllib.request
from contextlib import suppress

import numpy as np
import pytest
import torch

from rolemask_common.modeling.onnx_export import calibrate, quantise, to_onnx
from rolemask_common.modeling.onnx_networks import Session
from srl_decoder import Labeller, UserError, read_records
from srl_decoder.cli import main
from srl_decoder.corpus.evaluation import pair_found, score_pairs
from support import ROOT, read_json

TEXTS = [
    "母は駅で新聞を買った。",
    "東京タワー",
    "雨だ。猫が魚を食べなかった。",
    "Привет😊と犬が言った。",
]
SERVER, PIPELINE = re.findall(
    r"```py\n(.*?)```", (ROOT / "docs/production.md").read_text(), re.DOTALL
)


@pytest.fixture(scope="module")
def folder(models, tmp_path_factory):
    """It has a run, and its export as `labeller`."""
    folder = tmp_path_factory.mktemp("export")
    options = [
        {"class_path": "depth", "init_args": {"layers": 0}},
        "window",
        "position",
        "morphology",
    ]
    options.append({"class_path": "bilstm", "init_args": {"size": 8}})
    flags = [
        "--model.backbone",
        models["xlm-roberta"],
        "--model.head_lr=0.05",
        "--data.corpus=sample",
        "--model.method=base",
    ]
    assert (
        main(
            [
                "fit",
                "--output",
                str(folder / "run"),
                f"--model.options={json.dumps(options)}",
                *flags,
            ]
        )
        == 0
    )
    assert (
        main(["export", "--model", str(folder / "run"), "--output", str(folder / "labeller")]) == 0
    )
    return folder


def as_json(labelled):
    return [[record.to_json() | {"line": 0} for record in records] for records in labelled]


def test_8_bits_are_close_despite_huge_channels_and_alike_in_any_batch():
    torch.manual_seed(0)
    layers, inputs = torch.nn.Sequential(torch.nn.Linear(64, 32)), torch.randn(5, 40, 64)
    inputs[..., 3] += 200
    inputs[0, 0] *= 3
    expected = layers(inputs).detach().numpy()
    quantise(layers, calibrate(layers, lambda: layers(inputs[1:])))
    network = Session(to_onnx(layers, layers, [inputs[:2, :3].numpy()]))
    found = network(inputs.numpy())
    assert (found - expected)[1:].std() < 0.03 * expected[1:].std((0, 1)).mean()
    assert np.array_equal(network(inputs[2:3, :7].numpy()), found[2:3, :7])


def test_an_export_labels_as_its_source_does_whatever_stands_beside_a_text(folder):
    texts = [*TEXTS, *dict.fromkeys(record.text for record in read_records("sample"))]
    source, export = (Labeller.load(folder / name) for name in ("run", "labeller"))
    together = export(texts)
    pairs = pair_found(*([r for own in side for r in own] for side in (source(texts), together)))
    assert score_pairs(pairs)["f1"] > 95
    assert [export([text])[0] for text in texts] == together


def test_an_export_needs_nothing_else(folder, tmp_path):
    copy = shutil.copytree(folder / "labeller", tmp_path / "moved")
    labeller = Labeller.load(copy)
    assert not any(str(folder.parent).encode() in file.read_bytes() for file in copy.iterdir())
    script = f"""
import sys
for name in ("torch", "transformers", "huggingface_hub", "onnx", "sklearn", "scipy", "rich"):
    sys.modules[name] = None
from srl_decoder.cli import main
sys.exit(main(["label", "-", "--model", {str(copy)!r}]))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], input=TEXTS[0].encode())
    assert json.loads(printed) == labeller(TEXTS[:1])[0][0].to_json()
    pickled = pickle.dumps(labeller)
    shutil.rmtree(copy)
    assert as_json(pickle.loads(pickled)(TEXTS)) == as_json(labeller(TEXTS))


def test_what_cannot_be_done_is_refused_by_name(srl, folder, models, tmp_path, monkeypatch):
    srl.fit(tmp_path / "ps", models["llama"], "--model.method=ps", "--model.options=[repeat]")
    message = srl.refuses("export", "--model", tmp_path / "ps", "--output", tmp_path / "a")
    assert "the method ps and the option repeat and the decoder" in message
    export = ["export", "--model", folder / "run", "--output"]
    assert "holds a model that is no export" in srl.refuses(*export, tmp_path / "ps/model")
    assert "is an export" in srl.refuses("finish", folder / "labeller")
    assert "8 bits" in srl.refuses("label", __file__, "--model", folder / "labeller", "--no-int8")
    monkeypatch.setattr("srl_decoder.inference.export.LEAST_AGREEMENT", 101)
    assert "nothing was written" in srl.refuses(*export, tmp_path / "a")
    assert not (tmp_path / "a").exists()


def flip_a_bit(file, place):
    """As a failing disk does it: the file keeps its size and its date."""
    before, content = file.stat(), bytearray(file.read_bytes())
    content[place] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_flipped_bit_or_a_lost_file_is_refused_by_name(srl, folder, tmp_path):
    copy = shutil.copytree(folder / "labeller", tmp_path / "copy")
    Labeller.load(copy)
    for file in sorted(copy.iterdir()):
        flip_a_bit(file, middle := file.stat().st_size // 2)
        assert file.name in srl.refuses("label", __file__, "--model", copy)
        flip_a_bit(file, middle)
    (copy / "tagger.onnx").unlink()
    assert "tagger.onnx: missing" in srl.refuses("label", __file__, "--model", copy)
    srl("export", "--model", folder / "run", "--output", copy)
    assert Labeller.load(copy)(TEXTS) == Labeller.load(folder / "labeller")(TEXTS)


def test_no_flipped_bit_in_the_card_passes(folder, tmp_path):
    card = shutil.copytree(folder / "labeller", tmp_path / "copy") / "rolemask.json"
    for place in range(card.stat().st_size):
        flip_a_bit(card, place)
        with pytest.raises(UserError):
            Labeller.load(card.parent)
        flip_a_bit(card, place)


def test_a_finished_labeller_is_exported_into_the_cache_once(
    srl, folder, cache, tmp_path, monkeypatch
):
    model = shutil.copytree(folder / "run/model", tmp_path / "model")
    monkeypatch.setattr("srl_decoder.training.finish.MAX_INT8_LOSS", 100)
    srl("finish", model, "--corpus=sample", "--no-propbank")
    scores = read_json(model / "rolemask.json")["scores"]["validation"]
    assert scores["f1_with_int8"] == pytest.approx(scores["f1"], abs=5)
    (tmp_path / "a.txt").write_text(TEXTS[0])
    command = ["label", tmp_path / "a.txt", "--model", model]
    srl(*command, "--no-int8")
    assert not (cache / "exports").exists()
    first, told = srl(*command), srl.err
    assert srl(*command) == first and "This is done once" in told and not srl.err
    for name in ("encoder.onnx", "rolemask.json"):
        (file,) = cache.glob(f"exports/*/{name}")
        flip_a_bit(file, file.stat().st_size // 2)
        assert srl(*command) == first and "damaged, and is made again" in srl.err
    assert srl(*command) == first and not srl.err
    card = read_json(model / "rolemask.json")
    (model / "rolemask.json").write_text(json.dumps(card | {"threshold": 0.999999}))
    assert '"arguments": []' in srl(*command) and '"arguments": []' not in first


def test_the_manuals_web_service(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    opener, rows = urllib.request.build_opener(urllib.request.ProxyHandler({})), None
    with subprocess.Popen([sys.executable, "-c", SERVER, str(port)], cwd=folder) as server:
        try:
            while rows is None and server.poll() is None:
                time.sleep(0.2)
                with suppress(urllib.error.URLError):
                    rows = json.load(opener.open(f"http://127.0.0.1:{port}", TEXTS[2].encode(), 60))
        finally:
            server.terminate()
    assert rows == Labeller.load(folder / "labeller").events(TEXTS[2:3])


def test_the_manuals_spacy_pipeline(folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(PIPELINE, names := {})
    nlp, labeller = names["nlp"], Labeller.load("labeller")
    for doc, records in zip(nlp.pipe(TEXTS), labeller(TEXTS), strict=True):
        events = type(doc)(nlp.vocab).from_bytes(doc.to_bytes())._.events
        assert [event.record for event in events] == records
        for event in events:
            for span, own in zip(event.arguments, event.record.arguments, strict=True):
                assert own.text in span.text and span.label_ == own.role
    assert [event.predicate.text for event in names["doc"]._.events] == ["着い", "入っ"]


def test_the_lite_package_keeps_in_step_with_the_full_one():
    full, lite = (
        tomllib.loads((ROOT / place / "pyproject.toml").read_text())["project"]
        for place in (".", "packages/lite")
    )
    assert set(lite["dependencies"]) < set(full["dependencies"])
    assert all(lite[key] == full[key] for key in ("version", "scripts", "entry-points"))
