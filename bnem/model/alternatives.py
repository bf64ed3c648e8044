"""Other parameters that fit the data as well as a model's own. An answer that moves under them is *undecided*.

Those of a row with no case follow from the model's counts. Those of an unidentified or a separated variable need the
data, so the fit looks for them, and its record keeps them.
"""

import base64
import hashlib
import json
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, Random
from bnem.errors import Notice, listing
from bnem.families.base import NO_DATA, Family, Prior
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork
from bnem.model.record import RecordedAlternatives

# A figure has moved if it has changed by this share of its standard deviation and, if a probability, this much more.
_SHARE_OF_SD = 0.01
_LEAST_PROBABILITY = 1e-3

_FILLINGS = 2  # of the empty rows, so that their effects do not cancel by chance
_SAME_PARAMETER = 1e-9  # relatively

_FIT_AGAIN = "A fit on all its data finds the answers that are decided, if it converges and is not very long."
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
    needed = model.variables if needed is None or not model.directed else needed
    found = []
    if isinstance(model, BayesianNetwork) and "no-data" not in allowed and (rows := list(_empty_rows(model, needed))):
        found.append(Alternatives("no-data", model.parameters(), rows))
    entries = _valid_entries(model)
    for entry in entries:
        if entry["code"] not in allowed and any(name in needed for name in entry["variables"]):
            found.append(Alternatives(entry["code"], model.parameters(), [_decoded(model, entry)]))
    for code, names in _warned_without_sets(model, entries, allowed):
        if any(name in needed for name in names) and not _hidden_alone(model, code, names):
            found.append(Alternatives(code, model.parameters(), [_shaken(model, code, names)]))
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


# Variables that a fit warned of, in a model that holds no sets for them: it was edited, 1.x wrote it, it is
# in another tool's format, or refits were out of reach.


def warned_of(model: Model, code: str) -> list[str]:
    """The variables that the fit named under a code, even if --allow kept the warning out of its record."""
    record = model.fit or {}
    names = {warning.get("variable") for warning in record.get("warnings", []) if warning["code"] == code}
    names.update(name for entry in record.get("alternatives", []) if entry["code"] == code for name in entry["warned"])
    return [name for name, variable in model.variables.items() if name in names and not variable.fixed]


def _warned_without_sets(
    model: Model, entries: Sequence[RecordedAlternatives], allowed: Collection[str]
) -> Iterator[tuple[str, list[str]]]:
    covered = {entry["code"] for entry in entries}
    for code in _CAUSES:
        if code not in covered and code not in allowed and (names := warned_of(model, code)):
            yield code, names


def _hidden_alone(model: Model, code: str, names: Sequence[str]) -> list[str]:
    """The variables around these that no case showed, if every case showed all the others.

    The data has then decided the joint distribution of those others, and nothing else need be doubted.
    """
    record = model.fit or {}
    if code != "unidentified" or model.has_sequences or record.get("options", {}).get("update"):
        return []
    warnings = record.get("warnings", [])  # the record of 1.x has no other list of such columns
    always_blank = [own.get("variable") or "" for own in warnings if "has no value in the data" in own["message"]]
    if record.get("missing_cells", math.inf) > len(always_blank) * record.get("cases", 0):
        return []
    near = {member for name in names for member in model.scope(name)}
    return [name for name in (*model.latent, *always_blank) if name in near]


def _shaken(model: Model, code: str, names: list[str]) -> Part:
    """Arbitrary changes to the variables' parameters. Which of them fit as well is not known, so any move counts."""
    random = np.random.default_rng(0)
    at = _positions(model, names)
    fitted = model.parameters()[at]
    sets = [fitted]
    for _ in range(_FILLINGS):
        if isinstance(model, BayesianNetwork):
            sets.append(np.concatenate([_towards_random(model.family(name), random) for name in names]))
        else:
            sets.append(fitted + random.normal(size=len(at)))
    cause = f"the parameters of {listing(names)}, which the data did not decide, and the model does not say how far"
    return Part(names[0], cause, _FIT_AGAIN, at, np.array(sets))


