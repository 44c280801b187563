"""`init` and `replay`, which work on a file of events with no Kafka."""

import sys
import time
from itertools import islice

import click

from bayesd.config.schema import Config
from bayesd.engine.batch import Result
from bayesd.engine.decoders import LineDecoder
from bayesd.engine.local import LocalRun
from bayesd.errors import UserError, printable
from bayesd.events.connect import with_plain_values
from bayesd.events.documents import parse_objects
from bayesd.events.encode import encode_predictions, in_order
from bayesd.events.events import Absences
from bayesd.events.files import EventFile, Source
from bayesd.events.messages import Reject
from bayesd.model.model import Model
from bayesd.reports.infer import infer_config

LINES_SAMPLED = 50_000


def init_config(source: Source, label: str) -> None:
    file = EventFile(source, label)
    values = with_plain_values([line.value for line in islice(file, LINES_SAMPLED)], time_fields=None)
    documents = list(filter(None, parse_objects(values, {})))
    if not documents:
        raise UserError(f"{file.name} has no events: expected JSON, or CSV with a header")
    text, warnings = infer_config(file.name, documents, label, file.separator)
    click.echo(text.encode(), nl=False)
    show_warnings(file.warnings + warnings)


def replay_file(config: Config, model: Model | None, source: Source) -> None:
    run = LocalRun(config, model, always_tested=0)
    decoder = LineDecoder(config)
    absences = Absences()
    file = EventFile(source, config.fields.label, config)
    for batch in decoder.batches(iter(file), time.time):
        absences.see(batch.events)
        _print(run.feed(batch))
    _print(run.finish(decoder.finish()))
    show_warnings(file.warnings + absence_warnings(config, absences.paths))


def absence_warnings(config: Config, absent: set[str], included_by: str = "output.include") -> list[str]:
    keys = {path: f"fields.{key}" for key, path in config.fields} | {
        path: f"features.{name}" for name, path in config.feature_paths().items()
    }
    return [f"no event has {path!r}, which {keys.get(path, included_by)} names" for path in sorted(absent)]


def show_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)


def show_rejects(rejects: list[Reject]) -> None:
    for message, reason, cause in sorted(rejects, key=lambda reject: reject.message.offset):
        place = f"line {message.offset}" + (f", event {message.position + 1}" if message.position else "")
        print(printable(f"{message.topic}, {place}: {reason}: {cause}"), file=sys.stderr)


def _print(results: list[Result]) -> None:
    for result in results:
        _, lines = in_order(result.predictions, map(encode_predictions, result.predictions))
        sys.stdout.buffer.write(b"\n".join([*lines, b""]))
        show_rejects(result.rejects)
