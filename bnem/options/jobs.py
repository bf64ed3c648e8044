"""The options of each job, which its command and its Python function share."""

import math
import numbers
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, Self

from bnem.errors import BnemError
from bnem.limits import MAX_STATES
from bnem.options.base import (
    Options,
    as_label,
    as_labels,
    as_text,
    choice,
    flag_name,
    group,
    label,
    labels,
    mapping,
    number,
    option,
    refusal,
    same_as,
    split_assignment,
    switch,
    whole_number,
)
from bnem.options.policy import Policy
from bnem.options.shared import FitOptions, MachineOptions, OutputOptions, ReadOptions

MAX_FOLDS = 10_000
MAX_DRAWS = 100_000
MAX_AHEAD = 10_000
MAX_STEPS = 10_000_000


class Job(Options):
    """All that a user asks of one job, apart from its model, its data and where its result goes."""

    policy: Policy = group(Policy)


class DataJob(Job):
    """A job that applies a model to data."""

    latent: tuple[str, ...] = same_as(FitOptions, "latent")
    reading: ReadOptions = group(ReadOptions, without=("survey_weight", "cluster"))
    machine: MachineOptions = group(MachineOptions)

    def check_together(self) -> None:
        self.reading.refuse_new_states()


# Making a model.


class InitJob(Job):
    """The options of init."""

    target: str | None = label("VAR", "Make VAR the parent of the others (naive Bayes).")
    classes: int | None = whole_number("K", "Add a latent parent with K states (latent classes).", 1, MAX_STATES)
    only: tuple[str, ...] = labels("A,B", "Take just these columns, identifiers and dates too. Repeatable.")
    exclude: tuple[str, ...] = labels("A,B", "Leave these columns out. Repeatable.")
    numeric: bool = switch("Take columns of numbers as Gaussian variables, or else suggest bins.", default=True)
    reading: ReadOptions = group(ReadOptions, without=("unknown", "survey_weight", "cluster"))

    def check_together(self) -> None:
        if self.target is not None and self.classes is not None:
            raise BnemError("--target and --classes each choose the parent of every column. Pass one.")


class FitJob(Job):
    """The options of fit."""

    learning: FitOptions = group(FitOptions)
    fresh: bool = switch("Ignore the prior, weight, cluster and missing tokens that the model was fitted with.")
    reading: ReadOptions = group(ReadOptions)
    machine: MachineOptions = group(MachineOptions)
    scheduler: str | None = option("ADDRESS", "Run the E-step on a Dask cluster.", as_text)
    known_edges: bool = switch("Vouch for edges that `learn` found, so that intervals take them as known.")

    def check_together(self) -> None:
        if self.scheduler is not None and self.reading.unknown == "add":
            raise BnemError("--unknown add does not go with --scheduler. Add the states in a fit without it.")


class CheckJob(Job):
    """The options of check: those of fit that decide what work a fit is."""

    learning: FitOptions = group(FitOptions, only=("engine", "plain", "latent", "states", "fixed"))
    fresh: bool = same_as(FitJob, "fresh")
    reading: ReadOptions = group(ReadOptions)
    machine: MachineOptions = group(MachineOptions)


NameLists = tuple[tuple[str, ...], ...]  # each text is a name, or names separated by commas


def _as_name_lists(flag: str, value: object) -> NameLists:
    """Each use of the flag is a text such as "A,B", or in Python a list of names."""
    uses = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    lists = []
    for use in uses:
        names = tuple(use) if isinstance(use, list | tuple) else (use,)
        if not all(isinstance(name, str) for name in names):
            raise refusal(flag, value, 'lists of names, such as [["A", "B"], ["C", "D"]]')
        lists.append(tuple(str(name) for name in names))
    return tuple(lists)


_NOT_WITH_TARGET = (
    *("tier", "forbid", "max_parents", "bootstrap"),
    *("alpha", "ess", "tol", "max_iter", "time_limit", "restarts"),
)


