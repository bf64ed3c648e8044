"""What a column is for, judged by its name and its values.

Identifiers, dates and free text label the rows and are no variables. As states they would copy private values into the
model, and refuse the next day's rows. A column of counts is no variable either: it weighs the rows.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum

import numpy as np

from bnem.data.checks import is_padded_code
from bnem.data.coders import MAX_FOUND_STATES
from bnem.data.state_order import meant_order
from bnem.data.survey import FEW_STATES, SurveyedColumn
from bnem.data.times import is_date
from bnem.errors import Notice, quoted
from bnem.text import folded, numeral


class Kind(Enum):
    """What a column holds. The value says it in a comment."""

    STATES = "states"
    NUMBERS = "numbers"
    EMPTY = "no values"
    IDENTIFIER = "looks like an identifier"
    DATE = "dates or times"
    TEXT = "looks like free text"
    TOO_MANY = "too many different values: an identifier or free text?"


def _words(pattern: str) -> re.Pattern[str]:
    """A pattern in which white space separates alternatives."""
    return re.compile("|".join(pattern.split()))


# Names of columns, in lower case and with _ between their words.
_PERSON = (
    "(patient|person|participant|respondent|customer|client|user|employee|student|pupil|member|donor|doctor|physician|"
    "nurse|teacher|author|owner|manager|agent|driver|player|contact|individual)"
)
_RECORD = "(u?subj(ect)?|ticket|invoice|account|case|record|row|obs|serial|passport|transaction|booking)"
_LABEL = "(id|no|nr|num|number|code|ref|key)"
_SURE_IDENTIFIER = _words(
    f"""(.*_)?({_PERSON}|{_RECORD}|pt|pat|cust|emp|hh|household|order|nhs|card|policy|claim)_?{_LABEL}
    (.*_)?({_PERSON}|first|last|full|given|family|middle|maiden|sur|fore|nick|vor|nach)_?name
    (.*_)?(ssn|mrn|iban|uuid|guid) hospital_(no|number) id idnum seqn row_?names? unnamed_0"""
)
_NUMBERED = _words(f"{_PERSON} {_RECORD} (child|study|fam|family|firm)id")
_TELEPHONE = _words(f"(.*_)?(phone|telephone|tel|mobile|cell|fax)(_?{_LABEL})?")
_MAYBE_PERSONAL = _words(
    f"{_PERSON} login who .+ed_(by|to) (.*_)?(name|nom|prenom|nome|nombre|apellidos?|naam|add?resse?|street)(_?[0-9])?"
)
_MAYBE_IDENTIFIER = _words(f"(.*_)?(id|key|ref|identifier|nr) [^_]+_no id_.* [psu]id {_MAYBE_PERSONAL.pattern}")
_CATEGORY = _words(
    """countr(y|ies) nation(ality)? origin destination state county region province district city (home)?town location
    station zip(code)? postcode postal fips diagnos[ie]s dx icd[0-9]* disease condition complaint symptom cause reason
    procedure treatment drug medication substance occupation job role title industry species breed variety language race
    ethnicity religion party category type class group department hospital school team course brand make mfr model
    product item"""
)
_AMOUNT = _words(
    """(.*_)?(age|dose|score|rank|size|length|distance|count)(_.*)? n_.*
    (.*_)?(amount|price|cost|income|salary|sales|revenue|gross|gdp|population)(_.*)?"""
)
_CODED = _words("(.*_)?(code|id|status|zip|zipcode|postcode|fips|icd(_?[0-9]+)?|diagnosis|dx|country|occupation)")
_REMARKS = _words("(.*_)?(notes?|comments?|remarks?|description|text|message|feedback|review)")
_DATE = _words("(.*_)?((birth|start|end)?date|dob|datetime|timestamp)(_of_.*|_?[0-9])? .+ed_(at|on)")
_TIME = _words(
    "(.*_)?(t|time|timepoint|visit|wave|round|step|period|session|occasion|hour|day|week|month|year)s?(_.*)?"
)
_FREQUENCY = _words("freq frequency")
_SURE_COUNT = _words("n freq frequency counts?")
_COUNT = _words(
    """(.*_)?(n|freq|frequency|counts?) (n|num|number|count)_.* f nn num number total cases people
    persons individuals respondents patients students applicants passengers observations anzahl effectif"""
)
_SHARE = _words("(.*_)?(percent|percentage|pct|prop|proportion|share)")

# Values.
_EMAIL = re.compile(r"[^\s@]@[\w-]+\.\w")
_PRIVATE = re.compile(
    r"""(?:[0-9]{1,3}\.){3}[0-9]{1,3} | (?:[0-9a-f]{0,4}:){5,7}[0-9a-f]{1,4}  # a computer's address
      | [0-9a-f]{8}(?:-?[0-9a-f]{4}){2,}[0-9a-f-]*                           # a UUID or a hash
      | [a-z]{2}[0-9]{2}\ ?[a-z]{0,4}[0-9 ]{10,}\w*                          # a bank account
      | @\w+ | https?://.*                                                   # a handle, or a page
      | [0-9]+\w?,?\ .*\b(?:road|rd|street|st|avenue|ave|lane)\b.*
    """,
    re.VERBOSE,
)
_DIALLED = re.compile(r"[a-z]{0,4}[0-9 ()+./x-]+[a-z]?")  # as numbers of telephones, cards and passports are written
_RANGE = re.compile(r"([0-9]+(?:\.[0-9]+)?)[-/]([0-9]+(?:\.[0-9]+)?)")
_SERIAL = re.compile(r"(\D*)([0-9]+)")
_PROPER_NAME = re.compile(r"(?:[^\W\d_][\w'.-]*,? ){1,3}[^\W\d_][\w'.-]*")
_TITLE_OR_INITIAL = re.compile(r"(?i:mr|mrs|ms|miss|dr|prof)\.? \w|[A-Z]\. [A-Z][a-z]+$|[A-Z][a-z]+,? [A-Z]\.$")
_GIVEN_NAME = _words(
    """aaron adam ahmed aisha alan alex ali alice amanda amy ana andrea andrew ann anna anne anthony barbara ben betty
    bob brian carl carlos carol charles chen chris christopher claire dan daniel dave david deborah diana donald
    dorothy edward elena elizabeth emily emma eric erin eva eve fatima frank fred gary george grace hannah hans harry
    heidi helen henry ian ivan jack james jan jane jason jean jennifer jessica jim joe john jorge jose joseph joshua
    juan judy julia karen kate kenneth kevin kim laura leo li liam linda lisa lucy luis marco margaret maria marie
    mark martin mary matthew mei mia michael michelle mike mohamed mohammed muhammad nancy nina noah olga oliver
    olivia omar oscar patricia paul pedro peter pierre priya rachel rahul raj richard robert rosa ruth ryan sam samuel
    sandra sara sarah sofia sophie stephen steve steven susan thomas tim tom victor wei william yuki zoe"""
)

_MOST = 0.8  # of a column's different values, so that a few slips hide nothing
_NEARLY_ALL = 0.95
_SHARE_OF_KNOWN_NAMES = 0.3
_A_HANDFUL = 5  # different values
_STEPS_OF_AN_AMOUNT = 8  # different whole numbers, if they are spread out
_ALWAYS_PLAUSIBLE_STATES = 30
_CELLS_PER_STATE = 10  # the least average, in a column with more states than that
_CELLS_PER_NAMED_STATE = 1.5  # likewise, in one that is named as a category is
_WORDS_OF_A_SENTENCE = 4
_DIGITS_OF_A_SERIAL = 3  # as in P001
_DIGITS_OF_A_CODE = 4  # as in AB-1023
_LETTERS_OF_A_TOKEN = 7  # as in x9fk2p7
_DIGITS_OF_A_LOCAL_NUMBER = 7
_DIGITS_OF_A_LONG_NUMBER = 9
_FEWEST_GROUPS = 50
_TOO_MANY_TIES_TO_MISS = 25  # expected by chance
_TELLING_TIES = 1.5  # as many as chance would put in a table of two by two


def kind_of(column: SurveyedColumn) -> Kind:
    """What the column holds, if the user has not said that it is a variable."""
    if not column.counts:
        return Kind.STATES if column.levels else Kind.EMPTY
    if _most(column, is_date) or (_is_named(column, _DATE) and len(column.counts) > FEW_STATES):
        return Kind.DATE
    if _is_identifier(column):
        counts_time = column.is_numeric and _is_named(column, _TIME) and _numbers_the_rows(column)
        return Kind.DATE if counts_time else Kind.IDENTIFIER
    if holds_numbers(column):
        return Kind.NUMBERS
    if _is_free_text(column):
        return Kind.TEXT
    cells_per_state = _CELLS_PER_NAMED_STATE if _names_a_category(column) else _CELLS_PER_STATE
    plausible = max(_ALWAYS_PLAUSIBLE_STATES, len(column.levels), column.counts.total() / cells_per_state)
    never_repeats = FEW_STATES < len(column.counts) == column.counts.total()
    return Kind.TOO_MANY if never_repeats or len(column.counts) > min(plausible, MAX_FOUND_STATES) else Kind.STATES


def holds_numbers(column: SurveyedColumn) -> bool:
    """Whether it holds amounts. Codes are none, and a few whole numbers are states unless they are spread out."""
    numbers = column.numeric_values
    if not column.is_numeric or len(numbers) < 2 or any(map(is_padded_code, numbers)):
        return False
    if len(numbers) == 2 and min(column.counts.values()) > FEW_STATES:  # such as a sex that was standardised
        return False
    if not column.is_whole:
        return not (_are_versions(column) or (_is_named(column, _CODED) and _names_a_category(column)))
    if _is_named(column, _CODED):
        return False
    is_wide = max(numbers.values()) - min(numbers.values()) > FEW_STATES
    has_steps = len(numbers) >= min(_STEPS_OF_AN_AMOUNT, column.counts.total() / 2)
    return len(numbers) > FEW_STATES or (is_wide and has_steps)


def _are_versions(column: SurveyedColumn) -> bool:
    """Whether a few numbers have 1.10 beside 1.1 or 1.9."""
    texts = set(column.head.texts) if len(column.counts) <= FEW_STATES else set()
    return any(text.endswith(".10") and {text[:-1], text[:-2] + "9"} & texts for text in texts)


def _name(column: SurveyedColumn) -> str:
    """The column's name as patient_id, whether it is PatientID or "Patient id"."""
    return "_".join(re.findall(r"[^\W_]+", folded(re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name))))


