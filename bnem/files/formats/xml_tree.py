"""XML as a small tree with line numbers. Entities and external references are refused, never resolved."""

import io
import re
from dataclasses import dataclass, field
from typing import Any
from xml.sax import SAXParseException, handler

from defusedxml import DefusedXmlException
from defusedxml.expatreader import create_parser

from bnem.files.formats.network import FormatError


@dataclass
class Element:
    tag: str  # in lower case, as are the names of attributes
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.parts).strip()

    def all(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def one(self, tag: str) -> "Element":
        if len(found := self.all(tag)) != 1:
            raise FormatError(self.line, f"<{self.tag}> must hold one <{tag}>, but holds {len(found)}.")
        return found[0]


class _Builder(handler.ContentHandler):
    def __init__(self) -> None:
        super().__init__()
        self.open = [Element("the file", {}, 1)]

    def setDocumentLocator(self, locator: Any) -> None:
        self.locator = locator

    def startElement(self, name: str, attrs: Any) -> None:
        element = Element(
            name.lower(), {key.lower(): value for key, value in attrs.items()}, self.locator.getLineNumber()
        )
        self.open[-1].children.append(element)
        self.open.append(element)
        if len(self.open) > 64:
            raise FormatError(element.line, "the nesting is deeper than the limit of 64 levels.")

    def endElement(self, name: str) -> None:
        self.open.pop()

    def characters(self, content: str) -> None:
        self.open[-1].parts.append(content)


def parse_xml(data: bytes) -> Element:
    builder, parser = _Builder(), create_parser()
    parser.setContentHandler(builder)
    try:
        parser.parse(io.BytesIO(data))
    except SAXParseException as error:
        raise FormatError(error.getLineNumber() or 1, f"this is not well-formed XML: {error.getMessage()}.") from None
    except DefusedXmlException:
        raise FormatError(
            parser.getLineNumber(), "this XML uses an entity or an external file. Remove its DOCTYPE."
        ) from None
    except (LookupError, ValueError) as error:
        raise FormatError(1, f"this XML cannot be decoded: {error}. Save it as UTF-8.") from None
    return builder.open[0]


def xml_safe(text: str) -> str:
    """Without what XML cannot hold, and without the outer white space that readers strip."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ufffe\uffff]", "_", text.strip()) or "_"
