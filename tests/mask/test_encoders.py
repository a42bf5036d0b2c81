"""Frozen encoders: read as they declare, told apart, found again, and fetched in time."""

import json
import shutil
import socketserver
import threading

import numpy as np
import pytest
from huggingface_hub import constants
from lightning import Callback

import tiny
from domain_mask import Classifier, UserError
from domain_mask.auto import finetuning
from domain_mask.auto.models import ModelFinder
from domain_mask.corpus.items import Item, Shape
from domain_mask.linear.scoring import resampled, score
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.storage.files import digest
from support import TESTS, read_json, read_lines, use_hub, write_lines

ROWS = TESTS / "stored/1/blend/rows.jsonl"
TEXTS = ["An old saw.", "the wren and the crow, at dusk"]
COMMIT = "a" * 40


def sentence_encoder(folder, family="bert", modules=(), pooling=None, own=None, prompts=None):
    tiny.make(family, folder)
    flags = {"word_embedding_dimension": 16, "pooling_mode_mean_tokens": True}
    files = {
        "modules.json": [*tiny.SENTENCE_MODULES, *modules],
        "1_Pooling/config.json": flags | (pooling or {}),
        "sentence_bert_config.json": {"max_seq_length": 64} | (own or {}),
        "config_sentence_transformers.json": {"__version__": {}} | (prompts or {}),
    }
    (folder / "1_Pooling").mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return str(folder)


def embedder(name):
    (encoder,) = ModelFinder("English").encoders([name])
    return encoder.embedder(Shape("English", False, False), Runtime())


def only(mode):
    return {"pooling_mode_mean_tokens": False, f"pooling_mode_{mode}": True}


PROMPT = {"prompts": {"own": "sort this: ", "query": "find: "}, "default_prompt_name": "own"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "declared",
    [
        {},
        {"pooling": only("cls_token")},
        {"pooling": only("max_tokens")},
        {"prompts": PROMPT},
        {"prompts": PROMPT, "family": "roberta"},
        {"prompts": PROMPT, "pooling": {"include_prompt": False}},
        {"own": {"do_lower_case": True}, "family": "roberta"},
    ],
)
def test_an_encoder_gives_what_sentence_transformers_does(tmp_path, declared):
    from sentence_transformers import SentenceTransformer

    name = sentence_encoder(tmp_path, **declared)
    peer = SentenceTransformer(name, device="cpu", model_kwargs={"use_kernels": False})
    expected = peer.encode(TEXTS, normalize_embeddings=True)
    assert embedder(name)(list(map(Item, TEXTS))) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_a_typed_special_token_is_read_as_characters(models, family):
    embed, seen = embedder(models[family]), []
    run = embed.network
    embed.network = lambda ids, mask: seen.extend(ids[0, 1:-1].tolist()) or run(ids, mask)
    embed([Item("a <mask> b</s> <s> <pad> [MASK] [SEP]")])
    assert len(seen) > 15 and not set(seen) & embed.vocabulary.special


def test_a_blend_keeps_the_declared_length_and_e5s_prefix(mask, tmp_path, monkeypatch):
    monkeypatch.setattr("domain_mask.auto.finished.earns_its_cost", lambda _: True)
    name = sentence_encoder(tmp_path / "e5-small-v2", own={"max_seq_length": 20})
    embed, halves = embedder(name), [" ".join(letter * 12) for letter in "at"]
    assert (embed.layers, embed.reading.prefix) == (3, "query: ")
    together, *apart = embed([Item(" ".join(halves)), *map(Item, halves)])
    assert np.linalg.matrix_rank(np.array([together, *apart]), tol=1e-5) == 2
    mask("train", ROWS, "--output", tmp_path / "out", "--encoders", name, "--backbones")
    member = read_json(tmp_path / "out/model/rolemask.json")["blend"]["linear"][-1]
    assert (member["reading"]["prefix"], member["reading"]["window"]) == ("query: ", 20)


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"modules": [{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}]}, "Dense"),
        ({"pooling": only("lasttoken")}, "pools by lasttoken"),
        ({"pooling": {"pooling_mode_cls_token": True}}, "pools by mean and cls"),
    ],
)
def test_an_encoder_with_layers_that_we_do_not_run_is_refused(tmp_path, declared, cause):
    with pytest.raises(UserError, match=cause):
        embedder(sentence_encoder(tmp_path, **declared))