def _is_named(column: SurveyedColumn, pattern: re.Pattern[str]) -> bool:
    return bool(pattern.fullmatch(_name(column)))


def _names_a_category(column: SurveyedColumn) -> bool:
    """Whether it is named as birth_country and diagnosis_code are, and not as class_teacher is."""
    subject = re.sub(f"(_?[0-9]+|_({_LABEL}|name|label|description|of_.*))+$", "", _name(column))
    return bool(_CATEGORY.fullmatch(subject.rpartition("_")[2]))


def _most(column: SurveyedColumn, test: Callable[[str], object]) -> bool:
    """Whether most of the column's different values pass a test."""
    failures = (value for value in column.counts if not test(value))
    allowed = len(column.counts) - math.ceil(_MOST * len(column.counts))
    return next(itertools.islice(failures, allowed, None), None) is None


# Identifiers.


def _is_identifier(column: SurveyedColumn) -> bool:
    if _is_named(column, _SURE_IDENTIFIER) or _are_private(column):
        return True
    if _names_a_category(column) or (column.is_numeric and not column.is_whole):
        return False
    if _is_named(column, _NUMBERED) and column.counts["0"] > column.counts.total() / 4:  # such as visits to a doctor
        return False
    distinct = len(column.counts)
    may_be_names = _is_named(column, _MAYBE_PERSONAL) and not column.is_numeric and not meant_order(column.counts)
    most_states = _A_HANDFUL if may_be_names else FEW_STATES
    if _is_named(column, _MAYBE_IDENTIFIER) and (distinct > most_states or 1 < distinct == column.counts.total()):
        return True
    if _is_named(column, _NUMBERED) and distinct > _A_HANDFUL and _most(column, _is_number_or_initials):
        return True
    if not column.is_numeric or any(map(is_padded_code, column.counts)):
        return _are_names(column) or (distinct > FEW_STATES and _are_codes(column))
    if _is_named(column, _AMOUNT):
        return False
    return _are_long_numbers(column) or _numbers_the_rows(column) or _numbers_the_groups(column)


