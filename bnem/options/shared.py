"""The groups of options that several jobs share: reading, learning, the machine and the output."""

import codecs
import io
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from bnem.errors import BnemError, quoted
from bnem.limits import MAX_PSEUDO_COUNT, MAX_STATES
from bnem.options.base import (
    Options,
    as_label,
    as_labels,
    as_number,
    as_text,
    as_whole_number,
    choice,
    flag_name,
    label,
    labels,
    mapping,
    number,
    option,
    refusal,
    split_names,
    switch,
    whole_number,
)
from bnem.threads import DEFAULT_MEMORY, Resources, as_bytes, cores

RIVALS = ({"alpha", "ess"}, {"weight", "survey_weight"})  # options of one kind, of which a job takes one

# Reading.

DEFAULT_MISSING = (
    *("NA", "N/A", "#N/A", "NaN", "NULL", "#NULL!", "<NA>", "\\N", "?", "*"),
    # A spreadsheet's error cells, which are blanks in a workbook too.
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#CONNECT!"),
    *("#BUSY!", "#UNKNOWN!", "#GETTING_DATA", "#ERROR!"),
)


def _as_column(flag: str, value: object) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise refusal(flag, value, "the name of a column. Put the values in a column of the data, and name that")
    return as_label(flag, value)


def _as_delimiter(flag: str, value: object) -> str:
    text = as_text(flag, value)
    if text in ("\\t", "tab"):
        return "\t"
    if len(text) != 1 or text in '"\r\n':
        raise BnemError(f"{flag} is {quoted(text)}, but must be one character such as ';', or tab.")
    return text


def _as_decimal_mark(flag: str, value: object) -> str:
    if not isinstance(value, str) or value not in (".", ","):
        raise refusal(flag, value, "a point or a comma")
    return str(value)


def _as_columns(flag: str, value: object) -> tuple[str, ...]:
    """A list of names, or the header line that the file lacks."""
    if not isinstance(value, str):
        return as_labels(flag, value)
    return tuple(split_names(value)) if value else ()


def _as_encoding(flag: str, value: object) -> str:
    name = as_text(flag, value)
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise BnemError(f"{flag} {quoted(name)} is unknown. Try utf-8, cp1252 or utf-16.") from None
    return name


class ReadOptions(Options):
    """How data files are to be read."""

    weight: str | None = option("COLUMN", "Column with the number of cases in each row.", _as_column)
    survey_weight: str | None = option("COLUMN", "Column that weighs the rows, each still one case.", _as_column)
    cluster: str | None = option("COLUMN", "Column of the groups that are resampled whole.", _as_column)
    unknown: str = choice(
        ("error", "missing", "add"), "What a value that is no state means. Only a fit can add it.", default="error"
    )
    missing: tuple[str, ...] = labels("TOKEN", "Read TOKEN as missing. Repeatable.")
    no_default_missing: bool = switch("Do not read NA, NULL, ? and the like as missing.")
    delimiter: str | None = option("CHAR", "Field separator.  [default: found from the header]", _as_delimiter)
    decimal: str | None = option(".|,", "Decimal mark. The other mark then groups thousands.", _as_decimal_mark)
    sheet: str | None = label("NAME", "Sheet of an Excel workbook.")
    columns: tuple[str, ...] = option("A,B,C", "Column names, for a file with no header.", _as_columns, ())
    encoding: str = option("NAME", "Text encoding of DATA.", _as_encoding, "utf-8")
    pad_short_rows: bool = switch("Read fields that are absent at the end of a row as blank.")
    recorded: tuple[str, ...] = ()  # those of the first three options that a model's record gave, and DATA may lack
    absent_is_blank: bool = False  # a variable may lack a column in every file, as under impute --target

    def check_together(self) -> None:
        if self.weight is not None and self.survey_weight is not None:
            raise BnemError("--weight counts cases, and --survey-weight only weighs them. Pass one.")

    def refuse_new_states(self) -> None:
        """For a job that gives no model back, and so could not keep them."""
        if self.unknown == "add":
            raise BnemError(
                "--unknown add makes new states, which only a fit can keep. "
                "Pass --unknown missing, or update the model first."
            )

    def remembering(self, fit: Mapping[str, Any] | None) -> "ReadOptions":
        """These options, with the cells that the record of a fit read as missing still missing."""
        earlier = fit.get("options") if fit else None
        if not earlier:
            return self
        listed = earlier.get("missing")  # the file may have been edited by hand
        tokens = () if listed is None else as_labels("The model's fit.options.missing", listed)
        return replace(
            self,
            missing=tuple(dict.fromkeys([*tokens, *self.missing])),
            no_default_missing=self.no_default_missing or bool(earlier.get("no_default_missing")),
        )

    def less_recorded(self, weight: bool, cluster: bool) -> "ReadOptions":
        """These options without the recorded weight, of either kind, or without the recorded cluster."""
        absent: dict[str, Any] = {name: None for name in self.recorded if (cluster if name == "cluster" else weight)}
        return replace(self, **absent)

    @property
    def weight_column(self) -> str | None:
        """The column of weights, of either kind."""
        return self.weight if self.survey_weight is None else self.survey_weight

    @property
    def weight_flag(self) -> str:
        """The flag that named the column of weights."""
        return "--weight" if self.survey_weight is None else "--survey-weight"

    @property
    def tokens(self) -> tuple[str, ...]:
        """The texts that are read as blanks."""
        return self.missing if self.no_default_missing else (*DEFAULT_MISSING, *self.missing)

    @property
    def is_utf8(self) -> bool:
        """Whether the encoding is UTF-8, under any of its names."""
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")


