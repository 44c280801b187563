"""A file's messages, kept in a temporary file so that they can be counted and read again in any order."""

import os
import tempfile
from array import array
from collections.abc import Iterable, Iterator

from bayesd.events.messages import Message


class Spool:
    def __init__(self, name: str, messages: Iterable[Message]) -> None:
        self._name = name
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lines = array("q")
        self._starts = array("q", [0])
        for message in messages:
            self._lines.append(message.offset)
            self._starts.append(self._starts[-1] + self._file.write(message.value or b""))
        self._file.flush()

    def __len__(self) -> int:
        return len(self._lines)

    def read(self, rows: Iterable[int]) -> Iterator[Message]:
        file = self._file.fileno()
        starts = self._starts
        for row in rows:
            value = os.pread(file, starts[row + 1] - starts[row], starts[row])
            yield Message(self._name, 0, self._lines[row], -1, None, value, ())

    def close(self) -> None:
        self._file.close()
