"""XML as a small tree with line numbers. Entities and external references are refused, never resolved."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.sax import SAXParseException, handler
from xml.sax.saxutils import escape
from xml.sax.xmlreader import AttributesImpl, Locator

from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from bnem.arrays import Floats
from bnem.errors import BnemError
from bnem.formats.parsed import NOWHERE, Entries, Span, floats
from bnem.formats.spelling import Edit, numbers_text, renumbered

# Spans count bytes, since a file's encoding may be any in which digits are ASCII.
SPAN_ENCODING = "latin-1"
_MAX_DEPTH = 64
_TAG = re.compile(rb"""<(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")


@dataclass
class Element:
    """An XML element, with the line on which it starts."""

    tag: str  # in lower case, as are the names of attributes
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)  # of its text, as the parser delivers them
    span: Span = NOWHERE  # in bytes, with its tags
    inner: Span = NOWHERE  # between its tags

    @property
    def text(self) -> str:
        """The element's own text, without outer white space."""
        return "".join(self.parts).strip()

    def all(self, *tags: str) -> list["Element"]:
        """The children that have one of these tags."""
        return [child for child in self.children if child.tag in tags]

    def words(self, tag: str) -> list[str]:
        """The words in the children that have this tag."""
        return [word for child in self.all(tag) for word in child.text.split()]

    def after_children(self) -> Span:
        """The place for one more child."""
        return Span.at(self.children[-1].span.end if self.children else self.inner.end)

    def entries(self) -> Entries:
        """The values of the table that is the element's text."""
        return Entries(floats(self.text.split(), self.line), self.line, span=self.inner)

    def one(self, tag: str) -> "Element":
        """The child with this tag, of which there must be exactly one."""
        found = self.all(tag)
        if len(found) != 1:
            raise BnemError(f"<{self.tag}> must hold one <{tag}>, but holds {len(found)}.", line=self.line)
        return found[0]


class _Parser(DefusedExpatParser):
    """A parser that tells where it is."""

    def offset(self) -> int:
        """The byte at which the current tag starts."""
        return int(self._parser.CurrentByteIndex)


class _Builder(handler.ContentHandler):
    """A handler that builds the tree from the parser's events."""

    def __init__(self, parser: _Parser, data: bytes) -> None:
        super().__init__()
        self.parser = parser
        self.data = data
        self.open = [Element("the file", {}, 1)]  # the elements that have not ended, outermost first

    def setDocumentLocator(self, locator: Locator) -> None:
        self.locator = locator

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        attributes = {key.lower(): value for key, value in attrs.items()}
        element = Element(name.lower(), attributes, self.locator.getLineNumber() or 1)
        element.span = self._tag_here()
        self.open[-1].children.append(element)
        self.open.append(element)
        if len(self.open) > _MAX_DEPTH:
            raise BnemError(f"the nesting is deeper than the limit of {_MAX_DEPTH} levels.", line=element.line)

    def endElement(self, name: str) -> None:
        element = self.open.pop()
        start_tag = element.span
        if not self.data.endswith(b"/>", *start_tag):
            end_tag = self._tag_here()
            element.inner = Span(start_tag.end, end_tag.start)
            element.span = Span(start_tag.start, end_tag.end)

    def _tag_here(self) -> Span:
        tag = _TAG.match(self.data, self.parser.offset())
        return Span(*tag.span()) if tag else NOWHERE  # as in UTF-16, which is never edited

    def characters(self, content: str) -> None:
        self.open[-1].parts.append(content)


def parse_xml(data: bytes) -> Element:
    """An element that stands for the file, whose child is the document's root."""
    parser = _Parser()
    builder = _Builder(parser, data)
    parser.setContentHandler(builder)
    try:
        parser.parse(io.BytesIO(data))
    except SAXParseException as error:
        raise BnemError(
            f"this is not well-formed XML: {error.getMessage()}.", line=error.getLineNumber() or 1
        ) from None
    except DefusedXmlException:
        raise BnemError(
            "this XML uses an entity or an external file. Remove its DOCTYPE.", line=parser.getLineNumber()
        ) from None
    except (LookupError, ValueError) as error:
        raise BnemError(f"this XML cannot be decoded: {error}. Save it as UTF-8.", line=1) from None
    return builder.open[0]


def renumbered_element(text: str, inner: Span, values: Floats) -> Iterator[Edit]:
    """Edits that put the values in an element. Content that is more than plain numbers is replaced whole."""
    content = text[inner.start : inner.end]
    if content.isascii() and "&" not in content and "<![" not in content and "<?" not in content:
        yield from renumbered(text, inner, values, comment=r"<!--.*?-->")
    else:
        yield Edit(inner, numbers_text(values))


def xml_text(text: str) -> str:
    """Free text as an element's content."""
    return escape(re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", " ", text))
