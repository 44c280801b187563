"""JSON Lines, CSV and Parquet files, as messages like those from Kafka."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

import narwhals
import webencodings

from bayesd.config.schema import Config
from bayesd.errors import UserError
from bayesd.events.bundled import events_in
from bayesd.events.documents import MAX_EVENT_BYTES
from bayesd.events.messages import Message
from bayesd.events.objects import encode_object, rows_of
from bayesd.events.spreadsheets import Cells
from bayesd.events.tables import Table

LINES_SAMPLED = 50
LONGEST_LINE = 64 * MAX_EVENT_BYTES
BYTES_AT_ONCE = 4 << 20
CHUNK_BYTES = 1 << 18


BETWEEN_EVENTS = re.compile(r"[\s,\[\]]*")


class Source(NamedTuple):
    """A file, and how the command line says to read it."""

    path: str
    encoding: str = "utf-8"
    skips_bad_rows: bool = False


class EventFile:
    """Each message's offset is its line number. A table's columns match the config whatever their letter case."""

    def __init__(self, source: Source, label: str, config: Config | None = None, more: Iterable[str] = ()) -> None:
        """`more` are fields that the config doesn't name. With no config, a table's numbers stay as they are."""
        path, encoding, skips_bad_rows = source
        self.name = "stdin" if path == "-" else Path(path).name
        self._path = path
        fields = [*config.paths(), *more] if config else []
        cells = Cells(config.number_paths() if config else None)
        self._table = Table(self.name, label, fields, cells, LONGEST_LINE, skips_bad_rows)
        self.warnings = self._table.warnings  # complete once it has been read
        self._encoding = webencodings.lookup(encoding)
        if not self._encoding:
            raise UserError(f"--encoding: expected a name as the web uses, such as windows-1252, not {encoding!r}")

    @property
    def separator(self) -> str:
        """Of its cells, once it has been read. It is empty unless the file is CSV."""
        return self._table.separator

    def __iter__(self) -> Iterator[Message]:
        try:
            with ExitStack() as stack:
                raw = sys.stdin.buffer if self._path == "-" else stack.enter_context(Path(self._path).open("rb"))
                buffered = raw if isinstance(raw, io.BufferedReader) else io.BufferedReader(raw)  # type: ignore[type-var]
                if (magic := buffered.peek(4))[:4] == b"PAR1":
                    values = self._parquet_rows(buffered if buffered.seekable() else io.BytesIO(buffered.read()))
                else:
                    values = self._values(self._lines(gzip.open(buffered) if magic[:2] == b"\x1f\x8b" else buffered))  # noqa: SIM115
                last_line = position = 0
                for line, value in values:
                    position = position + 1 if line == last_line else 0
                    last_line = line
                    yield Message(self.name, 0, line, -1, None, value, (), position or None)
        except (OSError, EOFError, zlib.error) as error:
            raise UserError(f"{self._path}: {getattr(error, 'strerror', None) or error}") from None

    def _lines(self, source: io.BufferedIOBase) -> Iterator[str]:
        count = 0
        rest = ""
        try:
            chunks = iter(partial(source.read, CHUNK_BYTES), b"")
            for text in webencodings.iter_decode(chunks, self._encoding, "strict")[0]:
                *lines, rest = io.StringIO(rest + text, newline="").readlines()
                if len(rest) > LONGEST_LINE:
                    raise UserError(f"{self.name} has a line of over {LONGEST_LINE} characters")
                count += len(lines)
                yield from lines
        except UnicodeDecodeError as error:
            before = rest + error.object[: error.start].decode(
                "latin-1" if error.encoding == "charmap" else error.encoding
            )
            line = count + len(io.StringIO(before + ".", newline="").readlines())
            raise UserError(
                f"{self.name}, line {line}: this isn't {self._encoding.name.upper()} text. Save the file as UTF-8, "
                "or name its encoding, as in --encoding windows-1252."
            ) from None
        yield from filter(None, [rest])

    def _values(self, lines: Iterator[str]) -> Iterator[tuple[int, bytes]]:
        head = list(islice(lines, LINES_SAMPLED))
        filled = [line.strip() for line in head if line.strip()]
        are_json = [bool(re.match(r"\{|\[\s*[{\]]|\[$", line)) for line in filled]
        if filled and are_json[0] and _goes_on(filled[0]):
            return self._events_in_document("".join(chain(head, lines)))
        if not filled or are_json[0] or sum(are_json) * 2 >= len(filled):
            return _events_in_lines(chain(head, lines))
        return ((line, encode_object(row)) for line, row in self._table.rows(head, lines))

    def _events_in_document(self, text: str) -> Iterator[tuple[int, bytes]]:
        """Of JSON that is spread over many lines: an array, or one object after another."""
        decoder = json.JSONDecoder()
        line = 1
        counted = end = 0
        while (start := BETWEEN_EVENTS.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            line += text.count("\n", counted, start)
            counted = start
            try:
                _, end = decoder.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "it is nested too deeply, or a number is too long")
                raise UserError(f"{self.name}, line {getattr(error, 'lineno', line)}: not JSON: {cause}") from None
            yield line, text[start:end].encode()

    def _parquet_rows(self, source: IO[bytes]) -> Iterator[tuple[int, bytes]]:
        import pyarrow
        from pyarrow import parquet

        try:
            file = parquet.ParquetFile(source)
            names = self._table.names(file.schema_arrow.names, line=1)
            tables = (pyarrow.table(batch.rename_columns(names)) for batch in file.iter_batches(4096))
            rows = (row for table in tables for row in rows_of(narwhals.from_native(table)))
            yield from enumerate(map(encode_object, rows), 1)
        except (pyarrow.ArrowException, ValueError) as error:
            raise UserError(f"{self.name} can't be read as Parquet: {error}") from None


def _goes_on(first_line: str) -> bool:
    """Whether it begins JSON that other lines end. A line that was only cut short is one bad event."""
    return first_line == "{" or (first_line[0] == "[" and not first_line.endswith("]"))


def _events_in_lines(lines: Iterator[str]) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(lines, 1):
        if value := line.strip().encode():
            events = events_in(value) if value.startswith(b"[") else None
            for event in [value] if events is None else events:
                yield number, event


def take_lines(lines: Iterator[Message], count: int) -> list[Message]:
    """Fewer if they are long."""
    taken = []
    size = 0
    for line in islice(lines, count):
        taken.append(line)
        if (size := size + len(line.value or b"")) > BYTES_AT_ONCE:
            break
    return taken
