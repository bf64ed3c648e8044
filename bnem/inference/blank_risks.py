"""Blanks that are not missing at random: the chance of a blank depends on the state that it hides.

If P(X is blank | everything) = risk(x) * g(what is observed), then g does not depend on the parameters, and what
is left of the likelihood takes a blank X as a partly known cell in which state x weighs risk(x). So such blanks are
given the code of a weighted `Subset`, and the engines need know nothing else.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bnem.data.cases import BLANK, FIRST_SUBSET, LINE_BITS, Block, Cases, Subset
from bnem.model.base import Model

if TYPE_CHECKING:
    from bnem.inference.posterior import Evidence


def blank_risks(model: Model) -> tuple[Subset, ...]:
    """What a blank stands for, in each variable that has a `blank_risk`. A latent variable has no blanks."""
    return tuple(
        risk_subset(model.position[name], [variable.blank_risk.get(state, 1) for state in variable.states])
        for name, variable in model.variables.items()
        if variable.blank_risk and not variable.latent
    )


def risk_subset(variable: int, risks: Sequence[float]) -> Subset:
    """The risks of a variable's states, divided by the highest, since no factor may exceed 1."""
    highest = max(risks) or 1
    return Subset(variable, tuple(range(len(risks))), tuple(risk / highest for risk in risks))


def with_blank_risks(evidence: "Evidence", risks: Sequence[Subset], absent: Collection[int] = ()) -> "Evidence":
    """The evidence of some rows of one file, in which the `absent` variables have no column and so no blanks."""
    present = [risk for risk in risks if risk.variable not in absent]
    if not present:
        return evidence
    block = _recoded(evidence.block, present, len(evidence.subsets), absent={})
    return replace(evidence, block=block, subsets=[*evidence.subsets, *present])


def weighing_blanks(cases: Cases, risks: Sequence[Subset]) -> Cases:
    """The same cases, whose blanks carry their risks. These come last among the subsets."""
    if not risks or isinstance(cases, _CasesWithRisks):
        return cases
    extended = replace(cases, subsets=[*cases.subsets, *risks])
    return _CasesWithRisks(**vars(extended), first_risk=len(cases.subsets))


def with_other_risks(subsets: Sequence[Subset], risks: Sequence[Subset]) -> list[Subset]:
    """The subsets of cases that `weighing_blanks` gave, with other risks for the same variables."""
    return [*subsets[: len(subsets) - len(risks)], *risks]


@dataclass(kw_only=True)
class _CasesWithRisks(Cases):
    first_risk: int  # among the subsets

    def __getitem__(self, index: int) -> Block:
        return _recoded(super().__getitem__(index), self.subsets[self.first_risk :], self.first_risk, self.absent)


def _recoded(block: Block, risks: Sequence[Subset], first_risk: int, absent: Mapping[int, Collection[int]]) -> Block:
    """The block with the code of its risk in each blank. `absent` is as in `Cases`."""
    values = block.values.copy()
    sources = block.origins >> LINE_BITS
    for number, risk in enumerate(risks, first_risk):
        lacking = [source for source, variables in absent.items() if risk.variable in variables]
        blank = (values[risk.variable] == BLANK) & ~np.isin(sources, lacking)
        values[risk.variable, blank] = FIRST_SUBSET - number
    return block._replace(values=values)
