"""Workbooks of Excel and OpenDocument.

Calamine gives the cells' values. It does not say which cells are formulas, nor which are merged in OpenDocument, and
it makes room for the whole rectangle around a sheet's cells. So a `_Survey` of each sheet comes first.
"""

import io
import posixpath
import re
import struct
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from defusedxml import ElementTree
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from bnem.data.sources.base import EmptySource, Header, InMemorySource, match_headers
from bnem.data.sources.csv_source import header_row
from bnem.errors import BnemError, Notice, Place, counted, listing, quoted
from bnem.options import ReadOptions
from bnem.text import matcher_of

_WHOLE_BELOW = 1e16  # from here on, Python writes a float with an exponent
# A sheet is refused if the rectangle around its cells is both this large and this empty.
_LARGE_AREA = 5_000_000  # cells
_MOST_AREA_PER_CELL = 100

Cell = tuple[int, int]  # its row and column, from 0


@dataclass
class _Survey:
    """What a sheet's file shows and its values do not."""

    filled: int = 0  # the number of cells that hold something
    lowest: Cell = (0, 0)  # of those
    rightmost: Cell = (0, 0)
    unsaved: dict[int, list[int]] = field(default_factory=dict)  # by column, the rows of formulas that have no value
    merged: list[tuple[Cell, Cell]] | None = None  # the first and last cells of each range, unless calamine has them


def read_workbook(content: bytes, place: Place, wanted: Sequence[str], options: ReadOptions) -> InMemorySource:
    """The rows of the sheet that --sheet names, or else of the only one that can be meant."""
    sources = {}
    try:
        surveys = _surveys(content, place)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in _sheet_names(workbook, place, options.sheet):
            survey = surveys.get(name, _Survey())
            _refuse_far_cell(survey, name, place)
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=survey.merged is None)
            if sheet.start:
                sources[name] = _read_sheet(sheet, survey, place, wanted, options)
    except (CalamineError, ElementTree.ParseError, KeyError, ValueError, RuntimeError) as error:
        raise BnemError(
            f"this is no workbook that can be read ({error}). Remove any password, or save the sheet as CSV.", place
        ) from None
    if not sources:
        empty = "the workbook" if options.sheet is None else f"sheet {quoted(options.sheet)}"
        raise EmptySource(f"{empty} is empty, so there are no cases.", place)

    fitting = list(sources.values())
    if len(fitting) > 1:
        matcher = matcher_of(wanted)
        fitting = [source for source in fitting if len(match_headers(source.header.names, matcher)) > len(wanted) / 2]
    if len(fitting) != 1:
        raise BnemError(f"this workbook has the sheets {listing(map(quoted, sources))}. Choose with --sheet.", place)
    return fitting[0]


def _sheet_names(workbook: CalamineWorkbook, place: Place, choice: str | None) -> list[str]:
    """The sheet that is chosen by name or by number, or else all that are visible."""
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if choice is None:
        return visible
    named = matcher_of(sheet.name for sheet in sheets).find(choice)
    if named:
        return sorted(named)
    numbered = {str(number): name for number, name in enumerate(visible, start=1)}
    if choice in numbered:
        return [numbered[choice]]
    raise BnemError(f"--sheet {quoted(choice)} is none of its sheets: {listing(map(quoted, visible))}.", place)


def _is_too_empty(area: int, filled: int) -> bool:
    return area > max(_LARGE_AREA, _MOST_AREA_PER_CELL * filled)


def _refuse_far_cell(survey: _Survey, sheet: str, place: Place) -> None:
    """Refuse a sheet that would take gigabytes for the empty space around a stray cell."""
    area = (survey.lowest[0] + 1) * (survey.rightmost[1] + 1)
    if _is_too_empty(area, survey.filled):
        outermost = " and ".join(dict.fromkeys(map(_cell_name, [survey.lowest, survey.rightmost])))
        raise BnemError(
            f"sheet {quoted(sheet)} has only {counted(survey.filled, 'cell')}, but they reach as far as {outermost}. "
            "Delete what lies outside the table, even a space.",
            place,
        )


