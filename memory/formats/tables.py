"""Tables as people save them (CSV, TSV and xlsx), and CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import chain, islice
from typing import NamedTuple

from memory import limits
from memory.errors import RefusedError, TooLargeError
from memory.formats.text import decode_text
from memory.text import letters_of

Columns = Collection[str] | Mapping[str, Collection[str]]
"""Column names, or each name with the other headings that stand for it."""

_Lines = list[tuple[int, list[str]]]
_Headings = dict[str, tuple[str, bool]]

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 50
_WORKBOOK_BYTES = 200 * limits.MEGABYTE
_WORKBOOK_COLUMNS = 256
_COLUMNS_NAMED = 20
# Apostrophes count too, so that text which already starts with one comes back unchanged.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")
# Exactly three zeros could also be a thousand.
_INTEGER = re.compile(r"([+-]?\d+)(?:[.,](?:0{1,2}|0{4,}))?")
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d+)?[Ee]\+0?\d")

csv.field_size_limit(max(csv.field_size_limit(), limits.EPISODE_BYTES))


@dataclass(frozen=True, slots=True)
class Row:
    """One row. `row["task"]` is a cell's trimmed text, and empty where the table lacks that column."""

    where: str
    cells: dict[str, str]
    """Only the columns that the table has."""
    error: str = ""
    """Why the cells cannot be trusted. Reading one raises this as a RefusedError."""

    def __getitem__(self, column: str) -> str:
        if self.error:
            raise RefusedError(self.error)
        return self.cells.get(column, "")

    def name(self, column: str) -> str:
        """A cell that names something, without the decimals that a spreadsheet adds: 41.0 is "41"."""
        text = unicodedata.normalize("NFKC", self[column])
        if _SCIENTIFIC.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
            return str(int(number))
        match = _INTEGER.fullmatch(text)
        return match[1] if match else self[column]

    def integer(self, column: str) -> int | None:
        text = self.name(column)
        if not text:
            return None
        if re.fullmatch(r"[+-]?\d{1,18}", text):
            return int(text)
        if re.fullmatch(r"\d{1,3}[.,]\d{3}", text):
            problem = "is ambiguous: its separator may mark thousands or decimals. Write it with digits only"
        else:
            problem = "is not a whole number"
        raise RefusedError(f"The {column} {text[:40]!r} {problem}.", field=column)


class _Table(NamedTuple):
    place: str
    header_number: int
    header: list[str]
    columns: set[str]
    body: _Lines


def read_table(data: bytes, name: str, *, required: Columns, optional: Columns = ()) -> list[Row]:
    """The rows under the header that has the required columns, from every sheet that has one."""
    headings = _headings(optional) | _headings(required)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise RefusedError(f"{name} is an old .xls workbook, or has a password. Save it as .xlsx or CSV.")
    sheets = _workbook(data, name, headings) if data.startswith(b"PK\x03\x04") else [_text_table(data, name, headings)]
    tables = [_find_table(place, lines, headings, required) for place, lines in sheets]
    usable = [table for table in tables if table.columns and table.columns.issuperset(required)]
    if not usable:
        nearest = max(tables, key=lambda table: len(table.columns), default=_Table(name, 0, [], set(), []))
        missing = ", ".join(column for column in required if column not in nearest.columns) or " or ".join(optional)
        found = ", ".join(cell[:40] for cell in nearest.header[:_COLUMNS_NAMED] if cell)
        raise RefusedError(
            f"{name} has no column named {missing}. {f'Its columns are: {found}.' if found else 'It is empty.'}"
        )
    # A cover sheet whose title is a column's name is no table.
    usable = [table for table in usable if len(table.columns) > 1] or usable
    return [row for table in usable for row in _rows(table, headings)]


