"""Raw text, before any model sees it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grammar import readings
from rolemask_common.modeling.segmenter import segmenter
from srl_decoder import Span
from srl_decoder.japanese.analysis import analyse
from srl_decoder.japanese.inflection import inflect
from srl_decoder.japanese.normalise import normalise
from srl_decoder.japanese.phrases import phrase
from srl_decoder.japanese.predicates import find_predicates, propose_predicates
from srl_decoder.japanese.sentences import split_sentences
from support import INPUTS, read_lines


def predicates(text):
    words = analyse(text).words
    return words, [found.span(words) for found in find_predicates(words)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("猫が魚を食べている。", ["食べ"]),
        ("物理を勉強してしまった。", ["勉強し"]),
        ("静かな部屋は広くない。", ["静か", "広く"]),
        ("これは辞書である。", ["で"]),
        ("彼は学生ではない。", ["で"]),
        ("計画について説明する。", ["説明する"]),
        ("部屋に猫がいる。", ["いる"]),
        ("電子化された本", ["電子化さ"]),
        ("東京タワー", []),
        ("料金は距離による。", ["よる"]),
        ("大雨による被害が出た。", ["出"]),
        ("会議は三時からだ。", ["だ"]),
        ("異常なし。", ["なし"]),
        ("彼は東京で、絵を学んだ。", ["学ん"]),
    ],
)
def test_predicates_by_rule(text, expected):
    assert [text[span.start : span.end] for span in predicates(text)[1]] == expected


@pytest.mark.parametrize("case", read_lines(INPUTS / "raw-text.jsonl"), ids=lambda c: c["text"])
def test_raw_text_by_the_rules_alone(case):
    sentences = readings(case["text"])
    starts = [
        one.copy.starts[found.span(one.analysis.words).start]
        for one in sentences
        for found in find_predicates(one.analysis.words)
    ]
    assert (starts, len(sentences)) == (case["predicate_starts"], case["sentences"])


@pytest.mark.parametrize(
    "sentences",
    [
        ["「行く。来る！」と言った。", "本当？！", "３．５倍だ"],
        ["やった！", "とても嬉しい。"],
        ["「閉じない。", "次の文。"],
        ["値は3.14だ.", "次へ進む."],
        ["寿司🍣が好きだ😊", "また行く"],
        ["モーニング娘。が歌った。", "が、客は帰った。", "はい。"],
        ["楽しかった(笑)", "また行く(^_^;)", "以上"],
        ["Good!", "また来ます。"],
        ['彼は"休む。帰る"と書いた。', "終わり"],
    ],
)
def test_sentences(sentences):
    text = " " + "".join(sentences) + "　"
    assert [text[s.start : s.end] for s in split_sentences(text, segmenter())] == sentences


@pytest.mark.parametrize(
    ("odd", "plain"),
    [
        ("⻑い⽂を⾷べ", "長い文を食べ"),
        ("ﾊﾟﾝをｶﾞﾌﾞﾘ", "パンをガブリ"),
        ("か\u3099け\u00adる\u2060葛\U000e0100", "がける葛"),
        ("｜東京タワー《とうきょうたわー》へ", "東京タワーへ"),
        ("<ruby>漢<rp>(</rp><rt>かん</rt><rp>)</rp></ruby>字", "漢字"),
        ("走(はし)る［＃傍点］", "走る"),
        ("名作は《ひまわり》だ（たぶん）。ＡＢ１", "名作は《ひまわり》だ（たぶん）。ＡＢ１"),
        ("いすゞ《いすず》とParis《パリ》", "いすゞとParis"),
        ("草を※［＃「てへん＋劣」、第3水準1-84-77］《むし》る", "草をむしる"),
        ("鷗※［＃「外」］《おうがい》だ", "鷗※だ"),
        ("見た［＃「※［＃「目＋爭」］」に傍点］。", "見た。"),
        ("いろ／＼としみ／″＼", "いろいろとしみじみ"),
        ('<ruby lang="ja">漢<rt lang="ja-Hira">かん</rt></ruby>字', "漢字"),
        ("すごーくでーす、らーめん", "すごくです、らーめん"),
        ("a.b@example.jpへ送る", "URLへ送る"),
    ],
)
def test_the_normalised_copy(odd, plain):
    assert normalise(odd).text == plain


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("母は駅で新聞を\n買っ\r\nた。", ["母は駅で新聞を買った。"]),
        ("姉 が 買っ た 本 を 読む", ["姉が買った本を読む"]),
        ("行きました 楽しかったです", ["行きました", "楽しかったです"]),
        (
            "お知らせ\n明日は休みます\nでも来週は開けます",
            ["お知らせ", "明日は休みます", "でも来週は開けます"],
        ),
    ],
)
def test_a_gap_inside_a_clause_is_closed(text, sentences):
    found = readings(text)
    assert [one.copy.text for one in found] == sentences


@given(
    st.lists(st.sampled_from([*"猫か《》（）｜ｶﾞ\u200b\u3099㍿。！ 「」😊\n", "http://a.b", "走る"]))
)
def test_any_text_maps_back_in_order_and_is_proposed_for(pieces):
    text = "".join(pieces)
    copy = normalise(text)
    assert len(copy.text) == len(copy.starts) == len(copy.ends)
    assert copy.starts == sorted(copy.starts)
    assert all(0 <= a < b <= len(text) for a, b in zip(copy.starts, copy.ends, strict=True))
    for one in readings(text):
        by_rules = find_predicates(one.analysis.words)
        candidates = propose_predicates(one.analysis.words, by_rules) if one.analysis.words else []
        assert set(by_rules) <= set(candidates)
        for span in (candidate.span(one.analysis.words) for candidate in candidates):
            assert inflect(one.analysis, [span])[0].normal_form
            assert phrase(one.copy.text, one.analysis.words, Span(0, span.end)).head.end <= span.end


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("薬を飲む。", "飲む - active non-past"),
        ("薬を飲まなかった。", "飲む negated active past"),
        ("薬を飲みませんでした。", "飲む negated active past"),
        ("薬を飲んだ。", "飲む - active past"),
        ("薬を飲んだら帰る。", "飲む - active non-past"),
        ("薬を飲まずに寝た。", "飲む negated active past"),
        ("薬を飲んでいなかった。", "飲む negated active past"),
        ("薬を飲んではいない。", "飲む negated active non-past"),
        ("薬を飲みたくない。", "飲む negated active non-past"),
        ("薬を飲んで、寝なかった。", "飲む - active past"),
        ("薬を飲まなければならなかった。", "飲む - active past"),
        ("薬を飲まなくてはいけない。", "飲む - active non-past"),
        ("薬を飲まざるを得ない。", "飲む - active non-past"),
        ("薬を飲むかもしれない。", "飲む - active non-past"),
        ("犯人が逮捕された。", "逮捕する - passive past"),
        ("野菜を食べさせた。", "食べる - causative past"),
        ("野菜を食べさせられなかった。", "食べる negated causative-passive past"),
        ("本を読まされた。", "読む - causative-passive past"),
        ("部屋は広くなかった。", "広い negated active past"),
        ("お金がない。", "ない - active non-past"),
        ("彼は学生ではなかった。", "だ negated active past"),
        ("彼は学生じゃありません。", "だ negated active non-past"),
        ("彼は学生だった。", "だ - active past"),
        ("姉は医者でした。", "だ - active past"),
        ("町は静かではない。", "静か negated active non-past"),
    ],
)
def test_lemma_negation_voice_and_tense(text, expected):
    lemma, _, negated, voice, tense, _ = inflect(analyse(text), predicates(text)[1])[
        0
    ].fields.values()
    assert f"{lemma} {'negated' if negated else '-'} {voice} {tense}" == expected


@pytest.mark.parametrize(
    ("text", "head", "particle"),
    [
        ("姉が買ったケーキを", "ケーキ", "を"),
        ("田中さんたちには、", "田中さんたち", "には"),
        ("この計画については", "計画", "については"),
        ("「月見うどん」が", "うどん", "が"),
        ("昨日", "昨日", None),
        ("本を読むのが", "読むの", "が"),
        ("雨が降ったから", "降っ", "から"),
    ],
)
def test_an_arguments_head_and_particles(text, head, particle):
    found = phrase(*analyse(text), Span(0, len(text)))
    assert (text[found.head.start : found.head.end], found.particle) == (head, particle)


def test_the_earlier_parts_of_a_cut_sentence_keep_its_tense():
    text = "朝に起きて、顔を洗い、駅へ歩いた。"
    (whole,) = readings(text)
    first, _ = whole.parts(segmenter(), range(11), range(11, len(text)))
    spans = predicates(first.copy.text)[1]
    tenses = [one.fields["tense"] for one in inflect(first.analysis, spans, first.closing)]
    assert tenses == ["past", "past"]


@pytest.mark.parametrize(
    ("kind", "these", "others"),
    [
        ("PERSON", "泥棒 運転手 子供たち 田中さん 看護師", "椅子 帽子 様子 切手 全長"),
        ("PLACE", "図書館 玄関前 東京駅 食堂", "会議前 本"),
        ("TIME", "三時 会議の前 時期", "ドアの前 月見 日本"),
    ],
)
def test_a_nouns_kind_is_not_its_last_kanji(kind, these, others):
    nouns = [*these.split(), *others.split()]
    assert [n for n in nouns if analyse(f"{n}に").words[-2].has(kind)] == these.split()
