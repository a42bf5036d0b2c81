"""A model in production: which texts it answers, its scores, its reasons, and new topics."""

import csv
import io

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score
from sklearn.neighbors import NearestNeighbors

import domain_mask
from domain_mask import Classifier, UserError, train
from domain_mask.corpus.words import read_words
from domain_mask.linear import clusters
from domain_mask.linear.answering import least_confidence
from domain_mask.linear.centres import unit
from domain_mask.linear.decision import NEVER
from domain_mask.linear.topics import new_groups
from support import TESTS, read_json, write_lines
from topics import columns, examples

QUICK = {"encoders": [], "backbones": []}
HOTEL = {
    "風呂": ["お風呂が狭かったです", "お風呂のお湯がぬるい", "お風呂が汚れていました"],
    "朝食": ["朝食が美味しかったです", "朝食のパンが少ない", "朝食は和食でした"],
    "駐車": ["駐車場が遠いです", "駐車場に入れません", "駐車場の料金が高い"],
}


def reviews(*topics, times=12):
    openings = (
        "昨日 今回 先週 残念 正直 ただ でも また 実は 夜は 朝は 少し 先月 夏は 冬は 去年".split()
    )
    texts = (
        (f"{a}、{b}。", topic) for topic in topics for a in openings[:times] for b in HOTEL[topic]
    )
    return [{"text": text, "label": topic} for text, topic in texts]


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    output = tmp_path_factory.mktemp("good")
    train(*columns(examples(90)), output=output, answer_at=0.95, **QUICK)
    return output


@pytest.fixture(scope="module")
def birdless(tmp_path_factory):
    output, rows = tmp_path_factory.mktemp("birdless"), examples(30)
    rows = [row for row in rows if row["label"] != "bird"]
    train(*columns(rows), output=output, answer_at=0.95, **QUICK)
    return output


@pytest.mark.parametrize("rows", [300, 2000])
@pytest.mark.parametrize("overconfidence", [1, 2])
def test_the_threshold_keeps_its_promise_on_new_texts(rows, overconfidence):
    draw, shares, accuracies = np.random.default_rng(0), [], []
    truth = draw.beta(3, 0.5, 20_000)
    confidence = truth ** (1 / overconfidence)
    for _ in range(40):
        some = draw.choice(len(truth), rows)
        least = least_confidence(confidence[some], draw.random(rows) < truth[some], 0.95)
        shares.append((answered := confidence >= least).mean())
        accuracies += [truth[answered].mean()] if answered.any() else []
    assert np.mean(np.array(accuracies) >= 0.95) >= 0.9 and np.mean(shares) > 0.4


def test_few_rows_promise_nothing(birdless):
    assert least_confidence(np.linspace(0.9, 1, 40), np.ones(40, bool), 0.95) == NEVER
    assert least_confidence(np.zeros(0), np.zeros(0, bool), 0.95) == NEVER
    assert "too few" in (birdless / "report.md").read_text()
    assert all(one.review for one in Classifier.load(birdless)(columns(examples(9))[0]))


def test_an_export_reviews_and_explains_as_its_source_does(mask, good, tmp_path):
    mask("export", good, "--output", tmp_path / "export")
    texts = [*columns(examples(20, seed=1))[0], "quantum chromodynamics"]
    source, export = Classifier.load(good), Classifier.load(tmp_path / "export")
    reviewed = [one.review for one in export(texts)]
    assert reviewed == [one.review for one in source(texts)]
    assert reviewed[-1] and sum(reviewed) < 6
    assert export.explain(texts) == source.explain(texts)
    assert Classifier.load(TESTS / "stored/4/train")(["an owl"])[0].review is None


@pytest.mark.parametrize("accuracy", ["95", "1", "0", "nan"])
def test_the_accuracy_is_a_share(mask, tmp_path, accuracy):
    file = write_lines(tmp_path / "a.jsonl", examples(9))
    assert "such as 0.95" in mask.refuses("train", file, "--answer-at", accuracy)


def test_an_explanation_is_the_change_in_log_odds_without_the_word(good):
    model, text = Classifier.load(good), "Owl and wren, the owl saw"
    (found,) = model.explain([text])
    assert found.label == "bird" and {"Owl", "wren"} <= found.words_for.keys()
    odds = [one.probabilities["bird"] for one in model([text, "Owl and wren, the owl"])]
    odds = np.log(np.array(odds) / (1 - np.array(odds)))
    assert found.words_against["saw"] == pytest.approx(odds[0] - odds[1], abs=0.01)
    assert model.explain([""])[0].words_for == {}
    with pytest.raises(UserError, match=r"text 2: .* too long"):
        model.explain(["owl", "owl " * 2000])


def test_classify_explains_in_json_and_in_a_table(mask, good, models, tmp_path):
    rows = [{"text": "fig pear axe", "review": "mine"}, {"text": "owl " * 2000, "review": ""}]
    command = ["classify", write_lines(tmp_path / "a.jsonl", rows), "--explain", "--on-error=skip"]
    assert mask.status(*command, "--model", good, "--format=csv") == 1
    first, second = csv.DictReader(io.StringIO(mask.out))
    assert list(first)[-4:] == ["unfamiliar", "review (new)", "words for", "words against"]
    assert "pear" in first["words for"] and "axe" in first["words against"]
    assert "too long" in second["error"]
    tuned = ["--model", TESTS / "stored/1/mask", "--backbone", models["roberta"]]
    (found,) = mask.lines("classify", write_lines(command[1], rows[:1]), "--explain", *tuned)
    assert {*found["words_for"], *found["words_against"]} <= {"fig", "pear", "axe"}


