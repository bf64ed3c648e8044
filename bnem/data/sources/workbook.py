"""A sheet of an Excel or OpenDocument workbook as a source."""

from collections.abc import Sequence
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from bnem.data.columns import Header, match_headers
from bnem.data.options import ReadOptions
from bnem.data.sources.base import HeldSource
from bnem.data.sources.layout import header_row
from bnem.data.text import matcher_of
from bnem.errors import BnemError, Place, listing, quoted

_WHOLE_BELOW = 1e16  # from here on, Python writes a float with an exponent


def read_workbook(file: IO[bytes], place: Place, wanted: Sequence[str], options: ReadOptions) -> HeldSource:
    """The sheet that --sheet names, or else the only one that can be meant."""
    try:
        workbook = CalamineWorkbook.from_filelike(file)
        sheets = {name: workbook.get_sheet_by_name(name) for name in _sheet_names(workbook, place, options.sheet)}
    except CalamineError as error:
        raise BnemError(
            f"this is no workbook that can be read ({error}). Remove any password, or save the sheet as CSV.", place
        ) from None
    sources = {name: _read_sheet(sheet, place, wanted, options) for name, sheet in sheets.items() if sheet.start}
    if not sources:
        empty = "the workbook" if options.sheet is None else f"sheet {quoted(options.sheet)}"
        raise BnemError(f"{empty} is empty, so there are no cases.", place)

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


def _read_sheet(sheet: CalamineSheet, place: Place, wanted: Sequence[str], options: ReadOptions) -> HeldSource:
    """The rows below the header, of a sheet that is not empty. A line is a row's number in the sheet."""
    assert sheet.start is not None
    top, left = sheet.start  # of the cells in use, from 0
    rows = [[_text(value) for value in row] for row in sheet.to_python()]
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
    for (first, column), (last, _) in sheet.merged_cell_ranges or []:
        if start <= first - top < len(rows) and 0 <= column - left < sheet.width:
            for row in rows[first - top : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return HeldSource(header, rows[start:], lines=range(top + start + 1, top + len(rows) + 1))


def _text(value: object) -> str:
    """A cell as a spreadsheet saves it in CSV, but with every digit, and with dates as 2024-12-31."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer() and abs(value) < _WHOLE_BELOW:
        return str(int(value))
    return str(value)
