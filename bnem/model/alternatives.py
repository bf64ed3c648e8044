"""Other parameters that fit the data as well as a model's own. An answer that moves under them is *undecided*.

Those of a row with no case follow from the model's counts. Those of an unidentified or a separated variable need the
data, so the fit looks for them, and its record keeps them.
"""

import base64
import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.errors import Notice, listing
from bnem.families.base import NO_DATA, Prior
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.record import RecordedAlternatives

# A figure has moved if it has changed by this share of its standard deviation and, if a probability, this much more.
_SHARE_OF_SD = 0.01
_LEAST_PROBABILITY = 1e-3

_FILLINGS = 2  # of the empty rows, so that their effects do not cancel by chance
_SAME_PARAMETER = 1e-9  # relatively

_CAUSES = {
    "unidentified": (
        "the parameters of {}, and others fit the data just as well",
        "Use fewer latent states, observe more, or fix some parameters. Then fit again.",
    ),
    "no-finite-maximum": (
        "the parameters of {}, which have no finite maximum since its parents separate its states",
        "Give the variable `ridge: 1`, remove a parent, or merge states. Then fit again.",
    ),
}


def probability_moves(first: Floats, second: Floats) -> Floats:
    """How far some probabilities have changed, where more than 1 counts. One that is not defined has not."""
    spread = np.sqrt(np.abs(first * (1 - first)))
    return np.nan_to_num(np.abs(second - first) / (_SHARE_OF_SD * spread + _LEAST_PROBABILITY))


@np.errstate(all="ignore")
def value_moves(first: Floats, second: Floats, sd: Floats) -> Floats:
    """The same for a mean or a standard deviation, of a posterior whose standard deviation is `sd`."""
    return np.nan_to_num(np.abs(second - first) / (_SHARE_OF_SD * sd + _SAME_PARAMETER * np.abs(first)))


class Part(NamedTuple):
    """One thing that the data leaves open, with the sets of values that it may take."""

    variable: str
    cause: str  # completes "the answer rests on"
    advice: str
    at: Ints  # in `Model.parameters`
    values: Floats  # [set, one of `at`]


@dataclass(frozen=True)
class Alternatives:
    """Sets of parameters that fit equally well, for one reason. The first is what the others are compared to."""

    code: str
    fitted: Floats  # the model's own parameters
    parts: Sequence[Part]  # which have the same number of sets

    def sets(self) -> Floats:
        """[set, parameter]"""
        sets = np.tile(self.fitted, (len(self.parts[0].values), 1))
        for part in self.parts:
            sets[:, part.at] = part.values
        return sets

    def culprit(self, move: Callable[["Alternatives"], float]) -> Part:
        """A part that matters, found by halving. `move` says how far an answer moves under some of the parts."""
        parts = self.parts
        while len(parts) > 1:
            middle = len(parts) // 2
            parts = max(parts[:middle], parts[middle:], key=lambda half: move(replace(self, parts=half)))
        return parts[0]


def alternatives_of(
    model: Model, allowed: Collection[str], needed: Collection[str] | None = None
) -> list[Alternatives]:
    """All that bear on the parameters of the `needed` variables, or of any, but those whose code is `allowed`."""
    if not isinstance(model, BayesianNetwork):
        return []
    needed = model.variables if needed is None else needed
    found = []
    if "no-data" not in allowed and (rows := list(_empty_rows(model, needed))):
        found.append(Alternatives("no-data", model.parameters(), rows))
    for entry in _valid_entries(model):
        if entry["code"] not in allowed and any(name in needed for name in entry["variables"]):
            found.append(Alternatives(entry["code"], model.parameters(), [_decoded(model, entry)]))
    return found


