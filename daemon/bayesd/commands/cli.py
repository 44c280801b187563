"""The command line. Each command imports what it needs when it runs, so none waits for another's libraries."""

import errno
from pathlib import Path
from typing import Any

import click

from bayesd.config.extras import install_hint, missing_extra
from bayesd.config.load import load_config
from bayesd.config.schema import read_position
from bayesd.errors import Unavailable, UserError
from bayesd.settings import read_span

EXTRAS = {"confluent_kafka": "fast", "pyarrow": "parquet", "aws_msk_iam_sasl_signer": "msk"}  # any other is `registry`
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
FILE = click.Path(dir_okay=False, path_type=Path)
config_option = click.option("-c", "--config", "path", required=True, type=FILE, help="The YAML config.")
own_config_option = click.option("-c", "--config", "path", type=FILE, help="The YAML config, if not the model's own.")
encoding_option = click.option("--encoding", default="utf-8", metavar="NAME", help="Of a file that isn't UTF-8.")
skip_option = click.option(
    "--skip-bad-rows", is_flag=True, help="Go on without rows that have too many cells, or too few."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
html_option = click.option("--html", type=FILE, help="Also write a self-contained page.")
yes_option = click.option("--yes", is_flag=True, help="Don't ask first.")
version_option = click.option("--version", type=click.IntRange(0), help="An earlier version, within model.history.")


def read_share(text: str) -> float:
    share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 < share < 1:
        raise ValueError("expected a share between 0 and 1, such as 0.2 or 20%")
    return share


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (UserError, Unavailable) as error:
            raise click.ClickException(str(error)) from None
        except ModuleNotFoundError as error:
            extra = EXTRAS.get((error.name or "").partition(".")[0], "registry")
            raise click.ClickException(f"{error.name} isn't installed. {install_hint(extra)}") from None
        except BrokenPipeError:
            raise
        except OSError as error:
            hint = " If it is the temporary folder, set TMPDIR to a larger one." * (error.errno in NO_ROOM)
            raise click.ClickException(f"{error.filename or 'a file'}: {error.strerror or error}.{hint}") from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bayesd")
def cli() -> None:
    """Online Naive Bayes for Kafka. FILE is JSON Lines, CSV or Parquet, or - for standard input."""


@cli.command()
@config_option
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", envvar="BAYESD_LOG_FORMAT")
def run(path: Path, log_format: str) -> None:
    """Learn from Kafka, publish predictions and serve metrics."""
    from bayesd.service.process import run_daemon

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
    if missing := missing_extra(config):
        if connect:
            raise UserError(missing)
        click.echo(f"warning: {missing}", err=True)
    if connect:
        from bayesd.commands.check import check_cluster

        check_cluster(config)


@cli.command()
@click.argument("file")
@click.option("--label", default="label", show_default=True, help="The field to predict.")
@encoding_option
@skip_option
def init(file: str, label: str, encoding: str, skip_bad_rows: bool) -> None:
    """Print a config inferred from sample events."""
    from bayesd.commands.files import init_config
    from bayesd.events.files import Source

    init_config(Source(file, encoding, skip_bad_rows), label)


@cli.command()
@own_config_option
@click.argument("file")
@encoding_option
@click.option("--model", type=FILE, help="Start from this saved model.")
@skip_option
def replay(path: Path | None, file: str, encoding: str, skip_bad_rows: bool, model: Path | None) -> None:
    """Run a file through the engine: predictions to stdout, rejects to stderr."""
    from bayesd.commands.files import replay_file
    from bayesd.commands.io import config_and_model
    from bayesd.events.files import Source

    replay_file(*config_and_model(path, model), Source(file, encoding, skip_bad_rows))


@cli.command()
@config_option
@click.argument("file")
@json_option
@html_option
@click.option("--save", type=FILE, help="Write the model, for `bayesd model import`.")
@click.option("--delay", type=read_span, metavar="SPAN", help="Test with labels late by a duration or a count.")
@click.option("--holdout", type=read_share, metavar="SHARE", help="Score only this last part, on a frozen model.")
@click.option("--by", metavar="FIELD", help="Also give the figures for each value of this field.")
@encoding_option
@skip_option
def evaluate(
    path: Path, file: str, encoding: str, skip_bad_rows: bool, delay: Any, holdout: Any, by: Any, **outputs: Any
) -> None:
    """Backtest a config: score each labeled event, then learn it."""
    from bayesd.commands.evaluate import evaluate_file
    from bayesd.events.files import Source
    from bayesd.reports.backtest import Options

    evaluate_file(load_config(path), Source(file, encoding, skip_bad_rows), Options(delay, holdout, by), **outputs)


@cli.command()
@config_option
@click.argument("topic")
@click.argument("position", type=read_position, metavar="earliest|latest|TIME")
@yes_option
def seek(path: Path, topic: str, position: Any, yes: bool) -> None:
    """Move an input's cursors: skip a backlog, or go on past a gap."""
    from bayesd.commands.seek import seek_topic

    seek_topic(load_config(path), topic, position, yes)


@cli.group()
def model() -> None:
    """Read or change the live model."""


@model.command()
@own_config_option
@json_option
@html_option
@version_option
@click.option("--file", type=FILE, help="Read this saved model instead of the live one.")
@click.option("--tenant", help="Show this tenant's model, and not the list of tenants.")
def inspect(path: Path | None, file: Path | None, **options: Any) -> None:
    """Show classes, distributions, telling words and learned weights."""
    from bayesd.commands.io import config_and_model
    from bayesd.commands.live import print_inspection

    print_inspection(*config_and_model(path, file), **options)


@model.command()
@config_option
@click.argument("file", type=FILE, default="-")
@version_option
def export(path: Path, file: Path, version: int | None) -> None:
    """Write the model to FILE, or to standard output."""
    from bayesd.commands.backup import export_model

    export_model(load_config(path), file, version)


@model.command("import")
@config_option
@click.argument("file", type=FILE, default="-")
@yes_option
@click.option("--resume", type=read_position, metavar="earliest|latest|TIME", help="After a lost log, if it asks.")
@click.option("--restore-forgotten", is_flag=True, help="Also bring back what `model forget` has removed.")
def import_(path: Path, file: Path, **options: Any) -> None:
    """Replace the model on every replica. No input is read again."""
    from bayesd.commands.backup import import_model

    import_model(load_config(path), file, **options)


@model.command()
@config_option
@click.option("--tenant", help="Remove this tenant, or only its class or term.")
@click.option("--class", "label", metavar="LABEL", help="Remove this class.")
@click.option("--term", metavar="WORD", help="Remove this word, term or category.")
@yes_option
def forget(path: Path, **options: Any) -> None:
    """Remove a tenant, a class or a term from every replica."""
    from bayesd.commands.forget import forget

    forget(load_config(path), **options)


@model.command()
@config_option
@yes_option
def adopt(path: Path, yes: bool) -> None:
    """Go on with the model under a config that has little in common with the last one."""
    from bayesd.commands.live import adopt_log

    adopt_log(load_config(path), yes)
