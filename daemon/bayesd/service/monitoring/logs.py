"""The format of log lines, as text or JSON."""

import json
import logging
from datetime import UTC, datetime

from bayesd.errors import printable


class OneLine(logging.Formatter):
    """Each record is one line, whatever text a config or a broker put in it."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        message = super().format(record)
        if self._as_json:
            return json.dumps({"time": moment, "level": record.levelname.lower(), "message": message})
        return f"{moment} {record.levelname:7} {printable(message)}"


def configure_logs(as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(OneLine(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("bayesd").setLevel(logging.INFO)
