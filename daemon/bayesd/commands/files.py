"""The commands that work on a file of events, with no Kafka."""

import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from bayesd.commands.io import print_json, read_model, write_file
from bayesd.config.schema import Config
from bayesd.engine.decision import unknown_classes
from bayesd.engine.offline import FileDecoder, OfflineRun
from bayesd.errors import UserError, printable
from bayesd.events.documents import parse_objects
from bayesd.events.encode import encode_predictions
from bayesd.events.files import EventFile, take_lines
from bayesd.events.messages import Reject
from bayesd.model import codec
from bayesd.model.model import Model
from bayesd.model.settings import Span
from bayesd.reports.backtest import Backtest
from bayesd.reports.infer import infer_config
from bayesd.reports.inspection import inspect_model, near_twins
from bayesd.reports.terminal import show_backtest

LINES_SAMPLED = 50_000
LINES_AT_ONCE = 4096
LINES_AT_ONCE_WITH_LATE_LABELS = 256  # a batch's late labels are learned only after its predictions
REJECTS_SHOWN = 10


def init_config(path: str, label: str) -> None:
    file = EventFile(path, [label])
    documents = list(filter(None, parse_objects([line.value for line in islice(file, LINES_SAMPLED)], {})))
    if not documents:
        raise UserError(f"{file.name} has no events: expected JSON Lines, or CSV with a header")
    click.echo(infer_config(file.name, documents, label, file.is_csv).encode(), nl=False)


def replay_file(config: Config, path: str, saved: Path | None) -> None:
    run = OfflineRun(config, Model([read_model(saved)]) if saved else None)
    decoder, lines = FileDecoder(config, time.time()), iter(_open(config, path))
    while some := take_lines(lines, LINES_AT_ONCE_WITH_LATE_LABELS if config.labels else LINES_AT_ONCE):
        stretch = decoder.decode(some)
        result = run.feed(stretch.events, stretch.messages, stretch.labels)
        for predictions in result.predictions:
            sys.stdout.buffer.write(b"\n".join([*encode_predictions(predictions, run.model.events), b""]))
        _show_rejects(stretch.rejects + result.rejects)
    _show_rejects(run.finish().rejects)


def evaluate_file(
    config: Config, path: str, as_json: bool, html: Path | None, save: Path | None, delay: Span | None
) -> None:
    for output in filter(None, (html, save)):
        if not output.parent.is_dir():
            raise UserError(f"can't write {output}: there is no such folder")
    file, backtest = _open(config, path), Backtest(config, time.time(), delay)
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task("Evaluating", total=file.size)

        def on_step(rejects: list[Reject]) -> None:
            _show_rejects(rejects[: max(REJECTS_SHOWN - backtest.rejected + len(rejects), 0)])
            progress.update(task, completed=file.bytes_read)

        backtest.read(iter(file), on_step)
    if not backtest.scorecard and backtest.rejected:
        raise UserError(f"{file.name} has nothing to test on: {backtest.rejected} lines were rejected, as shown above")
    if not backtest.scorecard:
        raise UserError(f"{file.name} has no valid event with the label field {config.fields.label!r}")
    model = backtest.run.model
    if not model.tables():
        paths = ", ".join(map(repr, config.feature_paths().values()))
        raise UserError(f"no labeled event in {file.name} has any of the features: {paths}")
    for warning in _doubts(config, backtest):
        click.echo(f"Warning: {warning}", err=True)
    figures = backtest.figures()
    if as_json:
        print_json(figures)
    else:
        show_backtest(Console(), figures)
    if save:
        model.time = model.time or time.time()  # no event had a time
        write_file(save, codec.encode_file(model.to_delta()))
    if html:
        from bayesd.reports.html import render_report

        inspection = inspect_model(model, backtest.run.engine.classifier)
        write_file(html, render_report(config.name, inspection, figures).encode())


def _doubts(config: Config, backtest: Backtest) -> Iterator[str]:
    model = backtest.run.model
    held = {slot[0] for slot in model.tables()}
    if absent := [path for name, path in config.feature_paths().items() if name not in held]:
        yield f"no labeled event has {', '.join(map(repr, absent))}"
    for where, first, second in islice(near_twins(model), REJECTS_SHOWN):
        yield f"{first!r} and {second!r} are learned as two values of {where}"
    if warning := unknown_classes(config.decision, model.classes):
        yield warning
    if backtest.delayed and not backtest.delayed.scorecard:
        yield "--delay is longer than the file, so no delayed label came"


def _open(config: Config, path: str) -> EventFile:
    named = [*filter(None, config.fields.model_dump().values()), *config.output.include]
    return EventFile(path, [*named, *config.feature_paths().values()])


def _show_rejects(rejects: list[Reject]) -> None:
    for message, reason, cause in sorted(rejects, key=lambda reject: reject.message.offset):
        print(printable(f"{message.topic}, line {message.offset}: {reason}: {cause}"), file=sys.stderr)
