"""The order that states have by their meaning, as Poor, Fair, Good and 0-4, 5-9, 10-14 do."""

import math
import re
from collections.abc import Callable, Collection
from functools import partial

from bnem.text import folded

# Each scale runs from its lowest step to its highest. A step is a pattern for a state's letters and digits.
_SCALES = (
    "terrible|awful|worst verypoor|verybad poor|bad belowaverage fair average|ok|okay|neutral|satisfactory|acceptable "
    "aboveaverage good v(ery)?good great|excellent outstanding|best",
    "no|none|zero|absent lowest|v(ery)?low lo|low|lower (low|lower)(mid|middle)|mediumlow "
    "med|medium|mid|middle|moderate|intermediate|normal|average uppermiddle|mediumhigh|elevated hi|high|higher|upper "
    "highest|v(ery)?high critical|urgent|extreme",
    "no|none|absent|normal minimal|trace|slight mild|minor|light|weak moderate|medium moderatelysevere "
    "severe|major|serious|heavy|strong verysevere|profound|critical|extreme fatal",
    "never|none|notatall almostnever|veryrarely rarely|seldom occasionally sometimes|some|several(days)? "
    "often|frequently|many|morethanhalfthedays veryoften|usually|most(days)? almostalways|nearlyeveryday always|all",
    "never yearly|annually quarterly monthly fortnightly weekly daily hourly",
    "notatall.* not(too|very|so).* alittle|slightly.* (somewhat|moderately|fairly).* quite.* very.*|alot extremely.*",
    *(
        f"(strongly|very|completely|extremely){against} {against} (somewhat|slightly){against} "
        f"neutral|neither.*|undecided (somewhat|slightly){word} {word} (strongly|very|completely|extremely){word}"
        for word in ("agree", "satisfied", "likely", "important", "happy", "approve")
        for against in [f"(dis|un){word}"]
    ),
    "muchworse worse same|unchanged|nochange better|improved muchbetter",
    "negative neutral positive",
    "xs|tiny|verysmall s|small|short m|med|medium l|large|big|long|tall xl|verylarge|huge xxl",
    "cold cool mild warm hot",
    "underweight normal(weight)?|normweight|healthy overweight obese",
    "infant|baby child teen(ager)?|adolescent young(adult)? adult middle(aged?)? old|older|senior|elderly",
    "never former|ex|past current",
    "none primary|elementary [0-9].*grade|lessthanhighschool secondary|highschool somecollege associates? "
    "tertiary|college(grad(uate)?)?|university|bachelors? masters?|postgraduate phd|doctorate",
    "first second third fourth fifth",
    "(stage|grade)?i (stage|grade)?ii (stage|grade)?iii (stage|grade)?iv (stage|grade)?v",
    "mon(day)? tue(s|sday)? wed(nesday)? thu(r|rs|rsday)? fri(day)? sat(urday)? sun(day)?",
    "jan(uary)? feb(ruary)? mar(ch)? apr(il)? may june? july? aug(ust)? sep(t|tember)? oct(ober)? nov(ember)? "
    "dec(ember)?",
)
_OFF_THE_SCALE = re.compile("other|unknown|unsure|notsure|dontknow|donotknow|refused|prefernot.*|notapplicable|na")

_AMOUNT = re.compile(
    r"""(?: (?P<below> <=?|≤|under|below|less(?:[ _]than)?|up[ _]to|l[te])
          | (?P<above> >=?|≥|over|above|more(?:[ _]than)?|g[te]) )?
        [ _(\[$€£-]*? (?P<number> -inf | (?<![a-z])-?[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)? | [0-9]+ )
        (?P<thousands> k\b)? (?P<rest> $ | [^a-z0-9].* | [a-z]{1,6}\b.* )
    """,
    re.VERBOSE,
)

Rank = tuple[float, ...]


def meant_order(states: Collection[str]) -> tuple[str, ...] | None:
    """The states from the lowest to the highest, if they are amounts or the steps of a scale. Unknown comes last."""
    aside = sorted(state for state in states if _OFF_THE_SCALE.fullmatch(_letters(state)))
    ranked = sorted(state for state in states if state not in aside)
    rankings: list[Callable[[str], Rank | None]] = [_amount, *(partial(_step, scale) for scale in _SCALES)]
    for rank in rankings:
        if len(ranked) > 1 and all(map(rank, ranked)):
            return (*sorted(ranked, key=lambda state: rank(state) or ()), *aside)
    return None


def _letters(state: str) -> str:
    return re.sub(r"[\W_]", "", folded(state))


def _step(scale: str, state: str) -> Rank | None:
    letters = _letters(state)
    steps = (at for at, pattern in enumerate(scale.split()) if re.fullmatch(pattern, letters))
    return next(((at, *(_amount(state) or ())) for at in steps), None)


def _amount(state: str) -> Rank | None:
    """The number at which a state such as <5, 5-9 or 10+ starts, and then its place among those that start there."""
    if _letters(state) in ("none", "never"):
        return (-math.inf,)
    match = _AMOUNT.fullmatch(folded(state))
    if match is None:
        return None
    start = float(match["number"].replace(",", ""))
    if match["thousands"] or re.match(r"\D*[0-9.]+k\b", match["rest"]):
        start *= 1000
    return start, -1 if match["below"] else 2 if match["above"] else bool(re.search("[0-9+]", match["rest"]))
