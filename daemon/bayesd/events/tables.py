"""The rows of a CSV or TSV file, as spreadsheets and databases write them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from bayesd.errors import Misfit, UserError
from bayesd.events.spreadsheets import Cells

SEPARATORS = ",;\t|"
TOTAL = re.compile(r"(?i)(?:grand |sub-?)?totals?:?|sum|summe|gesamt|totale|totaal|合計|합계")
LONGEST_FOOTER = 20  # rows


class Table:
    def __init__(
        self, name: str, label: str, fields: Iterable[str], cells: Cells, longest_cell: int, skips_bad_rows: bool
    ) -> None:
        self.warnings: list[str] = []
        self.separator = ""
        self._cells = cells
        self._skips_bad_rows = skips_bad_rows
        self._bad_lines: list[int] = []
        self._name = name
        self._label = label
        self._fields = {_loosely(field): field for field in (label, *fields)}
        self._names: list[str] = []
        self._labels: set[str] = set()
        csv.field_size_limit(longest_cell)

    def rows(self, head: list[str], rest: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each with the number of its last line."""
        separator = max(SEPARATORS, key=lambda each: (self._most_fields(head, each), _layout(head, each)))
        self.separator = separator
        matches = self._most_fields(head, separator)
        width = _layout(head, separator)[1]
        widest = max(_filled(row) for row in _split(head, separator) if self._fields_in(row) == matches)
        records = self._records(chain(head, rest), separator)
        # Titles may come first. The header is the widest row that names the most fields, or else the first full one.
        full = (
            (line, row)
            for line, row in records
            if self._fields_in(row) == matches and _filled(row) >= (widest if matches else min(width, 2))
        )
        line, header = next(full, (0, []))
        if not matches:
            self._check_is_header(header, line, _split(head[line:], separator), separator)
        names = self._names = self.names(header, line, may_repeat=True)
        sample = [row for row in _split(head[line:], separator) if len(row) == len(names)]
        if self._label in names:
            self._labels = {row[names.index(self._label)].strip() for row in sample}
        self._cells.begin(names, sample, separator)
        for line, row in self._above_footer(records):
            if not self._fits(row):
                self._pass_over(line, row)
            elif row != header:
                try:
                    yield line, self._cells.event(row)
                except Misfit as misfit:
                    raise UserError(f"{self._name}, line {line}: {misfit}") from None
        if self._bad_lines:
            skipped = f"{len(self._bad_lines)} rows with the wrong number of cells were skipped"
            self.warnings.append(f"{self._name}: {skipped}, the first at line {self._bad_lines[0]}")

    def names(self, header: list[str], line: int, may_repeat: bool = False) -> list[str]:
        """Columns that repeat a name must spell it alike, or they may be two different things."""
        names = [self._fields.get(_loosely(name), name) for name in header]
        columns = dict(zip(header, names)).values() if may_repeat else names
        if repeated := [name for name, count in Counter(filter(None, columns)).items() if count > 1]:
            raise UserError(f"{self._name}, line {line}: two columns are named {repeated[0]!r}")
        return names

    def _fits(self, row: list[str]) -> bool:
        return not any(row[len(self._names) :]) and not any(self._names[len(row) :])

    def _is_total(self, row: list[str], is_set_apart: bool) -> bool:
        """It has only figures after its name, where an event whose text is "total" has a label."""
        name, *figures = filter(None, row)
        are_figures = all(re.search(r"\d", cell) for cell in figures) and self._labels.isdisjoint(set(row) - {""})
        return bool(TOTAL.fullmatch(name)) and (are_figures or (is_set_apart and len(figures) > 1))

    def _pass_over(self, line: int, row: list[str]) -> None:
        if not self._skips_bad_rows:
            raise UserError(
                f"{self._name}, line {line}: {len(row)} cells, but the header has {len(self._names)}. "
                "Fix its quotes, or go on without such rows with --skip-bad-rows."
            )
        self._bad_lines.append(line)

    def _above_footer(self, records: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
        """The rows that aren't empty. One that reads as a note is held back, and is dropped if only notes follow."""
        notes: deque[tuple[int, list[str]]] = deque()
        is_set_apart = False  # by an empty row
        for line, row in records:
            filled = _filled(row)
            is_short = len(row) < len(self._names) and not self._fits(row)
            is_lone = filled == 1 and bool(row[0]) and (is_short or (is_set_apart and len(self._names) > 2))
            if not filled:
                is_set_apart = True
            elif is_lone or (is_short and is_set_apart) or self._is_total(row, is_set_apart):
                notes.append((line, row))
                if len(notes) > LONGEST_FOOTER:
                    yield notes.popleft()
            else:
                yield from notes
                notes.clear()
                is_set_apart = False
                yield line, row
        if notes:
            first_line = notes[0][0]
            self.warnings.append(
                f"{self._name}: {len(notes)} lines below the table were skipped, from line {first_line}"
            )

    def _check_is_header(self, header: list[str], line: int, below: list[list[str]], separator: str) -> None:
        """Of a row that names none of the fields."""
        recurs = any(
            cell and row[at : at + 1] == [cell] for row in below if row != header for at, cell in enumerate(header)
        )
        if recurs or any(re.fullmatch(r"-?\d+\.\d+", cell) for cell in header):
            example = ("<TAB>" if separator == "\t" else separator).join(["label", "text"])
            raise UserError(
                f"{self._name} seems to have no header: its first row (line {line}) looks like data. "
                f"Put a line with the columns' names above it, such as: {example}"
            )
        if len(self._fields) > 1:
            raise UserError(f"{self._name} has no header that names any of: {', '.join(self._fields.values())}")

    def _records(self, lines: Iterator[str], separator: str) -> Iterator[tuple[int, list[str]]]:
        again: deque[str] = deque()
        taken: list[str] = []

        def source() -> Iterator[str]:
            while line := again.popleft() if again else next(lines, ""):
                taken.append(line)
                yield line

        count = 0
        reader = None
        while True:
            reader = reader or csv.reader(source(), delimiter=separator, skipinitialspace=True, strict=True)
            taken.clear()
            try:
                row = next(reader, None)
                problem = None
            except csv.Error as error:
                row = []
                problem = str(error)
            if row is None:
                return
            if len(taken) > 1 and not problem and self._are_rows(taken, separator):
                problem = f"a quote takes in the rows down to line {count + len(taken)}"
            if problem:
                # Many programs write TSV with no quoting, so there a stray quote is text.
                if separator != "\t" or (self._names and taken[0].count("\t") + 1 != len(self._names)):
                    raise UserError(f"{self._name}, line {count + 1}: not valid CSV ({problem}). Check its quotes.")
                again.extendleft(taken[:0:-1])
                row = taken[0].split("\t")
                reader = None
                taken[1:] = []
            count += len(taken)
            yield count, [cell.strip() for cell in row]

    def _are_rows(self, lines: list[str], separator: str) -> bool:
        """Whether the lines of one quoted cell read as rows of their own."""

        def is_row(line: str) -> bool:
            cells = line.split(separator)
            if len(cells) != len(self._names) or separator == "\t":
                return len(cells) == len(self._names)
            return bool(self._labels) and cells[self._names.index(self._label)].strip(' "\r\n') in self._labels

        others = [is_row(line) for line in lines[1:] if line.strip()]
        return is_row(lines[0]) and 2 * sum(others) >= len(others)

    def _fields_in(self, row: list[str]) -> int:
        return len(self._fields.keys() & {_loosely(cell.strip()) for cell in row})

    def _most_fields(self, head: list[str], separator: str) -> int:
        return max(map(self._fields_in, _split(head, separator)))


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _layout(head: list[str], separator: str) -> tuple[int, int]:
    """How many rows have the usual number of cells, and that number. csv.Sniffer fails on a title row."""
    widths = Counter(len(row) for row in _split(head, separator) if row)
    return max(((rows, width) for width, rows in widths.items() if width > 1 and rows >= widths[1]), default=(0, 1))


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.casefold())
