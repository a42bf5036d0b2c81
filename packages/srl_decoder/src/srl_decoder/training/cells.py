"""The phrases of a cell that a person typed, and their places in the text."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from rolemask_common.basics.errors import UserError, excerpt
from rolemask_common.basics.label_names import fold
from srl_decoder.corpus.records import REFERENTS, Span

_OUR_COMMA, _ANY_COMMA = re.compile(", "), re.compile("[,，、､\n]")
_NUMBERED = re.compile(r"(.+?)\s*[#＃](\d{1,4})", re.DOTALL)


def phrases_of(cell: str, is_one: Callable[[str], bool]) -> Iterator[str]:
    """A comma separates phrases, unless the text has it too."""
    pieces = [cell]
    for comma in (_OUR_COMMA, _ANY_COMMA):
        pieces = [p for one in pieces for p in ([one] if is_one(one.strip()) else comma.split(one))]
    return filter(None, map(str.strip, pieces))


def is_same(first: str, second: str) -> bool:
    """Whether two cells differ in no more than widths, spaces and the kind of comma."""
    one, other = ([*map(fold, phrases_of(cell, lambda _: False))] for cell in (first, second))
    return one == other


def says_the_same(typed: str, given: str, people: Mapping[str, str]) -> bool:
    """Whether the labeller's cell is the user's, who may have added a particle or a number."""

    def names(cell: str) -> list[str]:
        phrases = (_NUMBERED.sub(r"\1", one) for one in phrases_of(cell, lambda _: False))
        referents = ((referent_of(one), one) for one in phrases)
        return sorted(
            fold(people.get(name, f"({name})") if name else one) for name, one in referents
        )

    theirs, ours = names(typed), names(given)
    return len(theirs) == len(ours) and all(map(str.startswith, theirs, ours))


def referent_of(phrase: str) -> str | None:
    name = fold(phrase).removeprefix("(").removesuffix(")").strip()
    return name if name in REFERENTS else None


def stands_in(cell: str, text: str) -> bool:
    phrases = phrases_of(cell, lambda phrase: bool(places_of(phrase, text)))
    return all(places_of(phrase, text) for phrase in phrases)


def places_of(phrase: str, text: str) -> list[Span]:
    """Any number after it is passed over. Width and case make no difference."""
    wanted, within = _folded(phrase), _folded(text)
    if wanted not in within and (numbered := _NUMBERED.fullmatch(wanted)):
        wanted = numbered[1]
    return [Span(*found.span()) for found in re.finditer(re.escape(wanted), within) if wanted]


def the_one(phrase: str, places: Sequence[Span]) -> Span:
    """Of those in the row's sentence."""
    number = _NUMBERED.fullmatch(phrase)
    if number and len(number[1]) == places[0].end - places[0].start:
        if not 1 <= int(number[2]) <= len(places):
            raise UserError(f"{excerpt(phrase)} must have a number from 1 to {len(places)}")
        return places[int(number[2]) - 1]
    if len(places) > 1:
        times = "twice" if len(places) == 2 else f"{len(places)} times"
        raise UserError(
            f"{excerpt(phrase)} stands {times} in the sentence. Add its particle, or #1 for the "
            "first and #2 for the second"
        )
    return places[0]


def _folded(text: str) -> str:
    """Each character stays in its place."""
    return "".join(one if len(one := fold(character)) == 1 else character for character in text)
