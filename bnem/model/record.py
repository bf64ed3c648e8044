"""The record of a fit: the `fit` key of a model file, and `model.fit` in Python."""

from collections.abc import Iterable
from typing import NotRequired, TypedDict

from bnem.errors import Notice


class RecordedWarning(TypedDict):
    """A warning as a model file keeps it."""

    code: str
    variable: NotRequired[str]
    message: str


def recorded_warning(notice: Notice) -> RecordedWarning:
    """A warning in the form that a model keeps, which holds no path."""
    text = f"{notice.message} {notice.advice}".strip()
    if notice.place:
        line = f", line {notice.place.line}" if notice.place.line else ""
        text = f"data file {notice.place.position + 1}{line}: {text}"
    if notice.variable is None:
        return {"code": notice.code, "message": text}
    return {"code": notice.code, "variable": notice.variable, "message": text}


class RecordedOptions(TypedDict, total=False):
    """The settings of a fit. Some are there only for one kind of model, and some only if they were used."""

    alpha: float
    alpha_auto: bool
    ess: float
    prior_weight: float | None
    method: str
    engine: str
    update: bool
    fade: float
    bootstrap: int | None
    keep_replicates: bool
    plain: bool
    tol: float
    max_iter: int
    time_limit: float | None
    restarts: int
    seed: int
    weight: str | None
    survey_weight: str
    cluster: str
    missing: list[str]
    no_default_missing: bool
    unknown: str
    pad_short_rows: bool
    forbid: list[str]
    tier: list[str]
    max_parents: int | None
    edge_bootstrap: int | None
    chosen_families: list[str]  # the variables whose family the search chose
    target: str  # what the network was made to predict
    identifiability: str  # how it was checked, if the model is too large for the full check
    version: str
    batches: list[str]  # the fingerprints of the data that the model has learned from
    files: list[str]  # those of the files in batches of several


class SweepRow(TypedDict, total=False):
    """The fit with one count of states, among those that `--states Class=1..8` tries.

    A count whose every start collapsed has only `states` and `status`.
    """

    states: int
    log_likelihood: float
    parameters: int
    aic: float
    bic: float
    entropy: float | None  # relative: 1 is sharp. None for one state.
    smallest_class: float  # its share of the cases
    starts: int
    starts_at_best: int
    status: str
    warnings: list[str]  # their codes


# An edge of a network whose edges were learned. `gain` is None if it was not measured. A `kept` edge was given.
RecordedEdge = TypedDict(
    "RecordedEdge",
    {
        "from": str,
        "to": str,
        "gain": float | None,
        "directed": bool,
        "kept": NotRequired[bool],
        "confidence": NotRequired[float],
    },
)


class RecordedAlternatives(TypedDict):
    """Sets of parameters that fit the data equally well: see alternatives.py."""

    code: str  # of the fit's warning
    warned: list[str]  # the variables that it named
    variables: list[str]  # whose parameters each set holds, end to end
    parameters: list[str]  # each set in Base64
    checksum: str


class RecordedRange(TypedDict):
    """The extremes of a continuous variable in the data, and the limits that a filled value must not pass."""

    variable: str
    least: float
    greatest: float
    lower: NotRequired[float]
    upper: NotRequired[float]


class FitRecord(TypedDict, total=False):
    """The `fit` of a model file. It is a dict, because `model.fit` is public as one."""

    method: str
    engine: str
    options: RecordedOptions
    status: str
    iterations: int
    log_likelihood: float
    objective: float
    rows: int
    cases: float
    steps: float  # if the cases are sequences
    missing_cells: float
    blanks: dict[str, float]  # by variable, if it had any: the cases that left it blank, in earlier batches too
    cases_in_all: float  # after an update: those that `blanks` is out of
    parameters: int
    aic: float
    bic: float
    log_z: float
    deviance: float
    df: int
    batch: str
    trace: list[float]
    restarts: list[float]
    sweep: list[SweepRow]
    edges: list[RecordedEdge]
    warnings: list[RecordedWarning]
    ranges: list[RecordedRange]
    not_applicable: list[dict[str, str]]  # a `variable` that no case had where another, `by`, is in some `state`
    alternatives: list[RecordedAlternatives]


def undirected_edges(record: FitRecord | None, edges: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Those of a model's edges that `learn` found and could not direct. One that has since been reversed is not."""
    guessed = {(edge["from"], edge["to"]) for edge in (record or {}).get("edges", []) if not edge["directed"]}
    return [edge for edge in edges if edge in guessed]


def has_learned_edges(record: FitRecord | None) -> bool:
    """Whether the data chose a model's edges. It has done so even if it chose none."""
    return record is not None and "edges" in record


def recorded_target(record: FitRecord | None) -> str | None:
    """The variable that `learn --target` made a model for."""
    target = (record or {}).get("options", {}).get("target")
    return None if target is None else str(target)


def given_edges(record: FitRecord | None, edges: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Those of a model's edges that a person gave, before the search or after it."""
    found = {(edge["from"], edge["to"]) for edge in (record or {}).get("edges", []) if not edge.get("kept")}
    return [edge for edge in edges if edge not in found]


def learned_edges(what: str, way_round: str = "") -> Notice:
    """The doubt about `what`, such as "the intervals", where it would take learned edges for known ones."""
    message = (
        f"{what} would take the model's edges as known, but `learn` chose them from the data. "
        "A link that it left out would count as exactly 0."
    )
    vouch = "To vouch for the edges, add each that could matter to your question, and fit with --known-edges."
    return Notice("learned-edges", message, advice=f"{way_round} {vouch}".lstrip(), stops=True)
