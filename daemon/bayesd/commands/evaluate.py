"""`bayesd evaluate`."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from bayesd import storage
from bayesd.commands.files import absence_warnings, show_rejects, show_warnings
from bayesd.commands.io import print_json, write_output
from bayesd.config.schema import Config
from bayesd.engine.decision import unknown_classes
from bayesd.errors import UserError
from bayesd.events.files import EventFile, Source
from bayesd.events.messages import Reject
from bayesd.events.spool import Spool
from bayesd.reports.backtest import Backtest, Options
from bayesd.reports.doubts import uselessness
from bayesd.reports.inspection import inspect_model, twin_warnings
from bayesd.reports.survey import survey
from bayesd.reports.terminal import show_backtest

REJECTS_SHOWN = 10


def evaluate_file(
    config: Config, source: Source, options: Options, as_json: bool, html: Path | None, save: Path | None
) -> None:
    for output in filter(None, (html, save)):
        if not output.parent.is_dir():
            raise UserError(f"can't write {output}: there is no such folder")
    file = EventFile(source, config.fields.label, config, more=filter(None, [options.by]))
    with closing(Spool(file.name, file)) as spool:
        order, warnings = survey(config, spool)
        backtest = _run(config, options, spool, order)
    _check_tested(config, backtest, file.name)
    if options.delay and not backtest.delayed_scorecard:
        raise UserError("--delay is longer than the file, so no delayed label came")
    figures = backtest.figures()
    figures["warnings"] = [*file.warnings, *warnings, *_doubts(config, backtest), *uselessness(figures)]
    show_warnings(figures["warnings"])
    model = backtest.run.model
    if as_json:
        print_json(figures)
    else:
        show_backtest(Console(), figures)
    if save:
        for tenant in model.tenants.values():
            tenant.time = tenant.time or time.time()  # no event had a time
        write_output(save, storage.encode_model(model, config))
    if html:
        from bayesd.reports.html import render_report

        inspection = inspect_model(model, backtest.run.engine.predictor.layout(model))
        write_output(html, render_report(config.name, inspection, figures).encode())


def _run(config: Config, options: Options, spool: Spool, order: Sequence[int]) -> Backtest:
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task("Evaluating", total=len(spool))

        def on_step(lines: int, rejects: list[Reject]) -> None:
            show_rejects(rejects[: max(REJECTS_SHOWN - backtest.rejected + len(rejects), 0)])
            progress.advance(task, lines)

        backtest = Backtest(config, time.time(), options, on_step)
        if options.holdout:
            learned = len(order) - max(round(len(order) * options.holdout), 1)
            backtest.read(spool.read(order[:learned]), scored=False)
            backtest.score_frozen(spool.read(order[learned:]))
        else:
            backtest.read(spool.read(order))
            backtest.finish()
    return backtest


def _check_tested(config: Config, backtest: Backtest, name: str) -> None:
    if not backtest.scorecard and backtest.rejected:
        raise UserError(f"{name} has nothing to test on: {backtest.rejected} lines were rejected, as shown above")
    if not backtest.scorecard:
        raise UserError(f"{name} has no valid event with the label field {config.fields.label!r}")
    if not backtest.run.model.learned_features():
        paths = ", ".join(map(repr, config.feature_paths().values()))
        raise UserError(f"no labeled event in {name} has any of the features: {paths}")


def _doubts(config: Config, backtest: Backtest) -> Iterator[str]:
    model = backtest.run.model
    absent = backtest.absences.paths
    yield from absence_warnings(config, absent, included_by="--by")
    held = model.learned_features()
    if unlearned := [path for name, path in config.feature_paths().items() if name not in held and path not in absent]:
        yield f"no labeled event has {', '.join(map(repr, unlearned))}"
    yield from twin_warnings(model)
    if warning := unknown_classes(config.decision, model):
        yield warning
