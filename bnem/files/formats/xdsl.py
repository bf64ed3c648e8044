"""GeNIe's XDSL."""

import re
from collections.abc import Iterator

from bnem.errors import quoted
from bnem.files.formats.export import identifier, numbers_text
from bnem.files.formats.network import Definition, FormatError, Node, Numbers, Parsed, floats, not_a_chance_node
from bnem.files.formats.xml_tree import Element, parse_xml
from bnem.model.base import MAX_TABLE_CELLS
from bnem.model.bayesian import BayesianNetwork

spell_name = spell_state = identifier
_LAST_AGRUM_CHECKED = (3, 3)


def parse(data: bytes) -> Parsed:
    smile = parse_xml(data).one("smile")
    for dynamic in smile.all("dynamic"):
        raise FormatError(dynamic.line, "this is a dynamic network. Unroll it in GeNIe first.")
    parsed = Parsed(smile.attributes.get("id"))
    for element in smile.one("nodes").children:
        name = element.attributes.get("id", "")
        if element.tag not in ("cpt", "deterministic"):
            raise not_a_chance_node(element.line, name, element.tag)
        states = [state.attributes.get("id", "") for state in element.all("state")]
        parents = [parent for listed in element.all("parents") for parent in listed.text.split()]
        tables = [Numbers(floats(table.text.split(), table.line), table.line) for table in element.all("probabilities")]
        tables += [_certain(outcomes, states) for outcomes in element.all("resultingstates")]
        parsed.nodes.append(Node(name, states, element.line))
        if len(parents) > 1 and _first_parent_fastest(smile):
            parents.reverse()
        parsed.definitions.append(Definition(name, parents, element.line, tables))
    return parsed


def _first_parent_fastest(smile: Element) -> bool:
    """GeNIe and pgmpy vary the last parent fastest. aGrUM varies the first, and signs its files."""
    for genie in (genie for extensions in smile.all("extensions") for genie in extensions.all("genie")):
        if match := re.match(r"aGrUM ([0-9]{1,4})\.([0-9]{1,4})", genie.attributes.get("app", "")):
            if (int(match[1]), int(match[2])) <= _LAST_AGRUM_CHECKED:
                return True
            raise FormatError(genie.line, f"{match[0]} may order a table's parents either way. Save it as .bifxml.")
    return False


def _certain(element: Element, states: list[str]) -> Numbers:
    outcomes = element.text.split()
    if len(outcomes) * len(states) > MAX_TABLE_CELLS:
        raise FormatError(element.line, f"this table is past the limit of {MAX_TABLE_CELLS:,} cells.")
    for outcome in sorted(set(outcomes) - set(states)):
        raise FormatError(element.line, f"the result {quoted(outcome)} is not one of the node's states.")
    return Numbers([float(state == outcome) for outcome in outcomes for state in states], element.line)


def write(network: BayesianNetwork) -> Iterator[str]:
    yield (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<smile version="1.0" id="{network.name}" '
        'numsamples="10000">\n<nodes>\n'
    )
    order = network.parents_first()  # GeNIe needs a parent before its children
    for name in order:
        variable = network.variables[name]
        states = "".join(f'  <state id="{state}" />\n' for state in variable.states)
        parents = f"  <parents>{' '.join(variable.parents)}</parents>\n" if variable.parents else ""
        table = numbers_text(network.tables[name].p)
        yield f'<cpt id="{name}">\n{states}{parents}  <probabilities>{table}</probabilities>\n</cpt>\n'
    yield f'</nodes>\n<extensions>\n<genie version="1.0" name="{network.name}">\n'
    for index, name in enumerate(order):
        left, top = 20 + 140 * (index % 8), 20 + 90 * (index // 8)
        yield (
            f'<node id="{name}"><name>{name}</name><interior color="e5f6f7" /><outline color="000080" />'
            f'<font color="000000" name="Arial" size="8" /><position>{left} {top} {left + 100} '
            f"{top + 50}</position></node>\n"
        )
    yield "</genie>\n</extensions>\n</smile>\n"