def test_encoders_of_one_last_name_are_two_and_are_found_when_they_move(
    mask, tmp_path, monkeypatch
):
    monkeypatch.setattr("domain_mask.linear.stacking._LEAST_SHARE", 0)
    monkeypatch.setattr("domain_mask.auto.finished.earns_its_cost", lambda _: True)
    folders = [tiny.make("bert", tmp_path / name / "enc", seed) for seed, name in enumerate("ab")]
    mask("train", ROWS, "--output", tmp_path / "out", "--encoders", *folders, "--backbones")
    assert len(read_json(tmp_path / "out/train.json")["weights"]) == 3
    command = ["classify", ROWS, "--model", tmp_path / "out"]
    before = mask(*command)
    moved = [f"--backbone={folder.rename(folder.with_name('moved'))}" for folder in folders]
    assert "--backbone" in mask.refuses(*command)
    assert mask(*command, *moved[::-1]) == before


def test_a_resumed_train_keeps_the_terms_that_it_fitted(mask, tmp_path, monkeypatch):
    command = ["train", ROWS, "--output", tmp_path, "--encoders", "--backbones"]
    mask(*command)
    before = Classifier.load(tmp_path)(TEXTS)
    monkeypatch.setattr("domain_mask.auto.search.fit_tfidf", None)
    mask(*command)
    for first, second in zip(before, Classifier.load(tmp_path)(TEXTS), strict=True):
        assert second.probabilities == pytest.approx(first.probabilities, abs=1e-5)
    terms = read_json(tmp_path / "model/terms.json")
    (tmp_path / "model/terms.json").write_text(json.dumps(terms | {"words": terms["words"][::-1]}))
    assert "terms.json: damaged" in mask.refuses("classify", ROWS, "--model", tmp_path)


def test_an_earlier_releases_tfidf_is_fitted_again_with_its_terms(mask, tmp_path):
    shutil.copytree(TESTS / "stored/1/blend", tmp_path / "out")
    for file in tmp_path.glob("out/candidates/[!d]*"):
        file.unlink()
    mask("train", ROWS, "--output", tmp_path / "out", "--encoders", "--backbones")
    assert "TF-IDF: f1" in mask.err


@pytest.mark.parametrize("write", [list, str, lambda bits: [bool(bit) for bit in bits]])
def test_vectors_of_0_and_1_are_no_classes(mask, tmp_path, write):
    rows = [
        {"text": f"t{n}", "label": write([int(n % 3 == k) for k in range(3)])} for n in range(9)
    ]
    command = ["train", write_lines(tmp_path / "a.jsonl", rows), "--label-separator=,"]
    assert "vectors of 0 and 1" in mask.refuses(*command, "--output", tmp_path / "out")


def test_seen_test_texts_and_texts_with_two_labels_are_named(mask, tmp_path):
    rows = read_lines(ROWS)
    train = write_lines(tmp_path / "a.jsonl", [*rows, rows[1] | {"label": "bird"}])
    test = write_lines(tmp_path / "b.jsonl", [rows[0], {"text": "one owl", "label": "fruit"}])
    out = mask(
        "train", train, "--test", test, "--output", tmp_path / "o", "--encoders", "--backbones"
    )
    *_, every, unseen = read_json(tmp_path / "o/train.json")["scores"]
    assert (every["accuracy"], unseen["accuracy"], unseen["rows"]) == (50, 0, 1)
    assert "1 of 2 test texts" in out and "a.jsonl, line 2 and a.jsonl, line 61" in out


@pytest.mark.parametrize("metric", ["f1", "accuracy"])
def test_the_bootstrap_is_the_score_of_each_sample(metric):
    gold, chosen = np.random.default_rng(1).random((2, 12, 5)) < 0.2
    draw = np.random.default_rng(0)
    samples = (draw.integers(12, size=12) for _ in range(200))
    expected = [score(gold[rows], chosen[rows], metric) for rows in samples]
    assert resampled(gold, chosen, metric) == pytest.approx(expected)