class LearnJob(Job):
    """The options of learn. Those under `learning` are for the final fit."""

    target: str | None = label("VAR", "Find the network that predicts VAR best, whichever other columns are blank.")
    only: tuple[str, ...] = same_as(InitJob, "only")
    exclude: tuple[str, ...] = same_as(InitJob, "exclude")
    numeric: bool = switch("Take columns of numbers too.", default=True)
    forbid: NameLists = option("A,B", "Allow no edge from A to B. Repeatable.", _as_name_lists, (), repeatable=True)
    tier: NameLists = option(
        "A,B",
        "Repeatable, earliest first. No edge points into an earlier tier.",
        _as_name_lists,
        (),
        repeatable=True,
        python_help="Lists of variables, earliest first. No edge points into an earlier tier.",
    )
    max_parents: int | None = whole_number("N", "Give no variable more than N parents.")
    bootstrap: int | None = whole_number("B", "Learn again on B resamples, for each edge's confidence.", low=2)
    learning: FitOptions = group(FitOptions, only=("alpha", "ess", "tol", "max_iter", "time_limit", "restarts", "seed"))
    fresh: bool = same_as(FitJob, "fresh")
    reading: ReadOptions = group(ReadOptions)
    machine: MachineOptions = group(MachineOptions)

    def check_together(self) -> None:
        if self.target is None:
            return
        values, declared = vars(self.learning) | vars(self), self.declared()
        for name in _NOT_WITH_TARGET:
            if values[name] != declared[name].default:
                raise BnemError(
                    f"{flag_name(name)} does not go with --target, which chooses its own edges and smoothing. "
                    "Leave one out."
                )


# Using a model.


def as_cell(flag: str, value: object) -> str:
    """A value of evidence as text, which is matched as a cell of a data file is."""
    if not isinstance(value, str) and isinstance(value, Iterable):
        raise refusal(f"A value in {flag}", value, 'one state or number, or a choice such as "low|high"')
    return str(value)


