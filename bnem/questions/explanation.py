"""--most-probable: the likeliest joint state of all that is not known."""

import math
from typing import TypedDict

from bnem.errors import BnemError
from bnem.inference.posterior import Posterior
from bnem.model.base import MAX_TABLE_CELLS
from bnem.model.network import BayesianNetwork
from bnem.questions.solvers import StateSolver


class JointCell(TypedDict):
    at: dict[str, str]
    p: float


def most_probable(solver: StateSolver) -> JointCell:
    """Numbers that are not given are integrated out, so only the variables with states take part."""
    if all(variable.numeric for variable in solver.model.declared):
        raise BnemError("--most-probable picks states, and a gaussian model has none. Its likeliest values are `mean`.")
    model, evidence = solver.model, solver.question.evidence
    names = [name for name in solver.question.open_variables(model) if not model.variables[name].numeric]
    if not names:
        raise BnemError("--most-probable picks states, and every variable that has them is given. Leave it out.")
    states, _ = _without_helpers(solver).most_probable(evidence)
    positions = [model.position[name] for name in names]
    values = evidence.block.values.copy()
    values[positions] = states[positions]
    log_joint = solver.posterior.log_evidence(evidence._replace(block=evidence.block._replace(values=values)))
    return JointCell(
        at={name: model.variables[name].states[values[at, 0]] for name, at in zip(names, positions)},
        p=min(math.exp(log_joint[0] - solver.log_evidence()[0]), 1.0),
    )


def _without_helpers(solver: StateSolver) -> Posterior:
    """A query's answer must be exact, so a family with helpers is written out as a table whatever that costs."""
    network = solver.model
    if not isinstance(network, BayesianNetwork) or not network.helpers:
        return solver.posterior
    from bnem.inference.mixed.posterior import with_helpers, written_out

    names = with_helpers(network)
    for name in names:
        if network.too_large(network.scope(name), MAX_TABLE_CELLS):
            raise BnemError(
                f"--most-probable needs the {network.family(name).key} variable {name} as a table, which would be past "
                f"the limit of {MAX_TABLE_CELLS:,} cells. Ask for a few variables with --target and --joint instead."
            )
    return Posterior.of(written_out(network, names), solver.posterior.memory)
