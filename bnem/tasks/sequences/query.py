"""query for sequences: the question is put to the network unrolled as far as the last step that it names."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bnem.errors import BnemError
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import at_step, split_step, unrolled
from bnem.options.query import QueryJob
from bnem.questions.solvers import number_spans


def unrolled_for(template: Model, job: QueryJob, also_given: Iterable[str] = ()) -> BayesianNetwork:
    assert isinstance(template, BayesianNetwork)
    template.require_parameters()
    by_flag = {
        "--given": [*job.given, *also_given],
        "--do": job.do,
        "--versus": job.versus,
        "--target": [part.strip() for text in job.target for part in _listed(template, text)],
        "--by": [part.strip() for text in job.by for part in _listed(template, text)],
    }
    steps = [_step_of(template, text, flag) for flag, texts in by_flag.items() for text in texts]
    network, numbers_of, _ = unrolled(template, max(steps, default=1))

    arbitrary = template.unidentified_variables()
    unidentified = tuple(name for name, source in numbers_of.items() if source in arbitrary)
    replicates = None
    if template.replicates is not None:
        spans = number_spans(template)
        replicates = template.replicates[:, np.concatenate([np.r_[spans[source]] for source in numbers_of.values()])]
    return replace(network, fit=template.fit, replicates=replicates, unidentified=unidentified)


def _listed(template: BayesianNetwork, text: str) -> list[str]:
    """A text that is no variable's name may list some, as in A@1,B@2."""
    is_name = text in template.variables or text.rpartition("@")[0] in template.variables
    return [text] if is_name else text.split(",")


def _step_of(template: BayesianNetwork, text: str, flag: str) -> int:
    name, step = split_step(template, text, flag)
    if step is None and not template.variables[name].static:
        raise BnemError(f"{flag} {name} changes from step to step. Name one, as in {at_step(name, 3)}.")
    return step or 1
