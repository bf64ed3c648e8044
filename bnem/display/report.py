"""The report's sentences: what was found, and what was assumed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bnem.diagnostics.missingness import Missingness
from bnem.diagnostics.profiles import Profile
from bnem.diagnostics.results import Diagnosis
from bnem.display import sensitivity
from bnem.display.diagnose import blank_findings, findings, misfits, overall_fails
from bnem.display.figures import amount, percent, probability, real
from bnem.errors import Notice, listing
from bnem.families.regression import StateRegression
from bnem.families.table import Table, row_weights
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.questions.sensitivity import Sensitivity

_LEAST_CASES = 30  # behind a row that a finding quotes
_LEAST_CONTRAST = 0.05  # between two probabilities that a finding quotes


@dataclass(frozen=True)
class ReportContents:
    """What the page shows."""

    model: Model
    missing: Missingness | None = None  # None without data
    diagnosis: Diagnosis | None = None
    unchecked: str = "Pass the data to `bnem report` for that."  # why there is no diagnosis
    notices: list[Notice] = field(default_factory=list)
    sensitivity: Sensitivity | None = None


class Finding(NamedTuple):
    text: str
    section: str  # the id of the heading under which the page says more
    doubt: bool = False


def lead(contents: ReportContents, profiles: Sequence[Profile]) -> list[Finding]:
    """What a reader must know, the doubts first."""
    found = [
        *_about_checks(contents),
        *_about_the_fit(contents.model),
        *(_about_classes(profile, contents.diagnosis) for profile in profiles),
        *_strongest_contrast(contents.model),
        *_about_blanks(contents.missing, contents.diagnosis),
    ]
    if contents.sensitivity is not None:
        found.append(Finding(sensitivity.finding(contents.sensitivity), "sensitivity"))
        if shortfall := contents.sensitivity.shortfall:
            found.append(Finding(shortfall, "sensitivity", doubt=True))
    return sorted(found, key=lambda finding: not finding.doubt)


def _about_checks(contents: ReportContents) -> Iterator[Finding]:
    diagnosis = contents.diagnosis
    if diagnosis is None:
        yield Finding(f"The model was not checked against data. {contents.unchecked}", "")
        return
    fails = any(misfits(diagnosis)) or overall_fails(diagnosis)
    for sentence in findings(diagnosis):
        yield Finding(sentence.replace(" -> ", " → "), "checks", doubt=fails)


def _about_the_fit(model: Model) -> Iterator[Finding]:
    record = model.fit or {}
    if record.get("status", "converged") != "converged":
        yield Finding("The fit did not converge, so these numbers may still be moving.", "fit", doubt=True)
    if warnings := record.get("warnings"):
        count = f" {len(warnings):,} times, first" if len(warnings) > 1 else ""
        yield Finding(f"The fit warned{count}: {warnings[0]['message']}", "warnings", doubt=True)
    if sweep := record.get("sweep"):
        best = min(sweep, key=lambda row: row["bic"])["states"]
        tried = f"{sweep[0]['states']} to {sweep[-1]['states']}"
        yield Finding(f"Of {tried} classes, BIC chooses {best}.", "sweep")


def _about_classes(profile: Profile, diagnosis: Diagnosis | None) -> Finding:
    sentence = f"{profile.name} has {len(profile.classes)} classes"
    if shares := class_shares(profile, diagnosis):
        sentence += f", with {listing(shares, most=len(shares))} of the cases"
    if diagnosis is not None and (entropy := diagnosis["classes"][profile.name]["entropy"]) is not None:
        sentence += f". Their entropy is {entropy:.2f}, where 1 means that every case's class is certain"
    return Finding(f"{sentence}.", "classes")


def class_shares(profile: Profile, diagnosis: Diagnosis | None) -> list[str]:
    """In the data if there is any, and otherwise in the model. There are none if the model does not say."""
    if diagnosis is not None:
        return [percent(share) for share in diagnosis["classes"][profile.name]["shares"].values()]
    return [] if profile.shares is None else [percent(share) for share in profile.shares]


class _Contrast(NamedTuple):
    size: float
    sentence: str


def _strongest_contrast(model: Model) -> Iterator[Finding]:
    if not isinstance(model, BayesianNetwork) or model.unset():
        return
    contrasts = [
        _contrast(model, name, table, parent)
        for name, table in model.tables.items()
        for parent in model.variables[name].parents
        if not any(model.variables[own].latent for own in model.scope(name))
    ]
    strongest = max(contrasts, default=None)
    if strongest is not None and strongest.size >= _LEAST_CONTRAST:
        yield Finding(strongest.sentence, "numbers")


def _contrast(network: BayesianNetwork, name: str, table: Table, parent: str) -> _Contrast:
    """The largest difference that one parent makes to a probability, among rows with enough cases."""
    variable = network.variables[name]
    others = [own for own in variable.parents if own != parent]
    p = np.where((table.n < _LEAST_CASES)[:, None], np.nan, table.p).reshape(network.shape(network.scope(name)))
    p = np.moveaxis(p, variable.parents.index(parent), -1).reshape(network.cells(others), len(variable.states), -1)
    sizes = np.nan_to_num(np.fmax.reduce(p, axis=2) - np.fmin.reduce(p, axis=2)).round(12)
    row, from_last = np.unravel_index(sizes[:, ::-1].argmax(), sizes.shape)  # of two states, "yes" is usually last
    state = len(variable.states) - 1 - int(from_last)
    if not sizes[row, state]:
        return _Contrast(0.0, "")
    own = p[row, state]
    high, low = (
        f"{probability(own[at])} with {parent}={network.variables[parent].states[at]}"
        for at in (np.nanargmax(own), np.nanargmin(own))
    )
    where = f", where {network.assignment(others, int(row))}" if others else ""
    sentence = f"The largest contrast in the tables: P({name}={variable.states[state]}) is {high} and {low}{where}."
    return _Contrast(float(sizes[row, state]), sentence)


def _about_blanks(missing: Missingness | None, diagnosis: Diagnosis | None) -> Iterator[Finding]:
    if missing is None or not missing.shares.any():
        return
    most = int(missing.shares.argmax())
    incomplete = percent(missing.incomplete_rows / missing.rows)
    sentence = f"{incomplete} of the rows are incomplete. {missing.names[most]} is blank most often"
    sentence += f", in {percent(missing.shares[most])} of the cases."
    check = None if diagnosis is None else diagnosis["blanks"].get(missing.names[most])
    if check is not None and check["in_model"]:
        sentence += f" Its blanks depend on {check['column']}, which the model has."
    yield Finding(sentence, "blanks")
    if diagnosis is not None:
        for sentence in blank_findings(diagnosis):
            yield Finding(sentence, "blanks", doubt=True)


def assumptions(model: Model) -> dict[str, str]:
    """By heading."""
    assumed = {"The edges": _edges(model), "The blanks": _blanks(model)}
    if not model.unset():
        assumed["The prior"] = _prior(model)
        assumed["The intervals"] = _intervals(model)
    return assumed


def _edges(model: Model) -> str:
    if model.kind == "markov":
        return "Each variable depends on the others only through its neighbours."
    sentence = "Given its parents, each variable is independent of all that does not descend from it."
    if "edges" in (model.fit or {}):
        sentence += " The edges were learned from the data, which may allow others."
    else:
        sentence += " The edges were given, not learned."
    if isinstance(model, BayesianNetwork):
        by_family: dict[str, list[str]] = {}
        for name in model.lowered[len(model.table_names) :]:
            by_family.setdefault(model.family(name).key, []).append(name)
        for key, names in by_family.items():
            sentence += f" The {key} family describes {listing(names, 8)}."
    return f"{sentence} An arrow need not be a cause."


def _blanks(model: Model) -> str:
    risks = [
        f"{name}={state} is {real(risk)} times as likely to be blank"
        for name, variable in model.variables.items()
        for state, risk in variable.blank_risk.items()
    ]
    at_random = (
        "missing at random: given the rest of its row, the chance of a blank does not depend on the value that it "
        "hides. The data cannot confirm this. `bnem sensitivity` shows how much rests on it."
    )
    if risks:
        return f"Beside that variable's other states, {listing(risks, 8)}. All else is {at_random}"
    return f"Values are {at_random}"


def _prior(model: Model) -> str:
    if not model.fit:
        return "The numbers were given, with no record of a fit."
    options = model.fit.get("options", {})
    parts = []
    if alpha := options.get("alpha"):
        chosen = ", as chosen by cross-validation" if options.get("alpha_auto") else ""
        parts.append(f"Each cell's count had {real(alpha)} added{chosen}.")
    if ess := options.get("ess"):
        parts.append(f"Each table had a prior count of {real(ess)} spread over it.")
    if smoothed := [name for name, variable in model.variables.items() if variable.alpha]:
        parts.append(f"The model sets its own smoothing for {listing(smoothed, 8)}.")
    if weighed := _weighed_against_data(model):
        parts.append(f"Prior beliefs were weighed against the data for {listing(weighed, 8)}.")
    if fixed := _with_fixed_numbers(model):
        parts.append(f"Some or all numbers were fixed, not learned, for {listing(fixed, 8)}.")
    return " ".join(parts) or "None: the numbers are maximum-likelihood estimates."


def _weighed_against_data(model: Model) -> list[str]:
    """The variables with an expert's numbers as a prior, or with a ridge."""
    if not isinstance(model, BayesianNetwork):
        return []
    return [
        name
        for name, family in model.families.items()
        if (isinstance(family, Table) and row_weights(model, name).any())
        or (isinstance(family, StateRegression) and family.ridge)
    ]


def _with_fixed_numbers(model: Model) -> list[str]:
    tables = model.tables if isinstance(model, BayesianNetwork) else {}
    return [name for name, own in model.variables.items() if own.fixed or (name in tables and tables[name].fixed.any())]


def _intervals(model: Model) -> str:
    options = (model.fit or {}).get("options", {})
    if not (resamples := options.get("bootstrap")):
        return "There are none. `bnem fit --bootstrap 200` gives them."
    unit = f"the groups in {options['cluster']}" if "cluster" in options else "the cases"
    return f"They are 95% intervals, from {amount(resamples)} resamples of {unit}, and take all the above as true."
