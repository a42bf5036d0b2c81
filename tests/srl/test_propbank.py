"""PropBank roles from grammatical functions, with the model that ships."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from rolemask_common.words import segmenter
from srl_decoder import Argument, Record, Span
from srl_decoder.events.roles import with_event_roles
from srl_decoder.inference.parts import SHIPPED
from srl_decoder.propbank.convert import convert
from srl_decoder.propbank.maxent import Maxent
from srl_decoder.propbank.model import PropBank
from srl_decoder.text.inflection import Inflections


@pytest.fixture(scope="module")
def model():
    return PropBank.load(SHIPPED)


def converted(marked, model):
    """`marked` is pieces such as 犬が/SBJ, with /V on the predicate."""
    text, arguments = "", []
    for characters, _, role in (piece.partition("/") for piece in marked.split()):
        if role:
            arguments.append(Argument(len(text), len(text) + len(characters), role))
        text += characters
    (verb,) = (argument for argument in arguments if argument.role == "V")
    words, predicate = segmenter()(text), Span(verb.start, verb.end)
    record = Record(text, predicate, tuple(a for a in arguments if a is not verb))
    inflections = Inflections(text, words)
    record = replace(record, **inflections(predicate)._asdict())
    return convert(with_event_roles(record, words, inflections.marks(predicate)), words, model)


@pytest.mark.parametrize(
    ("marked", "roles"),
    [
        ("警察は/SBJ 昨日/TMP 駅で/OBL 犯人を/OB1 逮捕し/V た", "0 M-TMP M-LOC 1"),
        ("犯人が/SBJ 警察に/LGS 逮捕さ/V れた", "1 0"),
        ("母が/SBJ 子に/OB2 野菜を/OB1 食べ/V させた", "A 0 1"),
        ("姉が/SBJ 買っ/V た ケーキ/OB1", "0 1"),
        ("窓が/SBJ 突然/ADV 割れ/V た", "1 M-TMP"),
        ("姉は/SBJ 医者/PRD です/V", "1 2"),
        ("雨が降ったので/OBL 彼は/SBJ 手紙を/OB1 友人に/OB2 送っ/V た", "M-CAU 0 1 2"),
        ("弟が/SBJ 写真を/OB1 リツイートし/V た", "0 1"),
    ],
)
def test_roles(model, marked, roles):
    record = converted(marked, model)
    assert [argument.role for argument in record.arguments] == [f"Arg{r}" for r in roles.split()]
    assert [a.function for a in record.arguments] == re.findall(r"/(\w{3})", marked)
    assert all(argument.named_role for argument in record.arguments)
    assert record.frame_name == model.frame_names[record.frame]


def test_a_frame_and_a_named_role(model):
    record = converted("彼は/SBJ 本を/OB1 買っ/V た", model)
    assert record.frame_name.endswith("購入")
    assert record.arguments[0].named_role == "動作主"
    for subject in ("姉", "彼", "先生"):
        assert converted(f"{subject}は/SBJ 薬を/OB1 飲ん/V だ", model).frame_name.endswith("飲食")


def test_the_classifier_learns_about_as_well_as_scikit_learns():
    random = np.random.default_rng(0)
    labels = random.integers(5, size=1500)
    rows = [[f"w{(6 * c + random.integers(14)) % 30}" for _ in range(4)] for c in labels]
    ours = Maxent.fit(rows[:1000], list(map(str, labels[:1000])), 5, 0.3, 0.1, 0.0)
    counts = CountVectorizer(analyzer=list, binary=True).fit_transform(rows)
    theirs = LogisticRegression().fit(counts[:1000], labels[:1000])
    odds = ours.probabilities(rows[1000:])
    assert odds.sum(1) == pytest.approx(1)
    assert (odds.argmax(1) == labels[1000:]).mean() > theirs.score(
        counts[1000:], labels[1000:]
    ) - 0.03
