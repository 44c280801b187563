"""JSON Lines, CSV and Parquet files, as messages like those from Kafka."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import webencodings

from bayesd.errors import UserError
from bayesd.events.documents import MAX_EVENT_BYTES, encode_object
from bayesd.events.messages import Message
from bayesd.events.tables import Table

LINES_SAMPLED = 50
LONGEST_LINE = 64 * MAX_EVENT_BYTES
BYTES_AT_ONCE = 4 << 20
CHUNK_BYTES = 1 << 18


class EventFile:
    """Each message's offset is its line number. A table's columns match `fields` whatever their letter case."""

    def __init__(
        self, path: str, label: str, fields: Iterable[str] = (), encoding: str = "utf-8", decimals: Iterable[str] = ()
    ) -> None:
        self.name = "stdin" if path == "-" else Path(path).name
        self.is_csv = False
        self._path = path
        self._decimals = list(decimals)
        self._table = Table(self.name, label, fields, LONGEST_LINE)
        self._encoding = webencodings.lookup(encoding)
        if not self._encoding:
            raise UserError(f"--encoding: expected a name as the web uses, such as windows-1252, not {encoding!r}")

    def __iter__(self) -> Iterator[Message]:
        try:
            with ExitStack() as stack:
                raw = sys.stdin.buffer if self._path == "-" else stack.enter_context(Path(self._path).open("rb"))
                buffered = raw if isinstance(raw, io.BufferedReader) else io.BufferedReader(raw)  # type: ignore[type-var]
                if (magic := buffered.peek(4))[:4] == b"PAR1":
                    values = self._parquet_rows(buffered if buffered.seekable() else io.BytesIO(buffered.read()))
                else:
                    values = self._values(self._lines(gzip.open(buffered) if magic[:2] == b"\x1f\x8b" else buffered))  # noqa: SIM115
                yield from (Message(self.name, 0, line, -1, None, value, ()) for line, value in values)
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
        starts = [line.strip()[:2] for line in head if line.strip()]
        if starts and starts[0] in ("[", "[{", "{"):
            command = "jq -c ." if starts[0] == "{" else "jq -c '.[]'"
            raise UserError(f"{self.name} is one JSON document. Expected an object on each line, as `{command}` gives.")
        if not starts or starts[0][0] == "{" or sum(start[0] == "{" for start in starts) * 2 >= len(starts):
            return ((at, line.strip().encode()) for at, line in enumerate(chain(head, lines), 1) if line.strip())
        self.is_csv = True
        return ((line, encode_object(self._with_numbers(row))) for line, row in self._table.rows(head, lines))

    def _with_numbers(self, row: dict[str, Any]) -> dict[str, Any]:
        """In JSON, a string in one of `decimals` is base64. In a table, 1234 is that number."""
        for name in self._decimals:
            with suppress(KeyError, TypeError, ValueError):
                row[name] = float(row[name])
        return row

    def _parquet_rows(self, source: IO[bytes]) -> Iterator[tuple[int, bytes]]:
        import pyarrow
        from pyarrow import parquet

        try:
            file = parquet.ParquetFile(source)
            names = self._table.names(file.schema_arrow.names, line=1)
            rows = (row for batch in file.iter_batches(4096) for row in batch.rename_columns(names).to_pylist())
            yield from enumerate(map(encode_object, rows), 1)
        except (pyarrow.ArrowException, ValueError) as error:
            raise UserError(f"{self.name} can't be read as Parquet: {error}") from None


def take_lines(lines: Iterator[Message], count: int) -> list[Message]:
    """Fewer if they are long."""
    taken = []
    size = 0
    for line in islice(lines, count):
        taken.append(line)
        if (size := size + len(line.value or b"")) > BYTES_AT_ONCE:
            break
    return taken
