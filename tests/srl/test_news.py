"""Full names, dates, titles and event nouns. Every expected answer is model-labelled."""

import json

import pytest

from rolemask_common.modeling.segmenter import segmenter
from srl_decoder import Labeller
from srl_decoder.corpus.records import Argument, Record
from srl_decoder.japanese.analysis import analyse
from srl_decoder.japanese.dates import with_lost_dates
from srl_decoder.japanese.event_nouns import (
    event_nouns,
    linked_nouns,
    linked_phrase,
    noun_arguments,
)
from srl_decoder.japanese.events import gather
from srl_decoder.japanese.full_names import FullNames
from srl_decoder.japanese.inflection import inflect
from srl_decoder.japanese.predicates import find_predicates
from srl_decoder.japanese.reading import read_text
from support import write_lines

# A text, a word of its last sentence, and the name that the word stands for.
NAMES = """
青葉産業は工場を建てた。同社は人を雇う。 同社 青葉産業
日報によると、青葉銀行(青葉市)が破綻した。同社は会見した。 同社 青葉銀行
青葉産業の山田太郎社長が会見した。同社は移転する。 同社 青葉産業
青葉産業の山田太郎社長が会見した。同氏は辞任する。 同氏 山田太郎
青葉産業は工場を建てた。雨が続いた。県警は同社を調べた。 同社 青葉産業
青葉産業と若葉商事が提携した。同社は喜んだ。 同社 同社
青葉産業は若葉商事を買った。同社は喜んだ。 同社 同社
同社は喜んだ。 同社 同社
賞は東京ガス会長、田中一郎氏に贈られる。同氏は喜んだ。 同氏 田中一郎
田中一郎政策局長が来た。同氏は喜んだ。 同氏 田中一郎
田中一郎氏と佐藤次郎氏が会談した。彼は笑った。 彼 彼
田中一郎氏と佐藤花子氏が会談した。彼は笑った。 彼 田中一郎
田中一郎氏と佐藤花子氏が会談した。彼女は笑った。 彼女 佐藤花子
田中一郎氏は会見した。男が入ってきた。彼は叫んだ。 彼 彼
田中一郎は彼を呼んだ。 彼 彼
田中一郎容疑者が逃げた。警察は同容疑者を追う。 同容疑者 田中一郎
ジョン・スミス大統領が来た。スミス氏は演説した。 スミス ジョン・スミス
田中一郎さんと田中花子さんが来た。田中さんは笑った。 田中 田中
森下花子さんが来た。森さんは笑った。 森 森
田中夫人が来た。田中さんは笑った。 田中 田中
田中産業は工場を建てた。田中さんは笑った。 田中 田中
トヨタ自動車は車を出した。トヨタは値下げする。 トヨタ トヨタ自動車
横浜市は公園を作る。同市は木を植える。 同市 横浜市
"""


@pytest.mark.parametrize("case", NAMES.strip().splitlines())
def test_whom_a_word_stands_for(case):
    text, word, name = case.split()
    assert FullNames(list(read_text(text, segmenter(), True))).of(word, len(text)) == name


def events_of(text):
    analysis = analyse(text)
    spans = [one.span for one in gather(find_predicates(analysis.words), analysis.words)]
    return analysis, spans, inflect(analysis, spans)


@pytest.mark.parametrize(
    "case",
    [
        "『空を飛ぶ猫』が売れた。 売れる",
        "映画「空を飛ぶ猫」を見た。 見る",
        "「空を飛ぶ」が来月公開される。 公開する",
        "「空を飛ぶ」という小説を読んだ。 読む",
        "「空を飛びたい」が口癖だ。 飛ぶ だ",
        "弟は『空を飛ぶ』と言った。 飛ぶ 言う",
        "『空を飛びたい』 飛ぶ",
    ],
)
def test_a_title_is_no_event_and_a_quotation_is(case):
    text, *forms = case.split()
    assert [event.normal_form for event in events_of(text)[2]] == forms


@pytest.mark.parametrize(
    "case",
    [
        "1959年に入社し、1972年に辞めた。 1959年に 1972年に",
        "4月9日午後6時ごろ(日本時間)、走る車が止まった。 - 4月9日午後6時ごろ(日本時間)",
        "3年にわたって働いた。 -",
        "1990年、1996年の選挙で敗れた。 -",
    ],
)
def test_a_date_that_no_event_took_goes_to_the_next(case):
    text, *dates = case.split()
    analysis, spans, events = events_of(text)
    records = with_lost_dates([Record(text, span) for span in spans], analysis.words, events)
    assert ["".join(text[a.start : a.end] for a in r.arguments) or "-" for r in records] == dates