# Learning.

DEFAULT_TOL = 1e-10
DEFAULT_MOMENT_TOL = 1e-7
ENGINES = ("auto", "pgmpy", "compiled")
MOST_COUNTS_TRIED = 100

_LARGEST_TOL = 1e18
_COUNTS = re.compile(r"\s*(?P<first>\d{1,9})\s*(?:\.\.\s*(?P<last>\d{1,9})\s*)?")
_ONLY_FOR = {  # the kinds of model that an option applies to, unless it applies to all
    "alpha": ("bayesian",),
    "update": ("bayesian",),
    "fade": ("bayesian",),
    "bootstrap": ("bayesian",),
    "prior_weight": ("bayesian",),
    "fixed": ("bayesian",),
    "method": ("markov",),
}
_WAY_ROUND = {
    ("markov", "alpha"): "A field is smoothed by --ess.",
    ("markov", "bootstrap"): "For intervals, write the model as a Bayesian network.",
    ("markov", "update"): "Fit all the files together instead.",
}


def _parse_alpha(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither a number nor auto.") from None


def _as_alpha(flag: str, value: object) -> float | str:
    if isinstance(value, str) and value == "auto":
        return "auto"
    return as_number(flag, value, 0, MAX_PSEUDO_COUNT)


def _pair_state_counts(flag: str, texts: Sequence[str], names: Container[str]) -> dict[str, int | range]:
    counts: dict[str, int | range] = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        match = _COUNTS.fullmatch(value)
        if not name or not match or name in counts:
            raise ValueError(
                f"Invalid value for '{flag}': give each variable once, with a count or a range, "
                "as in Class=3 or Class=1..8."
            )
        first = int(match["first"])
        counts[name] = first if match["last"] is None else range(first, int(match["last"]) + 1)
    return counts


def _as_state_counts(flag: str, value: object) -> int | tuple[int, ...]:
    """A count, or several to try."""
    if not isinstance(value, Iterable) or isinstance(value, str | bytes):
        return as_whole_number(flag, value, 1, MAX_STATES)
    counts = [as_whole_number(flag, count, 1, MAX_STATES) for count in islice(value, MOST_COUNTS_TRIED + 1)]
    if not 1 <= len(counts) <= MOST_COUNTS_TRIED:
        raise BnemError(f"{flag} tries from 1 to {MOST_COUNTS_TRIED} counts, lowest first, as in Class=1..8.")
    return tuple(sorted(set(counts)))


class Sweep(NamedTuple):
    """A latent variable, and the counts of its states to try."""

    variable: str
    counts: tuple[int, ...]


class FitOptions(Options):
    """How parameters are learned. None means that the option was not given."""

    alpha: float | str | None = option(
        "A|auto", "Add A to every expected count (MAP EM).  [default: 0]", _as_alpha, parse=_parse_alpha
    )
    ess: float | None = number("N", "Spread N pseudo-cases evenly over each table.", high=MAX_PSEUDO_COUNT)
    prior_weight: float | None = number("N", "Take each given row to be worth N cases.", high=MAX_PSEUDO_COUNT)
    engine: str | None = choice(ENGINES, "Inference engine.  [default: auto]")
    plain: bool = switch("Take the textbook EM step and nothing else.")
    latent: tuple[str, ...] = labels("VAR", "Treat VAR as never observed. Repeatable.")
    states: dict[str, int | tuple[int, ...]] = mapping(
        "VAR=K",
        "Give a latent variable K states. With 1..8, the lowest BIC wins. Repeatable.",
        _as_state_counts,
        example='{"Class": 3}',
        pair=_pair_state_counts,
        python_help='Counts of states for latent variables, as in {"Class": 3}. Of a range, the lowest BIC wins.',
    )
    fixed: tuple[str, ...] = labels("VAR", "Keep the given numbers of VAR. Repeatable.")
    method: str | None = choice(("ipf", "lbfgs"), "For Markov fields.  [default: ipf]")
    tol: float | None = number(
        "T",
        "Converged below this gain per case.  [default: 1e-10; for a field, the largest gap in a moment, 1e-7]",
        high=_LARGEST_TOL,
    )
    max_iter: int = whole_number("N", "Most E-steps in a start.", low=1, default=10_000)
    time_limit: float | None = number("SECONDS", "Stop at this time, with the last complete iteration.")
    restarts: int | None = whole_number("N", "Starts in all.  [default: 1, or 10 with a latent variable]", low=1)
    seed: int = whole_number("N", "Seed for random numbers.  [default: 0]", default=0)
    update: bool = switch("Add DATA, a new batch, to the counts in MODEL.")
    fade: float | None = number("F", "With --update, first multiply the old counts by F.  [default: 1]", high=1)
    bootstrap: int | None = whole_number("B", "Add 95% intervals from B replicates. 200 is enough.", low=2)
    keep_replicates: bool = switch("Store the replicates, so that queries get intervals too.")

    def check_together(self) -> None:
        if self.alpha and self.ess:
            raise BnemError("--alpha and --ess are two ways to set the same prior. Pass one.")
        if self.fade is not None and not self.update:
            raise BnemError("--fade weighs the counts that --update starts from. Pass both, or neither.")
        if self.keep_replicates and not self.bootstrap:
            raise BnemError("--keep-replicates stores the replicates of --bootstrap. Add --bootstrap 200.")
        if self.update and (self.bootstrap or self.alpha == "auto"):
            other = "--bootstrap" if self.bootstrap else "--alpha auto"
            raise BnemError(
                f"{other} needs all the cases, and --update has only the new batch. Fit all the files instead."
            )
        if len(self.states) - len(self.state_counts) > 1:
            raise BnemError("--states takes a range for one variable only. Give each of the others one count.")
        if self.sweep and self.update:
            raise BnemError("A range of --states needs all the cases, and --update has only the new batch.")

    @property
    def state_counts(self) -> dict[str, int]:
        """The variables that --states gives a single count."""
        return {name: count for name, count in self.states.items() if isinstance(count, int)}

    @property
    def sweep(self) -> Sweep | None:
        """The variable that --states gives a range, if there is one."""
        for name, counts in self.states.items():
            if isinstance(counts, tuple):
                return Sweep(name, counts)
        return None

    def tolerance(self, kind: str) -> float:
        """--tol, whose default and meaning depend on the kind of model."""
        if self.tol is not None:
            return self.tol
        return DEFAULT_MOMENT_TOL if kind == "markov" else DEFAULT_TOL

    def require_kind(self, kind: str) -> None:
        """Refuse an option that was given, and means nothing to this kind of model."""
        defaults = vars(FitOptions())
        for name, value in vars(self).items():
            applies = name not in _ONLY_FOR or kind in _ONLY_FOR[name]
            if applies or value == defaults[name]:
                continue
            hint = _WAY_ROUND.get((kind, name), "")
            raise BnemError(f"{flag_name(name)} does not apply to a {kind} model. Leave it out. {hint}".rstrip())


# The machine.


class MachineOptions(Options):
    """How much of the machine a job may use."""

    jobs: int | None = whole_number("N", "Threads.  [default: all cores]", low=1)
    memory: int = option("SIZE", "Memory to work in.", as_bytes, f"{DEFAULT_MEMORY / 1e9:g}GB")

    @property
    def resources(self) -> Resources:
        """The threads and the bytes."""
        return Resources(self.jobs or cores(), self.memory)


# The output.

RESULT_FORMATS = ("yaml", "json")
ROW_FORMATS = ("csv", "tsv")
MODEL_FORMATS = (*RESULT_FORMATS, "bif", "xmlbif", "hugin", "oobn", "xdsl", "netica", "dot", "csv")


def _as_format(flag: str, value: object) -> str:
    if not isinstance(value, str) or value not in RESULT_FORMATS:
        raise refusal(flag, value, "yaml or json. Other formats go by the suffix")
    return str(value)


class OutputOptions(Options):
    """The form in which a result is written."""

    force: bool = switch("Replace -o even if that loses a hand-written model, updates or a converged fit.")
    raw: bool = switch("Put no apostrophe before CSV cells that a spreadsheet would run.")
    format: str | None = option(None, "By default, what the suffix of -o names.", _as_format, choices=RESULT_FORMATS)
