"""--unknown add: a first pass over the data, which finds the values that are no states yet."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from bnem.data.checks import sentinel_notice, similar_states, two_spellings
from bnem.data.coders import MAX_FOUND_STATES, how_to_add, spellings
from bnem.data.matching import look_alikes, sorted_states
from bnem.data.reading import Encoder, open_matched, stream_rows
from bnem.data.sentinels import sentinel_states
from bnem.data.stray_rows import names_a_total
from bnem.errors import BnemError, Notice, Place, Problems, quoted
from bnem.model.base import Model
from bnem.model.widening import objection_to_new_state
from bnem.options import ReadOptions
from bnem.text import Matcher, state_name, trimmed, unguarded
from bnem.variable import Variable


def find_new_states(
    model: Model, of_rows: Model, data: Sequence[object], options: ReadOptions, threads: int
) -> tuple[dict[str, tuple[str, ...]], list[Notice]]:
    """By variable, the states to add; and the doubts about them. `of_rows` is the model that one row is read by."""
    # Whatever else is wrong is reported when the data is read for its cases.
    encoder = Encoder(of_rows, replace(options, unknown="missing"), Problems(keep_going=True))
    encoder.tally.most_examples = MAX_FOUND_STATES + 1
    with ExitStack() as stack:
        sources, _ = open_matched(of_rows, data, options, Problems(), stack)
        for _ in stream_rows(sources, encoder, threads):
            pass
    added = {}
    notices: list[Notice] = []
    for name, texts in encoder.tally.unknown_examples.items():
        variable = of_rows.variables[name]
        if variable.continuous or variable.bins or not (places := _first_places(variable, texts)):
            continue
        state, place = next(iter(places.items()))
        found = f"column {variable.header} has {quoted(state)}"
        if objection_to_new_state(model, name):
            raise BnemError(f"{found}, which is no state.\n{how_to_add(model, name)}", place, column=variable.header)
        if len(texts) > MAX_FOUND_STATES:
            message = f"{found}, and over {MAX_FOUND_STATES:,} other values that are no states. Check the column."
            raise BnemError(message, place, column=variable.header)
        added[name] = sorted_states(places)
        notices += [replace(own, column=variable.header, stops=True) for own in _doubts(variable, places)]
    return added, notices


def _first_places(variable: Variable, texts: Mapping[str, Place]) -> dict[str, Place]:
    """Where each new state first stands. As among declared states, case does not matter, and a|b is either of two."""
    known = Matcher(spellings(variable), numeric=True)
    places: dict[str, Place] = {}
    for text, place in texts.items():
        for part in unguarded(trimmed(text)).split("|"):
            state = state_name(trimmed(part), decimal_comma=False)
            if state and not known.find(state) and not look_alikes([*places, state]):
                places.setdefault(state, place)
    return places


def _doubts(variable: Variable, places: Mapping[str, Place]) -> Iterator[Notice]:
    """About new states that seem to be a code for a blank, another spelling of a state, or the label of a total."""
    counts = dict.fromkeys([*variable.states, *places], 1)
    for state in sentinel_states(counts):
        if state in places:
            yield sentinel_notice(variable.name, state, None, places[state])
    pair = similar_states(counts)
    if pair and (new := [state for state in pair if state in places]):
        yield replace(two_spellings(variable.name, pair, counts)[1], place=places[new[-1]])
    for state in filter(names_a_total, places):
        message = f"{variable.name} has {quoted(state)}, which may be the label of a row of totals."
        yield Notice("stray-row", message, variable.name, places[state], "If it is one, remove the row.")