def test_ctrl_c_in_fine_tuning_says_where_the_model_is(mask, models, tmp_path, monkeypatch):
    class Interrupt(Callback):
        def on_train_batch_end(self, *_):
            raise KeyboardInterrupt

    monkeypatch.setattr(finetuning, "OnTime", lambda *_: Interrupt())
    # Lightning would have this process ignore Ctrl-C from then on.
    monkeypatch.setattr("signal.signal", lambda *_: None)
    flags = ["--output", tmp_path, "--encoders", "--backbones", models["bert"]]
    assert mask.status("train", ROWS, *flags) == 130
    assert "The best model so far" in mask.err


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub with one sentence encoder. It answers, hangs, or trickles the weights."""
    source, done = tmp_path / "source", threading.Event()
    sentence_encoder(source)
    files = {str(p.relative_to(source)): p.read_bytes() for p in source.rglob("*") if p.is_file()}

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            method, path, _ = self.rfile.readline().decode().split()
            while self.rfile.readline().strip():
                pass
            if server.manner == "hangs":
                return done.wait()
            name = path.replace("/main/", f"/{COMMIT}/").partition(f"{COMMIT}/")[2]
            listed = [
                {"type": "file", "path": n, "size": len(b), "oid": digest(n)}
                for n, b in files.items()
            ]
            about = listed if "/tree/" in path else {"id": "a/b", "sha": "b" * 40}
            body = json.dumps(about).encode() if path.startswith("/api/") else files[name]
            self.wfile.write(
                f"HTTP/1.0 200 OK\r\nContent-Length: {len(body)}\r\nX-Repo-Commit: {COMMIT}\r\n"
                f'ETag: "{digest(name)}"\r\n\r\n'.encode()
            )
            if method == "GET" and server.manner == "trickles" and name.endswith("safetensors"):
                while not done.wait(0.2):
                    self.wfile.write(b"0")
            elif method == "GET":
                self.wfile.write(body)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.manner, server.source, server.cache = "answers", source, tmp_path / "hub"
        server.handle_error = lambda *_: None
        use_hub(monkeypatch, f"http://127.0.0.1:{server.server_address[1]}", server.cache)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        done.set()
        server.shutdown()


def cache_as_transformers_does(hub):
    snapshot = hub.cache / "models--a--b/snapshots" / COMMIT
    shutil.copytree(
        hub.source, snapshot, ignore=shutil.ignore_patterns("modules.json", "*sent*", "1_*")
    )


def test_a_copy_that_another_program_cached_is_completed(hub):
    cache_as_transformers_does(hub)
    assert embedder("a/b").layers == 3


def test_a_model_that_was_downloaded_by_its_commit_is_found_by_its_name(hub, monkeypatch):
    cache_as_transformers_does(hub)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert resolve("a/b").revision == COMMIT


def test_a_name_stands_for_the_commit_that_serves_its_files_and_is_then_found_offline(
    hub, monkeypatch
):
    assert resolve("a/b").revision == COMMIT
    shutil.copytree(hub.source, hub.cache / "models--a--b/snapshots" / ("c" * 40))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert resolve("a/b").revision == COMMIT


def test_the_client_gives_up_on_a_silent_hub(hub, monkeypatch):
    hub.manner = "hangs"
    monkeypatch.setattr("rolemask_common.modeling.hub._SILENT_SECONDS", 0.2)
    with pytest.raises(UserError, match="the hub did not give it"):
        resolve("a/b")


@pytest.mark.slow
@pytest.mark.parametrize("manner", ["hangs", "trickles"])
def test_train_leaves_a_model_and_a_report_whatever_the_hub_does(mask, hub, tmp_path, manner):
    hub.manner, flags = manner, ["--minutes=0.3", "--encoders", "a/b", "--backbones"]
    out = mask("train", ROWS, "--output", tmp_path / "out", *flags)
    assert "Left out: " in out and "with more --minutes" in out
    assert (tmp_path / "out/report.html").exists()
    assert Classifier.load(tmp_path / "out")(["owl wren"])[0].label == "bird"
