"""An exported labeller against its source in torch, and where it is used."""

import json
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import tomllib
from contextlib import closing
from dataclasses import asdict
from http.client import HTTPConnection
from itertools import product

import numpy as np
import onnx
import pytest
import spacy
import torch
from spacy.tokens import Doc, DocBin
from transformers import AutoModel, XLMRobertaTokenizer

import tiny
from domain_mask import Classifier
from rolemask_common.modeling.onnx_export import SumsInOrder, calibrate, quantise, to_onnx
from rolemask_common.modeling.onnx_networks import Session, states_of
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.modeling.vocabulary import Vocabulary
from srl_decoder import Labeller, UserError, read_records
from srl_decoder.cli import main
from srl_decoder.corpus.evaluation import pair_found, score_pairs
from srl_decoder.inference.export import _for_japanese, encoder_graph
from srl_decoder.model.backbone import Layers
from support import ROOT, TESTS, read_json

CLASSIFIER = TESTS / "stored/4/classifier-export"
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


def test_maps_that_read_one_input_round_it_once():
    torch.manual_seed(0)
    maps, inputs = torch.nn.ModuleList(torch.nn.Linear(16, 16) for _ in "abc"), torch.randn(9, 16)

    def run(rows):
        # The last input has the statistics of the first, and is another one.
        return torch.cat([maps[0](rows), maps[1](rows), maps[2](rows.flip(0))], 1)

    expected = run(inputs).detach().numpy()
    quantise(maps, calibrate(maps, lambda: run(inputs)))
    graph = to_onnx(maps, run, [inputs[:2].numpy()])
    assert Session(graph)(inputs.numpy()) == pytest.approx(expected, abs=0.04)
    assert [node.op_type for node in onnx.load_from_string(graph).graph.node].count("Round") == 2


@pytest.mark.parametrize("size", [5, 32])
def test_an_lstm_in_8_bits_follows_torchs_and_is_alike_in_any_batch(size):
    torch.manual_seed(0)
    layers = torch.nn.ModuleList([torch.nn.LSTM(24, size, batch_first=True)])
    inputs = torch.randn(7, 60, 24)
    inputs[0] *= 3
    inputs[1, 2] = 0
    expected = layers[0](inputs)[0].detach().numpy()
    quantise(layers, {})
    network = Session(to_onnx(layers, lambda rows: layers[0](rows)[0], [inputs[:2, :3].numpy()]))
    found = network(inputs.numpy())
    assert (found - expected).std() < 0.02 * expected.std()
    for row, length in enumerate((1, 2, 9, 60)):
        assert np.array_equal(network(inputs[None, row, :length].numpy())[0], found[row, :length])


def test_a_sum_in_order_has_the_same_last_digits_with_any_padding():
    def total(rows):
        with SumsInOrder():
            return rows.sum(1, keepdim=True)

    rows = np.random.default_rng(0).standard_normal((5, 40, 768), np.float32)
    rows[0, 23:] = 0
    network = Session(to_onnx(torch.nn.Identity(), total, [rows[:2, :3]]))
    assert network(rows) == pytest.approx(rows.sum(1, keepdims=True), abs=1e-4)
    for count, length in product((1, 2), (23, 24, 40)):
        assert np.array_equal(network(rows[:count, :length])[0], network(rows)[0])


@pytest.mark.parametrize("family", ["xlm-roberta", "bert", "distilbert"])
def test_an_exported_encoder_gives_transformers_states_alike_in_any_batch(family, tmp_path):
    model = resolve(str(tiny.make(family, tmp_path)))
    layers = Layers(model, range(model.config.num_hidden_layers), torch.float32, lowest=True)
    vocabulary, graph = encoder_graph(layers.eval(), model.vocabulary, {})
    network, original = Session(graph), AutoModel.from_pretrained(tmp_path)
    ids, lengths = np.random.default_rng(0).integers(5, 20, (4, 19)), np.array([19, 1, 7, 18])
    together = states_of(network, vocabulary, ids, lengths)
    for row, length in enumerate(lengths):
        own = ids[None, row, :length]
        expected = original(torch.from_numpy(own))[0].detach().numpy()
        alone = states_of(network, vocabulary, own, lengths[None, row])
        assert alone == pytest.approx(expected, abs=1e-4)
        assert np.array_equal(alone[0], together[row, :length])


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


@pytest.mark.parametrize("failure", [TypeError, RuntimeError, ModuleNotFoundError])
def test_label_answers_when_torch_has_dropped_its_exporter(
    srl, folder, cache, tmp_path, monkeypatch, failure
):
    def dropped(*_, **__):
        raise failure("dynamo=False was removed")

    model = shutil.copytree(folder / "run/model", tmp_path / "model")
    monkeypatch.setattr("srl_decoder.inference.opening._holds_in_8_bits", lambda _: True)
    monkeypatch.setattr(torch.onnx, "export", dropped)
    (tmp_path / "a.txt").write_text(TEXTS[0])
    command = ["label", tmp_path / "a.txt", "--model", model]
    assert srl(*command, "--no-int8") == srl(*command)
    assert "floating point" in srl.err and "dynamo=False was removed" in srl.err
    assert "torch 2.13" in srl.refuses("export", "--model", model, "--output", tmp_path / "a")


