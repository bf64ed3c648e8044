"""The kinds of model that a job or a flag does not serve, each with the way round."""

from bnem.errors import BnemError
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.record import recorded_target

_NO_STEPS = "--steps is the length of sequences, and this model has no `sequence`. Leave it out."
_NO_FUTURE = "--ahead adds steps to sequences, and this model has no `sequence`. Leave it out."
_REFUSALS = {  # by the job or the flag, and by the model's kind, "sequence" or "predictor"
    ("diagnose", "predictor"): (
        "diagnose tests how well a model describes every column, and one from `learn --target` is made only to predict "
        "its target. Test it with `bnem score --target`. To watch for drift, diagnose a model that has no target."
    ),
    ("sensitivity", "predictor"): (
        "sensitivity fits by maximum likelihood, and a model from `learn --target` is not fitted so. "
        "Give it one from `bnem learn` with no target, or from `bnem fit --known-edges`."
    ),
    ("diagnose", "sequence"): (
        "diagnose tests independent rows, and this is a model of sequences. Use `bnem score --folds` to compare "
        "it with a richer one, and `bnem score --per-row` to find the steps that surprise it."
    ),
    ("diagnose", "markov"): (
        "diagnose checks networks with arrows, and this model is a Markov field. "
        "`bnem fit` gives a field's `deviance` and `df` on complete data, and `bnem score` its likelihood."
    ),
    ("learn", "sequence"): (
        "learn does not search the edges of sequences. Write the candidates as models, and compare their BIC "
        "from `bnem fit`, or their `bnem score --folds`."
    ),
    ("learn", "markov"): (
        "learn finds the edges of a Bayesian network, and this model is a Markov field. "
        "Leave --model out, or give one with `kind: bayesian`."
    ),
    ("sensitivity", "sequence"): (
        "sensitivity varies a `blank_risk`, which sequences do not take. "
        "Add a variable that says whether the step was missed, as a child of the hidden state."
    ),
    ("--scheduler", "sequence"): (
        "--scheduler would cut sequences apart. Leave it out: --memory bounds a fit on one machine."
    ),
    ("sample", "sequence"): "This is a model of sequences. Pass --steps for their length; -n is how many to draw.",
    ("--steps", "bayesian"): _NO_STEPS,
    ("--steps", "markov"): _NO_STEPS,
    ("--ahead", "bayesian"): _NO_FUTURE,
    ("--ahead", "markov"): _NO_FUTURE,
    ("score --target", "sequence"): (
        "score --target does not apply to sequences. Use `bnem impute --target` to predict the column from the "
        "others, or `bnem score --per-row` to score each step given those before it."
    ),
    ("--do", "markov"): "--do cuts the edges into a variable, and a markov model's have no direction. Use --given.",
    (
        "a row as evidence",
        "sequence",
    ): 'For sequences, `given` is a dict that names steps, such as {"Stage@1": "early"}.',
    ("--min-n", "markov"): "--min-n does not apply to a markov model, whose numbers have no `n`. Leave it out.",
}


def require_served(model: Model, by: str) -> None:
    """Refuse a model of a kind that a job or a flag does not serve."""
    kinds = ["sequence" if model.has_sequences else model.kind]
    if recorded_target(model.fit):
        kinds.append("predictor")
    for kind in kinds:
        if message := _REFUSALS.get((by, kind)):
            raise BnemError(message)


def as_network(model: Model) -> BayesianNetwork:
    """The model, for a job that has already refused Markov fields."""
    assert isinstance(model, BayesianNetwork)
    return model
