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
        self._positions = array("q")  # -1 for none
        self._starts = array("q", [0])
        for message in messages:
            self._lines.append(message.offset)
            self._positions.append(-1 if message.position is None else message.position)
            self._starts.append(self._starts[-1] + self._file.write(message.value or b""))
        self._file.flush()

    def __len__(self) -> int:
        return len(self._lines)

    def read(self, rows: Iterable[int]) -> Iterator[Message]:
        file = self._file.fileno()
        starts = self._starts
        for row in rows:
            value = os.pread(file, starts[row + 1] - starts[row], starts[row])
            position = self._positions[row]
            yield Message(self._name, 0, self._lines[row], -1, None, value, (), None if position < 0 else position)

    def close(self) -> None:
        self._file.close()
