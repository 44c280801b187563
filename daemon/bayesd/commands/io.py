"""The files that commands read and write."""

import json
from pathlib import Path

import click

from bayesd.errors import UserError
from bayesd.model import codec
from bayesd.model.delta import Delta


def write_file(path: Path, data: bytes) -> None:
    """Whole or not at all, so that a failed export never ruins the last backup."""
    try:
        with click.open_file(path, "wb", atomic=path.is_file()) as file:
            file.write(data)
    except OSError as error:
        raise UserError(f"can't write {path}: {error.strerror}") from None


def read_model(path: Path) -> Delta:
    try:
        with click.open_file(path, "rb") as file:
            return codec.decode_file(file.read(), str(path))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def print_json(value: object) -> None:
    click.echo(json.dumps(value, ensure_ascii=False).encode())
