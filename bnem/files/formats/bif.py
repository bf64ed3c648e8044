"""BIF, as written by JavaBayes, bnlearn, pgmpy, aGrUM and BNT."""

import re
from collections.abc import Iterator

from bnem.errors import quoted
from bnem.files.formats.export import identifier, numbers_text
from bnem.files.formats.network import Definition, FormatError, Node, Numbers, Parsed, floats, not_a_chance_node
from bnem.files.formats.tokens import Tokens
from bnem.model.bayesian import BayesianNetwork

_KEYWORDS = ("network", "variable", "probability", "property", "type", "discrete", "default", "table")


def parse(text: str) -> Parsed:
    tokens, parsed = Tokens(text, r"//[^\n]*|/\*.*?(?:\*/|\Z)", "{}(),;|"), Parsed()
    while tokens.next.kind != "end":
        keyword = tokens.take("word")
        if keyword.text == "network":
            parsed.name = " ".join(tokens.names_until("{"))
            tokens.skip_past("}")
        elif keyword.text == "variable":
            parsed.nodes.append(_variable(tokens, keyword.line))
        elif keyword.text == "probability":
            parsed.definitions.append(_probability(tokens, keyword.line))
        else:
            raise FormatError(
                keyword.line, f"expected network, variable or probability, but found {quoted(keyword.text)}."
            )
    return parsed


def _variable(tokens: Tokens, line: int) -> Node:
    node = Node(" ".join(tokens.names_until("{")), [], line)
    while not tokens.skip("}"):
        if tokens.take("word").text == "type":
            kind = "".join(tokens.names_until("{"))
            if not (match := re.fullmatch(r"discrete\[([0-9]{1,9})\]", kind)):
                raise not_a_chance_node(line, node.name, kind.partition("[")[0])
            node.states = _states(tokens, "}", int(match[1]))
            if len(node.states) != int(match[1]):
                raise FormatError(line, f"{node.name} announces {match[1]} states, but lists {len(node.states)}.")
            tokens.skip(";")
        else:
            tokens.skip_past(";")
    return node


def _states(tokens: Tokens, end: str, count: int) -> list[str]:
    """Separated by spaces, or by commas, and then a state may hold spaces and brackets, as in `[0-5)`."""
    groups: list[list[str]] = [[]]
    while not (tokens.next.kind == end and (end == "}" or _is_closed(groups[-1]))):
        token = tokens.take("word", "text", ",", "(", ")", end)
        if token.kind == ",":
            groups.append([])
        else:
            groups[-1].append(token.text)
    tokens.take()
    if len(groups) == count:
        return [re.sub(r"(?<=\() | (?=[()])", "", " ".join(group)) if len(group) != 1 else group[0] for group in groups]
    return [word for group in groups for word in group]


def _is_closed(words: list[str]) -> bool:
    text = "".join(words)
    return text.count("(") + text.count("[") <= text.count(")") + text.count("]")


def _probability(tokens: Tokens, line: int) -> Definition:
    tokens.take("(")
    item = Definition(tokens.name(), tokens.names_until(")", ignore=",|"), line, child_slowest=True)
    tokens.take("{")
    while not tokens.skip("}"):
        start = tokens.take("word", "(")
        if start.text == "property":
            tokens.skip_past(";")
            continue
        if start.text not in ("(", "table", "default"):
            raise FormatError(start.line, f"expected a row, table or default, but found {quoted(start.text)}.")
        given = _states(tokens, ")", len(item.parents)) if start.text == "(" else None
        numbers = Numbers(floats(tokens.names_until(";", ignore=","), start.line), start.line, given)
        if start.text == "default":
            item.default = numbers
        else:
            item.numbers.append(numbers)
    return item


def spell_name(text: str) -> str:
    return identifier(text, _KEYWORDS)


def spell_state(text: str) -> str:
    return text if re.fullmatch(r"0|[1-9][0-9]{0,8}", text) else spell_name(text)


def write(network: BayesianNetwork) -> Iterator[str]:
    yield f"network {network.name} {{\n}}\n"
    for name, variable in network.variables.items():
        yield (
            f"variable {name} {{\n  type discrete [ {len(variable.states)} ] {{ {', '.join(variable.states)} }};\n}}\n"
        )
    for name, variable in network.variables.items():
        yield (
            f"probability ( {name} | {', '.join(variable.parents)} ) {{\n"
            if variable.parents
            else f"probability ( {name} ) {{\n"
        )
        for given, row in zip(network.combinations(variable.parents), network.tables[name].p):
            yield f"  {'(' + ', '.join(given) + ')' if given else 'table'} {numbers_text(row, ', ')};\n"
        yield "}\n"
