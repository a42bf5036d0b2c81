"""What stands in only one text is in no model and no export."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from domain_mask import Classifier, train
from domain_mask.corpus.items import Item, Shape
from domain_mask.inference.opening import open_model
from domain_mask.linear.centres import unit
from domain_mask.linear.familiarity import text_hashes
from domain_mask.linear.tfidf_fitting import fit_tfidf
from rolemask_common.modeling.sentence_encoders import Reading
from support import TESTS, read_json
from topics import columns, examples

SECRET = "Zorblax Quimby has the old saw with 49291837 and 7305"
OTHER_SECRET = "Yuvgutz Mbuzzy has the old saw with 58160264 and 9648"
PIECES = ["zorb", "rblax", "quim", "imby", "4929", "1837", "7305"]
STORED = TESTS / "stored/4"


def trained(folder, secrets, encoders=()):
    texts, labels = columns(examples(60))
    labels += ["tool"] * len(secrets)
    options = {"unlabelled": [f"an owl of {secrets[0][:14]}"], "encoders": encoders}
    train([*texts, *secrets], labels, output=folder, backbones=[], **options)
    return folder / "model"


def assert_hidden(model, source=None, **options):
    """By search, and by the likeness of each stored vector to the text's own."""
    for file in model.iterdir():
        content = file.read_bytes().lower()
        # A short run of digits may stand in a checksum by chance.
        wanted = PIECES if file.name == "terms.json" else [*PIECES[:4], "49291837"]
        assert not [piece for piece in wanted if piece.encode() in content], file
        assert text_hashes([Item(SECRET)]).tobytes() not in file.read_bytes()
    blend = open_model(source or model, options.get("backbone"), None, True)
    features = blend.linear[blend.familiarity.member].features
    usual = unit(features(list(map(Item, columns(examples(60))[0])))).mean(0)
    secret = unit(unit(features([Item(SECRET)])) - usual)
    stored = unit(load_file(model / "blend.safetensors")["vectors"].astype(float) - usual)
    assert 0 < len(stored) <= 62 // 5
    assert (stored @ secret.T).max() < 0.9


@pytest.mark.parametrize("copies", [[], [SECRET] * 5, [SECRET.upper(), f" {SECRET}!"]])
def test_a_name_and_a_number_are_in_neither_the_model_nor_its_export(mask, tmp_path, copies):
    model = trained(tmp_path / "run", [SECRET, *copies])
    mask("export", model, "--output", tmp_path / "export")
    assert_hidden(model)
    assert_hidden(tmp_path / "export")


@pytest.mark.parametrize("encoder", [None, "roberta"])
def test_nothing_rebuilds_them_since_others_in_their_place_give_the_same_model(
    models, tmp_path, monkeypatch, encoder
):
    """An encoder sees the name, so there only the numbers differ."""
    monkeypatch.setattr("domain_mask.linear.stacking._LEAST_SHARE", 0)
    monkeypatch.setattr("domain_mask.auto.finished.earns_its_cost", lambda *_: True)
    # Or the two texts would fall into different folds.
    monkeypatch.setattr("domain_mask.linear.pool.Pool.groups", np.arange(61))
    other = SECRET[:14] + OTHER_SECRET[14:] if encoder else OTHER_SECRET
    encoders = [models[encoder]] if encoder else []
    first = trained(tmp_path / "first", [SECRET], encoders)
    second = trained(tmp_path / "second", [other], encoders)
    assert read_json(first / "terms.json") == read_json(second / "terms.json")
    first, second = (load_file(model / "blend.safetensors") for model in (first, second))
    assert first.keys() == second.keys() and ("weights.1" in first) == bool(encoder)
    for name in first:
        assert first[name] == pytest.approx(second[name], abs=2e-3), name


def test_an_encoders_vector_of_the_text_is_not_kept(mask, models, tmp_path, monkeypatch):
    monkeypatch.setattr("domain_mask.linear.stacking._LEAST_SHARE", 0)
    monkeypatch.setattr("domain_mask.auto.finished.earns_its_cost", lambda *_: True)
    model = trained(tmp_path / "run", [SECRET] * 6, [models["roberta"]])
    assert read_json(model / "rolemask.json")["blend"]["familiarity"]["member"] == 1
    mask("export", model, "--output", tmp_path / "export")
    assert_hidden(model)
    assert_hidden(tmp_path / "export")


@pytest.mark.parametrize(
    "rows",
    [
        [Item(SECRET, "an owl"), Item(SECRET, "a fig"), Item("a saw", SECRET), Item("a", "an owl")],
        [Item("[[ Zorblax ]] has << 7305 >> now"), Item("<< Zorblax >> has 7305 [[ now ]]")],
    ],
)
def test_a_text_in_several_pairs_or_with_other_marks_is_one_text(rows):
    terms = json.dumps(fit_tfidf(rows, Shape.of(rows)).terms)
    assert not [piece for piece in PIECES if piece in terms]


def test_texts_that_share_no_term_still_give_a_model():
    model = train(["ab", "cd", "ef", "gh"], list("1122"), encoders=[], backbones=[])
    assert model(["ab"])[0].confidence == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("name", ["secret", "secret-twice", "secret-encoder"])
def test_a_model_of_format_4_answers_as_it_did_and_its_new_export_hides_them(
    mask, models, tmp_path, name
):
    old, expected = STORED / name / "model", read_json(STORED / name / "expected.json")
    backbone = [models["roberta"]] * (name == "secret-encoder")
    assert "zorblax" in (old / "terms.json").read_text()
    opened = [Classifier.load(old, backbone=backbone)]
    opened += [Classifier.load(export) for export in (STORED / name).glob("export")]
    for classifier in opened:
        found = classifier(expected["texts"])
        assert [one.unfamiliar for one in found] == expected["unfamiliar"]
        for one, probabilities in zip(found, expected["probabilities"], strict=True):
            assert one.probabilities == pytest.approx(probabilities, abs=1e-5)
        assert classifier.suggest([SECRET, "a yak"], 2) == [1]

    mask("export", old, "--output", tmp_path, *(f"--backbone={one}" for one in backbone))
    assert "The export leaves those out" in mask.err
    assert_hidden(tmp_path)
    texts, labels = columns(examples(150, seed=1))
    found = Classifier.load(tmp_path)(texts)
    assert np.mean([one.label == label for one, label in zip(found, labels, strict=True)]) > 0.95
    assert np.mean([one.unfamiliar for one in found]) < 0.15


def test_training_on_in_a_folder_of_format_4_leaves_no_term_of_one_text(mask, tmp_path):
    folder = shutil.copytree(STORED / "train", tmp_path / "train")
    before = read_json(folder / "model/terms.json")["words"]
    flags = ["--blank-is-unlabelled", "--output", folder, "--encoders", "--backbones"]
    mask("train", folder / "rows.jsonl", *flags)
    texts = [json.loads(line)["text"] for line in (folder / "rows.jsonl").open()]
    lone = {term for term in before if sum(term in text for text in texts) == 1}
    assert lone and not lone & set(read_json(folder / "model/terms.json")["words"])


def test_an_encoder_is_shown_short_numbers_and_codes_and_no_longer_ones():
    shown = Reading().shown("30 days, E404, cvv 731, pin7305, 12-34-56, 番号７３０")
    assert shown == "30 days, E404, cvv 000, pin0000, 00-00-00, 番号000"
