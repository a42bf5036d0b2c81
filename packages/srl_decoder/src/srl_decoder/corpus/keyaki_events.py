"""Keyaki's trees with one clause for each event, and with what each leaves unsaid."""

import re
from collections.abc import Iterator
from itertools import pairwise

from rolemask_common.modeling.segmenter import segmenter
from srl_decoder.corpus.keyaki import COMPLEMENT, Node, with_roles
from srl_decoder.corpus.records import Omitted

_AUXILIARY = re.compile("さ?せ|しめ|(?P<passive>ら?れ)|もら|貰|いただ|頂|ほし|欲し")
_BECOMES = re.compile("[な成][らりるれろっ]$")
_MAKES = re.compile("(し|する|すれ|さ)$")
# A formal noun after a clause, and what follows it where the two are an auxiliary.
_FORMAL = re.compile(
    "(わけ|訳|はず|筈|つもり|よう|予定|ところ|ばかり)(だ|で|じゃ|な[のん]|に[なしすは])"
    "|(こと|事)([がはも]?(でき|出来|な[いくかし])|に[なしす])"
)
_CASES = {"SBJ": "ガ", "OB1": "ヲ", "OB2": "ニ"}
_PRONOUNS = {"speaker": "writer", "hearer": "reader", "arb": "someone", "pro": None}
_NO_PREDICATE = "AUX"


def whole_events(tree: Node, text: str) -> None:
    """Change a tree in place."""
    for clause in list(_clauses(tree))[::-1]:
        _join_auxiliary(clause, text)
        _join_formal_noun(clause, text)
        _mend_copula(clause, text)
    _mark_unsaid(tree, None)


def _clauses(node: Node) -> Iterator[Node]:
    if node.is_a("IP"):
        yield node
    for child in node.children:
        yield from _clauses(child)


def _join_auxiliary(clause: Node, text: str) -> None:
    """A small clause under せる, もらう or なる gives its words to the clause above."""
    children = clause.children
    verb = next((c for c in children if c.is_a("VB") or c.is_a("ADJI")), None)
    small = next((c for c in children if c.is_a("IP", "SMC")), None)
    said = text[verb.start : verb.end] if verb else ""
    auxiliary = _AUXILIARY.match(said) if small else None
    for child, role in with_roles(clause):
        particle = text[child.start : child.end].rstrip("はも")[-1:]
        if role == "OB1" and auxiliary and particle != "を":
            child.role = "LGS" if auxiliary["passive"] else "OB2"
        elif role == "OB1" and _BECOMES.match(said) and particle in ("に", "と"):
            child.role = COMPLEMENT
    if not (verb and small and (auxiliary or _BECOMES.match(said) or _MAKES.match(said))):
        return
    complement = next((c for c in small.children if c.is_a("NP", COMPLEMENT)), None)
    if complement and not auxiliary:
        complement.role = COMPLEMENT
    else:
        verb.label = _NO_PREDICATE
    _splice(clause, small, small)


def _join_formal_noun(clause: Node, text: str) -> None:
    """The clause before わけだ or ことができる is the event."""
    for child in clause.children:
        phrase = child.children[0] if child.is_a("PP") and child.children else child
        inner = phrase.children[0] if phrase.is_a("NP") and len(phrase.children) == 2 else None
        if inner and inner.is_a("IP", "EMB") and _FORMAL.match(text, inner.end):
            for later in clause.children:
                if later.start >= child.end and later.label in ("VB", "ADJI", "AX"):
                    later.label = _NO_PREDICATE
            _splice(clause, child, inner)
            return


def _splice(clause: Node, child: Node, inner: Node) -> None:
    at = next(n for n, other in enumerate(clause.children) if other is child)
    clause.children[at : at + 1] = inner.children


def _mend_copula(clause: Node, text: str) -> None:
    """The の of 最大の寺 is no event, and the last noun of 京都は古都 stands for its copula."""
    for noun, copula in pairwise(clause.children):
        if noun.is_a("NP", COMPLEMENT) and copula.is_a("AX"):
            if copula.leaf == "の":
                copula.label = _NO_PREDICATE
            elif noun.filled and not copula.filled and not re.search(r"\w", text[noun.end :]):
                copula.start, copula.end = segmenter()(text[: noun.end])[-1].start, noun.end


def _mark_unsaid(node: Node, above: Omitted | None) -> None:
    """An adverbial clause with no subject shares that of the clause `above` it."""
    if not node.is_a("IP"):
        for child in node.children:
            _mark_unsaid(child, above)
        return
    omitted, subject, has_subject = list[Omitted](), None, False
    for child, role in with_roles(node):
        pronoun = re.match(r"\*([a-z]+)", child.leaf)
        if role in _CASES and pronoun and pronoun[1] in _PRONOUNS:
            omitted.append(Omitted(_CASES[role], role, referent=_PRONOUNS[pronoun[1]]))
            subject = omitted[-1] if role == "SBJ" else subject
        elif role == "SBJ" and child.filled:
            subject = Omitted("ガ", "SBJ", start=child.start, end=child.end)
        has_subject |= role == "SBJ"
    if node.is_a("IP", "IMP"):
        above = Omitted("ガ", "SBJ", referent="reader")
    shares = node.is_a("IP", "ADV") or node.is_a("IP", "EMB") or node.is_a("IP", "IMP")
    if not has_subject and shares and above and (above.end or 0) <= node.start:
        subject = above
        omitted.insert(0, above)
    node.omitted = tuple(omitted)
    for child in node.children:
        _mark_unsaid(child, subject)
