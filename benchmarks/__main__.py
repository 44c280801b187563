import json
import os
import tempfile
from importlib import import_module
from pathlib import Path

import click
from rich import box
from rich.console import Console
from rich.table import Table

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from benchmarks import workloads
from benchmarks.harness import Bench
from tests.broker.launcher import Kafka

SUITES = (
    "throughput",
    "bundles",
    "latency",
    "trickle",
    "requests",
    "accuracy",
    "holdout",
    "join",
    "tenants",
    "vocabulary",
    "recovery",
    "memory",
    "files",
)


@click.command()
@click.argument("suite", type=click.Choice(SUITES), default="throughput")
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="The folder of public data sets.")
@click.option("--workload", "names", multiple=True, type=click.Choice(workloads.MAIN + workloads.OPTIONAL))
@click.option("--only", multiple=True, help="Time just these contenders.")
@click.option("--rounds", default=3, show_default=True)
@click.option("--seconds", type=float, help="The length of each timing.")
@click.option(
    "--baseline", type=click.Path(exists=True, path_type=Path), help="Another release's checkout, to compare with."
)
@click.option("--json", "as_json", is_flag=True)
def main(suite, data, names, only, rounds, seconds, baseline, as_json):
    """Runs one suite of measurements on a broker of its own."""
    release = baseline and os.environ | {"PYTHONPATH": str(baseline.resolve() / "daemon")}
    options = {
        "requests": (release,),
        "tenants": (release,),
        "join": (release,),
        "throughput": (names or workloads.MAIN, rounds, seconds or 1.2, only),
        "latency": (rounds, seconds or 8),
        "vocabulary": (rounds,),
        "trickle": (seconds or 6, release),
        "holdout": (only,),
    }
    settings = {"log.segment.delete.delay.ms": 1000, "log.initial.task.delay.ms": 1000}
    with tempfile.TemporaryDirectory() as folder, Kafka(settings=settings) as kafka:
        rows = import_module(f"benchmarks.{suite}").run(
            Bench(kafka.address, Path(folder), data), *options.get(suite, ())
        )
    if as_json:
        return print(json.dumps(rows, indent=1))
    table = Table(*(name.replace("_", " ") for name in rows[0]), box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(_shown, row.values()))
    return Console(width=200).print(table)


def _shown(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


main()