def _towards_random(family: Family, random: Random) -> Floats:
    name = family.node.name
    learned = family.learnable([family], Prior(), {})
    theta = (learned.theta_of({name: family}) + learned.draw_sharp(random)) / 2
    ones = np.ones(family.statistics_size)
    return learned.fitted(theta, ones, ones)[name].parameters()


class Unchecked(NamedTuple):
    """Unidentified variables in a model that has no sets for them, and of whose data only `hidden` was ever blank."""

    code: str
    variables: list[str]
    hidden: list[str]  # nothing that is said of these is decided
    cause: str  # as in `Part`
    advice: str

    def notice(self) -> Notice:
        """The warning that a job may give."""
        return Notice(self.code, f"the answer may rest on {self.cause}.", self.variables[0], advice=self.advice)


def unchecked_in(model: Model, allowed: Collection[str]) -> Iterator[Unchecked]:
    """What `alternatives_of` leaves out, since a question's variables tell whether it is decided."""
    for code, names in _warned_without_sets(model, _valid_entries(model), allowed):
        if hidden := _hidden_alone(model, code, names):
            cause, advice = _CAUSES[code]
            yield Unchecked(code, names, hidden, cause.format(listing(names)), advice)


# In the record of a fit.


def _positions(model: Model, names: Collection[str]) -> Ints:
    """Where the parameters of some variables lie. In a field they are those of the cliques that hold any of them."""
    if isinstance(model, MarkovField):
        holds_any = [any(name in names for name in clique.variables) for clique in model.cliques]
        return np.flatnonzero(np.repeat(holds_any, [model.cells(clique.variables) for clique in model.cliques]))
    assert isinstance(model, BayesianNetwork)
    return np.concatenate([np.zeros(0, int), *(np.r_[model.parameter_spans[name]] for name in names)])


def _checksum(model: Model, entry: RecordedAlternatives) -> str:
    """It binds an entry to the parameters that it stands beside, so that an edit of either sets it aside."""
    digest = hashlib.sha256(json.dumps({**entry, "checksum": ""}, sort_keys=True).encode())
    if isinstance(model, MarkovField):
        digest.update(json.dumps(list(model.variables)).encode())
        for clique in model.cliques:  # as they are written, since a logarithm may round otherwise on another machine
            features = [(own.weight, own.values.tolist()) for own in clique.features]
            digest.update(json.dumps([clique.variables, features or np.array(clique.potential).tolist()]).encode())
    elif isinstance(model, BayesianNetwork):
        for name, variable in model.variables.items():
            digest.update(json.dumps([name, variable.parents]).encode() + model.family(name).fingerprint())
    return f"sha256:{digest.hexdigest()}"


def _valid_entries(model: Model) -> list[RecordedAlternatives]:
    entries = (model.fit or {}).get("alternatives", [])
    return [entry for entry in entries if entry["checksum"] == _checksum(model, entry)]


def recorded_sets(model: Model, code: str) -> Floats:
    """[set, parameter]: what the fit found for one code. There are none if the model has been edited since."""
    for entry in _valid_entries(model):
        if entry["code"] == code:
            return Alternatives(code, model.parameters(), [_decoded(model, entry)]).sets()
    return np.zeros((0, 0))


def recorded_alternatives(model: Model, code: str, warned: list[str], sets: Floats) -> RecordedAlternatives:
    """The entry for some sets [set, parameter]. It holds only the variables in which they differ from the fit."""
    differs = ~np.isclose(sets, model.parameters(), rtol=_SAME_PARAMETER, atol=0)
    names = [name for name in model.variables if differs[:, _positions(model, [name])].any()]
    lines = [base64.b64encode(own.astype("<f8").tobytes()).decode() for own in sets[:, _positions(model, names)]]
    entry = RecordedAlternatives(code=code, warned=warned, variables=names, parameters=lines, checksum="")
    entry["checksum"] = _checksum(model, entry)
    return entry


def _decoded(model: Model, entry: RecordedAlternatives) -> Part:
    cause, advice = _CAUSES[entry["code"]]
    values = np.array([np.frombuffer(base64.b64decode(line), "<f8") for line in entry["parameters"]])
    at = _positions(model, entry["variables"])
    return Part(entry["warned"][0], cause.format(listing(entry["warned"])), advice, at, values)
