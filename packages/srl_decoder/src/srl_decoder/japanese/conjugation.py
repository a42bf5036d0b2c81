"""Other forms of a verb or an adjective, from its dictionary form."""

from functools import lru_cache
from typing import Literal

from rolemask_common.modeling.segmenter import segmenter

Form = Literal["stem", "denied", "potential", "passive"]

_IRREGULAR: dict[str, dict[Form, str]] = {
    "する": {"stem": "し", "denied": "しない", "potential": "できる", "passive": "される"},
    "来る": {"stem": "来", "denied": "来ない", "potential": "来られる", "passive": "来られる"},
}
_ONE_STEP: dict[Form, str] = {
    "stem": "",
    "denied": "ない",
    "potential": "られる",
    "passive": "られる",
}
_LAST = "うくぐすつぬぶむる"
_FIVE_STEP: dict[Form, tuple[str, str]] = {
    "stem": ("いきぎしちにびみり", ""),
    "denied": ("わかがさたなばまら", "ない"),
    "potential": ("えけげせてねべめれ", "る"),
    "passive": ("わかがさたなばまら", "れる"),
}


def conjugated(verb: str, form: Form) -> str:
    if verb[-2:] in _IRREGULAR:
        return verb[:-2] + _IRREGULAR[verb[-2:]][form]
    if verb[-1] not in _LAST:
        return conjugated(f"{verb}する", form)
    if _has_one_step(verb):
        return verb[:-1] + _ONE_STEP[form]
    kana, ending = _FIVE_STEP[form]
    return verb[:-1] + kana[_LAST.index(verb[-1])] + ending


@lru_cache(10_000)
def _has_one_step(verb: str) -> bool:
    """食べる gives 食べます, and 帰る gives 帰ります."""
    if (
        not verb.endswith("る")
        or verb[-2:-1] in "あかがさざただなはばまやらわうくぐすつぬぶむおこごそとどのぼもよろ"
    ):
        return False
    if verb[-2] in "えけげせぜてでねべめれ":
        return not verb.endswith(("しゃべる", "すべる", "しける", "ひねる", "うねる"))
    *_, stem, _ = segmenter()(f"{verb[:-1]}ます")
    return stem.pos == "動詞" and stem.form.startswith("連用形") and verb.endswith(stem.base)