def write_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Lines of CSV. Text that a spreadsheet would run as a formula gets an apostrophe, which `read_table` removes."""
    for row in chain([header], rows):
        line = io.StringIO()
        csv.writer(line).writerow(
            f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row
        )
        yield line.getvalue()


def _headings(columns: Columns) -> _Headings:
    """Each way to head a column, with that column and whether it is an alias."""
    aliases = columns if isinstance(columns, Mapping) else {}
    headings = {letters_of(alias): (column, True) for column, others in aliases.items() for alias in others}
    return headings | {letters_of(column): (column, False) for column in columns}


def _columns_in(cells: list[str], headings: _Headings) -> set[str]:
    return {headings[key][0] for key in map(letters_of, cells) if key in headings}


def _find_table(place: str, lines: _Lines, headings: _Headings, required: Columns) -> _Table:
    """The header is the row that names most columns: a title above it may well be the word "Feedback"."""
    candidates = [
        _Table(place, number, cells, _columns_in(cells, headings), []) for number, cells in lines[:_HEADER_SEARCH_ROWS]
    ]
    best = max(
        candidates,
        key=lambda table: (table.columns.issuperset(required), len(table.columns)),
        default=_Table(place, 0, [], set(), []),
    )
    return best._replace(body=[line for line in lines if line[0] > best.header_number])


def _rows(table: _Table, headings: _Headings) -> Iterator[Row]:
    place, names = table.place, table.header
    positions = _positions(f"{place}, row {table.header_number}", names, headings)
    for number, cells in table.body:
        if cells == names:
            continue
        values = {column: _unescaped(cells[at]) if at < len(cells) else "" for column, at in positions.items()}
        error = ""
        if any(cells[len(names) :]):
            error = "The row has more cells than the header. Put quotes around text that holds the separator."
        if error or any(values.values()):
            yield Row(f"{place}, row {number}", values, error)


def _positions(where: str, names: list[str], headings: _Headings) -> dict[str, int]:
    candidates: dict[str, list[tuple[bool, int]]] = {}
    for position, heading in enumerate(names):
        if found := headings.get(letters_of(heading)):
            candidates.setdefault(found[0], []).append((found[1], position))
    positions = {}
    for column, places in candidates.items():
        (is_alias, first), *others = sorted(places)
        if others and others[0][0] == is_alias:
            both = f"{names[first]!r} and {names[others[0][1]]!r}"
            raise RefusedError(f"{where}: both {both} could be the {column} column. Rename or remove one.")
        positions[column] = first
    return positions


def _unescaped(cell: str) -> str:
    return cell[1:].strip() if cell.startswith("'") and _FORMULA.match(cell) else cell


def _text_table(data: bytes, name: str, headings: _Headings) -> tuple[str, _Lines]:
    text = decode_text(data).rstrip("\x1a")
    if text.startswith("```"):
        text = text.rstrip().removesuffix("```")
    if declared := re.match(r'"?sep=(.)"?[,;\t]*\n', text, re.IGNORECASE):
        return name, _text_lines("\n" + text[declared.end() :], declared[1], name)

    def columns_found(delimiter: str) -> tuple[int, int]:
        top = islice(csv.reader(io.StringIO(text[:100_000]), delimiter=delimiter), 1000)
        return max(((len(_columns_in(cells, headings)), len(cells)) for cells in top), default=(0, 0))

    return name, _text_lines(text, max(_DELIMITERS, key=columns_found), name)


def _text_lines(text: str, delimiter: str, name: str) -> _Lines:
    # An unclosed quote swallows the rest of the file, and with it this last row.
    end = "\ufdd0"
    source = f"{text}\n{end}".split("\n")
    reader = csv.reader((f"{line}\n" for line in source), delimiter=delimiter, skipinitialspace=True)
    rows: list[list[str]] = []
    first = 0
    for row in reader:
        rows.append(row)
        if row != [end] and reader.line_num == len(source):
            raise RefusedError(f"{name}, row {len(rows)}: a quotation mark is opened and never closed.")
        if reader.line_num > first + 1 and _joins_rows(source[first : reader.line_num], row, delimiter):
            raise RefusedError(
                f"{name}, row {len(rows)}: a quotation mark on line {first + 1} makes one cell of everything up to "
                f"line {reader.line_num}. Remove it, or put the cell in quotes and double each mark inside."
            )
        first = reader.line_num
    lines = ((number, [cell.strip() for cell in row]) for number, row in enumerate(rows[:-1], 1))
    return [(number, cells) for number, cells in lines if any(cells)]


def _joins_rows(lines: list[str], row: list[str], delimiter: str) -> bool:
    """Whether a row of several lines is really several rows, joined by a stray quotation mark and a later one."""
    separator = re.escape(delimiter)
    cell = rf'(?: *"(?:[^"]|"")*+" *|(?! *")[^{separator}\n]*+)'
    if not re.fullmatch(rf"{cell}(?:{separator}{cell})*+", "\n".join(lines)):
        return True
    # The later mark may happen to end a cell. Then each line still has a full row, with an id like the first one's.
    alone = [line.split(delimiter) for line in lines if line.strip()]
    ids = {re.sub(r"\d+", "0", cells[0]) for cells in alone}
    return (
        len(row) > 1
        and len(alone) > 1
        and all(len(cells) == len(row) for cells in alone)
        and len(ids) == 1
        and "0" in ids.pop()
    )


def _workbook(data: bytes, name: str, headings: _Headings) -> list[tuple[str, _Lines]]:
    import openpyxl  # It takes a fifth of a second to import, and few commands need it.

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _WORKBOOK_BYTES:
                raise TooLargeError(
                    f"{name} unpacks to more than the limit of {_WORKBOOK_BYTES // limits.MEGABYTE} MB."
                )
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = []
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some writers declare the wrong size.
                    place = f"{name}, sheet {sheet.title}" if len(book.worksheets) > 1 else name
                    sheets.append((place, _sheet_lines(sheet.iter_rows(values_only=True), headings)))
            return sheets
    except RefusedError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        raise RefusedError(f"{name} is not a readable .xlsx workbook. Save it as .xlsx or CSV.") from error


def _sheet_lines(rows: Iterable[Sequence[object]], headings: _Headings) -> _Lines:
    """Only the columns that may be read or named in a message. One far cell would otherwise widen every row."""
    filled = (
        (number, row[:_WORKBOOK_COLUMNS])
        for number, row in enumerate(rows, 1)
        if any(value is not None and _cell_text(value) for value in row[:_WORKBOOK_COLUMNS])
    )
    top = list(islice(filled, _HEADER_SEARCH_ROWS))
    cells = [(at, letters_of(_cell_text(value))) for _, row in top for at, value in enumerate(row) if value is not None]
    named = sorted({at for at, _ in cells})[:_COLUMNS_NAMED]
    kept = sorted({*named, *(at for at, heading in cells if heading in headings)})
    return [
        (number, [_cell_text(row[at]) if at < len(row) else "" for at in kept]) for number, row in chain(top, filled)
    ]


def _cell_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime | date | time):
        return value.isoformat()
    return re.sub(r"(?:_x000D_|\r)\n?", "\n", str(value)).strip()