def test_japanese_words_are_whole():
    text = "お風呂の手数料が届きません。"
    found = [(text[word.start : word.end], word.term) for word in read_words(text)]
    assert found == [
        ("お風呂", "風呂"),
        ("の", ""),
        ("手数料", "手数料"),
        ("が", ""),
        ("届きません", "届く"),
    ]
    model = train(*columns(reviews(*HOTEL, times=4)), **QUICK)
    assert next(iter(model.explain(["駐車場がどこか分かりません"])[0].words_for)) == "駐車場"


def test_scores_agree_with_scikit_learn_and_unknown_classes_are_errors(mask, birdless, tmp_path):
    texts, labels = columns(rows := examples(30, seed=1))
    command = ["evaluate", write_lines(tmp_path / "a.jsonl", rows), "--model", birdless]
    ((found,),) = (line["models"] for line in mask.lines(*command, "--json"))
    given = [one.label for one in Classifier.load(birdless)(texts)]
    assert found["f1"] == pytest.approx(100 * f1_score(labels, given, average="macro"), abs=0.01)
    assert found["accuracy"] == 66.67 and found["classes"]["bird"]["correct"] == 0
    assert "10 test rows have a class that no training row has: bird" in mask(*command)
    assert "no training row" not in mask(*command, "--rename=bird=tool")


def test_two_models_are_compared_on_the_texts_where_they_differ(mask, good, birdless, tmp_path):
    rows, models = examples(30, seed=1), [Classifier.load(birdless), Classifier.load(good)]
    found = domain_mask.evaluate(*columns(rows), *models)["difference"]
    assert found["only_right"] == [0, 10] and found["p"] == binomtest(0, 10).pvalue
    assert found["verdict"].startswith("model B is better")
    assert [one["text"] for one in found["texts"]] == columns(rows)[0][2::3]
    few = domain_mask.evaluate(*columns(rows[:6]), *models)["difference"]
    assert "may well be chance" in few["verdict"]

    file = write_lines(tmp_path / "a.jsonl", examples(12))
    command = ["evaluate", file, "--model", birdless, good, "--output"]
    for _ in range(2):
        assert "learned from 12 of these texts" in mask(*command, tmp_path / "report")
    assert "By class" in (tmp_path / "report/report.html").read_text()
    assert len(read_json(tmp_path / "report/evaluation.json")["models"]) == 2
    assert "in the way" in mask.refuses(*command, good)


def test_topics_have_sizes_words_and_lines(mask, tmp_path):
    rows = examples(90, filler=1)
    file = write_lines(tmp_path / "a.jsonl", rows)
    found = mask.lines("topics", file, "--count=3", "--encoders", "--format=json")
    assert sorted(line for topic in found for line in topic["lines"]) == list(range(1, 91))
    for topic in domain_mask.topics(columns(reviews(*HOTEL))[0], count=9, encoders=[]):
        assert all(topic.words[0][:1] in text for text in topic.examples)
    assert f"({found[0]['size']} of the texts" in mask("topics", file, "--count=3", "--encoders")
    assert [topic.size for topic in domain_mask.topics(["one", "one"], encoders=[])] == [2]


def test_since_shows_only_the_new_topic(mask, tmp_path):
    usual = reviews("風呂", "朝食", times=16)
    old = write_lines(tmp_path / "old.jsonl", [row for n, row in enumerate(usual) if n % 4])
    usual = usual[::4]
    new = write_lines(tmp_path / "new.jsonl", [*usual, *reviews("駐車", times=8)])
    found = mask.lines("topics", new, "--since", old, "--encoders", "--format=json")
    assert found[0]["words"][0] == "駐車場"
    assert all(line > len(usual) for topic in found for line in topic["lines"])
    assert mask("topics", old, "--since", old, "--encoders") == "" and "No topic" in mask.err
    with pytest.raises(UserError, match="cannot show what is new"):
        domain_mask.topics(["a", "b"], since=["c"], encoders=[])


@pytest.mark.parametrize("cell", [5000, 300])
def test_a_new_group_is_found_and_a_usual_month_has_none(monkeypatch, cell):
    monkeypatch.setattr(clusters, "_CELL", cell)
    monkeypatch.setattr(clusters, "_BLOCK", min(cell, 2000))
    draw = np.random.default_rng(0)
    subjects = draw.normal(size=(11, 20))

    def month(size, new=0):
        numbers = np.append(np.full(new, 10), draw.integers(10, size=size - new))
        return subjects[numbers] + 0.4 * draw.normal(size=(size, 20))

    (group,) = new_groups(month(300, new=25), month(900))
    assert (group < 25).sum() >= 20 and (group >= 25).sum() <= 3
    assert sum(bool(new_groups(month(300), month(900))) for _ in range(40)) <= 3


def test_neighbours_are_those_that_scikit_learn_finds():
    vectors = unit(np.random.default_rng(0).normal(size=(700, 8)))
    places, near = map(
        np.concatenate, zip(*clusters.neighbours(vectors, np.ones(700, bool), 5), strict=True)
    )
    assert (near == NearestNeighbors().fit(vectors).kneighbors()[1][places]).all()