def test_a_date_that_the_tagger_placed_stays_there():
    analysis, (entered, left), events = events_of(text := "1959年に入った会社を辞めた。")
    records = [Record(text, entered, (Argument(0, 6, "OBL"),)), Record(text, left)]
    assert with_lost_dates(records, analysis.words, events) == records


@pytest.mark.parametrize(
    "case",
    [
        "県による、壊れた橋と道の調査が始まった。 調査する 橋と道の 県による",
        "大阪への移転を決めた。 移転する 大阪への",
        "象牙の日本への輸出だけだ。 輸出する 日本への 象牙の",
        "市の施設に行く。",
        "鉄道の民営化に驚く。 民営化する 鉄道の",
        "机の上に置く。",
        "橋の調査をした知事の辞任届だ。 調査する 橋の",
        "調査が始まった。",
    ],
)
def test_a_noun_may_be_an_event_only_with_a_linked_phrase(case):
    text, *wanted = case.split()
    analysis, _, events = events_of(text)
    found = []
    for _, event in event_nouns(analysis, events):
        nouns = linked_nouns(analysis.words, event.first)
        spans = (linked_phrase(analysis.words, noun, 0) for noun in nouns)
        found += [event.normal_form, *(text[span.start : span.end] for span in spans)]
    assert found == wanted


@pytest.mark.parametrize(
    ("text", "odds", "wanted"),
    [
        ("県による住民の調査だけだ。", [0, 0, 0], "SBJ県による OB1住民の"),
        ("住民の調査だけだ。", [0, 0, 0], "SBJ住民の"),
        ("住民の調査だけだ。", [0, 0.8, 0], "OB1住民の"),
        ("昨年の調査だけだ。", [0, 0.2, 0], ""),
        ("大阪への移転だけだ。", [0, 0, 0], "OB2大阪への"),
    ],
)
def test_the_grammar_decides_where_the_network_is_unsure(text, odds, wanted):
    analysis, _, events = events_of(text)
    ((_, event),) = event_nouns(analysis, events)
    found = noun_arguments(analysis.words, event, dict.fromkeys(range(event.first), odds))
    assert [one.role + text[one.start : one.end] for one in found] == wanted.split()


def test_event_nouns_are_scored_apart(srl, tmp_path):
    text = "県による橋の調査と駅の工事"

    def noun(start, arguments, **more):
        spans = [{"start": a, "end": b, "role": role} for a, b, role in arguments]
        fields = {"text": text, "predicate": {"start": start, "end": start + 2}, "kind": "noun"}
        return fields | {"arguments": spans, "omitted": [], **more}

    def slot(start, end):
        return {"where": "direct", "mentions": [[start, end]], "referents": []}

    gold = [
        noun(6, [(4, 6, "ヲ")], cases={"ガ": slot(0, 2), "ヲ": slot(4, 6)}),
        noun(11, [(9, 11, "ヲ")], cases={"ヲ": slot(9, 11)}),
    ]
    found = [noun(6, [(4, 6, "OB1")]), noun(11, [(9, 11, "SBJ")])]
    files = (write_lines(tmp_path / f"{n}.jsonl", own) for n, own in enumerate((gold, found)))
    scores = json.loads(srl("evaluate", *files, "--json"))
    assert (scores["noun_precision"], scores["nouns"], scores["f1"]) == (50, 3, 0)
    assert scores["noun_recall"] == pytest.approx(100 / 3)


@pytest.mark.slow
def test_the_shipped_labeller_reads_news():
    text = "青葉産業による若葉商事の買収が決まった。"
    text += "森田一郎社長は『海を渡る』を書いた。彼は机の上を見た。"
    bought, decided, wrote, saw = Labeller.load().events([text])
    assert (bought["normal_form"], bought["kind"], bought["topic"]) == ("買収する", "noun", None)
    assert (bought["subject"], bought["object"]) == ("青葉産業", "若葉商事")
    assert [row["event"] for row in (bought, decided)] == [1, 2]
    assert (wrote["object_entity"], saw["subject_entity"]) == ("海を渡る", "森田一郎")
    ((noun, *_),) = Labeller.load(roles="propbank")([text])
    assert noun.kind == "noun" and [one.role for one in noun.arguments] == ["Arg0", "Arg1"]
