"""Which variables and edges have a bearing on an answer, as far as the graph can tell."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from bnem.model.base import Model
from bnem.questions.question import Question
from bnem.variable import reached


class Reach(NamedTuple):
    """What some targets depend on, given the evidence."""

    variables: set[str]  # those that are not independent of them
    distributions: set[str]  # the variables whose parameters their posterior needs


def reach(model: Model, question: Question, targets: Iterable[str]) -> Reach:
    """Shachter's Bayes-ball, in the graph that --do leaves. A partly known variable has, in effect, a known child."""
    partly_known = question.stated - question.known
    passed_up: set[str] = set()
    passed_down: set[str] = set()
    visits = [(name, True) for name in targets]  # with whether the ball comes from a child
    while visits:
        name, from_child = visits.pop()
        known = name in question.known
        if name in question.job.do:
            continue
        goes_up = known != from_child or name in partly_known
        if goes_up and name not in passed_up:
            passed_up.add(name)
            visits += [(parent, True) for parent in model.variables[name].parents]
        if not known and name not in passed_down:
            passed_down.add(name)
            visits += [(child, False) for child in model.children[name]]
    return Reach(variables=passed_down, distributions=passed_up)


def deciding_edges(model: Model, question: Question, undirected: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
    """The edges of unknown direction on which the answer to --do turns.

    All directions that the data allows give one joint distribution, so only an edge at a variable X that is set can
    matter. It does if its other end may lead on to a target or to the evidence, and the targets depend on that end or
    on a sure cause of X. With no evidence, this is the criterion of Perković (2020).
    """
    targets = [name for name in question.summed_over(model) if name not in question.known]
    dependent = reach(model, question, targets).variables
    ends = {*targets, *question.stated}.difference(question.job.do)
    found = []
    for edge in sorted(undirected):
        set_ends = [name for name in edge if name in question.job.do]
        if len(set_ends) != 1:
            continue
        (name,) = set_ends
        (other,) = set(edge) - {name}
        causes = [parent for parent in model.variables[name].parents if (parent, name) not in undirected]
        closed = {*question.job.do, *causes}  # a path through a cause of X would make a cycle
        if {other, *causes} & dependent and ends & _possible_descendants(model, other, undirected, closed):
            found.append(edge)
    return found


def _possible_descendants(
    model: Model, start: str, undirected: Collection[tuple[str, str]], closed: Collection[str]
) -> set[str]:
    """The variable, and all that some choice of directions puts below it, by paths that avoid `closed`."""

    def below(name: str) -> list[str]:
        reversible = [parent for parent in model.variables[name].parents if (parent, name) in undirected]
        return [other for other in (*model.children[name], *reversible) if other not in closed]

    return reached([start], below)