def _read_sheet(
    sheet: CalamineSheet, survey: _Survey, place: Place, wanted: Sequence[str], options: ReadOptions
) -> InMemorySource:
    """The rows below the header, of a sheet that is not empty. A line is a row's number in the sheet."""
    assert sheet.start is not None
    top, left = sheet.start  # of the cells in use, from 0
    rows = [[_sheet_text(value) for value in row] for row in sheet.to_python()]
    if options.columns:
        if len(options.columns) != sheet.width:
            raise BnemError(
                f"--columns has {len(options.columns)} names, but sheet {quoted(sheet.name)} has "
                f"{sheet.width} columns.",
                place,
            )
        header = Header(options.columns, place, typed=True)
        start = 0
    else:
        start = header_row(rows, wanted) + 1
        header = Header(rows[start - 1], place._replace(line=top + start), typed=True)

    # A cell that is merged down several rows shows its value in all of them, but only the first holds it.
    for (first, column), (last, _) in sheet.merged_cell_ranges if survey.merged is None else survey.merged:
        if start <= first - top < len(rows) and 0 <= column - left < sheet.width:
            for row in rows[first - top : last - top + 1]:
                row[column - left] = rows[first - top][column - left]

    doubts: dict[int | str, Notice] = {}
    for column, unsaved in survey.unsaved.items():
        cells = [(row, column) for row in unsaved if row >= top + start]
        if cells and 0 <= column - left < sheet.width:
            doubts[column - left] = _unsaved_formulas(cells, header.names[column - left], place)
    lines = range(top + start + 1, top + len(rows) + 1)
    return InMemorySource(header._replace(doubts=doubts), rows[start:], lines)


def _unsaved_formulas(cells: list[Cell], column: str, place: Place) -> Notice:
    return Notice(
        "unsaved-formula",
        f"column {column} has {counted(len(cells), 'formula')} that the workbook holds no result for, "
        f"from {_cell_name(cells[0])} on.",
        place=place._replace(line=cells[0][0] + 1),
        advice="Open the workbook in a spreadsheet, recalculate it and save it. Otherwise they are read as blank or 0.",
        column=column,
        stops=True,
    )


def _sheet_text(value: object) -> str:
    """A cell as a spreadsheet saves it in CSV, but with every digit, and with dates as 2024-12-31."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer() and abs(value) < _WHOLE_BELOW:
        return str(int(value))
    return str(value)


def _cell_name(cell: Cell) -> str:
    """A cell as a spreadsheet calls it: B7."""
    row, column = cell
    letters = ""
    while column >= 0:
        letters = chr(ord("A") + column % 26) + letters
        column = column // 26 - 1
    return f"{letters}{row + 1}"


def _column_number(letters: bytes) -> int:
    """The column that letters name, from 0."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1


def _surveys(content: bytes, place: Place) -> dict[str, _Survey]:
    """The survey of each sheet, by name. An .xlsb file has none."""
    if not content.startswith(b"PK"):
        return _survey_xls(content)
    archive = zipfile.ZipFile(io.BytesIO(content))
    if "xl/workbook.xml" in archive.namelist():
        return dict(_survey_excel(archive))
    if "content.xml" not in archive.namelist():
        return {}
    surveys = dict(_survey_open_document(archive))
    for name, survey in surveys.items():  # calamine loads all the sheets of such a file
        _refuse_far_cell(survey, name, place)
    return surveys


# Excel's XML. Its sheets are searched and not parsed, which would take longer than reading them.


_CELL_START = rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})([0-9]{1,7})"[^>]*+(?<!/)>'
_FILLED_CELL = re.compile(_CELL_START + rb"(?!\s*</)")
_ROW_NUMBER = re.compile(rb'<row [^>]*?\br="([0-9]{1,7})"')
_FORMULA_CELL = re.compile(
    _CELL_START + rb"\s*<(?:\w+:)?f\b[^>]*+>(?:[^<]*+</(?:\w+:)?f>)?\s*(?:<(?:\w+:)?(v|is)\b[^>]*+>([^<]*+))?"
)


def _survey_excel(archive: zipfile.ZipFile) -> Iterator[tuple[str, _Survey]]:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    paths = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")).lstrip("/") for link in links}
    uncalculated = any(own.get("fullCalcOnLoad") in ("1", "true") for own in book.iterfind("{*}calcPr"))
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        path = paths.get(_attributes(sheet).get("id"), "")
        if path in archive.namelist():
            yield sheet.get("name"), _survey_excel_sheet(archive.read(path), uncalculated)


def _survey_excel_sheet(xml: bytes, uncalculated: bool) -> _Survey:
    """`uncalculated` says that the workbook asks to be calculated when it is opened."""
    survey = _Survey() if _is_plainly_compact(xml) else _extent(xml)
    results: dict[int, dict[int, bytes | None]] = {}  # of the formulas, by column and row
    for formula in _FORMULA_CELL.finditer(xml) if b"f>" in xml else ():
        letters, row, holder, value = formula.groups()
        is_text = holder == b"is" or (holder and b't="str"' in formula[0])  # only a text may be empty
        results.setdefault(_column_number(letters), {})[int(row) - 1] = value if value or is_text else None
    for column, by_row in results.items():
        placeholders = uncalculated and set(by_row.values()) <= {b"0", b"", None}  # as XlsxWriter leaves
        survey.unsaved[column] = [row for row, value in by_row.items() if value is None or placeholders]
    return survey


