"""JSON Lines and CSV files, as messages like those from Kafka."""

import csv
import gzip
import io
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO

import msgspec

from bayesd.errors import UserError
from bayesd.events.documents import MAX_EVENT_BYTES
from bayesd.events.messages import Message

LINES_SAMPLED = 50
LONGEST_LINE = 64 * MAX_EVENT_BYTES
BYTES_AT_ONCE = 4 << 20
SEPARATORS = ",;\t|"
WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")
DECIMAL_COMMA = re.compile(r"-?\d+,\d+(?:[eE][-+]?\d+)?")
SPREADSHEET_WORDS = {"TRUE": "true", "True": "true", "FALSE": "false", "False": "false", "NaN": "", "#N/A": ""}


class EventFile:
    """Each message's offset is its line number. CSV columns match `fields` whatever their letter case."""

    def __init__(self, path: str, fields: Iterable[str] = ()) -> None:
        self.name = "stdin" if path == "-" else Path(path).name
        self.size = None if path == "-" or not Path(path).is_file() else Path(path).stat().st_size
        self.is_csv = False
        self.bytes_read = 0
        self._path = path
        self._fields = {_loosely(field): field for field in fields}

    def __iter__(self) -> Iterator[Message]:
        try:
            with ExitStack() as stack:
                raw = sys.stdin.buffer if self._path == "-" else stack.enter_context(Path(self._path).open("rb"))
                assert isinstance(raw, io.BufferedReader)
                zipped = raw.peek(2)[:2] == b"\x1f\x8b"
                text = io.TextIOWrapper(gzip.GzipFile(fileobj=raw) if zipped else raw, "utf-8-sig", newline="")
                for count, (line, value) in enumerate(self._values(_lines(text, self.name))):
                    if self.size and not count % 256:
                        self.bytes_read = raw.tell()
                    yield Message(self.name, 0, line, -1, None, value, ())
        except UnicodeDecodeError:
            raise UserError(f"{self.name} isn't UTF-8 text. Save it as UTF-8 JSON Lines or CSV.") from None
        except (OSError, EOFError, zlib.error) as error:
            raise UserError(f"{self._path}: {getattr(error, 'strerror', None) or error}") from None

    def _values(self, lines: Iterator[str]) -> Iterator[tuple[int, bytes]]:
        head = list(islice(lines, LINES_SAMPLED))
        starts = [line.strip()[:2] for line in head if line.strip()]
        if starts and starts[0] in ("[", "[{", "{"):
            command = "jq -c ." if starts[0] == "{" else "jq -c '.[]'"
            raise UserError(f"{self.name} is one JSON document. Expected an object on each line, as `{command}` gives.")
        if not starts or starts[0][0] == "{" or sum(start[0] == "{" for start in starts) * 2 >= len(starts):
            return ((at, line.strip().encode()) for at, line in enumerate(chain(head, lines), 1) if line.strip())
        self.is_csv = True
        return self._rows(head, lines)

    def _rows(self, head: list[str], lines: Iterator[str]) -> Iterator[tuple[int, bytes]]:
        csv.field_size_limit(LONGEST_LINE)
        separator = max(SEPARATORS, key=lambda each: (self._most_fields(head, each), _layout(head, each)))
        matches, width = self._most_fields(head, separator), _layout(head, separator)[1]
        reader = csv.reader(chain(head, lines), delimiter=separator, skipinitialspace=True, strict=True)
        rows = ([cell.strip() for cell in row] for row in reader)
        try:
            # Titles may come first. The header is the row that names the most fields, or else the first full one.
            full = (
                row
                for row in rows
                if self._fields_in(row) == matches and (matches or sum(map(bool, row)) >= min(width, 2))
            )
            header = next(full, [])
            names = [self._fields.get(_loosely(name), name) for name in header]
            if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
                raise UserError(f"{self.name}, line {reader.line_num}: two columns are named {repeated[0]!r}")
            if not matches and len(self._fields) > 1:
                raise UserError(f"{self.name} has no header that names any of: {', '.join(self._fields.values())}")
            for row in rows:
                if any(row[len(names) :]) or (any(row) and any(names[len(row) :])):
                    cells = f"{len(row)} cells, but the header has {len(names)}"
                    raise UserError(f"{self.name}, line {reader.line_num}: {cells}. Fix its quotes, or remove it.")
                if any(row) and row != header:
                    event = {name: _plain(cell, separator) or None for name, cell in zip(names, row) if name}
                    yield reader.line_num, msgspec.json.encode(event)
        except csv.Error as error:
            raise UserError(
                f"{self.name}, line {reader.line_num}: not valid CSV ({error}). Check its quotes."
            ) from None

    def _fields_in(self, row: list[str]) -> int:
        return len(self._fields.keys() & {_loosely(cell.strip()) for cell in row})

    def _most_fields(self, head: list[str], separator: str) -> int:
        return max(map(self._fields_in, csv.reader(head, delimiter=separator, skipinitialspace=True)))


def take_lines(lines: Iterator[Message], count: int) -> list[Message]:
    """Fewer if they are long."""
    taken, size = [], 0
    for line in islice(lines, count):
        taken.append(line)
        if (size := size + len(line.value or b"")) > BYTES_AT_ONCE:
            break
    return taken


def _lines(text: IO[str], name: str) -> Iterator[str]:
    while line := text.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise UserError(f"{name} has a line of over {LONGEST_LINE} characters")
        yield line


def _layout(head: list[str], separator: str) -> tuple[int, int]:
    """How many rows have the usual number of cells, and that number. csv.Sniffer fails on a title row."""
    widths = Counter(len(row) for row in csv.reader(head, delimiter=separator, skipinitialspace=True) if row)
    return max(((rows, width) for width, rows in widths.items() if width > 1 and rows >= widths[1]), default=(0, 1))


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.casefold())


def _plain(cell: str, separator: str) -> str:
    """Undoes a spreadsheet's spelling, so that the value is the one that the live event will have."""
    if separator == ";" and DECIMAL_COMMA.fullmatch(cell):
        cell = cell.replace(",", ".")
    whole = cell.endswith("0") and WHOLE_NUMBER.fullmatch(cell)
    return whole[1] if whole else SPREADSHEET_WORDS.get(cell, cell)
