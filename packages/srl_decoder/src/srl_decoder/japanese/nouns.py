"""Which nouns name a place or a person."""

from rolemask_common.words import Word

_DESTINATIONS = frozenset(
    "駅 家 自宅 実家 学校 大学 会社 職場 空港 港 病院 店 宿 ホテル 会場 現場 現地 地 "
    "頂上 山頂 岸 席 床 帰途 部屋 教室 公園 局 屋 館 室 園 寺 銀行 コンビニ スーパー "
    "トイレ".split()
)
_PLACES = frozenset(
    "中 上 下 前 後ろ 外 内 奥 側 横 隣 傍 間 近く 所 場 場所 国 町 村 市 県 都 区 山 "
    "海 川 道 庭 院 城 島 地域 地方 世界 会議 駅前 台所 畑 森 空 階 温泉 風呂 ロビー "
    "フロント レストラン".split()
)
_PEOPLE = frozenset(
    "人 者 員 客 方 様 氏 君 達 師 士 手 長 主 係 生 民 子 子供 母 父 親 兄 姉 弟 妹 妻 "
    "夫 娘 息子 孫 家族 友 友人 友達 上司 部下 同僚 先輩 後輩 担当 女将 スタッフ 警察 "
    "政府 皆 男 女 彼 彼女".split()
)


def is_destination(noun: Word) -> bool:
    """Somewhere that one goes to. A compound's last kanji tells, as in 図書館."""
    return noun.base in _DESTINATIONS or (noun.pos != "動詞" and noun.base[-1:] in _DESTINATIONS)


def is_place(noun: Word) -> bool:
    return is_destination(noun) or noun.detail == "地名" or noun.lemma in _PLACES


def is_person(noun: Word) -> bool:
    if noun.pos == "代名詞":
        return not noun.lemma.startswith(("此", "其", "何", "彼れ", "彼処"))
    return noun.detail == "人名" or noun.base in _PEOPLE or noun.base[-1:] in _PEOPLE
