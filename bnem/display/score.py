"""The result of score as text."""

from collections.abc import Iterator
from typing import cast

from bnem.display.figures import Listing, amount, interval, percent, probability, rough
from bnem.display.terminal import Screen
from bnem.errors import counted
from bnem.scoring.predictions import Classification, RegressionFigures
from bnem.scoring.totals import Score

IN_SAMPLE = (
    "The model was fitted on these rows, so it will predict new ones less well than this. "
    "For a fair figure, add --folds 10."
)


def score_summary(score: Score) -> str:
    """A score in one line."""
    cases = _cases(score["cases"], held_out="folds" in score)
    if score["log_likelihood"] is None:
        return f"Impossible under the model: {amount(score['impossible_cases'])} of {cases}."
    return f"Log-likelihood {score['log_likelihood']:,.3f} over {cases}."


def score_text(score: Score, screen: Screen) -> Iterator[str]:
    """A score as lines of text, with the figures of its prediction."""
    if "in_sample" in score:
        yield screen.paragraph(IN_SAMPLE)
        yield "\n"
    if "prediction" in score:
        yield from map(screen.paragraph, prediction_findings(score))
        for table in prediction_listings(score):
            yield "\n"
            yield from screen.table(table.header, table.rows, table.labels)
        yield "\n"
    yield screen.paragraph(" ".join([score_summary(score), *_remarks(score)]))


def _cases(count: float, held_out: bool) -> str:
    return counted(round(count, 1), "held-out case" if held_out else "case")


def _remarks(score: Score) -> Iterator[str]:
    if "log_likelihood_possible" in score and score["impossible_cases"] < score["cases"]:
        yield f"The others have the log-likelihood {score['log_likelihood_possible']:,.3f}."
    if "prediction" in score and "unpredicted_cases" in score["prediction"]:
        yield f"It could predict nothing for {_cases(score['prediction']['unpredicted_cases'], held_out=False)}."
    if "folds" in score:
        yield f"Each was scored by a fit to the other folds, of {score['folds']:,} in all."
        if "searched_again" in score:
            yield "Each fit learned its own edges."
        if score["impossible_cases"]:
            yield "A fit with --alpha 1 would not rule out what it has not seen."
    if "unconverged_folds" in score:
        yield f"{counted(score['unconverged_folds'], 'fit')} did not converge."


def prediction_findings(score: Score) -> list[str]:
    """How well the target is predicted: a sentence for anyone, and then one of figures."""
    prediction = score["prediction"]
    cases = _cases(prediction["cases"], held_out="folds" in score)
    if "accuracy" in prediction:
        return _classification_findings(cast(Classification, prediction), cases)
    return _regression_findings(prediction, cases)


def _classification_findings(prediction: Classification, cases: str) -> list[str]:
    counts = {state: sum(row.values()) for state, row in prediction["confusion"].items()}
    commonest = max(counts, key=lambda state: counts[state])
    auc = "-" if prediction["auc"] is None else probability(prediction["auc"])
    return [
        f"{prediction['target']} is predicted rightly in {percent(prediction['accuracy'])} of {cases}. "
        f"Always saying {commonest} would be right in {percent(counts[commonest] / prediction['cases'])}.",
        f"AUC {auc}, log loss {rough(prediction['log_loss'])}, Brier {rough(prediction['brier'])}.",
    ]


def _regression_findings(prediction: RegressionFigures, cases: str) -> list[str]:
    error = f"a root mean squared error of {rough(prediction['rmse'])}"
    r2 = "-" if prediction["r2"] is None else f"{prediction['r2']:.3f}"
    return [
        f"{prediction['target']} is predicted with {error} over {cases}.",
        f"R² {r2}, mean absolute error {rough(prediction['mae'])}, log loss {rough(prediction['log_loss'])}.",
    ]


def prediction_listings(score: Score) -> Iterator[Listing]:
    """For a discrete target, the confusion matrix and the calibration."""
    if "accuracy" not in score["prediction"]:
        return
    prediction = cast(Classification, score["prediction"])
    confusion = prediction["confusion"]
    header = [f"true {prediction['target']}", *(f"said {state}" for state in confusion)]
    rows = [[state, *map(amount, row.values())] for state, row in confusion.items()]
    yield Listing("What it said", header, rows, labels=1)

    claim = f"P({list(confusion)[-1]})" if len(confusion) == 2 else "P(state said)"
    rows = [
        [
            interval(own["low"], own["high"], "{:.1f}".format),
            amount(own["cases"]),
            probability(own["predicted"]),
            probability(own["observed"]),
        ]
        for own in prediction["calibration"]
    ]
    yield Listing("How often its probabilities came true", [claim, "cases", "predicted", "observed"], rows, labels=1)
