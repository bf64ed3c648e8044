"""bnem query."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bnem.cases.block import ASKED, BLANK, Block, Subset
from bnem.cases.coders import DeclaredStates, Numbers
from bnem.errors import BnemError, listing, quoted
from bnem.inference.gaussian import Conditioned, LinearSystem
from bnem.inference.posterior import Evidence, Posterior
from bnem.model.base import MAX_TABLE_CELLS, MAX_TABLE_VARIABLES, Model
from bnem.model.gaussian import GaussianNetwork
from bnem.runtime.arrays import Floats

_ALL_AT_ONCE_BYTES = 50_000_000
_TARGETS_AT_ONCE = 64


def query(model: Model, given: Mapping[str, str], targets: Sequence[str], joint: bool, memory: int) -> dict[str, Any]:
    model.require_parameters()
    evidence = _evidence(model, given)
    names = [model.variable(name, "--target").name for name in dict.fromkeys(targets)]
    names = names or [name for name in model.variables if name not in given]
    if isinstance(model, GaussianNetwork):
        if joint:
            raise BnemError("--joint does not apply to a gaussian model, whose `covariance` already gives the joint.")
        return _gaussian(model, evidence, names)
    posterior = Posterior.of(model, memory)
    log_evidence = float(posterior.log_evidence(evidence)[0])
    if log_evidence == -math.inf:
        stated = listing(f"{name}={value}" for name, value in given.items())
        raise BnemError(f"The evidence {stated} is impossible under this model, so there is no posterior.")
    positions = [model.position[name] for name in names]
    if joint:
        return {"log_evidence": log_evidence, "joint": _joint(model, posterior, evidence, names)}
    marginals = zip(names, _marginals(posterior, evidence, positions))
    found = {name: dict(zip(model.variables[name].states, p.tolist())) for name, p in marginals}
    return {"log_evidence": log_evidence, "posterior": found}


def _evidence(model: Model, given: Mapping[str, str]) -> Evidence:
    gaussian, subsets = isinstance(model, GaussianNetwork), dict[Subset, int]()
    values = np.full((len(model.variables), 1), np.nan if gaussian else BLANK, float if gaussian else np.int16)
    for name, text in given.items():
        variable = model.variable(name, "--given")
        coder = Numbers(()) if gaussian else DeclaredStates(variable, model.position[name], (), subsets)
        coded = coder.code([text], False)
        if coded.rejections or not (text.strip() or text in variable.states):
            reason = coded.rejections[0].reason if coded.rejections else "which is empty"
            raise BnemError(f"--given {name} has {quoted(text)}, {reason}.")
        values[model.position[name]] = coded.values
    return Evidence(Block.unweighted(values), list(subsets))


def _asking(evidence: Evidence, targets: Sequence[Sequence[int]]) -> Evidence:
    """One case for each set of targets."""
    values = np.repeat(evidence.block.values, len(targets), axis=1)
    for case, asked in zip(values.T, targets):
        case[[target for target in asked if case[target] == BLANK]] = ASKED
    return evidence._replace(block=Block.unweighted(values))


def _marginals(posterior: Posterior, evidence: Evidence, targets: Sequence[int]) -> list[Floats]:
    """All at once where that is cheap. Otherwise target by target, since each then prunes far more."""
    at, prunes = posterior.state_at, posterior.structure.directed
    try:
        memory = min(posterior.memory, _ALL_AT_ONCE_BYTES) if prunes else posterior.memory
        together, _ = Posterior(posterior.structure, posterior.tables, memory).marginals(_asking(evidence, [targets]))
        return [together[at[target] : at[target + 1], 0] for target in targets]
    except BnemError:
        if not prunes:
            raise
    found = []
    for some in (targets[start : start + _TARGETS_AT_ONCE] for start in range(0, len(targets), _TARGETS_AT_ONCE)):
        apart, _ = posterior.marginals(_asking(evidence, [[target] for target in some]))
        found += [apart[at[target] : at[target + 1], case] for case, target in enumerate(some)]
    return found


def _joint(model: Model, posterior: Posterior, evidence: Evidence, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    if not names or len(names) > MAX_TABLE_VARIABLES or math.prod(model.shape(names)) > MAX_TABLE_CELLS:
        raise BnemError(
            f"--joint takes 1 to {MAX_TABLE_VARIABLES} targets with at most {MAX_TABLE_CELLS:,} cells between them, "
            f"and this query has {len(names):,} targets. Name them with --target."
        )
    positions = tuple(model.position[name] for name in names)
    table = posterior.joint(_asking(evidence, [positions]), positions)
    return ({"at": dict(zip(names, at)), "p": float(p)} for at, p in zip(model.combinations(names), table))


@np.errstate(all="ignore")
def _gaussian(model: GaussianNetwork, evidence: Evidence, names: Sequence[str]) -> dict[str, Any]:
    system, values = LinearSystem.of(model).require_finite(), evidence.block.values
    conditioned, covariance = Conditioned(system, values), np.zeros((len(values),) * 2)
    for group in conditioned.groups():
        covariance[np.ix_(group.hidden[0], group.hidden[0])] = group.root[0] @ group.root[0].T
    mean = np.where(conditioned.blank[0], conditioned.centred[0] + system.mean, values[:, 0])
    conditioned.require_resolved(evidence.block)
    at = model.position
    return {
        "log_evidence": float(conditioned.log_density[0]),
        "mean": {name: float(mean[at[name]]) for name in names},
        "covariance": {name: {other: float(covariance[at[name], at[other]]) for other in names} for name in names},
    }
