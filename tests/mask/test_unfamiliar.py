"""What a classifier knows that it does not know, and what its report says of that."""

import csv
import io
import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

from domain_mask import Classifier, train
from domain_mask.corpus.items import Item, Shape
from domain_mask.corpus.readers import Labelled
from domain_mask.linear.familiarity import Familiarity
from domain_mask.linear.heads import cross_validate
from domain_mask.linear.pool import Pool
from domain_mask.linear.suspects import rank_suspects
from domain_mask.linear.tfidf import views
from domain_mask.linear.tfidf_fitting import as_matrix, fit_tfidf
from domain_mask.reports.classes import confusion_parts
from rolemask_common.basics.arrays import sigmoid, softmax
from support import TESTS, read_json, write_lines
from topics import columns, examples

OFF_TOPIC = ["Photosynthesis needs light.", "Who won the chess match?", "月が地球を回る。"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    output = tmp_path_factory.mktemp("topics")
    test = columns(examples(90, seed=2))
    train(*columns(examples(240)), test=test, output=output, encoders=[], backbones=[])
    return output


def pool_of(gold):
    rows = [
        Labelled(f"text {n}", tuple(map(str, np.flatnonzero(own)))) for n, own in enumerate(gold)
    ]
    return Pool.of(rows, multi_label=bool((gold.sum(1) != 1).any()))


def test_other_subjects_and_empty_texts_are_marked_and_few_of_its_own(folder):
    classifier = Classifier.load(folder)
    assert all(found.unfamiliar is True for found in classifier([*OFF_TOPIC, "", " \n"]))
    own = classifier(columns(examples(600, seed=1))[0])
    assert 0.01 < np.mean([found.unfamiliar for found in own]) < 0.1
    assert all(found.confidence == found.probabilities[found.label] for found in own)


def test_junk_that_is_labelled_makes_no_text_familiar(folder):
    draw = np.random.default_rng(0)
    words = ["".join(draw.choice(list("bcgjkmqvxyz"), 5)) for _ in range(300)]
    junk = [" ".join(draw.choice(words, 6)) for _ in range(140)]
    texts, labels = columns(examples(240))
    classifier = train(texts + junk[:40], labels + ["misc"] * 40, encoders=[], backbones=[])
    assert all(found.unfamiliar for found in classifier(junk[40:] + OFF_TOPIC))
    own = classifier(columns(examples(600, seed=1))[0])
    assert 0.01 < np.mean([found.unfamiliar for found in own]) < 0.1
    assert read_json(folder / "model/rolemask.json")["blend"]["familiarity"]["catch_alls"] == []


@pytest.mark.parametrize("most", [4_000_000, 16 * 60])
def test_the_threshold_marks_a_twentieth_of_new_texts_however_many_vectors_are_kept(
    monkeypatch, most
):
    monkeypatch.setattr("domain_mask.linear.familiarity._MOST_NUMBERS", most)
    draw, gold = np.random.default_rng(0), np.eye(4, dtype=bool)[np.arange(2000) % 4]
    old, new = gold @ draw.normal(size=(4, 16)) + draw.normal(size=(2, 2000, 16))
    sure = draw.uniform(0.5, 1, (2, 2000))
    pool = pool_of(gold)
    by_item = dict(zip(pool.items, old, strict=True))

    def vectors_of(items):
        return np.array([by_item[item] for item in items])

    found, marked = Familiarity.fit(0, vectors_of, pool, np.arange(2000), sure[0], gold)
    assert len(found.vectors) == min(2000, most // 16) // 5
    assert marked.mean() == pytest.approx(0.05, abs=0.001)
    distances, _ = NearestNeighbors(metric="cosine").fit(found.vectors).kneighbors(new, 1)
    expected = (1 - distances[:, 0]) / found.spread + 2 * sure[1] < found.threshold
    assert found.unfamiliar(pool.items, new, sure[1], gold).tolist() == expected.tolist()
    assert expected.mean() == pytest.approx(0.05, abs=0.02)


def test_a_term_that_one_other_text_has_does_not_flatter_a_held_out_row():
    """A model would not keep it. Here each text has its class in common with only one other."""
    words = ["".join(letters) * 2 for letters in itertools.permutations("klmn", 2)]
    rows = [
        Labelled(f"{word} {end}", (str(number % 2),))
        for number, word in enumerate(words)
        for end in ("a", "b")
    ]
    pool = Pool.of(rows)
    features = sparse.csr_matrix(np.eye(len(words)).repeat(2, 0))
    scores = cross_validate(features, pool, "accuracy").scores
    assert (scores.argmax(1) == pool.gold.argmax(1)).mean() < 0.7


@pytest.mark.parametrize("pair", [None, "an owl"])
def test_tfidf_is_scikit_learns_on_the_terms_of_two_texts(pair):
    texts = columns(examples(30))[0]
    items = [Item(text, pair and other) for text, other in zip(texts, texts[::-1], strict=True)]
    new, shape = [Item("a SAW saw, or a zebra", pair), Item("??", pair), *items], Shape.of(items)
    tfidf, expected = replace(fit_tfidf(items, shape), counts_unknown=False), []
    for name, view in views(shape).items():
        terms = {"vocabulary": tfidf.terms[name]} if pair else {"min_df": 2}
        theirs = TfidfVectorizer(analyzer=view, sublinear_tf=True, **terms).fit(items)
        expected.append(theirs.transform(new).toarray() / len(tfidf.terms) ** 0.5)
    assert as_matrix(tfidf, new).toarray() == pytest.approx(np.hstack(expected), abs=1e-6)
    weights = np.random.default_rng(0).normal(size=(np.hstack(expected).shape[1], 3))
    assert tfidf.scores(new, weights) == pytest.approx(np.hstack(expected) @ weights, abs=1e-5)


def test_tfidfs_short_vectors_keep_its_cosines():
    items = [Item(row["text"]) for row in examples(30)]
    shape = Shape.of(items)
    theirs = [TfidfVectorizer(analyzer=v, sublinear_tf=True) for v in views(shape).values()]
    expected = np.mean([(m @ m.T).toarray() for m in (v.fit_transform(items) for v in theirs)], 0)
    vectors = fit_tfidf(items, shape)(items)
    assert np.abs(vectors @ vectors.T - expected).mean() < 0.03


def test_new_fields_go_last_and_a_users_own_keep_their_names(mask, folder, tmp_path):
    (tmp_path / "a.csv").write_text("text,confidence\nthe old of a owl crow,high\n,low\nqq zz,x\n")
    command = ["classify", tmp_path / "a.csv", "--model", folder, "--on-error=skip"]
    assert mask.status(*command, "--format=csv") == 1
    own, bad, other = csv.DictReader(io.StringIO(mask.out))
    assert list(own)[-4:] == ["probability of tool", "error", "confidence (new)", "unfamiliar"]
    assert (own["confidence"], own["confidence (new)"]) == ("high", own["probability of bird"])
    assert [row["unfamiliar"] for row in (own, bad, other)] == ["false", "", "true"]
    assert "the text is missing" in bad["error"]
    (tmp_path / "a.csv").write_text("text,confidence\nqq zz,high\n")
    (found,) = mask.lines(*command, "--keep-columns", "confidence")
    assert (found["confidence"], found["unfamiliar"]) == ("high", True)
    assert found["confidence (new)"] == max(found["probabilities"].values())


def test_a_model_without_vectors_says_null(mask, models, tmp_path):
    file = write_lines(tmp_path / "a.jsonl", [{"text": "an owl"}])
    for model in (["train"], ["mask", "--backbone", models["roberta"]]):
        (found,) = mask.lines(
            "classify", file, "--model", TESTS / "stored/1" / model[0], *model[1:]
        )
        assert found["unfamiliar"] is None
        assert found["confidence"] == found["probabilities"][found["label"]]


def test_the_reports_coverage_is_what_a_user_would_count(folder):
    rows = examples(90, seed=2)
    found = Classifier.load(folder)(columns(rows)[0])
    right = [
        one.label == row["label"]
        for one, row in zip(found, rows, strict=True)
        if not one.unfamiliar and one.confidence >= 0.99
    ]
    report = (folder / "report.md").read_text()
    (line,) = (line for line in report.splitlines() if "≥ 0.99" in line)
    figures = [float(cell) for cell in line.split("|")[4:6]]
    assert figures == pytest.approx([100 * len(right) / 90, 100 * np.mean(right)], abs=0.051)
    size = sum(file.stat().st_size for file in (folder / "model").iterdir())
    assert read_json(folder / "train.json")["footprint"]["own"] == size
    assert re.search(rf"takes {size / 1e6:.1f} MB, and [\d.]+ ms a text", report)


@pytest.mark.parametrize("multi_label", [False, True])
def test_only_labels_that_slipped_are_likely_wrong(multi_label):
    """The labels are drawn from the probabilities, so the classifier errs on clean rows too."""
    draw, rows = np.random.default_rng(0), np.arange(1500)
    logits = 7 * np.eye(5)[rows % 5] + 2.5 * draw.normal(size=(1500, 5)) - 5
    if multi_label:
        logits *= 2
        gold = draw.random(logits.shape) < sigmoid(logits)
    else:
        gold = draw.multinomial(1, softmax(logits)).astype(bool)
    assert rank_suspects(pool_of(gold), rows, logits)[1] < 5
    assert (gold.argmax(1) != logits.argmax(1)).sum() > 100
    gold[:90] = np.roll(gold[:90], 1, axis=1)
    ranked, likely = rank_suspects(pool_of(gold), rows, logits)
    slipped = [int(one["text"].split()[1]) < 90 for one in ranked]
    assert len(ranked) == 1500
    assert likely > 30
    assert np.mean(slipped[:likely]) > 0.85


def test_every_row_is_ranked_in_a_file_and_over_twenty_can_be_shown(tmp_path, monkeypatch):
    monkeypatch.setattr("domain_mask.linear.pool.ENOUGH_ROWS", 100)
    rows = examples(450, filler=6)
    wrong = range(0, 449, 11)
    for number in wrong:
        rows[number]["label"] = rows[number + 1]["label"]
    for row in rows[::5]:
        row["text"] = "=" + row["text"]
    train(*columns(rows), output=tmp_path, encoders=[], backbones=[])
    ranked = list(csv.DictReader((tmp_path / "doubtful-labels.csv").read_text().splitlines()))
    assert len(ranked) == 450
    likely = {row["row"] for row in ranked if row["likely wrong"] == "true"}
    assert likely <= {f"text {number + 1}" for number in wrong}
    assert len(read_json(tmp_path / "train.json")["suspects"]) == len(likely) > 30
    assert not any(row["text"].startswith("=") for row in ranked)


def test_clean_data_has_no_table_of_doubts(folder):
    report = (folder / "report.md").read_text()
    assert "No label stands out" in report
    assert "most likely wrong" not in report


def test_a_large_confusion_matrix_names_the_classes_that_are_confused():
    labels, confusion = [f"class<{n}>" for n in range(80)], 9 * np.eye(80, dtype=int)
    confusion[77, 61] = 4
    figure, _ = confusion_parts("c", "C", labels, confusion)
    assert [figure.svg.count(b"class&lt;%d&gt;" % n) for n in (77, 61, 50)] == [2, 2, 0]