def test_the_smaller_vocabulary_cuts_names_and_numbers_as_the_backbone_does(monkeypatch):
    monkeypatch.setattr("srl_decoder.inference.export._COMMON_ASCII_PIECES", 0)
    needed, foreign = ["NHK", "▁2020", "▁Tokyo", "kg", "……", "放送"], ["▁because", "при", "这个"]
    pieces = [
        *tiny.SPECIAL,
        "▁",
        *foreign,
        *needed,
        *sorted(set("".join(needed + foreign)) - {"▁"}),
    ]
    tokenizer = XLMRobertaTokenizer(vocab=[(piece, -5.0) for piece in pieces])
    smaller, old_ids = _for_japanese(Vocabulary.of("tiny", tokenizer, len(pieces), 512))
    text = "2020放送NHK Tokyo放送2kg……"
    expected = tokenizer(text, add_special_tokens=False).input_ids
    assert [old_ids[token.id] for token in smaller.encode(text)] == expected
    assert set(pieces) - {pieces[number] for number in old_ids} == set(foreign)


@pytest.fixture
def post(folder, tmp_path):
    """Posts a body to the manual's service, which runs with two workers on loopback."""
    (tmp_path / "serve.py").write_text(SERVER)
    (tmp_path / "labeller").symlink_to(folder / "labeller")
    (tmp_path / "classifier").symlink_to(CLASSIFIER)
    # The test holds the port, and a request waits there until a worker is ready.
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def post(path, body, kind="application/json"):
            with closing(HTTPConnection(*listener.getsockname(), timeout=120)) as connection:
                connection.request("POST", path, body, {"Content-Type": kind})
                response = connection.getresponse()
                return response.status, json.load(response)

        command = [sys.executable, "-m", "uvicorn", "serve:app", "--workers=2"]
        command += [f"--fd={listener.fileno()}", "--timeout-worker-healthcheck=120"]
        with subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()]) as server:
            yield post
            server.terminate()


def test_the_manuals_web_service(folder, post):
    bad = [b"", b"{broken", b"\xff\xfe\xfd", b"[]", b'{"texts": "a"}', b'{"texts": [null, NaN]}']
    bad += [rb'{"texts": ["\ud800"]}', json.dumps({"texts": ["a" * 10_001]})]
    for path, body, kind in product(
        ("/events", "/classify"), bad, ("application/json", "text/csv")
    ):
        status, answer = post(path, body, kind)
        assert status in (400, 422) and answer["detail"]
    body = json.dumps({"texts": TEXTS})
    assert post("/events", body) == (200, Labeller.load(folder / "labeller").events(TEXTS))
    assert post("/classify", body) == (200, list(map(asdict, Classifier.load(CLASSIFIER)(TEXTS))))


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


@pytest.fixture
def nlp(folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(PIPELINE, names := {})
    return names["nlp"]


def described(doc):
    """Its events by their texts, which must be those at their records' offsets too."""
    for event in doc._.events:
        assert event.record.text == doc.text and event.row["sentence"] in doc.text
        assert all(doc.text[a.start : a.end] == a.text for a in event.record.arguments)
    return [
        (event.predicate.text, event.record.lemma, [span.text for span in event.arguments])
        for event in doc._.events
    ]


@pytest.mark.filterwarnings("error:.*W10[12]")
@pytest.mark.parametrize("spaces", [False, True])
def test_events_follow_their_sentences_into_slices_and_joined_docs(nlp, spaces):
    doc, other = nlp("猫が魚を食べた。母は駅で新聞を買った。"), nlp("犬が肉を食べた。")
    first, second = (
        doc.char_span(*ends).as_doc(copy_user_data=True) for ends in [(0, 8), (8, len(doc.text))]
    )
    ate, bought = described(doc)
    assert bought[2] and (described(first), described(second)) == ([ate], [bought])
    joined = Doc.from_docs([second, first, other, other], ensure_whitespace=spaces)
    assert described(joined) == [bought, ate, *described(other) * 2]
    (saved,) = DocBin(docs=[joined], store_user_data=True).get_docs(nlp.vocab)
    assert described(saved) == described(joined)
    inside = [text for text in bought[2] if text in doc.text[12:]]
    end = doc.char_span(12, len(doc.text)).as_doc(copy_user_data=True)
    assert described(end) == [(*bought[:2], inside)]
    assert doc[:2].as_doc(copy_user_data=True)._.events == []
    assert nlp.make_doc("猫が寝た。")._.events is None


def test_a_doc_that_format_4_saved_keeps_its_events(nlp):
    stored = DocBin().from_disk(TESTS / "stored/4/doc.spacy")
    (doc,) = stored.get_docs(nlp.vocab)
    assert [event[:2] for event in described(doc)] == [("寝", "寝る"), ("買っ", "買う")]
    assert doc[4:].as_doc(copy_user_data=True)._.events == []


def test_a_saved_pipeline_loads_anywhere(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder / "labeller", "labeller")
    exec(PIPELINE, names := {})
    names["nlp"].to_disk("first")
    shutil.rmtree("labeller")
    for target in ("first", "second"):
        spacy.load("first").to_disk(target)
    shutil.rmtree("first")
    assert described(spacy.load("second")(names["doc"].text)) == described(names["doc"])
    exec(PIPELINE.partition("doc =")[0], names)
    with pytest.raises(UserError, match="labeller"):
        names["nlp"]("猫が寝た。")


def test_a_users_own_extension_stays(nlp, capsys):
    Doc.set_extension("events", default="theirs", force=True)
    try:
        nlp.replace_pipe("rolemask", "rolemask", config={"model": "labeller"})
        doc = nlp(TEXTS[0])
        assert doc._.events == "theirs" and doc._.rolemask_events[0].record.lemma == "買う"
        assert "rolemask_events" in capsys.readouterr().err
    finally:
        Doc.remove_extension("events")


def test_the_lite_package_keeps_in_step_with_the_full_one():
    full, lite = (
        tomllib.loads((ROOT / place / "pyproject.toml").read_text())["project"]
        for place in (".", "packages/lite")
    )
    assert set(lite["dependencies"]) < set(full["dependencies"])
    assert all(lite[key] == full[key] for key in ("version", "scripts", "entry-points"))