def _is_plainly_compact(xml: bytes) -> bool:
    """Whether a quick look shows that no cell is far from the others, which spares a look at each."""
    last_row = _ROW_NUMBER.match(xml, xml.rfind(b"<row "))
    if last_row is None or re.search(rb' r="[A-Z]{3}', xml):
        return False
    columns = _column_number(b"ZZ" if re.search(rb' r="[A-Z]{2}', xml) else b"Z") + 1
    return not _is_too_empty(int(last_row[1]) * columns, xml.count(b"</c>"))


def _extent(xml: bytes) -> _Survey:
    """The number of cells that hold something, and the outermost of them."""
    cells = _FILLED_CELL.findall(xml)
    if not cells:
        return _Survey()
    last_rows = {_column_number(letters): int(row) - 1 for letters, row in dict(cells).items()}
    lowest = max((row, column) for column, row in last_rows.items())
    return _Survey(len(cells), lowest, rightmost=(last_rows[max(last_rows)], max(last_rows)))


def _attributes(element: Any) -> dict[str, str]:
    """An element's attributes, without their namespaces."""
    return {name.rpartition("}")[2]: value for name, value in element.attrib.items()}


# Excel 97's records, each of which has a type and a length. A library writes them in one run, and a spreadsheet, which
# may not, has calculated its formulas.


_XLS_START = b"\x09\x08\x10\x00\x00\x06\x05\x00"
_XLS_SHEET, _XLS_FORMULA, _XLS_END = 0x85, 0x06, 0x0A
_XLS_EMPTY_TEXT = b"\x03\0\0\0\0\0\xff\xff"  # as a formula's result, which xlwt leaves
_XLS_CALCULATE_ON_LOAD = 0b11  # among a formula's flags, which other libraries set beside a result of 0


def _survey_xls(content: bytes) -> dict[str, _Survey]:
    """The formulas of each sheet, if none in the whole workbook has more than a library's placeholder."""
    stream = content[content.find(_XLS_START) :]
    surveys: dict[str, _Survey] = {}
    for sheet in _xls_records(stream, 0, _XLS_SHEET, least=8):
        name = sheet[8:].decode("utf-16-le" if sheet[7] else "latin-1", "replace")
        survey = surveys[name] = _Survey()
        for formula in _xls_records(stream, int.from_bytes(sheet[:4], "little"), _XLS_FORMULA, least=16):
            row, column, _, result, flags = struct.unpack_from("<3H8sH", formula)
            if result != _XLS_EMPTY_TEXT and (any(result) or not flags & _XLS_CALCULATE_ON_LOAD):
                return {}
            survey.unsaved.setdefault(column, []).append(row)
    return surveys


def _xls_records(stream: bytes, start: int, wanted: int, least: int) -> Iterator[bytes]:
    """The content of each record of one type, of `least` bytes or more, in the part that begins at `start`."""
    kind = None
    while kind != _XLS_END and start + 4 <= len(stream):
        kind, length = struct.unpack_from("<2H", stream, start)
        start += 4 + length
        if kind == wanted and length >= least and start <= len(stream):
            yield stream[start - length : start]


# OpenDocument's XML, in which a row or a cell may stand for many that are alike.


_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def _survey_open_document(archive: zipfile.ZipFile) -> Iterator[tuple[str, _Survey]]:
    survey = _Survey(merged=[])
    row = 0
    for _, element in ElementTree.iterparse(archive.open("content.xml")):
        if element.tag == f"{_TABLE}table-row":
            repeats = int(element.get(f"{_TABLE}number-rows-repeated", 1))
            _survey_row(survey, element, row, repeats)
            row += repeats
            element.clear()
        elif element.tag == f"{_TABLE}table":
            yield element.get(f"{_TABLE}name"), survey
            survey = _Survey(merged=[])
            row = 0


def _survey_row(survey: _Survey, cells: Any, row: int, repeats: int) -> None:
    assert survey.merged is not None
    column = 0
    for cell in cells:
        attributes = _attributes(cell)
        width = int(attributes.get("number-columns-repeated", 1))
        if "value-type" in attributes:
            last = (row + repeats - 1, column + width - 1)
            survey.filled += repeats * width
            survey.lowest = max(survey.lowest, last)
            survey.rightmost = max(survey.rightmost, last, key=lambda cell: cell[1])
        elif "formula" in attributes and not len(cell):
            survey.unsaved.setdefault(column, []).append(row)
        if (height := int(attributes.get("number-rows-spanned", 1))) > 1:
            survey.merged.append(((row, column), (row + height - 1, column)))
        column += width