def _are_private(column: SurveyedColumn) -> bool:
    """Whether the values have the shape of an address or of a person's number, however few they are."""
    if any(map(_EMAIL.search, column.counts)):
        return True
    is_amount = column.with_separators() or (column.is_numeric and not any(map(is_padded_code, column.counts)))
    if is_amount and not (_is_named(column, _TELEPHONE) and (column.is_whole or not column.is_numeric)):
        return False
    return _most(column, _is_private) and not _are_ranges(column)


def _is_private(value: str) -> bool:
    is_dialled = _DIALLED.fullmatch(value.lower()) and _digits(value) >= _DIGITS_OF_A_LOCAL_NUMBER
    return bool(is_dialled or _PRIVATE.fullmatch(value.lower()))


def _are_ranges(column: SurveyedColumn) -> bool:
    """Whether values such as 100-1000 follow one another, as those such as 555-1234 do not."""
    matches = (_RANGE.fullmatch(value.replace(" ", "")) for value in column.counts)
    ends = np.ravel(sorted((float(match[1]), float(match[2])) for match in matches if match))
    return len(ends) >= len(column.counts) and bool((np.diff(ends) >= 0).all())


def _digits(value: str) -> int:
    return sum(map(str.isdigit, value))


def _is_number_or_initials(value: str) -> bool:
    return bool(_digits(value) or re.fullmatch("[A-Z]{1,3}", value))


