"""PropBank roles from grammatical functions, with the model that ships."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from srl_decoder import Argument, Record, Span
from srl_decoder.corpus.records import Omitted
from srl_decoder.inference.parts import SHIPPED
from srl_decoder.japanese.analysis import analyse
from srl_decoder.japanese.inflection import inflect
from srl_decoder.japanese.roles import with_event_roles
from srl_decoder.propbank import senses
from srl_decoder.propbank.convert import convert
from srl_decoder.propbank.maxent import Maxent
from srl_decoder.propbank.model import PropBank


@pytest.fixture(scope="module")
def model():
    return PropBank.load(SHIPPED)


def converted(marked, model, omitted=None):
    """`marked` is pieces such as 犬が/SBJ, with /V on the predicate."""
    text, arguments = "", []
    for characters, _, role in (piece.partition("/") for piece in marked.split()):
        if role:
            arguments.append(Argument(len(text), len(text) + len(characters), role))
        text += characters
    (verb,) = (argument for argument in arguments if argument.role == "V")
    predicate = Span(verb.start, verb.end)
    record = Record(text, predicate, tuple(a for a in arguments if a is not verb), omitted=omitted)
    analysis = analyse(text)
    (event,) = inflect(analysis, [predicate])
    record = with_event_roles(replace(record, **event.fields), analysis.words, event)
    return convert(record, analysis, event, model)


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
    assert record.frame_name == model.frame_names.get(record.frame)


def test_a_frame_and_a_named_role(model):
    record = converted("彼は/SBJ 本を/OB1 買っ/V た", model)
    assert record.frame_name.endswith("購入")
    assert record.arguments[0].named_role == "動作主"
    for subject in ("姉", "彼", "先生"):
        assert converted(f"{subject}は/SBJ 薬を/OB1 飲ん/V だ", model).frame_name.endswith("飲食")


def roles_of(record):
    return " ".join(argument.role.removeprefix("Arg") for argument in record.arguments)


@pytest.mark.parametrize(
    ("marked", "frame", "roles"),
    [
        ("冷蔵庫が/SBJ あり/V ません", "存在", "1 M-NEG"),
        ("冷蔵庫が/OB1 あり/V ません", "存在", "1 M-NEG"),
        ("ロビーに/OBL 自販機が/SBJ ござい/V ます", "存在", "2 1"),
        ("この宿は/SBJ 温泉が/SBJ2 有っ/V た", "存在", "0 1"),
        ("ドライヤーが/SBJ なかっ/V た", "非存在", "1"),
        ("姉は/SBJ 仕事を/OB1 し/V た", "行う", "0 1"),
        ("変な音が/SBJ し/V た", "知覚", "1"),
        ("弟が/SBJ 医者に/PRD なっ/V た", "変更", "1 2"),
        ("水は/SBJ 水素と酸素から/OBL なる/V", "構成要素", "1 2"),
        ("人々は/SBJ 彼を/OB1 名人と/OB2 呼ぶ/V", "命名", "0 1 2"),
        ("兄が/SBJ 風邪を/OB1 ひい/V た", "病気", "0 2"),
        ("店が/SBJ 通路を/OB1 広くし/V た", "変更", "0 1"),
        ("犯人が/SBJ 逮捕さ/V れた", "支配", "1"),
    ],
)
def test_a_common_word_has_its_usual_sense_and_that_frames_roles(model, marked, frame, roles):
    record = converted(marked, model)
    assert (record.frame_name.split("-")[-1], roles_of(record)) == (frame, roles)


@pytest.mark.parametrize(
    "spellings",
    [
        "使う/V|使え/V ない|つかわ/V ない|お使いになり/V ます",
        "案内する/V|ご案内いたし/V ます|案内でき/V ない",
        "美味しい/V|おいしかっ/V た",
        "近付く/V|近づい/V た|ちかづい/V た",
        "聞く/V|聴い/V た|お聞きし/V ます",
        "言う/V|云っ/V た|おっしゃっ/V た|申し/V ます",
    ],
)
def test_a_words_forms_and_spellings_have_one_frame(model, spellings):
    (frame,) = {converted(marked, model).frame for marked in spellings.split("|")}
    assert frame


def test_words_that_unidic_merges_keep_their_own_frames(model):
    found = [converted(f"{verb}/V た", model) for verb in ("泊まっ", "止まっ", "替え", "変え")]
    names = [record.frame_name.split("-")[-1] for record in found]
    assert names == ["滞在", "停止", "交換", "変更"]


@pytest.mark.parametrize("noun", ["お風呂", "部屋", "彼", "先生", "心"])
@pytest.mark.parametrize("adjective", ["狭い/V", "綺麗/V だ", "親切/V だ", "みすぼらしい/V"])
def test_an_adjectives_subject_is_arg1(model, noun, adjective):
    assert roles_of(converted(f"{noun}が/SBJ {adjective}", model)) == "1"


def test_an_adjective_with_two_arguments_describes_the_inner_one(model):
    assert roles_of(converted("私は/SBJ 猫が/OB1 好き/V だ", model)) == "0 1"
    outer, inner = roles_of(converted("この宿は/SBJ お風呂が/SBJ2 狭い/V", model)).split()
    assert inner == "1" != outer


def test_an_unsaid_subject_changes_neither_the_frame_nor_a_stated_role(model):
    writer = (Omitted("ガ", "SBJ", referent="writer"),)
    record = converted("冷蔵庫が/OB1 あり/V ません", model, writer)
    assert (record.frame_name.split("-")[-1], roles_of(record)) == ("存在", "1 M-NEG")
    assert converted("パンを/OB1 食べ/V た", model, writer).omitted[0].role == "Arg0"


def test_a_topic_does_not_take_the_role_of_an_unsaid_subject(model):
    roles = roles_of(converted("今回は/OBL 料金について/OBL 説明し/V ます", model))
    assert "0" not in roles.split()


@pytest.mark.parametrize(
    ("phrase", "role"),
    [
        *((place, "2") for place in ("ドアの前に", "彼の前に", "駅前に", "机と壁の間に")),
        *((place, "M-LOC") for place in ("ドアの前で", "ドアの背後で")),
        *((time, "M-TMP") for time in ("会議の前に", "朝食の前に", "三日前に", "寝る前に")),
        ("留守の間に", "M-TMP"),
    ],
)
def test_what_a_phrase_stands_before_tells_a_place_from_a_time(model, phrase, role):
    assert roles_of(converted(f"{phrase}/OBL 荷物を/OB1 置い/V た", model)) == f"{role} 1"


@pytest.mark.parametrize("verb", ["リツイートし/V た", "引い/V た", "突い/V た"])
def test_a_frame_is_null_where_we_cannot_tell(model, verb):
    """The thesaurus lacks the first, and the others have many senses."""
    record = converted(f"弟が/SBJ それを/OB1 {verb}", model)
    assert (record.frame, record.frame_name, record.frame_confidence) == (None, None, None)
    assert roles_of(record) == "0 1"


def test_a_frame_is_less_sure_where_its_word_has_other_common_senses(model):
    copula, usual, rare, rivalled = (
        converted(marked, model).frame_confidence
        for marked in ("医者/PRD だ/V", "食べる/V", "目撃する/V", "取る/V")
    )
    assert 0.5 < rivalled < min(usual, rare) <= max(usual, rare) < copula == 1


def test_a_model_that_lacks_the_usual_frame_does_not_give_it(model):
    renumbered = replace(
        model,
        frames=replace(model.frames, names=[f"x{name}" for name in model.frames.names]),
        frame_names={f"x{frame}": name for frame, name in model.frame_names.items()},
    )
    record = converted("冷蔵庫が/SBJ あり/V ません", renumbered)
    assert (record.frame, len(record.arguments)) == (None, 2)


def test_the_table_names_the_thesauruss_frames_and_gives_a_clause_one_sense(model):
    lines = senses.TABLE.read_text(encoding="utf-8").splitlines()
    for frame, name, *_ in (line.split("\t") for line in lines if line[0].isdecimal()):
        assert model.frame_names[frame].endswith(name)
    for word, own in senses.senses().items():
        assert len({sense.cues for sense in own}) == len(own), word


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
