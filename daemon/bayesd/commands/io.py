"""What commands read and print. A path of - is standard input or output."""

import json
import sys
from pathlib import Path

import click

from bayesd import storage
from bayesd.config.load import load_config
from bayesd.config.schema import Config
from bayesd.errors import UserError
from bayesd.model.model import Model


def write_output(path: Path, data: bytes) -> None:
    if str(path) == "-":
        click.echo(data, nl=False)
    else:
        storage.write_file(path, data)


def read_model(path: Path) -> storage.ModelFile:
    return storage.decode_model(sys.stdin.buffer.read(), "stdin") if str(path) == "-" else storage.read_model(path)


def config_and_model(config: Path | None, saved: Path | None) -> tuple[Config, Model | None]:
    """A saved model brings its own config, unless another is given."""
    if not saved:
        if not config:
            raise UserError("give a config with -c, or a saved model")
        return load_config(config), None
    stored = read_model(saved)
    return load_config(config) if config else stored.config(str(saved)), stored.open(str(saved))


def print_json(value: object) -> None:
    click.echo(json.dumps(value, ensure_ascii=False).encode())