def _are_long_numbers(column: SurveyedColumn) -> bool:
    """Whether they are too long to be of one length, or to repeat, as amounts would; and not round as those are."""
    lengths = {len(value) for value in column.numeric_values}
    if 2 * len(column.counts) > column.counts.total():
        are_long = len(lengths) == 1 and min(lengths) >= _DIGITS_OF_A_LONG_NUMBER
    else:
        are_long = min(lengths) >= (_DIGITS_OF_A_LOCAL_NUMBER if len(lengths) == 1 else _DIGITS_OF_A_LONG_NUMBER + 1)
    return are_long and _most(column, str.isdigit) and not _most(column, lambda value: value.endswith("00"))


def _numbers_the_groups(column: SurveyedColumn) -> bool:
    """Whether many whole numbers count up from 1, or from a long number, with a few rows at each."""
    if len(column.counts) < _FEWEST_GROUPS or _is_named(column, _TIME):
        return False
    numbers = _first_numbers(column)
    starts_a_count = len(numbers) > 1 and (numbers[0] in (0, 1) or numbers[0] >= 10**_DIGITS_OF_A_CODE)
    return bool(starts_a_count and np.isin(np.diff(numbers), (0, 1)).all())


def _first_numbers(column: SurveyedColumn) -> list[float]:
    return [float(number) for text in column.head.cells() if (number := numeral(text))]


def _numbers_the_rows(column: SurveyedColumn) -> bool:
    """Whether its whole numbers never repeat, though they lie so close that amounts would."""
    if len(column.counts) <= FEW_STATES or max(column.counts.values()) > column.files:
        return False
    numbers = _first_numbers(column)
    if len(set(numbers)) < max(len(numbers), FEW_STATES):
        return False
    span = max(numbers) - min(numbers) + 1
    return (min(numbers) in (0, 1) and span == len(numbers)) or len(numbers) ** 2 / (2 * span) >= _TOO_MANY_TIES_TO_MISS


def _are_names(column: SurveyedColumn) -> bool:
    """Whether the values are people's names."""
    if sum(map(_has_a_given_name, column.counts)) >= max(2, _SHARE_OF_KNOWN_NAMES * len(column.counts)):
        return True
    is_proper = _most(column, lambda value: (value.istitle() or value.isupper()) and _PROPER_NAME.fullmatch(value))
    return is_proper and len(column.counts) > (3 if _is_named(column, _MAYBE_PERSONAL) else FEW_STATES)


def _has_a_given_name(value: str) -> bool:
    parts = re.findall(r"[^\W_]+", value.lower())
    is_place_or_acronym = value.lower().startswith(("san ", "st ", "st. ")) or (value.isupper() and len(parts) == 1)
    if is_place_or_acronym or len(parts) > _WORDS_OF_A_SENTENCE:
        return False
    return bool(_TITLE_OR_INITIAL.match(value) or any(map(_GIVEN_NAME.fullmatch, parts)))


def _are_codes(column: SurveyedColumn) -> bool:
    """Whether the values are serial numbers behind one prefix, or mixtures of letters and digits."""
    serials = [match for value in column.counts if (match := _SERIAL.fullmatch(value))]
    if len(serials) >= _MOST * len(column.counts) and len({match[1] for match in serials}) == 1:
        digits = max(len(match[2]) for match in serials)
        return digits >= _DIGITS_OF_A_SERIAL or len(serials) > _ALWAYS_PLAUSIBLE_STATES
    are_ranges = meant_order(column.counts) and not _most(column, re.compile(r"\b0[0-9]{2}").search)  # unlike 01-001
    if are_ranges or column.with_separators():
        return False
    return _most(column, lambda value: " " not in value and _is_code(value))


