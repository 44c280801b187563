"""The command line. Each command imports what it needs when it runs, so none waits for another's libraries."""

from pathlib import Path
from typing import Any

import click

from bayesd.config.load import load_config
from bayesd.config.schema import read_position
from bayesd.errors import Unavailable, UserError
from bayesd.model.settings import read_span

EXTRAS_HINT = (
    "In a clone of bayesd, run `pip install '.[fast]'` for the demo and kafka.client: librdkafka, "
    "or `pip install '.[registry]'` for schema_registry."
)
FILE = click.Path(dir_okay=False, path_type=Path)
config_option = click.option("-c", "--config", "path", required=True, type=FILE, help="The YAML config.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
html_option = click.option("--html", type=FILE, help="Also write a self-contained page.")
yes_option = click.option("--yes", is_flag=True, help="Don't ask first.")
version_option = click.option("--version", type=click.IntRange(0), help="An earlier version, within model.history.")


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (UserError, Unavailable) as error:
            raise click.ClickException(str(error)) from None
        except ModuleNotFoundError as error:
            raise click.ClickException(f"{error.name} isn't installed. {EXTRAS_HINT}") from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bayesd")
def cli() -> None:
    """Online Naive Bayes for Kafka. FILE is JSON Lines or CSV, plain or gzip, or - for standard input."""


@cli.command()
@config_option
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", envvar="BAYESD_LOG_FORMAT")
def run(path: Path, log_format: str) -> None:
    """Learn from Kafka, publish predictions and serve metrics."""
    from bayesd.service.daemon import run_daemon

    run_daemon(path, json_logs=log_format == "json")


@cli.command()
@click.option("--keep-running", is_flag=True, help="Run until Ctrl-C.")
@click.option("--bootstrap-servers", help="Only send the generated traffic, to this cluster's demo.* topics.")
def demo(keep_running: bool, bootstrap_servers: str | None) -> None:
    """Watch it learn, on an embedded broker with generated traffic."""
    from bayesd.commands.demo.run import run_demo, send_traffic

    if bootstrap_servers:
        send_traffic(bootstrap_servers, keep_running)
    else:
        run_demo(keep_running)


@cli.command()
@config_option
@click.option("--connect", is_flag=True, help="Also try the brokers, topics and permissions, and recent events.")
def check(path: Path, connect: bool) -> None:
    """Validate a config."""
    config = load_config(path)
    plan = config.plan()
    click.echo(f"{path} is valid: it reads {', '.join(plan.inputs)} and writes {plan.predictions}")
    if connect:
        from bayesd.commands.check import check_cluster

        check_cluster(config)


@cli.command()
@click.argument("file")
@click.option("--label", default="label", show_default=True, help="The field to predict.")
def init(file: str, label: str) -> None:
    """Print a config inferred from sample events."""
    from bayesd.commands.files import init_config

    init_config(file, label)


@cli.command()
@config_option
@click.argument("file")
@click.option("--model", type=FILE, help="Start from this saved model.")
def replay(path: Path, file: str, model: Path | None) -> None:
    """Run a file through the engine: predictions to stdout, rejects to stderr."""
    from bayesd.commands.files import replay_file

    replay_file(load_config(path), file, model)


@cli.command()
@config_option
@click.argument("file")
@json_option
@html_option
@click.option("--save", type=FILE, help="Write the model, for `bayesd model import`.")
@click.option("--delay", type=read_span, metavar="SPAN", help="Also test with labels late by a duration or a count.")
def evaluate(path: Path, file: str, **options: Any) -> None:
    """Backtest a config: score each labeled event, then learn it."""
    from bayesd.commands.files import evaluate_file

    evaluate_file(load_config(path), file, **options)


@cli.command()
@config_option
@click.argument("topic")
@click.argument("position", type=read_position, metavar="earliest|latest|TIME")
@yes_option
def seek(path: Path, topic: str, position: Any, yes: bool) -> None:
    """Move an input's cursors: skip a backlog, or go on past a gap."""
    from bayesd.commands.live import seek_topic

    seek_topic(load_config(path), topic, position, yes)


@cli.group()
def model() -> None:
    """Read or replace the live model."""


@model.command()
@config_option
@json_option
@html_option
@version_option
@click.option("--file", type=FILE, help="Read this saved model instead of the live one.")
def inspect(path: Path, **options: Any) -> None:
    """Show classes, distributions, telling words and learned weights."""
    from bayesd.commands.live import print_inspection

    print_inspection(load_config(path), **options)


@model.command()
@config_option
@click.argument("file", type=FILE, default="-")
@version_option
def export(path: Path, file: Path, version: int | None) -> None:
    """Write the model to FILE, or to standard output."""
    from bayesd.commands.live import export_model

    export_model(load_config(path), file, version)


@model.command("import")
@config_option
@click.argument("file", type=FILE, default="-")
@yes_option
def import_(path: Path, file: Path, yes: bool) -> None:
    """Replace the model on every replica. The input cursors stay."""
    from bayesd.commands.live import import_model

    import_model(load_config(path), file, yes)