def _empty_rows(network: BayesianNetwork, needed: Collection[str]) -> Iterator[Part]:
    options = (network.fit or {}).get("options", {})
    prior = Prior(options.get("alpha") or 0, options.get("ess") or 0)
    tied_with = {name: group for group in network.tie_groups() for name in group}
    unused = np.random.default_rng(0)  # making one for each variable would cost more than looking at its rows
    for name in network.lowered:
        if name not in needed or network.variables[name].fixed:
            continue
        family, group = network.family(name), tied_with.get(name, [name])
        tied = [network.family(member) for member in group]
        fix = "--alpha 1" if family.takes_pseudo_counts else "fewer parents"
        advice = f"Such a row is no estimate. Fit with more data, or with {fix}."
        # Smoothing stands in for a row's cases, but not for a whole column's.
        unseen = sum(own.cases_behind().sum() for own in tied) < NO_DATA
        if unseen:
            advice = f"No case shows {name}. Check its column, or give its parameters with `fixed: true`."
        smoothing = Prior() if unseen else prior
        if next(family.empty_rows(smoothing, tied, unused), None) is None:
            continue
        seeds = [(network.position[group[0]], filling) for filling in range(_FILLINGS)]
        for rows in zip(*(family.empty_rows(smoothing, tied, np.random.default_rng(seed)) for seed in seeds)):
            at = rows[0].first + np.arange(len(rows[0].others))
            values = np.array([family.parameters()[at], *(row.others for row in rows)])
            if network.fit is None and np.ptp(values[0]):
                continue  # not the uniform row that a fit leaves, so a person wrote it
            cause = f"a row that had no data and no prior: {rows[0].label}"
            yield Part(name, cause, advice, network.parameter_spans[name].start + at, values)


class Unchecked(NamedTuple):
    """Variables that a fit warned of, and for which the model holds no alternatives. Only the graph can then tell."""

    code: str
    variables: list[str]
    hidden: list[str]  # those of them, or of their parents, that no case showed. Nothing said of these is decided.
    cause: str  # as in `Part`
    advice: str

    def notice(self, stops: bool = False) -> Notice:
        """The doubt about an answer that names a `hidden` variable, or the warning for any other."""
        message = f"the answer {'rests' if stops else 'may rest'} on {self.cause}."
        return Notice(self.code, message, self.variables[0], advice=self.advice, stops=stops)


def unchecked_in(model: Model, allowed: Collection[str]) -> Iterator[Unchecked]:
    """What `alternatives_of` cannot cover: in a field, an updated model, or a file that lacks them."""
    warnings = (model.fit or {}).get("warnings", [])
    covered = {entry["code"] for entry in _valid_entries(model)}

    always_blank = [own.get("variable") or "" for own in warnings if "has no value in the data" in own["message"]]

    def warned(code: str) -> list[str]:
        names = {warning.get("variable") for warning in warnings if warning["code"] == code}
        return [name for name, variable in model.variables.items() if name in names and not variable.fixed]

    for code, (cause, advice) in _CAUSES.items():
        if code not in covered and code not in allowed and (names := warned(code)):
            near = {member for name in names for member in model.scope(name)} if code == "unidentified" else set()
            hidden = [name for name in (*model.latent, *always_blank) if name in near]
            yield Unchecked(code, names, hidden, cause.format(listing(names)), advice)


# In the record of a fit.


def _positions(network: BayesianNetwork, names: Sequence[str]) -> Ints:
    return np.concatenate([np.zeros(0, int), *(np.r_[network.parameter_spans[name]] for name in names)])


def _checksum(network: BayesianNetwork, entry: RecordedAlternatives) -> str:
    """It binds an entry to the parameters that it stands beside, so that an edit of either sets it aside."""
    digest = hashlib.sha256(json.dumps({**entry, "checksum": ""}, sort_keys=True).encode())
    for name, variable in network.variables.items():
        digest.update(json.dumps([name, variable.parents]).encode() + network.family(name).fingerprint())
    return f"sha256:{digest.hexdigest()}"


def _valid_entries(model: Model) -> list[RecordedAlternatives]:
    if not isinstance(model, BayesianNetwork):
        return []
    entries = (model.fit or {}).get("alternatives", [])
    return [entry for entry in entries if entry["checksum"] == _checksum(model, entry)]


def recorded_alternatives(network: BayesianNetwork, code: str, warned: list[str], sets: Floats) -> RecordedAlternatives:
    """The entry for some sets [set, parameter]. It holds only the variables in which they differ from the fit."""
    differs = ~np.isclose(sets, network.parameters(), rtol=_SAME_PARAMETER, atol=0)
    names = [name for name, span in network.parameter_spans.items() if differs[:, span].any()]
    lines = [base64.b64encode(own.astype("<f8").tobytes()).decode() for own in sets[:, _positions(network, names)]]
    entry = RecordedAlternatives(code=code, warned=warned, variables=names, parameters=lines, checksum="")
    entry["checksum"] = _checksum(network, entry)
    return entry


def _decoded(network: BayesianNetwork, entry: RecordedAlternatives) -> Part:
    cause, advice = _CAUSES[entry["code"]]
    values = np.array([np.frombuffer(base64.b64decode(line), "<f8") for line in entry["parameters"]])
    at = _positions(network, entry["variables"])
    return Part(entry["warned"][0], cause.format(listing(entry["warned"])), advice, at, values)