def _is_code(value: str) -> bool:
    changes = len(re.findall("[0-9][A-Za-z]|[A-Za-z](?=[0-9])", value))
    return _digits(value) >= _DIGITS_OF_A_CODE or (changes >= 2 and len(value) >= _LETTERS_OF_A_TOKEN)


def _is_free_text(column: SurveyedColumn) -> bool:
    """Whether many of the values are sentences. Those of a questionnaire are few and repeat, and are states."""
    sentences = [value for value in column.counts if len(value.split()) >= _WORDS_OF_A_SENTENCE]
    if _names_a_category(column):
        return False
    if not _is_named(column, _REMARKS):
        if len(sentences) <= _ALWAYS_PLAUSIBLE_STATES:
            sentences = [value for value in sentences if column.counts[value] == 1]
        return len(sentences) > max(2, len(column.counts) / 3)
    return bool(sentences) and meant_order(column.counts) is None


# What the columns show together. These look at the first rows only.


def repeated_ids(kinds: Mapping[SurveyedColumn, Kind]) -> Iterator[Notice]:
    """A warning for the first id that has several rows, each at a time of its own."""
    times = [column for column, kind in kinds.items() if kind is Kind.DATE or _is_named(column, _TIME)]
    ids = [column for column, kind in kinds.items() if kind is Kind.IDENTIFIER and column not in times]
    for subject, time in itertools.product(ids, times):
        rows = len(subject.head.which)
        if rows != len(time.head.which) or not 0 < 2 * _different([subject]) <= rows:
            continue
        if _different([subject, time]) >= _NEARLY_ALL * rows:
            message = f"{subject.name} repeats beside {time.name}, but each row is taken as a separate case."
            keys = f"sequence: {{id: {quoted(subject.name)}, time: {quoted(time.name)}}}"
            advice = f"To use the other rows of the same {subject.name}, write a model with `{keys}`."
            yield Notice("repeated-id", message, place=subject.place, advice=advice, column=subject.name)
            return


def count_columns(kinds: Mapping[SurveyedColumn, Kind]) -> Iterator[Notice]:
    """A doubt for a column that says how many cases each row stands for, as in a contingency table."""
    variables = [column for column, kind in kinds.items() if kind in (Kind.STATES, Kind.NUMBERS)]
    for column in variables:
        if not (_is_named(column, _COUNT) and column.is_whole and min(column.numeric_values.values()) >= 0):
            continue
        others = [other for other in variables if other is not column and not _is_named(other, _SHARE)]
        if _lists_each_cell_once(column, others, kinds):
            message = (
                f"{column.name} seems to count the cases of each row, since no two rows agree in the other columns."
            )
            advice = f"If it does, pass --weight {quoted(column.name)}. If it is a variable, name it in --only."
            yield Notice("count-column", message, None, column.place, advice, column.name, stops=True)
            return


def _lists_each_cell_once(
    count: SurveyedColumn, factors: Sequence[SurveyedColumn], kinds: Mapping[SurveyedColumn, Kind]
) -> bool:
    """Whether no two rows agree in all the `factors`, and it is not by chance."""
    rows = len(count.head.which)
    factors = [factor for factor in factors if len(factor.head.which) == rows]
    if not factors or len(count.counts) < 2 or _different(factors) < rows:
        return False
    is_histogram = len(factors) == 1 and factors[0].is_whole and _is_named(count, _FREQUENCY)
    if not is_histogram and any(kinds[own] is Kind.NUMBERS and 2 * _different([own]) > rows for own in factors):
        return False  # a measurement tells the rows apart
    agreeing = math.prod(float(np.sum((factor.head.uses() / rows) ** 2)) for factor in factors)
    is_mostly_one = count.counts.most_common(1)[0][0] == "1" and "0" not in count.counts  # as in a sparse table
    expected_ties = math.comb(rows, 2) * agreeing
    return (expected_ties >= 1 or is_mostly_one) if _is_named(count, _SURE_COUNT) else expected_ties >= _TELLING_TIES


def _different(columns: Sequence[SurveyedColumn]) -> int:
    """How many of the first rows differ in these columns."""
    return len(set(zip(*(column.head.which.tolist() for column in columns))))
