"""All that a query finds, as arrays. Keys, CSV and text are made from this."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from bnem.arrays import Floats
from bnem.errors import Notice
from bnem.model.base import Model
from bnem.questions.explanation import JointCell
from bnem.questions.information import Ranked
from bnem.questions.intervals import Estimates
from bnem.questions.question import Question


class Side(NamedTuple):
    """The answer to the query itself, or to the one that --versus makes of it."""

    log_evidence: Floats  # [group]: -inf if it is impossible
    estimates: Estimates
    covariance: Floats  # [group, numeric target, numeric target]


class Contrast(NamedTuple):
    """The query against the one of --versus."""

    side: Side
    difference: Estimates
    ratio: Estimates


@dataclass(frozen=True)
class QueryFindings:
    model: Model
    question: Question
    side: Side
    versus: Contrast | None
    most_probable: JointCell | None
    rank: list[Ranked] | None
    notices: list[Notice]

    def quantities(self) -> Iterator[dict[str, str | None]]:
        """What each quantity is of: the states of one or more targets, or with the state None, a target's mean."""
        question = self.question
        if question.job.joint:
            for states in self.model.combinations(question.discrete):
                yield dict(zip(question.discrete, states))
            return
        for name in question.targets:
            for state in self.model.variables[name].states or (None,):
                yield {name: state}