def _pair_values(flag: str, texts: Sequence[str], names: Container[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts:
        name, value = split_assignment(flag, text, names)
        if name in values and values[name] != value:
            either = "" if flag == "--do" else f", or write {name}='{values[name]}|{value}'"
            raise ValueError(f"{flag} has two values for {name}. Keep one{either}.")
        values[name] = value
    return values


def _values(help: str, example: str = '{"Cough": "yes"}') -> Any:
    """An option that gives some variables a value each."""
    return mapping("VAR=VALUE", help, as_cell, example, _pair_values, needs_model=True)


_WEIGHTS = '{"Fever": {"yes": 4}}'


def _as_weights(flag: str, value: object) -> dict[str, float]:
    if not isinstance(value, Mapping):
        raise refusal(f"A value in {flag}", value, f"a weight for each of some states, as in {_WEIGHTS}")
    if value.keys() == {"value", "sd"}:
        low = {"value": -math.inf, "sd": 0}
        for key, figure in value.items():
            if not isinstance(figure, numbers.Real) or not math.isfinite(figure) or figure < low[key]:
                raise refusal(f"The {key} in {flag}", figure, "a finite number" + " above 0" * (key == "sd"))
        return {key: float(figure) for key, figure in value.items()}
    weights = {}
    for state, weight in value.items():
        if not isinstance(weight, numbers.Real) or isinstance(weight, bool) or not 0 <= float(weight) < math.inf:
            raise refusal(f"The weight of {state} in {flag}", weight, "a finite number of at least 0")
        weights[as_label(f"A state in {flag}", state)] = float(weight)
    return weights


def _pair_weights(flag: str, texts: Sequence[str], names: Container[str]) -> dict[str, dict[str, float]]:
    weights: dict[str, dict[str, float]] = {}
    for text in texts:
        try:
            name, own = _weight_or_reading(flag, text, names)
        except ValueError:
            raise ValueError(
                f"{flag} {text} is not VAR=STATE:WEIGHT, as in Fever=yes:4, nor VAR=VALUE+-SD, as in Height=170+-2."
            ) from None
        if twice := own.keys() & weights.setdefault(name, {}).keys():
            what = f"readings of {name}" if len(own) > 1 else f"weights for {name}={min(twice)}"
            raise ValueError(f"{flag} has two {what}. Keep one, or combine them.")
        weights[name] |= own
    return weights


def _weight_or_reading(flag: str, text: str, names: Container[str]) -> tuple[str, dict[str, float]]:
    if reading := re.fullmatch(r"(.+)=([^=:]+?)(?:\+-|±)([^=:]+)", text):
        name, value = split_assignment(flag, text[: reading.end(2)], names)
        return name, {"value": float(value), "sd": float(reading[3])}
    assignment, _, weight = text.rpartition(":")
    name, state = split_assignment(flag, assignment, names)
    return name, {state: float(weight)}


class QueryJob(Job):
    """The options of query."""

    given: dict[str, str] = _values("Evidence. Repeatable.")
    likelihood: dict[str, dict[str, float]] = mapping(
        "VAR=STATE:WEIGHT",
        "Uncertain evidence; other states weigh 1. For a number, VAR=VALUE+-SD. Repeatable.",
        _as_weights,
        _WEIGHTS,
        _pair_weights,
        needs_model=True,
    )
    do: dict[str, str] = _values("Set VAR, and cut the edges into it. Repeatable.", '{"Vaccinated": "yes"}')
    versus: dict[str, str] = _values("Compare with this value in --given or --do.", '{"Vaccinated": "no"}')
    target: tuple[str, ...] = labels("A,B", "Repeatable.  [default: all that are not given]")
    by: tuple[str, ...] = labels("A,B", "Answer once for each combination of states.")
    joint: bool = switch("Give the targets' joint table.")
    most_probable: bool = switch("Add the likeliest joint state of all that is not given.")
    rank: bool = switch("Add how much each other variable would tell about the target.")
    explain: bool = switch("Add the answer without each finding in turn.")
    unknown: str = choice(("error", "missing"), "What a value of --given that is no state means.", default="error")
    machine: MachineOptions = group(MachineOptions, only=("memory",))

    def check_together(self) -> None:
        for name in self.do:
            if name in self.given:
                raise BnemError(f"{name} is in both --given and --do. It is either seen or set: keep one.")
        for name in self.likelihood:
            if name in self.given or name in self.do:
                flag = "--given" if name in self.given else "--do"
                raise BnemError(f"{name} is in both {flag} and --likelihood. Keep one.")
        if self.rank and not self.target:
            raise BnemError("--rank orders the variables by what they tell about a target. Name it with --target.")
        if (self.rank or self.most_probable or self.explain) and (self.by or self.versus):
            first = "--rank" if self.rank else "--most-probable" if self.most_probable else "--explain"
            second = "--by" if self.by else "--versus"
            raise BnemError(f"{first} does not go with {second}. Ask once for each value, with --given or --do.")


class ImputeJob(DataJob):
    """The options of impute."""

    only: tuple[str, ...] = labels("A,B", "With no model, take just these columns. Repeatable.")
    exclude: tuple[str, ...] = labels("A,B", "With no model, leave these columns as they are. Repeatable.")
    probabilities: bool = switch("Add a column P(Var=state) for each state; Gaussian: SD(Var).")
    draws: int | None = whole_number(
        "M", "Multiple imputation: write each row M times, numbered in draw.", 1, MAX_DRAWS
    )
    known_tables: bool = switch("Make every draw with the model's own numbers.")
    ahead: int = whole_number("N", "Sequences: add N future steps to each.", high=MAX_AHEAD, default=0)
    labels: bool = switch("Write every cell of the model's columns as its state.")
    target: tuple[str, ...] = option(
        "VAR", "Hide this column and predict it. Repeatable.", as_labels, (), repeatable=True
    )
    seed: int = same_as(FitOptions, "seed")
    reading: ReadOptions = group(ReadOptions, without=("weight", "survey_weight", "cluster"))

    @classmethod
    def of(cls, keywords: Mapping[str, object]) -> Self:
        """As for any job, but a weight is refused with the reason."""
        if "weight" in keywords:
            raise BnemError("impute has no option weight: each row is filled in by itself.")
        return super().of(keywords)

    def check_together(self) -> None:
        super().check_together()
        if self.known_tables and not self.draws:
            raise BnemError("--known-tables says how --draws are made. Pass both, or neither.")


class SampleJob(Job):
    """The options of sample."""

    n: int = whole_number("N", "Rows to draw, or sequences.", required=True)
    steps: int | None = whole_number("T", "Sequences: the length of each.", low=1, high=MAX_STEPS)
    blank: float = number("RATE", "Share of cells to leave blank: at random, or by blank_risk.", high=1, default=0)
    given: dict[str, str] = _values("Draw given this evidence. Repeatable.")
    seed: int = same_as(FitOptions, "seed")
    machine: MachineOptions = group(MachineOptions, only=("memory",))

    def check_together(self) -> None:
        if self.n is None:
            raise BnemError("-n, the number of rows to draw, must be given.")


class ConvertJob(Job):
    """The options of convert."""

    writing: OutputOptions = group(OutputOptions)


# Testing a model.


class DiagnoseJob(DataJob):
    """The options of diagnose."""

    fail_below: float | None = number(
        "P",
        "Exit 4 if a test has a p under P.",
        high=1,
        python_help="Raise an error if a test has a p under P.",
    )
    seed: int = same_as(FitOptions, "seed")
    fresh: bool = same_as(FitJob, "fresh")


class ScoreJob(DataJob):
    """The options of score."""

    per_row: bool = switch(
        "Write DATA as CSV with a log_likelihood column.", python_help="Return the rows, with a log_likelihood column."
    )
    target: str | None = label("VAR", "Add how well VAR is predicted from the other columns.")
    folds: int | None = whole_number("K", "Refit K times, and score the rows that each fit left out.", 2, MAX_FOLDS)
    seed: int | None = whole_number("N", "Seed for dealing the rows into folds.  [default: 0]")
    fresh: bool = same_as(FitJob, "fresh")
    reading: ReadOptions = group(ReadOptions)

    def check_together(self) -> None:
        super().check_together()
        if self.per_row and self.target is not None:
            raise BnemError("--per-row does not go with --target. For each row's prediction, use `impute --target`.")
        if self.per_row and self.folds:
            raise BnemError("--per-row does not go with --folds, which gives only totals. Keep one.")
        if self.folds:
            return
        if self.seed is not None:
            raise BnemError("--seed deals the rows into --folds. Pass both, or neither.")
        if self.reading.cluster is not None:
            raise BnemError("--cluster keeps groups together in --folds. Pass both, or neither.")
        if self.per_row and self.reading.survey_weight is not None:
            raise BnemError("--survey-weight weighs the totals, and --per-row scores each row by itself. Keep one.")


def _pair_states(flag: str, texts: Sequence[str], names: Container[str]) -> dict[str, list[str]]:
    states: dict[str, list[str]] = {}
    for text in texts:
        name, state = split_assignment(flag, text, names)
        states.setdefault(name, []).append(state)
    return states


class SensitivityJob(FitJob):
    """The options of sensitivity: a question, and those of a fit."""

    vary: dict[str, tuple[str, ...]] = mapping(
        "VAR=STATE",
        "The state whose blank risk varies. Repeatable.",
        as_labels,
        example='{"Smoker": "yes"}',
        pair=_pair_states,
        needs_model=True,
    )
    target: tuple[str, ...] = labels("VAR", "Repeatable.  [default: all that are not given]")
    given: dict[str, str] = same_as(QueryJob, "given")
    joint: bool = switch("Ask for the targets' joint table.")
    learning: FitOptions = group(FitOptions, without=("update", "fade", "bootstrap", "keep_replicates"))
    reading: ReadOptions = group(ReadOptions, without=("cluster",))
    known_edges: bool = False  # no option here, where there are no intervals

    def check_together(self) -> None:
        self.reading.refuse_new_states()
        if self.learning.sweep:
            raise BnemError("sensitivity takes one count in --states. Choose it with `bnem fit` first.")


class DiffJob(Job):
    """The options of diff."""

    threshold: float | None = number(
        "D",
        "Exit 4 if a row moved by more than D, from 0 to 1.",
        python_help="Set `different` if a row moved by more than D, from 0 to 1.",
    )
    min_n: float | None = number("N", "Leave out rows whose n is under N in either model.")
    machine: MachineOptions = group(MachineOptions, only=("memory",))


# Looking at a model.


class ShowJob(Job):
    """The options of show."""

    variables: tuple[str, ...] = labels("VAR", "The variables to show. Repeatable.  [default: all]")


class ReportJob(DataJob):
    """The options of report: a question for `sensitivity`, and how to read the data."""

    question: SensitivityJob = group(SensitivityJob, only=("vary", "target", "given", "joint"))
    fresh: bool = same_as(FitJob, "fresh")
